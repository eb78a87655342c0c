"""A stretch of a table's transitions as the store keeps it: facts, and apart from them results.

The results are only a cache. Copying them is several times faster than running the rule again,
and `history` needs no table with them.

Every part is a sequence of records, so two segments are joined by joining their parts.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.episodes import Run
from stream_q.core.transitions import FACT, Batch
from stream_q.methods.q_learning import RESULT

RUN = np.dtype([("count", "<u4"), ("milliseconds", "<i8"), ("fresh", "?")])
_RUN = struct.Struct("<Iq?")


class SenderRun(NamedTuple):
    """So many transitions came together from one sender. If `fresh`, some before were lost."""

    size: int
    sender: str
    time: float
    fresh: bool


class Segment(NamedTuple):
    facts: bytes = b""
    legal: bytes = b""
    readings: bytes = b""
    runs: bytes = b""
    senders: bytes = b""  # of each run, with a NUL after it
    results: bytes = b""  # a cache: the rule gives them again, an eighth as fast

    @classmethod
    def of(cls, batch: Batch, runs: Sequence[Run], results: bytes) -> "Segment":
        packed, senders, stop = [], [], batch.size
        for start, sender, _, time, fresh in reversed(runs):
            if stop > start:
                packed.append(_RUN.pack(stop - start, round(time * 1000), fresh))
                senders.append(sender)
                stop = start
        names = "\0".join(senders[::-1]) + "\0"
        return cls(*batch, b"".join(packed[::-1]), names.encode(), results)

    @classmethod
    def join(cls, segments: Sequence["Segment"]) -> "Segment":
        if len(segments) == 1:
            return segments[0]
        _, _, _, *others = zip(*segments, strict=True)
        return cls(*Batch.join([each.batch for each in segments]), *map(b"".join, others))

    @property
    def size(self) -> int:
        return len(self.facts) // FACT.itemsize

    @property
    def batch(self) -> Batch:
        return Batch(self.facts, self.legal, self.readings)

    @property
    def values(self) -> NDArray[np.float64]:
        return np.frombuffer(self.results, RESULT)

    @property
    def ended(self) -> float:
        milliseconds: int = _RUN.unpack(self.runs[-_RUN.size :])[1]
        return milliseconds / 1000

    def arrivals(self) -> Iterator[SenderRun]:
        senders = self.senders.decode().split("\0")
        for (size, at, fresh), sender in zip(_RUN.iter_unpack(self.runs), senders, strict=False):
            yield SenderRun(size, sender, at / 1000, fresh)

    def times(self) -> Iterator[tuple[int, float]]:
        """For each run, how many of the transitions had arrived with it, and when."""
        count = 0
        for size, milliseconds, _ in _RUN.iter_unpack(self.runs):
            count += size
            yield count, milliseconds / 1000

    def cut(self, start: int, stop: int) -> "Segment":
        if (start, stop) == (0, self.size):
            return self
        runs = np.frombuffer(self.runs, RUN).copy()
        ends = np.cumsum(runs["count"], dtype=np.int64)
        begins = ends - runs["count"]
        runs["count"] = (np.minimum(ends, stop) - np.maximum(begins, start)).clip(0)
        runs["fresh"] &= begins >= start
        kept, names = np.flatnonzero(runs["count"]), self.senders.split(b"\0")
        return Segment(
            *self.batch.cut(start, stop),
            runs[kept].tobytes(),
            b"".join([names[index] + b"\0" for index in kept.tolist()]),
            self.results[start * RESULT.itemsize : stop * RESULT.itemsize],
        )


def one_run(size: int, time: float) -> bytes:
    return _RUN.pack(size, round(time * 1000), False)
