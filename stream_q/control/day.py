"""The reward of the last 24 hours."""

from collections import deque
from collections.abc import Iterable

from stream_q.core.kinds import DAY
from stream_q.core.signals import Step


class Day:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps: deque[tuple[float, float]] = deque()
        self._total = 0.0
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        if step.reward is not None:
            self._steps.append((step.time, step.reward))
            self._total += step.reward
        while self._steps and not 0 <= step.time - self._steps[0][0] < DAY:
            self._total -= self._steps.popleft()[1]

    def reward(self, every: float | None) -> float | None:
        return per_day(self._total, len(self._steps), every) if self._steps else None


def per_day(total: float, steps: int, every: float | None) -> float:
    """Where steps are regular, those that were not learned count as average ones."""
    return total / steps * DAY / every if every else total
