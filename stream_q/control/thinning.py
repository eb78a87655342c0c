"""Fewer readings for the journal. A fast sensor's are pooled, with their exact mean and sum."""

import math

from stream_q.control.logic import as_number
from stream_q.control.senses import Sense
from stream_q.core.controls import Control
from stream_q.core.signals import Reading

_READINGS_PER_STEP = 20
_SHORTEST_POOL = 10.0  # seconds, unless a step is shorter


class Pool:
    """For one input."""

    def __init__(self, control: Control) -> None:
        every = control.every
        self._length = (
            min(every, max(every / _READINGS_PER_STEP, _SHORTEST_POOL)) if every else _SHORTEST_POOL
        )
        self._began: float | None = None  # when its last reading was journalled
        self._waiting: Reading | None = None
        self._number: float | None = None
        self._area = self._total = self._since = 0.0
        self._is_whole = True

    def add(self, reading: Reading, sense: Sense, *, follows_on: bool) -> Reading | None:
        """Returns the reading, if it is to be journalled as it is.

        It `follows_on` if the one before it was still fresh.
        """
        now, value = reading.time, sense.accepted(reading.value)
        is_alone = self._began is None or not 0 <= now - self._began < self._length
        if is_alone and not self._waiting:
            self._number = as_number(value)
            self._begin(now)
            return reading
        self._area += (self._number or 0) * (now - self._since)
        self._waiting, self._number, self._since = reading, as_number(value), now
        self._total += self._number or 0
        self._is_whole &= follows_on and value is not None
        return None

    @property
    def due_at(self) -> float:
        return (self._began or 0) + self._length if self._waiting else math.inf

    def empty(self, now: float) -> Reading | None:
        if not (last := self._waiting) or self._began is None:
            return None
        area, length = self._area + (self._number or 0) * (now - self._since), now - self._began
        mean = area / length if length > 0 else self._number or 0.0
        age = last.age + now - last.time
        pooled = Reading(
            now, last.input, last.value, age, self._total, mean if self._is_whole else None
        )
        self._begin(now)
        return pooled

    def _begin(self, now: float) -> None:
        self._began = self._since = now
        self._waiting, self._area, self._total, self._is_whole = None, 0.0, 0.0, True
