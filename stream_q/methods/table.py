"""A table in memory: the evidence for each numbered state, and the values that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.labels import Label
from stream_q.core.settings import Settings
from stream_q.core.transitions import FEW, Batch
from stream_q.methods.model.method import Model
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.plan import Plan
from stream_q.methods.protocol import Method
from stream_q.methods.q_learning import QLearning, grown
from stream_q.methods.rule import Compiler

Arrays = Mapping[str, NDArray[Any]]
_LEAST_CELLS = 128  # or a new table would grow with each of its first states


class Table:
    """Its arrays have a row for each state number, and may have spare rows at the end.

    `seen` says which rows are states of the table. A rollback leaves rows that are not.
    """

    def __init__(self, arrays: Arrays, states: int, evidence: int) -> None:
        self.visits: NDArray[np.int64] = arrays["visits"]
        self.seen: NDArray[np.bool_] = arrays["seen"]
        self.rule = QLearning(arrays["q"], arrays.get("rehearsed"))
        self.method: Method = self.rule
        self.width: int = self.visits.shape[1]
        self.states, self.evidence = states, evidence  # how many are seen; the sum of the visits

    @classmethod
    def empty(cls, rows: int, width: int) -> "Table":
        q, visits = np.zeros((rows, width), "<f8"), np.zeros((rows, width), "<i8")
        return cls({"q": q, "visits": visits, "seen": np.zeros(rows, bool)}, 0, 0)

    @classmethod
    def blank(cls, width: int) -> "Table":
        """With no rows, so that thousands of new tables can share their arrays."""
        return cls(_no_rows(width), 0, 0)

    @classmethod
    def of(cls, arrays: Arrays) -> "Table":
        return cls(arrays, int(np.count_nonzero(arrays["seen"])), int(arrays["visits"].sum()))

    def follow(
        self,
        settings: Settings,
        counted: Callable[[], Outcomes],
        states: Callable[[], Sequence[Label]] = tuple,
        *,
        is_live: bool = False,
    ) -> None:
        """Take up the method of these settings. It may ask what has followed each action so far."""
        if not settings.plans or settings.plans_ahead:  # a plan by the clock is its controller's
            self.method = self.rule
            return
        method = self.method
        if not (
            isinstance(method, Plan | Model)
            and (method.settings.method, method.settings.half_life)
            == (settings.method, settings.half_life)
        ):
            method = (
                Model(counted(), states)
                if settings.interpolates
                else Plan(counted(), len(self.seen), settings)
            )
        method.use(settings, is_live=is_live)
        self.method = method

    @property
    def q(self) -> NDArray[np.float64]:
        return self.method.q

    def arrays(self) -> Arrays:
        return self.rule.arrays() | {"visits": self.visits, "seen": self.seen}

    def reserve(self, rows: int) -> None:
        """Make sure of at least this many rows."""
        if rows > len(self.seen):
            rows = max(rows, len(self.seen) * 3 // 2, _LEAST_CELLS // self.width)
            self.visits, self.seen = grown(self.visits, rows), grown(self.seen, rows)
            self.rule.reserve(rows)
            if self.method is not self.rule:
                self.method.reserve(rows)

    def learn(self, batch: Batch, settings: Settings, compiler: Compiler) -> bytes:
        """Returns the results, from which `restore` does the same much faster."""
        results = self.rule.learn(batch, self.visits, settings, compiler)
        self.count(batch)
        self.method.add(batch, self.visits)
        return results

    def restore(self, batch: Batch, results: bytes) -> None:
        self.rule.restore(batch, results)
        self.count(batch)

    def repeat_pass(self, batch: Batch, settings: Settings, compiler: Compiler) -> None:
        """A further pass, which is no new evidence."""
        self.rule.repeat_pass(batch, self.visits, settings, compiler)

    def count(self, batch: Batch) -> None:
        """Add to the evidence alone."""
        size = batch.size
        self.evidence += size
        if size <= FEW:
            visits, seen = self.visits.data, self.seen.data
            for state, following, action, *_ in batch.one_by_one():
                visits[state, action] += 1
                for number in (state, following):
                    if number >= 0 and not seen[number]:
                        seen[number] = True
                        self.states += 1
            return
        np.add.at(self.visits.reshape(-1), self.rule.cells(batch), 1)
        records = batch.records
        for numbers in (records["state"].astype(np.int64), records["next_state"].astype(np.int64)):
            if len(new := numbers[~self.seen[numbers] & (numbers >= 0)]):
                self.seen[new] = True
                new.sort()
                self.states += 1 + int(np.count_nonzero(np.diff(new)))


@cache
def _no_rows(width: int) -> Arrays:
    return Table.empty(0, width).arrays()
