"""The journal: all that happened to a table, in order.

An entry is a batch of transitions or an event. Every event carries the settings in force from
there on. The events are:

- `start`: the first entry. With `values`, the table starts from a pinned snapshot.
- `settings`: only the settings change.
- `rollback`: the values return to those at the moment `to`, held in a pinned snapshot.
- `repeat`: further passes over the `span` transitions before it, which are not stored again.
"""

import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_q.core.settings import Settings
from stream_q.core.transitions import LEGAL, RECORD, Batch
from stream_q.store.database import Damaged, Stored

_READ_BYTES = 2**20


class Moment(NamedTuple):
    """A point in a journal: inside or at the end of `entry`, after `applied` transitions."""

    entry: int
    applied: int
    time: float


class Event(NamedTuple):
    kind: str
    moment: Moment
    settings: Settings
    details: dict[str, Any]


def append(stored: Stored, moment: Moment, batch: Batch) -> None:
    _insert(stored, moment, None, batch.legal.tobytes(), batch.records.tobytes())


def append_event(stored: Stored, event: Event) -> None:
    body = json.dumps({"settings": event.settings.options(), **event.details})
    _insert(stored, event.moment, event.kind, b"", body.encode())


def _insert(stored: Stored, moment: Moment, kind: str | None, legal: bytes, body: bytes) -> None:
    checksum = _checksum(*moment, kind, legal, body)
    stored.run("INSERT INTO journal VALUES (?,?,?,?,?,?,?,?)", *moment, kind, checksum, legal, body)


def drop_through(stored: Stored, entry: int) -> None:
    stored.run("DELETE FROM journal WHERE table_id = ? AND entry <= ?", entry)


def _checksum(
    entry: int, applied: int, time: float, kind: str | None, legal: bytes, body: bytes
) -> int:
    return zlib.crc32(body, zlib.crc32(f"{entry} {applied} {time:.3f} {kind}".encode() + legal))


def _moment(stored: Stored, condition: str, *values: object) -> Moment:
    query = f"SELECT entry, applied, time FROM journal WHERE table_id = ? {condition} LIMIT 1"
    if row := stored.run(query, *values).fetchone():
        return Moment(*row)
    raise Damaged(f"The journal of table {stored.name!r} is damaged: an entry is missing")


def first(stored: Stored) -> Moment:
    return _moment(stored, "ORDER BY entry")


def head(stored: Stored) -> Moment:
    return _moment(stored, "ORDER BY entry DESC")


def end_of(stored: Stored, entry: int) -> Moment:
    return _moment(stored, "AND entry = ?", entry)


def at_count(stored: Stored, applied: int) -> Moment:
    """Just after that transition, and so before any event that followed it."""
    entries = range(first(stored).entry, head(stored).entry + 1)
    index = bisect_left(entries, applied, key=lambda entry: end_of(stored, entry).applied)
    return end_of(stored, entries[index])._replace(applied=applied)


def at_time(stored: Stored, time: float) -> Moment | None:
    """The last entry up to that time, if the journal reaches back so far."""
    entries = range(first(stored).entry, head(stored).entry + 1)
    index = bisect_right(entries, time, key=lambda entry: end_of(stored, entry).time)
    return end_of(stored, entries[index - 1]) if index else None


_ENTRIES = "SELECT entry, applied, time, event, legal, body, checksum FROM journal"


def events(stored: Stored, upto: Moment) -> Iterator[Event]:
    """The events up to a moment, latest first."""
    query = (
        f"{_ENTRIES} INDEXED BY journal_events WHERE table_id = ? AND event IS NOT NULL "
        "AND entry <= ? ORDER BY entry DESC"
    )
    for row in stored.run(query, upto.entry):
        _check(stored, row, row[0])
        yield _event(row)


def settings_at(stored: Stored, moment: Moment) -> Settings:
    for event in events(stored, moment):
        return event.settings
    raise Damaged(f"The journal of table {stored.name!r} is damaged: its start is missing")


