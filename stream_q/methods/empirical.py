"""The world as counted outcomes describe it, in the form that a solve needs."""

from functools import cached_property
from itertools import chain

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.methods.outcomes import BELIEF, END, FIRST_LIMITED, FIRST_STATE, Outcomes

# Without any discount, a loop that costs nothing would be as good as arriving.
HIGHEST_GAMMA = 0.9999


class EmpiricalModel:
    """Arrays by outcome, and by tried cell. Values are by node: ends, states, limited states."""

    def __init__(self, outcomes: Outcomes, rows: int, gamma: float) -> None:
        outcomes.merge()
        self.rows, self.width, self.gamma = rows, outcomes.width, min(gamma, HIGHEST_GAMMA)
        self.limited = list(outcomes.limited)
        self.size = FIRST_STATE + rows + len(self.limited)

        cells, self.nodes, self.sums = outcomes.cells, outcomes.nodes, outcomes.sums
        if self.limited:
            self.nodes[self.nodes >= FIRST_LIMITED] += FIRST_STATE + rows - FIRST_LIMITED
        self.firsts = np.flatnonzero(np.diff(cells, prepend=-1))  # each tried cell's first outcome
        self.lengths = np.diff(self.firsts, append=len(cells))
        self.cells = cells[self.firsts]
        self.states, self.actions = np.divmod(self.cells, self.width)
        self.counts = self.by_cell(self.sums[0])
        self.rewards = self.by_cell(self.sums[1]) / self.counts
        self.chances = self.sums[0] / self.counts.repeat(self.lengths)

        sizes = np.array([len(legal) for _, legal in self.limited], np.int64)
        self.legal_firsts = np.cumsum(sizes) - sizes
        self.legal_states = np.array([state for state, _ in self.limited], np.int64).repeat(sizes)
        self.legal_actions = np.fromiter(
            chain.from_iterable(legal for _, legal in self.limited), np.int64
        )

    @cached_property
    def node_states(self) -> Integers:
        """The state of each node; 0 for the ends, which have none."""
        limited = self.legal_states[self.legal_firsts]
        return np.concatenate((np.zeros(FIRST_STATE, np.int64), np.arange(self.rows), limited))

    @cached_property
    def places(self) -> Integers:
        """Each cell's place among the tried ones; -1 if it is untried, and for the cell -1."""
        places = np.full(self.rows * self.width + 1, -1)
        places[self.cells] = np.arange(len(self.cells))
        return places

    @property
    def work(self) -> int:
        """Of one sweep, in units of about 5 ns."""
        return 6_000 + 2 * len(self.nodes) + self.rows * self.width + 2 * len(self.legal_actions)

    def by_cell(self, by_outcome: Floats) -> Floats:
        return np.add.reduceat(by_outcome, self.firsts) if len(by_outcome) else by_outcome

    def expected(self, values: Floats) -> Floats:
        """For each tried cell, the mean value of what follows it."""
        return self.by_cell(self.chances * values[self.nodes])

    def outcomes_of(self, tried: Integers) -> Integers:
        """The places of these cells' outcomes, one cell after another."""
        return stretches(self.firsts[tried], self.lengths[tried])

    def spread(self, by_cell: Floats, untried: float) -> Floats:
        """As a table, with a row for each action, along which NumPy compares much faster."""
        table = np.full((self.width, self.rows), untried)
        table[self.actions, self.states] = by_cell
        return table

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        real = self.nodes != BELIEF
        rewards = self.sums[1][real] / self.sums[0][real]
        return (float(rewards.min()), float(rewards.max())) if len(rewards) else (0.0, 0.0)

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the most that a state can be worth, by all that has been seen."""
        rewards = np.array(self.reward_range)
        values = [*rewards / (1 - self.gamma), *(rewards if END in self.nodes else ())]
        beliefs = self.nodes == BELIEF
        if beliefs.any():
            believed = self.sums[1][beliefs] / self.sums[0][beliefs]
            values += [believed.min(), believed.max()]
        return float(min(values)), float(max(values))

    def deviations(self, values: Floats) -> Floats:
        """For each tried cell, the sum of squares of reward plus next value, about their mean."""
        weights, totals, squares = self.sums
        means = totals / weights
        targets = means + self.gamma * values[self.nodes]
        centres = self.by_cell(self.chances * targets).repeat(self.lengths)
        # Rounding leaves a trace of variance in equal rewards, which is none.
        noise = squares - totals * means
        noise[noise <= 1e-12 * squares] = 0.0
        apart = np.clip(targets - centres, -1e140, 1e140)
        apart[np.abs(apart) <= 1e-12 * np.abs(centres)] = 0.0
        return self.by_cell(noise + weights * apart**2)

    def errors(self, values: Floats) -> Floats:
        """The standard error of each tried cell's value, with the noise pooled within its state."""
        squares = np.bincount(self.states, self.deviations(values), self.rows)
        freedom = np.bincount(self.states, np.maximum(self.counts - 1, 0), self.rows)
        variances = squares / np.maximum(freedom, 1)
        return np.sqrt(variances[self.states] / np.maximum(self.counts, 1))


def stretches(firsts: Integers, lengths: Integers) -> Integers:
    """So many places from each first one, one stretch after another."""
    shifts = firsts - (np.cumsum(lengths) - lengths)
    places: Integers = np.arange(lengths.sum()) + shifts.repeat(lengths)
    return places
