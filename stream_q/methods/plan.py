"""Planning: count what followed each action, and solve that.

To answer, it is cautious: only tried actions count, a state with none is worth the least possible,
and an action loses as much as its value is less certain than that of its state's best-known one.
To explore, it is optimistic: an action is worth more the less it was tried.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_q.core import limits
from stream_q.core.arrays import Floats, Integers
from stream_q.core.batching import Check
from stream_q.core.bins import Measured
from stream_q.core.labels import Label
from stream_q.core.policy import tried
from stream_q.core.settings import OPTIMISTIC, Settings
from stream_q.core.transitions import FEW, Batch
from stream_q.methods.chain import Steps
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.expectation import Expectation, expected
from stream_q.methods.outcomes import FIRST_STATE, Outcomes
from stream_q.methods.pace import QUESTION, Pace
from stream_q.methods.protocol import Evidence, Situation
from stream_q.methods.q_learning import grown
from stream_q.methods.solver import Problem, Solution, solve

TOO_MANY = (
    f"a plan holds at most {limits.OUTCOMES:,} different outcomes: use coarser states, or the "
    "method q-learning"
)
_OPTIMISM_TOLERANCE = 1e-4
_QUICK_OUTCOMES, _SLOW_OUTCOMES = 2_000, 50_000
_WELL_TRIED = 25  # outcomes of one action


class Optimism(NamedTuple):
    """The optimistic solution, kept so that a row can follow counts that have grown since."""

    estimates: Floats  # of each cell, NaN if untried
    shortfall: Floats  # by how much its faded count was below its visits
    ceiling: float
    patience: float


class Plan:
    accuracy = ()

    def __init__(self, outcomes: Outcomes, rows: int, settings: Settings) -> None:
        self.outcomes, self.settings = outcomes, settings
        self.q: Floats = np.zeros((rows, outcomes.width))
        self.model: EmpiricalModel | None = None  # that `q` is the solution of
        self.plain = self.cautious = self._optimistic = np.zeros(FIRST_STATE)  # values, by node
        self.is_stale = True
        self._explores = False
        self._pace = Pace()
        self._solved_visits: Integers = np.zeros((rows, outcomes.width), np.int64)
        self._optimism: Optimism | None = None
        self._steps: Steps[None] | None = None
        self._errors: Floats | None = None  # by action and state, once they are asked for

    def use(self, settings: Settings, *, is_live: bool) -> None:
        """Only a table that `is_live` is asked what to explore."""
        has_baseline = settings.control and settings.control.baseline
        self._explores = is_live and settings.explore == OPTIMISTIC and not has_baseline
        self.is_stale |= settings != self.settings
        self.settings = settings

    def reserve(self, rows: int) -> None:
        self.q, self._solved_visits = grown(self.q, rows), grown(self._solved_visits, rows)

    def add(self, batch: Batch, visits: Integers) -> None:
        self.outcomes.add(batch)
        news = batch.size
        if news <= FEW:
            counts = (int(visits[state, action]) for state, _, action, *_ in batch.one_by_one())
            news = sum(not count % (1 << max(count.bit_length() - 3, 0)) for count in counts)
        self._pace.earn(batch.size, news)
        self.is_stale = True

    @property
    def is_solved(self) -> bool:
        return not (self.is_stale or self._steps)

    @property
    def check(self) -> Check | None:
        return self._check_known if len(self.outcomes) >= limits.OUTCOMES else None

    def _check_known(self, state: int, action: int, following: int, legal: list[int]) -> None:
        if not self.outcomes.has(state, action, following, legal):
            raise ValueError(TOO_MANY)

    def think_at_start(self, visits: Integers) -> None:
        if len(self.outcomes) > _QUICK_OUTCOMES:  # or else the first question solves it
            # What is worth exploring in a large one can be worked out afterwards.
            explores, self._explores = self._explores, self._explores and not self.is_slow
            self.think(visits)
            self.is_stale, self._explores = explores != self._explores, explores

    @property
    def is_slow(self) -> bool:
        return len(self.outcomes) > _SLOW_OUTCOMES

    def solution(self) -> Floats | None:
        """What a later solve may start from."""
        if not self.model:
            return None
        nodes = FIRST_STATE + self.model.rows
        return np.column_stack((self.plain[:nodes], self.cautious[:nodes])).ravel()

    def start_from(self, solution: Floats) -> None:
        if not self.model:
            self.plain, self.cautious = solution.reshape(-1, 2).T.copy()

    def think_before_answer(self, visits: Integers) -> None:
        self.think(visits, QUESTION)

    def think_before_step(self, visits: Integers, time: float) -> None:
        self._pace.spend(self.think(visits, self._pace.allowance(time)))

    def think(self, visits: Integers, work: float = np.inf) -> int:
        done = 0
        while done < work and not self.is_solved:
            if self._steps is None:
                self._steps, self.is_stale = self._solving(visits.copy()), False
            if (step := next(self._steps, None)) is None:
                self._steps = None
            done += step or 0
        return done

    def evidence(self, situation: Situation, visits: Integers) -> Evidence:
        """An action that was first tried since the last solve is worth the least for now."""
        if (state := situation.state) is None:
            return Evidence.none(self.outcomes.width)
        unsolved = (visits[state] > 0) & ~tried(self.q[state], self._solved_visits[state])
        q = np.where(unsolved, self.model.value_range[0] if self.model else 0.0, self.q[state])
        return Evidence(q.tolist(), visits[state].tolist())

    def grid(self, readings: Sequence[Measured] | None = None) -> None:
        """Its values are by state."""

    def assess(self) -> None:
        """It predicts no readings."""

    def errors(self, situation: Situation) -> list[float] | None:
        if not self.model or situation.state is None or situation.state >= self.model.rows:
            return None
        if self._errors is None:
            self._errors = self.model.spread(self.model.errors(self.cautious), np.inf)
        return list(self._errors[:, situation.state].tolist())

    def reward_spread(self) -> float | None:
        return float(np.ptp(self.model.reward_range)) if self.model else None

    def expectation(
        self, situation: Situation, best: int, name: Callable[[int], Label]
    ) -> Expectation:
        return expected(
            self.model, self.cautious, self.outcomes.width, situation.state or 0, best, name
        )

    def exploring_scores(self, situation: Situation, visits: Sequence[int]) -> list[float] | None:
        if not self._explores:
            return None
        counts, state = np.array(visits, float), situation.state
        if not (optimism := self._optimism) or state is None or state >= len(optimism.estimates):
            return list((-counts).tolist())
        weights = _bonus_share(counts - optimism.shortfall[state], optimism.patience)
        estimates = optimism.estimates[state]
        known = (counts > 0) | ~np.isnan(estimates)
        estimates = np.where(np.isnan(estimates), self._optimistic[FIRST_STATE + state], estimates)
        worth = estimates + (optimism.ceiling - estimates) * weights
        # A tie at the optimistic bound goes to the action that was tried least.
        worth -= (
            1e-9
            * (optimism.ceiling - self.model.value_range[0] if self.model else 0)
            * (1 - weights)
        )
        return list(np.where(known, worth, np.inf).tolist())

    def _solving(self, visits: Integers) -> Steps[None]:
        earlier, model = self.model, EmpiricalModel(self.outcomes, len(visits), self.settings.gamma)
        yield 10 * model.work
        if self._explores:
            yield from self._solve_optimistically(
                model, visits, _resized(self._optimistic, earlier, model)
            )
        plain, cautious = yield from _answers(
            model, *(_resized(v, earlier, model) for v in (self.plain, self.cautious))
        )
        self.model, self.plain, self.cautious = model, plain.values, cautious.values
        self._errors = None
        self.q = grown(model.spread(cautious.q, 0.0).T, len(self.q))
        self._solved_visits = grown(visits, len(self.q))

    def _solve_optimistically(
        self, model: EmpiricalModel, visits: Integers, start: Floats
    ) -> Steps[None]:
        low, high = model.reward_range
        # Above all that was seen, or a small reward at hand would end the search for a large one.
        ceiling = max(model.value_range[1], 0.0) + (high - low or abs(high) or 1.0) / (
            1 - model.gamma
        )
        # Once most actions are well tried, optimism slowly returns, so bad luck is never final.
        usual = float(model.counts.sum()) / max(len(model.counts), 1)
        patience = max(usual / _WELL_TRIED, 1) ** 0.5
        weights = _bonus_share(model.counts, patience)
        base = (1 - weights) * model.rewards + weights * ceiling
        problem = Problem(base, (1 - weights) * model.gamma, ceiling, ceiling)
        self._optimistic = (yield from solve(model, problem, start, _OPTIMISM_TOLERANCE)).values
        estimates = model.rewards + model.gamma * model.expected(self._optimistic)
        shortfall = visits - model.spread(model.counts, 0.0).T
        self._optimism = Optimism(model.spread(estimates, np.nan).T, shortfall, ceiling, patience)


def _answers(
    model: EmpiricalModel, plain_start: Floats, cautious_start: Floats
) -> Steps[tuple[Solution, Solution]]:
    """The plain solution, which says how uncertain each value is, and then the cautious one."""
    discount = np.full(len(model.cells), model.gamma)
    problem = Problem(model.rewards, discount, -np.inf, model.value_range[0])
    plain = yield from solve(model, problem, plain_start)
    # Luck matters with few outcomes. With many, caution would only favour the beaten track.
    errors = model.errors(plain.values) / np.sqrt(1 + model.counts / _WELL_TRIED)
    doubts = errors - model.spread(errors, np.inf).min(axis=0)[model.states]
    yield 4 * model.work
    if not doubts.any():
        return plain, plain
    start = cautious_start if cautious_start.any() else plain.values
    # All of a doubt counts in the choice, but only half is handed on: along a long way to a rare
    # reward, whole ones would add up to more than the reward.
    q, values = yield from solve(model, problem._replace(base=model.rewards - doubts / 2), start)
    return plain, Solution(q - doubts / 2, values)


def _bonus_share(counts: Floats, patience: float) -> Floats:
    """The share of the way from its estimate to the ceiling that an action is granted."""
    return 1 / (1 + np.maximum(counts, 0) / patience) ** 2


def _resized(values: Floats, earlier: EmpiricalModel | None, model: EmpiricalModel) -> Floats:
    """Values by node, as a start for a model that has more states."""
    split = FIRST_STATE + earlier.rows if earlier else len(values)
    plain, limited = values[:split], values[split:]
    start = np.zeros(model.size)
    start[: len(plain)][: FIRST_STATE + model.rows] = plain[: FIRST_STATE + model.rows]
    start[FIRST_STATE + model.rows :][: len(limited)] = limited
    return start
