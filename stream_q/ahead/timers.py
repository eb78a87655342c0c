"""`hold` and `longest` in a plan. A phase is an action, and for how long it has lasted."""

import math

import numpy as np

from stream_q.control.program import Program
from stream_q.control.steps import HOLD_SLACK
from stream_q.core.arrays import Integers

_MOST_PHASES = 48  # of one action; a longer limit is left to the guard


class Timers:
    """`following` is by phase and action, and is -1 where the guard would not allow it."""

    def __init__(self, program: Program, step: float) -> None:
        control, actions = program.control, program.settings.actions
        self._step, safe = step, actions.index(control.safe)
        holds = [
            min(math.ceil((control.hold.of(a) or 0) / step - HOLD_SLACK), _MOST_PHASES)
            for a in actions
        ]
        longests = [(control.longest.of(action) or math.inf) / step for action in actions]
        longests = [
            max(math.floor(each), 1) if each <= _MOST_PHASES else math.inf for each in longests
        ]
        self._counts = [
            int(max(h, 1, n if n < math.inf else 1)) for h, n in zip(holds, longests, strict=True)
        ]
        self.firsts: Integers = np.cumsum([0, *self._counts])[:-1]
        self.actions: Integers = np.arange(len(actions)).repeat(self._counts)
        self.following: Integers = np.tile(self.firsts, (len(self.actions), 1))
        for phase, action in enumerate(self.actions.tolist()):
            age = phase - self.firsts[action] + 1
            if age >= longests[action]:
                self.following[phase, np.arange(len(actions)) != safe] = -1
                continue
            if age < holds[action]:
                self.following[phase] = -1
            self.following[phase, action] = phase + (age < self._counts[action])

    def phase(self, action: int, seconds: float) -> int:
        age = min(max(seconds / self._step + HOLD_SLACK, 1), self._counts[action])
        return int(self.firsts[action] + int(age) - 1)
