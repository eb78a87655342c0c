"""Naming moments: by transition count, time, age or tag."""

import re
import time
from datetime import UTC, datetime
from typing import TypeAlias

from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.events import Moment
from stream_q.core.labels import listing
from stream_q.store import clock, entries, journal, pins
from stream_q.store.database import Stored

When: TypeAlias = int | str | datetime | Moment | None

PINNED = "pinned"  # the moment that answers come from, unless a tag has that name
_COUNT = re.compile(r"([0-9]{1,18}|[0-9]{1,3}(?:[,_][0-9]{3}){1,5})(?:\+([0-9]{1,9}))?")
_AGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_TAG = re.compile(r"[^\W\d][\w.-]{0,63}")


def resolve(stored: Stored, when: When) -> Moment:
    """The moment that a user's `--at` means. None and `now` mean the latest."""
    if isinstance(when, Moment):
        return when
    head = journal.head(stored)
    text = "now" if when is None else str(when).strip()
    if text == "now":
        return head
    if found := _COUNT.fullmatch(text):
        count, first = int(found[1].replace(",", "")), journal.first(stored)
        if not first.applied <= count <= head.applied:
            pruned = " (earlier history was pruned)" if first.applied else ""
            raise StreamQError(
                f"Table {stored.name!r} has no moment {count:,}. Choose a count from "
                f"{first.applied:,}{pruned} to {head.applied:,}."
            )
        there = _moments_at(stored, count) if found[2] else [journal.at_count(stored, count)]
        if int(found[2] or 0) >= len(there):
            raise StreamQError(
                f"The last moment at transition {count:,} is {count}+{len(there) - 1}."
            )
        return there[int(found[2] or 0)]
    known = tags(stored)
    if text in known:
        return known[text]
    if text == PINNED:
        if not (pin := pins.in_force(stored)):
            raise UsageError(f"Table {stored.name!r} is not pinned. Name another moment.")
        return pin.moment
    try:
        if age := _AGE.fullmatch(text):
            instant = time.time() - float(age[1]) * _SECONDS[age[2]]
        else:
            instant = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a moment. Give a transition count, a time (2026-05-01T08:00), an "
            f"age (10m, 2h, 1d) or a tag ({listing(known) or 'there are none'})."
        ) from None
    if moment := clock.at_time(stored, instant):
        return moment
    raise StreamQError(
        f"The history of table {stored.name!r} begins at {iso(journal.first(stored).time)}, "
        f"after {text}. Choose a later moment."
    )


def is_now(when: When) -> bool:
    return when is None or when == "now"


def _moments_at(stored: Stored, count: int) -> list[Moment]:
    """Just after a transition, and after each event that came before the next one."""
    moment = journal.at_count(stored, count)
    marks = (mark.moment for mark in journal.landmarks(stored, journal.head(stored)))
    return [moment, *sorted(m for m in marks if m.applied == count and m.event > moment.event)]


def spell(stored: Stored, moment: Moment) -> int | str:
    """A moment in a form that `resolve` reads, whatever the clock said."""
    events = [each.event for each in _moments_at(stored, moment.applied)].index(moment.event)
    return f"{moment.applied}+{events}" if events else moment.applied


def iso(seconds: float) -> str:
    """A time in the form that `resolve` reads."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def tags(stored: Stored) -> dict[str, Moment]:
    query = "SELECT name, entry, applied, time FROM tags WHERE table_id = ? ORDER BY applied, entry"
    return {
        tag: Moment(applied, entries.event_at(stored, entry), when)
        for tag, entry, applied, when in stored.run(query).fetchall()
    }


def check_tag(name: str) -> str:
    if not _TAG.fullmatch(name) or name == "now":
        raise UsageError(
            "A tag starts with a letter, has up to 64 letters, digits, dots, dashes and "
            "underscores, and is not 'now'."
        )
    return name


def add_tag(stored: Stored, name: str, moment: Moment) -> None:
    if check_tag(name) in tags(stored):
        raise StreamQError(f"The tag {name!r} exists. Choose another, or --delete it first.")
    stored.run(
        "INSERT INTO tags VALUES (?, ?, ?, ?, ?)", name, moment.event, moment.applied, moment.time
    )


def delete_tag(stored: Stored, name: str) -> None:
    if not stored.run("DELETE FROM tags WHERE table_id = ? AND name = ?", name).rowcount:
        raise StreamQError(f"There is no tag {name!r}. `stream-q snapshots` lists the tags.")
