"""The transitions that a table's values rest on, given its rollbacks and further passes."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_q.core.events import Moment, Passes, Rollback, Start
from stream_q.core.transitions import Batch
from stream_q.store import journal
from stream_q.store.database import Stored
from stream_q.store.entries import Landmark
from stream_q.store.segments import Segment


class Span(NamedTuple):
    origin: Landmark  # a start or a rollback
    upto: Moment

    @property
    def length(self) -> int:
        return self.upto.applied - self.origin.moment.applied


def spans(stored: Stored, upto: Moment) -> list[Span]:
    """All of the journal up to a moment but what was rolled back, as far as it is kept."""
    oldest = journal.first(stored)
    found: list[Span] = []
    while True:
        marks = journal.landmarks(stored, upto)
        origin = next(mark for mark in marks if isinstance(mark.event, Start | Rollback))
        found.insert(0, Span(origin, upto))
        if not isinstance(origin.event, Rollback):
            return found
        upto = origin.event.to
        if upto.event < oldest.event or upto.applied < oldest.applied:
            return found


def segments(stored: Stored, start: int, stop: int) -> Iterator[Segment]:
    """The transitions numbered start + 1 to stop, with further passes written out."""
    for item in journal.read(
        stored, journal.at_count(stored, start), journal.at_count(stored, stop)
    ):
        if isinstance(item, journal.Stretch):
            yield item.segment
        elif isinstance(item.event, Passes):
            yield from repeated(stored, item.event, start, item.moment.applied)


def batches(stored: Stored, start: int, stop: int) -> Iterator[Batch]:
    return (segment.batch for segment in segments(stored, start, stop))


def latest(stored: Stored, upto: Moment, most: int) -> list[Batch]:
    """Up to so many of the last transitions that a table rests on, in order."""
    ranges = _latest_ranges(stored, upto, most)
    return [batch for counts in ranges for batch in batches(stored, counts.start, counts.stop)]


def start_of_latest(stored: Stored, upto: Moment, most: int) -> int:
    """The count after which `latest` begins."""
    return _latest_ranges(stored, upto, most)[0].start


def _latest_ranges(stored: Stored, upto: Moment, most: int) -> list[range]:
    ranges: list[range] = []
    for origin, end in reversed(spans(stored, upto)):
        ranges.insert(0, range(max(origin.moment.applied, end.applied - most), end.applied))
        most -= len(ranges[0])
        if most <= 0:
            break
    return ranges


def repeated(stored: Stored, passes: Passes, start: int, stop: int) -> Iterator[Segment]:
    """The transitions that passes stand for, between two counts."""
    start, first = max(start, passes.origin), passes.origin - passes.span
    while start < stop:
        offset = (start - passes.origin) % passes.span
        count = min(passes.span - offset, stop - start)
        yield from segments(stored, first + offset, first + offset + count)
        start += count
