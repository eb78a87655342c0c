"""Whether the state is the whole truth, as an estimate from counts assumes.

If it is, nothing else predicts an outcome once the state and the action are known. Then the
outcomes of one state and action can be shuffled without making any grouping of the rows look less
telling. That permutation test needs no true values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers

_SHUFFLES = 1000  # that a grouping has to beat, so one of ten is blamed falsely once in 100
_ENOUGH_SHUFFLES, _BEYOND_DOUBT = 30, 10.0  # standard deviations
_MOST_ROWS = 250_000
_WELL_TRIED = 20  # in rarer cells, a learner's own choices tie early luck to later visits


class Suspect(NamedTuple):
    """Something besides the state that might predict outcomes."""

    complaint: str
    groups: Integers  # of each row; -1 for none
    in_each_cell: bool = True  # whether to look within each state and action
    across_cells: bool = True  # and for a lean that they share


class _Test:
    def __init__(self, suspect: Suspect, keys: Integers, surprises: Floats) -> None:
        distinct, self._groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.suspect, self._weights = suspect, (distinct >= 0) / sizes
        self._row_weights = self._weights[self._groups]
        self.observed = self.agreement(surprises, np.square(surprises).sum(axis=0))
        self.shuffled: list[float] = []

    def agreement(self, surprises: Floats, squares: Floats) -> float:
        """How alike the surprises within the groups are. `squares` has each row's sum of them."""
        by_group = sum(np.square(np.bincount(self._groups, each)) for each in surprises)
        return float(np.sum(by_group * self._weights) - np.sum(squares * self._row_weights))

    @property
    def is_beyond_doubt(self) -> bool:
        if len(self.shuffled) < _ENOUGH_SHUFFLES:
            return False
        lead = self.observed - np.mean(self.shuffled)
        return len(self.shuffled) >= _SHUFFLES or bool(lead > _BEYOND_DOUBT * np.std(self.shuffled))


def culprit(
    cells: Integers, actions: Integers, outcomes: Floats, suspects: Sequence[Suspect]
) -> Suspect | None:
    """The first that does predict them. `outcomes` has a row for each way to score an outcome."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(cells))[:_MOST_ROWS])
    _, cells, counts = np.unique(cells[rows], return_inverse=True, return_counts=True)
    surprises = np.array([_standardised(cells, each[rows]) for each in outcomes])
    telling = np.flatnonzero(surprises.any(axis=0))
    telling = telling[np.argsort(cells[telling], kind="stable")]
    rows, cells, surprises = rows[telling], cells[telling], surprises[:, telling]
    is_common, tests = counts[cells] >= _WELL_TRIED, []
    for suspect in suspects if len(rows) else ():
        groups = suspect.groups[rows]
        within = np.where(groups < 0, -1, groups * len(counts) + cells)
        across = np.where((groups < 0) | ~is_common, -1, groups)
        if suspect.in_each_cell:
            tests.append(_Test(suspect, within, surprises))
            across = np.where(across < 0, -1, across * (actions.max() + 1) + actions[rows])
        if suspect.across_cells:
            tests.append(_Test(suspect, across, surprises))
    while tests and not tests[0].is_beyond_doubt:
        shuffled = surprises.take(np.argsort(cells + rng.random(len(cells))), axis=1)
        squares = np.square(shuffled).sum(axis=0)
        for test in tests:
            test.shuffled.append(test.agreement(shuffled, squares))
        tests = [t for t in tests if t.shuffled[-1] < t.observed - 1e-9 * abs(t.observed) - 1e-9]
    return tests[0].suspect if tests else None


def _standardised(cells: Integers, values: Floats) -> Floats:
    """Within each cell. All are 0 in a cell whose values differ only by rounding."""
    counts = np.bincount(cells)
    means = (np.bincount(cells, values) / counts)[cells]
    apart = np.clip(values - means, -1e140, 1e140)
    spreads = np.sqrt(np.bincount(cells, apart**2) / counts)[cells]
    varies = spreads > 1e-9 * np.abs(means)
    return np.divide(apart, spreads, out=np.zeros(len(values)), where=varies)
