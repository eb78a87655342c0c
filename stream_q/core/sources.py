"""What is remembered of each publisher: its open episode, and which numbers it has used."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.devices import Device
from stream_q.core.transitions import Batch

# A finished episode: the table's transition count at its end, its length and its return.
EPISODE = np.dtype([("applied", "<i8"), ("steps", "<i8"), ("reward", "<f8")])
NO_EPISODES = np.empty(0, EPISODE)

# A message that was applied: first number, length, and checksums of its first row and of all.
_MARK = struct.Struct("<QIII")
# A rebooted source collides with its first messages, and a resending one with its latest.
_FIRST_MARKS, _LATEST_MARKS = 64 * _MARK.size, 64 * _MARK.size


class Verdict(NamedTuple):
    """What to do with a numbered message."""

    duplicates: int = 0  # leading rows to skip
    missing: int = 0  # numbers passed over before it
    held: bool = False  # past a gap of an ordered source: apply nothing
    restarted: bool = False  # old numbers with new content: a new run under the same name


@dataclass(eq=False)
class Source:
    """A numbered publisher, a topic of plain messages, or a device."""

    next: int = 0
    rejected: int = 0
    steps: int = 0
    reward: float = 0.0
    marks: bytes = b""
    device: Device | None = None

    def admit(
        self, seq: int, count: int, ordered: bool, checksum: Callable[[int, int], int]
    ) -> Verdict:
        """Judge the `count` rows numbered from `seq`, and note those that are to be applied.

        `checksum(start, stop)` covers a slice of the rows. Comparing slices lets a publisher
        cut its messages differently when it resends.
        """
        if seq > self.next and ordered:
            return Verdict(held=True)
        restarted = seq < self.next and self._contradicts(seq, count, checksum)
        if restarted:
            self.next, self.marks = seq, b""
        missing, duplicates = max(seq - self.next, 0), min(max(self.next - seq, 0), count)
        if restarted or missing:
            self.abandon_episode()
        if duplicates < count:
            marks = self.marks + _MARK.pack(seq, count, checksum(0, 1), checksum(0, count))
            self.marks = marks[:_FIRST_MARKS] + marks[_FIRST_MARKS:][-_LATEST_MARKS:]
        self.next = max(self.next, seq + count)
        return Verdict(duplicates, missing, restarted=restarted)

    def _contradicts(self, seq: int, count: int, checksum: Callable[[int, int], int]) -> bool:
        for first, length, head, whole in _MARK.iter_unpack(self.marks):
            start = first - seq
            if 0 <= start < count:
                stop, expected = (start + length, whole)
                if stop > count:
                    stop, expected = start + 1, head
                if checksum(start, stop) != expected:
                    return True
        return False

    def abandon_episode(self) -> None:
        self.steps, self.reward = 0, 0.0


def finish_episodes(
    batch: Batch, runs: Sequence[tuple[int, Source]], applied: int
) -> NDArray[np.void]:
    """Add each transition to its own source's episode, and return the episodes that ended.

    `runs` says at which index each source's run of transitions begins.
    """
    finished = []
    rewards = batch.records["reward"].tolist()
    ends = (batch.records["end"].nonzero()[0] + 1).tolist()[::-1]
    stops = [*(start for start, _ in runs[1:]), batch.size]
    for (start, source), stop in zip(runs, stops, strict=True):
        while ends and ends[-1] <= stop:
            end = ends.pop()
            finished.append(
                (applied + end, source.steps + end - start, sum(rewards[start:end], source.reward))
            )
            start, source.steps, source.reward = end, 0, 0.0
        source.steps += stop - start
        source.reward = sum(rewards[start:stop], source.reward)
    return np.array(finished, EPISODE) if finished else NO_EPISODES
