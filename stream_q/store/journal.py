"""The journal: all that happened to a table, in order, as transitions and events."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stream_q.core.events import Moment, Passes
from stream_q.core.settings import Settings
from stream_q.store import entries
from stream_q.store.database import Stored
from stream_q.store.entries import TAIL, Landmark, Place
from stream_q.store.segments import Segment

_READ_BYTES = 2**20


class Stretch(NamedTuple):
    """Transitions that follow the count `after`."""

    after: int
    segment: Segment


def first(stored: Stored) -> Moment:
    if found := entries.place(stored, "ORDER BY entry"):
        return Moment(found.applied, found.entry, found.time)
    raise entries.damaged(stored, 0)


def head(stored: Stored) -> Moment:
    return end_of(stored, entries.tail_place(stored) or entries.last_place(stored))


def end_of(stored: Stored, place: Place) -> Moment:
    return Moment(place.applied, entries.event_at(stored, place.entry), place.time)


def landmarks(stored: Stored, upto: Moment) -> Iterator[Landmark]:
    """The events up to a moment, latest first."""
    return entries.landmarks(stored, upto.event)


def settings_at(stored: Stored, moment: Moment) -> Settings:
    for landmark in landmarks(stored, moment):
        return landmark.event.settings
    raise entries.damaged(stored, 0)


def latest_settings(stored: Stored) -> Settings:
    return settings_at(stored, Moment(0, TAIL, 0.0))


def search(
    stored: Stored, reached: Callable[[Place], bool], start: int = 0, stop: int = TAIL + 1
) -> Place | None:
    """The first entry in a range that has reached something, which all later ones have too."""

    def following(entry: int) -> Place | None:
        return entries.place(stored, "AND entry >= ? AND entry < ? ORDER BY entry", entry, stop)

    numbers = range(start, min(entries.last_place(stored).entry + 1, stop))
    index = bisect_left(numbers, True, key=lambda n: not (at := following(n)) or reached(at))
    if found := following(start + index):
        return found
    tail = entries.tail_place(stored) if stop > TAIL else None
    return tail if tail and reached(tail) else None


def at_count(stored: Stored, applied: int) -> Moment:
    """Just after that transition, and so before any event that followed it."""
    if not (place := search(stored, lambda at: at.applied >= applied)):
        raise entries.damaged(stored, TAIL)
    moment = end_of(stored, place)._replace(applied=applied)
    if place.kind or place.applied == applied:
        return moment
    segment = entries.segment_at(stored, place.entry)
    inside = applied - (place.applied - segment.size)
    return moment._replace(time=next(time for count, time in segment.times() if count >= inside))


def read(stored: Stored, after: Moment, upto: Moment) -> Iterator[Stretch | Landmark]:
    """What happened between two moments, checked, with small segments joined into large ones.

    Passes that `upto` falls inside end there, and those that `after` falls inside come again.
    """
    if not after.precedes(upto):
        return
    start = first_after(stored, after)
    waiting: list[Segment] = []
    done = count = after.applied  # of what was yielded, and with what waits
    size, entry = 0, TAIL
    for entry, applied, item in entries.read(stored, start.entry if start else TAIL):
        if isinstance(item, Segment):
            if count == upto.applied:
                break
            begin = applied - item.size
            if begin > count or (begin < count and count > after.applied):
                raise entries.damaged(stored, entry)
            if begin < count or applied > upto.applied:
                item = item.cut(count - begin, min(applied, upto.applied) - begin)
            waiting.append(item)
            count, size = min(applied, upto.applied), size + len(item.facts)
            if size < _READ_BYTES:
                continue
        if waiting:
            yield Stretch(done, Segment.join(waiting))
            waiting, size, done = [], 0, count
        if isinstance(item, Landmark):
            if entry > upto.event:
                break
            if not isinstance(item.event, Passes) and applied != count:
                raise entries.damaged(stored, entry)
            done = count = min(applied, upto.applied)
            yield Landmark(item.moment._replace(applied=count), item.event)
        if count == upto.applied and entry >= upto.event:
            break
    if waiting:
        yield Stretch(done, Segment.join(waiting))
    if count != upto.applied:
        raise entries.damaged(stored, entry)


def first_after(stored: Stored, moment: Moment) -> Place | None:
    """The first entry with something that follows a moment."""

    def follows(place: Place) -> bool:
        later_event = bool(place.kind) and place.entry > moment.event
        return place.applied > moment.applied or later_event

    return search(stored, follows)