def _check(stored: Stored, row: tuple[Any, ...], entry: int) -> None:
    try:
        sound = row[0] == entry and _checksum(*row[:6]) == row[6]
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise _damaged(stored, entry)


def _damaged(stored: Stored, entry: int) -> Damaged:
    query = "SELECT applied FROM journal WHERE table_id = ? AND entry < ? ORDER BY entry DESC"
    (before,) = stored.run(f"{query} LIMIT 1", entry).fetchone() or (0,)
    return Damaged(f"The journal of table {stored.name!r} is damaged after transition {before}")


def _event(row: tuple[Any, ...]) -> Event:
    settings, details = _parse(row[5])
    return Event(row[3], Moment(*row[:3]), settings, details)


@lru_cache(maxsize=256)  # thousands of tables may share one set of settings
def _parse(body: bytes) -> tuple[Settings, dict[str, Any]]:
    details = json.loads(body)
    return Settings().updated(details.pop("settings")), details


def read(stored: Stored, after: Moment, upto: Moment) -> Iterator[Batch | Event]:
    """What happened between two moments, checked, with small batches joined into large ones."""
    bodies: list[bytes] = []
    legals: list[bytes] = []
    size, applied = 0, after.applied
    inside = after.applied < end_of(stored, after.entry).applied
    entry = after.entry if inside else after.entry + 1

    def joined(end: int) -> Iterator[Batch]:
        nonlocal size, applied
        if bodies:
            records = np.frombuffer(bytearray().join(bodies), RECORD)
            batch = Batch(records, np.frombuffer(b"".join(legals), LEGAL))
            start, stop = end - batch.size, min(end, upto.applied)
            whole = (start, end) == (applied, stop)
            yield batch if whole else batch.cut(applied - start, stop - start)
            bodies.clear()
            legals.clear()
            size, applied = 0, stop

    end = applied
    query = f"{_ENTRIES} WHERE table_id = ? AND entry BETWEEN ? AND ? ORDER BY entry"
    for row in stored.run(query, entry, upto.entry):
        _check(stored, row, entry)
        entry += 1
        if row[3] is None:
            end = row[1]
            legals.append(row[4])
            bodies.append(row[5])
            size += len(row[5])
            if size >= _READ_BYTES:
                yield from joined(end)
        else:
            yield from joined(end)
            event = _event(row)
            applied = min(event.moment.applied, upto.applied)
            yield event._replace(moment=event.moment._replace(applied=applied))
    if entry <= upto.entry:
        raise _damaged(stored, entry)
    yield from joined(end)


def transitions(stored: Stored, start: int, stop: int) -> Iterator[Batch]:
    """The transitions numbered start + 1 to stop, with repeats written out."""
    for item in read(stored, at_count(stored, start), at_count(stored, stop)):
        if isinstance(item, Batch):
            yield item
            start += item.size
        elif item.kind == "repeat":
            yield from repeated(stored, item, start)
            start = item.moment.applied


def repeated(stored: Stored, repeat: Event, start: int) -> Iterator[Batch]:
    """The transitions that a `repeat` event stands for, from the count `start` on."""
    span, origin = repeat.details["span"], end_of(stored, repeat.moment.entry - 1).applied
    while start < repeat.moment.applied:
        offset = (start - origin) % span
        count = min(span - offset, repeat.moment.applied - start)
        yield from transitions(stored, origin - span + offset, origin - span + offset + count)
        start += count


def lineage(stored: Stored, upto: Moment) -> list[tuple[Moment, Moment]]:
    """The stretches that the values at a moment rest on: all but what was rolled back."""
    oldest = first(stored)
    stretches: list[tuple[Moment, Moment]] = []
    while True:
        event = next(e for e in events(stored, upto) if e.kind in ("start", "rollback"))
        stretches.insert(0, (event.moment, upto))
        if event.kind == "start":
            return stretches
        upto = Moment(*event.details["to"])
        if upto.entry < oldest.entry or upto.applied < oldest.applied:
            return stretches


def length(stretches: list[tuple[Moment, Moment]]) -> int:
    """How many transitions a lineage has."""
    return sum(upto.applied - after.applied for after, upto in stretches)
