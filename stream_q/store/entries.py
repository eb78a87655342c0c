"""The rows of the `journal` SQL table: a segment or an event each, checked when it is read."""

import json
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from stream_q.core import events
from stream_q.core.events import Event, Moment
from stream_q.core.settings import Settings
from stream_q.store.commit import NewTable
from stream_q.store.database import Database, Stored
from stream_q.store.errors import Damaged
from stream_q.store.segments import Segment

TAIL = 2**62  # stands for the entry that a table's tail will become
_WORTH_DEFLATING = 200  # bytes
_BULK = 2**14  # bytes of facts from which only the cheap parts are deflated, as speed matters more
_COLUMNS = (
    "entry, applied, time, event, checksum, deflated, body, legal, readings, runs, senders, results"
)
_INSERT = f"REPLACE INTO journal (table_id, {_COLUMNS}) VALUES ({', '.join('?' * 13)})"
# The planner would as soon walk every entry.
EVENTS = "journal INDEXED BY journal_events WHERE table_id = ?1 AND event IS NOT NULL"


class Place(NamedTuple):
    """Where an entry ends."""

    entry: int
    applied: int
    time: float
    kind: str | None  # of its event


class Landmark(NamedTuple):
    moment: Moment
    event: Event


def place(stored: Stored, condition: str, *values: object) -> Place | None:
    query = (
        f"SELECT entry, applied, time, event FROM journal WHERE table_id = ? {condition} LIMIT 1"
    )
    row = stored.run(query, *values).fetchone()
    return Place(*row) if row else None


def last_place(stored: Stored) -> Place:
    """Of what is filed."""
    if found := place(stored, "ORDER BY entry DESC"):
        return found
    raise damaged(stored, 0)


def tail_place(stored: Stored) -> Place | None:
    tail = stored.tail
    if not tail or not tail.segment.facts:
        return None
    return Place(TAIL, tail.tally.applied, tail.segment.ended, None)


def event_at(stored: Stored, entry: int) -> int:
    """The number of the last event up to an entry; -1 if it was pruned."""
    query = f"SELECT coalesce(max(entry), -1) FROM {EVENTS} AND entry <= ?2"
    return int(stored.run(query, entry).fetchone()[0])


def write_segment(stored: Stored, entry: int, applied: int, segment: Segment) -> None:
    bulk, parts, deflated = len(segment.facts) >= _BULK, [], 0
    for bit, part in enumerate(segment):
        if len(part) > _WORTH_DEFLATING and not (bulk and bit in (0, 1, 2, 5)):
            part, deflated = zlib.compress(part, 1), deflated | 1 << bit
        parts.append(part)
    stored.run(_INSERT, *_row((entry, applied, segment.ended, None), deflated, parts))


def write_event(stored: Stored, moment: Moment, event: Event) -> None:
    stored.run(_INSERT, *_event_row(moment, event))


def write_starts(db: Database, tables: Sequence[NewTable]) -> None:
    rows = ((each.id, *_event_row(Moment(0, 0, each.time), each.start)) for each in tables)
    db.sql.executemany(_INSERT, rows)


@lru_cache(maxsize=16)  # thousands of tables may start alike in one commit
def _event_row(moment: Moment, event: Event) -> tuple[Any, ...]:
    place = (moment.event, moment.applied, moment.time, event.kind)
    return _row(place, None, [_event_json(event), b"", None, None, None, None])


def _row(place: tuple[Any, ...], deflated: int | None, parts: list[Any]) -> tuple[Any, ...]:
    return (*place, _checksum((*place, None, deflated, *parts)), deflated, *parts)


def _checksum(row: tuple[Any, ...]) -> int:
    entry, applied, time, kind, _, deflated, body, legal, *others = row
    checksum = zlib.crc32(body, zlib.crc32(f"{entry} {applied} {time:.3f} {kind}".encode() + legal))
    if deflated is not None:
        for part in (b"%d" % deflated, *others):
            checksum = zlib.crc32(part, checksum)
    return checksum


def read(stored: Stored, entry: int) -> Iterator[tuple[int, int, Segment | Landmark]]:
    """From an entry on, and then the tail: each one's number, the count at its end, and itself."""
    query = f"SELECT {_COLUMNS} FROM journal WHERE table_id = ? AND entry >= ? ORDER BY entry"
    for row in stored.run(query, entry):
        _check(stored, row)
        if row[3] is not None:
            yield row[0], row[1], _landmark(stored, row)
        else:
            yield row[0], row[1], Segment(*_inflated(row))
    if (tail := stored.tail) and tail.segment.facts:
        yield TAIL, tail.tally.applied, tail.segment


def _inflated(row: tuple[Any, ...]) -> list[bytes]:
    deflated = row[5] or 0
    return [zlib.decompress(p) if deflated >> bit & 1 else p for bit, p in enumerate(row[6:])]


def segment_at(stored: Stored, entry: int) -> Segment:
    _, _, found = next(read(stored, entry))
    assert isinstance(found, Segment)
    return found


def landmarks(stored: Stored, event: int) -> Iterator[Landmark]:
    """The events up to the one with that number, latest first."""
    columns = "entry, applied, time, event, checksum, NULL, body, legal"
    for row in stored.run(
        f"SELECT {columns} FROM {EVENTS} AND entry <= ?2 ORDER BY entry DESC", event
    ):
        _check(stored, row)
        yield _landmark(stored, row)


def _check(stored: Stored, row: tuple[Any, ...]) -> None:
    try:
        sound = _checksum(row) == row[4]
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise damaged(stored, row[0])


def damaged(stored: Stored, entry: int) -> Damaged:
    before = place(stored, "AND entry < ? ORDER BY entry DESC", entry)
    count = before.applied if before else 0
    return Damaged(f"The journal of table {stored.name!r} is damaged after transition {count}")


def _event_json(event: Event) -> bytes:
    details: dict[str, object] = {"settings": event.settings.options()}
    match event:
        case events.Start(has_values=True):
            details["values"] = True
        case events.Rollback(to=to):
            details["to"] = (to.event, to.applied, to.time)
        case events.Passes(span=span):
            details["span"] = span
    return json.dumps(details).encode()


@lru_cache(maxsize=256)
def parse_event(body: bytes) -> tuple[Settings, dict[str, Any]]:
    details = json.loads(body)
    return Settings().updated({"named_fields": ()} | details.pop("settings")), details


def _landmark(stored: Stored, row: tuple[Any, ...]) -> Landmark:
    entry, applied, time, kind = row[:4]
    settings, details = parse_event(row[6])
    event: Event
    match kind:
        case events.Start.kind:
            event = events.Start(settings, details.get("values", False))
        case events.Rollback.kind:
            number, count, when = details["to"]
            event = events.Rollback(settings, Moment(count, event_at(stored, number), when))
        case events.Passes.kind:
            if not (before := place(stored, "AND entry < ? ORDER BY entry DESC", entry)):
                raise damaged(stored, entry)
            event = events.Passes(settings, before.applied, details["span"])
        case events.ClockSetBack.kind:
            event = events.ClockSetBack(settings)
        case _:
            event = events.SettingsChanged(settings)
    return Landmark(Moment(applied, entry, time), event)
