"""Exploring: short spells of an action that the model has hardly seen, when that is cheap."""

import math

import numpy as np

from stream_q.ahead.past import DAYS_KEPT
from stream_q.ahead.plant import Outcome
from stream_q.ahead.schedule import Schedule
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY

_ENOUGH_SECONDS, _SPELL_SECONDS = 2 * 3600, 1200
_BUDGET = 0.01  # of four weeks' reward: by how much exploring steps may fall short of usual ones
_CHEAP = 0.3  # the share of the day in which it explores


class Practice:
    def __init__(self, program: Program, rewards: Floats) -> None:
        settings, self._every = program.settings, program.control.every or 0.0
        self._share = 0.0 if settings.explore == "none" else settings.epsilon
        self._length = max(math.ceil(_SPELL_SECONDS / self._every), 2)
        self._total, self._steps = float(rewards.sum()), len(rewards)
        self._spent, self._rested, self._left, self._chosen = 0.0, 0, 0, 0
        self._action: int | None = None

    def note(self, reward: float) -> None:
        if self._action is not None:
            self._spent += max(self._usual - reward, 0.0)
        self._total, self._steps = self._total + reward, self._steps + 1
        self._rested, self._action = self._rested + 1, None

    def wanted(self, schedule: Schedule, slot: int, state: Floats, *, is_unfit: bool) -> int | None:
        """A model that `is_unfit` needs more of the rarest action, however much it has seen."""
        seen = schedule.plant.practice
        needs_more = is_unfit or seen.min() * self._every < _ENOUGH_SECONDS
        is_due = needs_more and self._rested * self._share >= self._length
        if not self._left and is_due and self._is_affordable(_risks(schedule, state), slot):
            self._chosen, self._left, self._rested = int(seen.argmin()), self._length, 0
        if self._left:
            self._action, self._left = self._chosen, self._left - 1
        return self._action

    @property
    def _usual(self) -> float:
        return self._total / max(self._steps, 1)

    def _is_affordable(self, risks: Floats, slot: int) -> bool:
        budget = _BUDGET * abs(self._usual) * max(self._steps, DAYS_KEPT * DAY / self._every)
        is_cheap = risks[slot] <= np.quantile(risks, _CHEAP) + 1e-9
        return bool(is_cheap and self._spent + self._length * risks[slot] <= budget)


def _risks(schedule: Schedule, state: Floats) -> Floats:
    """By slot: what a step would lose if a meter counted its most, and not its least."""
    plant = schedule.plant
    flows = np.tile(plant.flow_range[0], (plant.terms.actions, len(schedule.outlook.times), 1))
    flows[1::2, :, :1] = plant.flow_range[1, :1]
    outcome = Outcome(state[None, None], flows)
    risks: Floats = np.ptp(
        schedule.stakes.rewards(state[None], outcome, schedule.outlook.numbers, 1), axis=0
    )
    return risks
