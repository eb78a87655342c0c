"""Exploring: short spells of an action that the model has hardly seen, within a budget."""

import math

import numpy as np

from stream_q.control.program import Program
from stream_q.core.arrays import Floats

_ENOUGH_SECONDS, _SPELL_SECONDS = 2 * 3600, 1200
_BUDGET = 0.03  # of the reward so far: by how much exploring steps may fall short of usual ones


class Practice:
    def __init__(self, program: Program, rewards: Floats) -> None:
        settings, self._every = program.settings, program.control.every or 0.0
        self._share = 0.0 if settings.explore == "none" else settings.epsilon
        self._length = max(math.ceil(_SPELL_SECONDS / self._every), 2)
        self._total, self._steps = float(rewards.sum()), len(rewards)
        self._worst = float(rewards.min(initial=np.inf))
        self._spent, self._rested, self._left, self._chosen = 0.0, 0, 0, 0
        self._action: int | None = None

    def note(self, reward: float) -> None:
        if self._action is not None:
            self._spent += max(self._usual - reward, 0.0)
        self._total, self._steps = self._total + reward, self._steps + 1
        self._worst, self._rested, self._action = min(self._worst, reward), self._rested + 1, None

    def wanted(self, seen: Floats) -> int | None:
        """`seen` has the steps of each action that the model has learned from."""
        if not self._left and seen.min() * self._every < _ENOUGH_SECONDS and self._is_affordable():
            self._chosen, self._left, self._rested = int(seen.argmin()), self._length, 0
        if self._left:
            self._action, self._left = self._chosen, self._left - 1
        return self._action

    @property
    def _usual(self) -> float:
        return self._total / max(self._steps, 1)

    def _is_affordable(self) -> bool:
        risked = self._length * (self._usual - self._worst)
        has_rested = self._rested * self._share >= self._length
        return has_rested and self._spent + risked <= _BUDGET * abs(self._total)
