"""What is remembered of each publisher: its open episode, and which numbers it has used."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_q.core.episodes import Episode

_MARK = struct.Struct("<QI")  # the number and checksum of a row that was applied
# A rebooted source collides with its first rows, and a resending one with its latest.
_MARKED_ROWS = 100
_MARKED_BYTES = _MARKED_ROWS * _MARK.size


class Admission(NamedTuple):
    """What to do with a numbered message."""

    duplicates: int = 0  # leading rows to skip
    missing: int = 0  # numbers passed over before it
    held: bool = False  # past a gap of an ordered source: apply nothing
    restarted: bool = False  # old numbers with new content: a new run under the same name
    unchecked: bool = False  # duplicates that are too old to compare


@dataclass(slots=True, eq=False)
class Source:
    """A numbered publisher, or a topic of plain messages."""

    episode: Episode = field(default_factory=Episode)
    next: int = 0
    rejected: int = 0
    marks: bytes = b""
    run: str | None = None  # the publisher that has this name, if they say who they are

    def is_open_to(self, run: str | None, count: int) -> bool:
        """A message with no rows takes the source over, as a publisher does when it starts."""
        if run and not (count and self.run):
            self.run = run
        return run in (None, self.run)

    def admit(
        self, seq: int, count: int, ordered: bool, checksum: Callable[[int], int]
    ) -> Admission:
        """Judge the `count` rows numbered from `seq`, and note those that are to be applied.

        `checksum` takes a row's index. Comparing rows, not messages, lets a publisher cut its
        messages differently when it resends.
        """
        if seq > self.next and ordered:
            return Admission(held=True)
        marks = _MARK.iter_unpack(self.marks) if seq < self.next else ()
        same = [checksum(at - seq) == known for at, known in marks if seq <= at < seq + count]
        if restarted := not all(same):
            self.next, self.marks = seq, b""
        missing, duplicates = max(seq - self.next, 0), min(max(self.next - seq, 0), count)
        if restarted or missing:
            self.episode.broken = True
        self._mark(seq, range(duplicates, count), checksum)
        self.next = max(self.next, seq + count)
        return Admission(duplicates, missing, False, restarted, bool(duplicates and not same))

    def _mark(self, seq: int, rows: range, checksum: Callable[[int], int]) -> None:
        first = max(_MARKED_BYTES - len(self.marks), 0) // _MARK.size
        ends = (*rows[:first], *rows[first:][-_MARKED_ROWS:])
        marks = self.marks + b"".join([_MARK.pack(seq + index, checksum(index)) for index in ends])
        self.marks = marks[:_MARKED_BYTES] + marks[_MARKED_BYTES:][-_MARKED_BYTES:]
