"""Which moment a table's answers come from, if not the present. Every change of that is kept."""

from typing import NamedTuple

from stream_q.core.events import Moment
from stream_q.store import entries
from stream_q.store.database import Database, Stored

_CHANGES = "pins changed"


class Pin(NamedTuple):
    name: str  # its tag, or else its count
    moment: Moment


class PinChange(NamedTuple):
    applied: int
    time: float
    pin: Pin | None


def add(stored: Stored, change: PinChange, step_time: float | None = None) -> None:
    """A pin that is carried over to a relearned controller has the `step_time` of its origin."""
    stored.db.set(_step_time_key(stored), step_time)
    name, to = change.pin or (None, None)
    place = (to.event, to.applied, to.time) if to else (None, None, None)
    stored.run(
        "INSERT INTO pins VALUES (?, ?, ?, ?, ?, ?, ?)", change.applied, change.time, name, *place
    )
    stored.db.set(_CHANGES, revision(stored.db) + 1)


def step_time(stored: Stored) -> float | None:
    """By the controller's own clock, if the pin in force was carried over."""
    time: float | None = stored.db.get(_step_time_key(stored))
    return time


def forget_step_time(stored: Stored) -> None:
    stored.db.set(_step_time_key(stored), None)


def _step_time_key(stored: Stored) -> str:
    return f"pinned step/{stored.id}"


def revision(db: Database) -> int:
    """It rises with each change in the folder, so that a learner can notice one cheaply."""
    return int(db.get(_CHANGES, 0))


def changes(stored: Stored) -> list[PinChange]:
    rows = stored.run("SELECT * FROM pins WHERE table_id = ? ORDER BY rowid").fetchall()
    return [
        PinChange(
            applied, time, name and Pin(name, Moment(count, entries.event_at(stored, entry), when))
        )
        for _, applied, time, name, entry, count, when in rows
    ]


def in_force(stored: Stored, applied: float = float("inf")) -> Pin | None:
    return next((each.pin for each in reversed(changes(stored)) if each.applied <= applied), None)
