"""Plain lists from the store: tables, snapshots with tags and events, and rejects."""

from pathlib import Path
from typing import Any

from stream_q.core import limits
from stream_q.core.errors import UsageError
from stream_q.core.events import Moment, Rollback
from stream_q.store import database, journal, moments, pins
from stream_q.store import rejects as stored_rejects
from stream_q.store import snapshots as stored_snapshots
from stream_q.store.moments import When


def table_names(data: Path | str = "stream-q-data") -> list[str]:
    with database.reading(Path(data)) as db:
        return [stored.name for stored in db.tables()]


def moment(data: Path | str = "stream-q-data", table: str = "default", at: When = None) -> Moment:
    """The point in a table's journal that `at` names."""
    with database.reading(Path(data)) as db:
        return moments.resolve(db.table(table), at)


def snapshots(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None
) -> dict[str, Any]:
    """A table's landmarks up to a moment, oldest first: snapshots, tags and journal events."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        upto = moments.resolve(stored, at)
        return {
            "table": table,
            "first_kept": journal.first(stored).applied,
            "applied": upto.applied,
            "snapshots": [
                _place(found.moment) | {"bytes": found.bytes, "pinned": bool(found.pinned)}
                for found in reversed(stored_snapshots.listed(stored))
                if not upto.precedes(found.moment)
            ],
            "tags": [
                _place(moment) | {"name": name}
                for name, moment in moments.tags(stored).items()
                if not upto.precedes(moment)
            ],
            "pins": [
                {
                    "applied": applied,
                    "time": moments.iso(time),
                    "name": pin and pin.name,
                    "to": pin and pin.moment.applied,
                }
                for applied, time, pin in pins.changes(stored)
                if applied <= upto.applied
            ],
            "events": [
                _place(moment)
                | {
                    "kind": event.kind,
                    "method": event.settings.method,
                    "alpha": event.settings.alpha,
                    "gamma": event.settings.gamma,
                }
                | ({"to": event.to.applied} if isinstance(event, Rollback) else {})
                for moment, event in journal.landmarks(stored, upto)
            ][::-1],
        }


def _place(moment: Moment) -> dict[str, Any]:
    return {"applied": moment.applied, "time": moments.iso(moment.time)}


def rejects(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, limit: int = 20
) -> list[dict[str, Any]]:
    """A table's latest rejects, and those that no table could take; oldest first."""
    if limit < 1:
        raise UsageError("The limit must be at least 1.")
    with database.reading(Path(data)) as db:
        stored = db.find(table) if at is None and db.get("unrouted") else db.table(table)
        until = moments.resolve(stored, at).time + 0.001 if stored and at is not None else None
        return [
            {
                "time": moments.iso(reject.time),
                "topic": reject.topic,
                "reason": reject.reason,
                "payload": reject.payload.decode(errors="backslashreplace"),
            }
            | ({"cut": True} if len(reject.payload) >= limits.REJECT_BYTES else {})
            | ({"unrouted": True} if owner is None else {})
            for owner, reject in stored_rejects.latest(db, stored, limit, until)
        ]


def pins_changed(data: Path | str) -> int:
    """How often a pin was set or taken out, in any table."""
    with database.reading(Path(data)) as db:
        return pins.revision(db)
