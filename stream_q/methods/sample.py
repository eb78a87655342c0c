"""A bounded sample of the transitions that have readings. It is all that a model learns from.

Each transition has a priority that follows from its place in the stream, and the highest are kept
(priority sampling). So the sample does not depend on how the stream was cut into batches.
"""

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.transitions import DONE, Batch

# Shared evenly among the actions, so that a rare action or a rare end is never crowded out.
MOST_STEPS, MOST_ENDS = 12_000, 3_000
_LONGEST_WAIT = 256  # transitions
_UNMERGED = 50_000


class Drawn(NamedTuple):
    batch: Batch
    starts: NDArray[np.bool_]  # whether each follows the end of an episode
    weights: NDArray[np.float64]  # how many transitions each stands for


class Sample:
    def __init__(self, width: int, half_life: float = 0.0) -> None:
        self.width, self.half_life = width, half_life
        self.count = self._merged = 0
        self._kept, self._waiting = Batch(), list[Batch]()
        self._places, self._starts = np.empty(0, np.int64), np.empty(0, bool)
        self._is_at_start = True

    @property
    def settled(self) -> int:
        """How many transitions it is drawn from. Up to 1 in 64 wait, to spare a fit for each."""
        return self.count - self.count % min(
            1 << max(self.count.bit_length() - 7, 0), _LONGEST_WAIT
        )

    def add(self, batch: Batch) -> None:
        if batch.readings:
            self._waiting.append(batch)
            self.count += batch.size
            if self.count - self._merged >= _UNMERGED:
                self._merge()

    def drawn(self) -> Drawn:
        self._merge()
        strata, priorities = _strata(self._kept), self._priorities(self._places)
        least = np.full(2 * self.width, np.inf)
        np.minimum.at(least, strata, priorities)
        is_full = np.bincount(strata, minlength=len(least)) >= self._room(np.arange(len(least)))
        return Drawn(self._kept, self._starts, np.exp(np.where(is_full, least, 0.0)[strata]))

    def _merge(self) -> None:
        if not (size := self.settled - self._merged):
            return
        waiting = Batch.join(self._waiting)
        new, self._waiting = waiting.cut(0, size), [waiting.cut(size, waiting.size)]
        starts = np.append(self._is_at_start, new.records["end"] != 0)
        places = np.append(self._places, np.arange(self._merged, self.settled))
        self._merged, self._is_at_start = self.settled, bool(starts[-1])
        batch, priorities = Batch.join([self._kept, new]), self._priorities(places)
        strata = _strata(batch)
        order = np.lexsort((-priorities, strata))
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
        kept = (ranks < self._room(strata)) & (priorities >= 0)
        self._kept, self._places = batch.only(kept), places[kept]
        self._starts = np.append(self._starts, starts[:-1])[kept]

    def _room(self, strata: NDArray[np.int64]) -> NDArray[np.int64]:
        room: NDArray[np.int64] = np.where(strata % 2, MOST_ENDS, MOST_STEPS) // self.width + 1
        return room

    def _priorities(self, places: NDArray[np.int64]) -> NDArray[np.float64]:
        """As logarithms. With a half-life, one falls below 0 as often as it should be forgotten."""
        fading = math.log(2) / self.half_life if self.half_life else 0.0
        ages: NDArray[np.float64] = fading * (self._merged - 1.0 - places)
        return -np.log(_uniform(places)) - ages

    def renumbered(self, numbers: NDArray[np.int64]) -> "Sample":
        """With other numbers for the states."""

        def renumbered(batch: Batch) -> Batch:
            records = batch.records.copy()
            for field in ("state", "next_state"):
                records[field] = np.append(numbers, -1)[records[field]]
            return batch._replace(facts=records.tobytes())

        made = Sample.unpack(self.pack(), self.width, self.half_life)
        made._kept, made._waiting = renumbered(made._kept), list(map(renumbered, made._waiting))
        return made

    def pack(self) -> bytes:
        if not self.count:
            return b""
        self._merge()
        parts = (
            np.frombuffer(part, np.uint8) for part in (*self._kept, *Batch.join(self._waiting))
        )
        counts = np.array([self.count, self._is_at_start], np.int64)
        np.savez(packed := io.BytesIO(), counts, self._places, self._starts, *parts)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes, width: int, half_life: float) -> "Sample":
        made = cls(width, half_life)
        if packed:
            counts, made._places, made._starts, *arrays = np.load(io.BytesIO(packed)).values()
            made.count, made._is_at_start = int(counts[0]), bool(counts[1])
            parts = [each.tobytes() for each in arrays]
            made._kept, made._waiting = Batch(*parts[:3]), [Batch(*parts[3:])]
            made._merged = made.settled
        return made


def _strata(batch: Batch) -> NDArray[np.int64]:
    records = batch.records
    strata: NDArray[np.int64] = 2 * records["action"].astype(np.int64) + (records["end"] == DONE)
    return strata


def _uniform(places: NDArray[np.int64]) -> NDArray[np.float64]:
    """A hash of each, above 0 and at most 1."""
    mixed = places.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return ((mixed >> np.uint64(11)) + 1.0) / 2.0**53
