"""Whether a policy would beat the behaviour in the data, if the state is the whole truth."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Floats, Integers
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.estimate import (
    Estimate,
    Links,
    estimate,
    hedged,
    logged_links,
    noise,
    policy_links,
    undiscounted,
)
from stream_q.methods.outcomes import END, FIRST_STATE

_INTERVAL, _VERDICT = 1.645, 2.0  # standard errors
_LEAST_SUPPORT, LEAST_OUTCOMES = 0.5, 30
_ADVICE = 5
_UNSEEN = 0.5  # of the span of values, by which an outcome that has not shown yet may be off
_HEDGE = 0.25  # outcomes
_LEAST_REPEATS = 100  # that all went alike, before a world is taken to have no chance in it

Verdict = Literal["better", "worse", "not enough evidence"]


class HeldOutFold(NamedTuple):
    """A policy's cell in each node, and the sums of the model's outcomes that it never saw."""

    cells: Integers
    held_out: Floats


class CoverageGap(NamedTuple):
    node: int
    outcomes: float


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def has_no_chance(model: EmpiricalModel) -> bool:
    """Then no luck can flatter a policy, so it may be scored on what taught it."""
    return float(np.sum(model.counts - 1)) >= _LEAST_REPEATS and not _varying(model).any()


class Judgement:
    """Where the data has nothing on the policy's action, the logged behaviour stands in for it.

    `starts` is the share of episodes that begin in each node, or of steps if none ever ends.
    """

    def __init__(
        self, model: EmpiricalModel, trials: Sequence[HeldOutFold], starts: Floats, *, ends: bool
    ) -> None:
        self._model, self._starts, self._ends = model, starts, ends
        self.policy, self._covered = _of_policy(model, trials, starts)
        self.logged = estimate(
            model, logged_links(model, np.arange(FIRST_STATE, model.size)), starts
        )
        self._shortfall = 0.0
        covered = self._covered
        self.support = float(self.policy.visits[covered].sum() / self.policy.visits.sum())
        self._span = _span(model, self.policy, self.logged)

    @property
    def lead(self) -> float:
        return self.policy.value - self.logged.value

    def allow_for_new_starts(
        self, left_out: Iterable[tuple[Integers, Integers]], count: int
    ) -> None:
        """For a policy that is scored on what taught it, and so knows every start in the data.

        Starts that came once stand for those that are yet to come (Good and Turing). `left_out`
        has some of them, with the cells of a policy that never saw their episodes.
        """
        losses = [np.zeros(0)]
        for nodes, cells in left_out:
            if len(nodes):
                values = _of_policy(
                    self._model, [HeldOutFold(cells, self._model.sums)], self._starts
                )[0]
                known = np.where(cells[nodes] >= 0, values.values[nodes], self.logged.values.min())
                losses.append(np.maximum(self.policy.values[nodes] - known, 0) / count)
        each = np.concatenate(losses)
        self._shortfall = float(each.sum() + _INTERVAL * np.sqrt(each @ each))

    def verdict(self) -> tuple[Verdict, str | None]:
        """Also returns why the evidence is not enough."""
        if self._model.counts.sum() < LEAST_OUTCOMES:
            return "not enough evidence", f"There are fewer than {LEAST_OUTCOMES} transitions."
        if self.support < _LEAST_SUPPORT:
            return "not enough evidence", (
                f"The data covers only {self.support:.0%} of the policy's steps. Let it be tried "
                "where it differs from the logged behaviour."
            )
        down, up = self._margins(_VERDICT, (1, self.policy), (-1, self.logged))
        if self.lead > down + 1e-9 * self._span:
            return "better", None
        if -self.lead > up + 1e-9 * self._span:
            return "worse", None
        return "not enough evidence", "The difference could be chance. More transitions would help."

    def is_clearly_above(self, other: "Judgement") -> bool:
        """Of another policy in the same model."""
        down, _ = self._margins(_VERDICT, (1, self.policy), (-1, other.policy))
        margin = down + other._blindness() + 1e-9 * self._span
        return self.support >= _LEAST_SUPPORT and self.policy.value - other.policy.value > margin

    def interval(self, of: Estimate) -> Interval:
        down, up = self._margins(_INTERVAL, (1, of))
        scale = 1.0 if self._ends else 1 - self._model.gamma
        return Interval(scale * of.value, scale * (of.value - down), scale * (of.value + up))

    def without_discount(self, time_limit: int | None) -> tuple[float, float]:
        """The returns of the policy and of the logged behaviour."""
        policy, logged = (
            undiscounted(self._model, each, self._starts, time_limit)
            for each in (self.policy, self.logged)
        )
        return policy, logged

    def rarest_seen(self) -> float:
        """One in so many: the chance of an outcome that would have shown 19 times in 20."""
        return max(float(self.policy.counts[self._covered & (self.policy.visits > 0)].sum()) / 3, 1)

    def gaps(self) -> list[CoverageGap]:
        """Where more data would help the most."""
        counts = np.where(self._covered, self.policy.counts, 0)
        wanting = self.policy.visits / np.sqrt(counts + 0.1)
        nodes = np.argsort(-wanting, kind="stable")[:_ADVICE].tolist()
        return [CoverageGap(node, float(counts[node])) for node in nodes if wanting[node] > 0]

    def _margins(self, sigmas: float, *signed: tuple[int, Estimate]) -> tuple[float, float]:
        """How far below and above a sum or difference of estimates the truth may lie."""
        variance = noise(self._model, *signed) + self._start_variance(signed)
        variance += sum(self._unseen(each) for _, each in signed)
        margin = sigmas * math.sqrt(variance)
        has_policy = any(each is self.policy for _, each in signed)
        margin += self._blindness() if has_policy else 0.0
        # A rare outcome that was seen a few times may be commoner than that by more than a bell
        # curve allows, by about so many more of it (as in the upper limit of a Poisson count).
        pulls = _pulls(self._model, signed)
        more = (sigmas**2 + 2) / 3
        down, up = (more * _lopsided(side * pulls[0], pulls[1]) for side in (-1, 1))
        return margin + down + (self._shortfall if has_policy else 0.0), margin + up

    def _unseen(self, each: Estimate) -> float:
        """The variance that outcomes add which are too rare to have shown."""
        # In a node that mostly leads back to itself, such an outcome can still come only once.
        chances = 1 / (each.counts + 1)
        doubts = each.visits * chances / (1 + each.stays * chances) * _UNSEEN * self._span
        return float(doubts @ doubts) * _chanciness(self._model)

    def _blindness(self) -> float:
        """Errors where there is no data may all lean one way, so they add up.

        There the policy's action may differ from the logged one as much as it does elsewhere.
        """
        model, policy, covered = self._model, self.policy, self._covered
        q = model.rewards + model.gamma * model.expected(policy.values)
        usual = np.bincount(model.states, model.counts * q, model.rows) / np.maximum(
            np.bincount(model.states, model.counts, model.rows), 1e-300
        )
        apart = np.abs(policy.values - usual[model.node_states])[covered]
        typical = np.average(apart, weights=policy.visits[covered] + 1e-300) if len(apart) else 0.0
        unsure = self._span * (1 - self.support) / 4
        return float(policy.visits[~covered].sum() * min(typical + unsure, self._span / 4))

    def _start_variance(self, signed: Sequence[tuple[int, Estimate]]) -> float:
        """Where episodes start was counted too."""
        model, starts = self._model, self._starts
        if not self._ends:
            return 0.0
        episodes = max(float(model.sums[0][model.nodes == END].sum()), model.counts.sum() / 200, 1)
        values = sum(sign * each.values for sign, each in signed)
        return float(starts @ (values - starts @ values) ** 2) / episodes


def _of_policy(
    model: EmpiricalModel, trials: Sequence[HeldOutFold], starts: Floats
) -> tuple[Estimate, NDArray[np.bool_]]:
    """Also returns in which nodes the data covers its action."""
    own = Links.join([policy_links(model, each.held_out, each.cells) for each in trials])
    covered = np.bincount(own.nodes, minlength=model.size) > 0
    doubt = 0.0 if has_no_chance(model) else _HEDGE * _chanciness(model)
    return estimate(model, hedged(model, own, doubt), starts), covered


def _chanciness(model: EmpiricalModel) -> float:
    """The share of cells in which a further try could bring something new."""
    repeated = np.count_nonzero(model.counts > 1.5)
    return min(float(np.count_nonzero(_varying(model)) + 1) / (repeated + 1), 1.0)


def _varying(model: EmpiricalModel) -> NDArray[np.bool_]:
    """By tried cell, whether its outcomes have differed."""
    return (model.lengths > 1) | (model.deviations(np.zeros(model.size)) > 0)


def _pulls(model: EmpiricalModel, signed: Sequence[tuple[int, Estimate]]) -> tuple[Floats, Floats]:
    """For each outcome: what one more of it would add to the total, and how often it was seen."""
    pulls: Floats = np.zeros(len(model.nodes))
    for sign, each in signed:
        weights, totals, _ = each.links.sums
        surprises = totals / weights + each.offsets
        pulls += np.bincount(each.links.outcomes, sign * each.pull * surprises, len(pulls))
    return pulls, model.sums[0]


def _lopsided(pulls: Floats, counts: Floats) -> float:
    """The typical size of the pulls that make the total's distribution lean to this side."""
    scale = float(np.abs(pulls).max(initial=0)) or 1.0
    squares = counts * (pulls / scale) ** 2
    return max(float(squares @ pulls) / (float(squares.sum()) or 1.0), 0.0)


def _span(model: EmpiricalModel, *estimates: Estimate) -> float:
    """How far apart the best and the worst that followed any one step were."""
    rewards = model.sums[1] / model.sums[0]
    targets = [rewards + model.gamma * each.values[model.nodes] for each in estimates]
    spread = np.sqrt(np.maximum(model.sums[2] / model.sums[0] - rewards**2, 0)).max()
    return float(max(max(np.ptp(each) for each in targets), 2 * spread))
