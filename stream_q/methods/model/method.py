"""The model behind the `Method` seam: when it is fitted, and what it answers meanwhile."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.core.bins import Measured
from stream_q.core.labels import Label
from stream_q.core.settings import OPTIMISTIC, Settings
from stream_q.core.transitions import Batch
from stream_q.methods.chain import Steps, finish
from stream_q.methods.job import Job, one_thread
from stream_q.methods.model import accuracy, portable, relevance, report, solving
from stream_q.methods.model.accuracy import Accuracy
from stream_q.methods.model.dynamics import BUMPS, Dynamics
from stream_q.methods.model.experience import Experience, Fields
from stream_q.methods.model.policy import Scorer
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.pace import Pace
from stream_q.methods.protocol import Evidence, NodeValues, Situation

_LONGEST_TURN = 1_500_000  # of work, before one answer
_NEWS = 0.6  # of a transition, as `Pace` counts it, while the sample still grows
_GROWN = 15_000  # transitions
_EXPLORING_SHARE = 0.8  # of the work between steps
_RANDOM_SHARE = 0.05  # of steps, so that no rut lasts until the next fit


class _Fit(Job):
    """One kind of fit, which is made again as the sample grows."""

    began_at = 0  # the count of the sample that it last began with


class Model:
    check = None

    def __init__(self, outcomes: Outcomes, states: Callable[[], Sequence[Label]]) -> None:
        self.outcomes, self._states, self.settings = outcomes, states, Settings()
        self.solution: solving.Solution | None = None
        self.accuracy: tuple[Accuracy, ...] = ()
        self.fields, self._explores, self._pace = Fields(()), False, Pace(_LONGEST_TURN)
        self._explorer: Scorer | None = None
        self._answering, self._exploring = _Fit(), _Fit()
        self._lead = 0.0  # of the exploring fit over its share of the work

    def use(self, settings: Settings, *, is_live: bool) -> None:
        keeps_others = settings.kept_fields != self.settings.kept_fields
        if settings.bins != self.settings.bins or keeps_others:
            self.fields = Fields(settings.bins, settings.kept_fields)
        if settings.gamma != self.settings.gamma or keeps_others:
            self._answering, self._exploring = _Fit(), _Fit()
        self.settings, self._explores = settings, is_live and settings.explore == OPTIMISTIC

    @property
    def q(self) -> Floats:
        return np.zeros((0, self.outcomes.width))

    @property
    def is_solved(self) -> bool:
        fit = self._answering
        return not fit.is_running and fit.began_at == self.outcomes.sample.settled

    def reserve(self, rows: int) -> None:
        """It keeps nothing by state."""

    def add(self, batch: Batch, visits: Integers) -> None:
        self.outcomes.add(batch)
        novelty = min(_GROWN / max(self.outcomes.sample.count, 1), 1)
        self._pace.earn(batch.size, _NEWS * novelty * batch.size)

    def think(self, visits: Integers, work: float = math.inf) -> int:
        done = self._explore(work) if work < math.inf else 0
        return done + self._solve(work - done)

    def think_at_start(self, visits: Integers) -> None:
        self._solve(math.inf)
        self._explore(math.inf)

    def think_before_answer(self, visits: Integers) -> None:
        """It answers from its last fit."""

    def think_before_step(self, visits: Integers, time: float) -> None:
        work = self._pace.allowance(time)
        explored = self._explore(work) if self._lead <= 0 or self.is_solved else 0
        solved = 0 if explored else self._solve(work)
        self._lead = max(self._lead + explored - _EXPLORING_SHARE * (explored + solved), 0.0)
        self._pace.spend(explored + solved)

    def _solve(self, work: float) -> int:
        done = 0
        while done < work and not self.is_solved:
            if not self._answering.is_running:
                self._answering.began_at = self.outcomes.sample.settled
                self._answering.begin(self._fit())
            done += self._answering.go_on(work - done)
        return done

    def _explore(self, work: float) -> int:
        fit, count = self._exploring, self.outcomes.sample.settled
        is_due = count >= fit.began_at + min(fit.began_at // 8 + 10, 150)
        if self._explores and is_due and work > 0 and not fit.is_running:
            fit.began_at = count
            fit.begin(self._fit_explorer())
        return fit.go_on(work)

    def _experience(self) -> Experience:
        whole = self.fields.experience(self.outcomes.sample.drawn(), self._states(), self.settings)
        return whole.only(self.fields.sound(whole))

    def _fit(self) -> Steps[None]:
        experience, fields, gamma = self._experience(), self.fields, self.settings.gamma
        yield 100 * experience.size
        if not experience.size:
            self.solution, self.accuracy = None, ()
            return
        dynamics = yield from Dynamics.fitted(experience, fields)
        self.solution = yield from solving.cautious(dynamics, gamma)
        self.accuracy = yield from accuracy.assessed(experience, dynamics.space, fields)

    def _fit_explorer(self) -> Steps[None]:
        experience, gamma = self._experience(), self.settings.gamma
        yield 100 * experience.size
        if experience.size:
            dynamics = yield from Dynamics.fitted(experience, self.fields, BUMPS // 2)
            self._explorer = yield from solving.exploring(dynamics, gamma, self._explorer)

    def assess(self) -> None:
        if not self.is_solved and (experience := self._experience()).size:
            with one_thread():
                space = finish(relevance.space_for(experience, self.fields))
                self.accuracy = finish(accuracy.assessed(experience, space, self.fields))

    def evidence(self, situation: Situation, visits: Integers) -> Evidence:
        if not (self.solution and situation.reading):
            return Evidence.none(self.outcomes.width)
        q, counts = self.solution.policy.at(self._rows([situation.reading]))
        return Evidence(q[0].tolist(), counts[0].tolist())

    def exploring_scores(self, situation: Situation, visits: Sequence[int]) -> list[float] | None:
        if not self._explores:
            return None
        draw = zlib.crc32(repr((self.outcomes.sample.count, situation.reading)).encode()) / 2**32
        if not (self._explorer and situation.reading) or draw < _RANDOM_SHARE:
            return [0.0] * self.outcomes.width
        scores: list[float] = self._explorer.scores(np.nan_to_num(self._rows([situation.reading])))[
            0
        ].tolist()
        return scores

    def errors(self, situation: Situation) -> None:
        """It tells of its doubt by distance."""

    def reward_spread(self) -> float | None:
        return float(np.ptp(self.solution.dynamics.experience.rewards)) if self.solution else None

    def expectation(
        self, situation: Situation, best: int, name: Callable[[int], Label]
    ) -> dict[str, Any]:
        if not (self.solution and situation.reading):
            return {"distance": None, "expects": None}
        return report.outlook(self.solution, self.fields, self._rows([situation.reading]), best)

    def grid(self, readings: Sequence[Measured] | None = None) -> NodeValues:
        if readings is None:
            readings = report.node_readings(self.solution, self.fields) if self.solution else []
        shape = len(readings), self.outcomes.width
        q, visits = np.zeros(shape), np.zeros(shape, np.int64)
        if self.solution and readings:
            q, visits = self.solution.policy.at(self._rows(readings))
        used = self.solution.dynamics.space.numbers.tolist() if self.solution else []
        model = portable.to_arrays(self.solution.policy) if self.solution else {}
        return NodeValues(list(readings), q, visits, used, model)

    def _rows(self, readings: Sequence[Measured]) -> Floats:
        return np.array(list(map(self.fields.row, readings)))
