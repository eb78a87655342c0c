"""Valid transitions by column, which every form of message and file is decoded to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.column import Column
from stream_q.core.labels import Label
from stream_q.core.transitions import DONE, TRUNCATED, Transition, make_transition


@dataclass(frozen=True, slots=True)
class Columns(Sequence[Transition]):
    # The labels, or with bins each field of the readings. A state and its next state take turns,
    # so that states get the same numbers however a stream is cut into batches.
    states: Sequence[Column]
    are_readings: bool
    has_next: NDArray[np.bool_]  # where not, the state itself stands in
    actions: Column
    rewards: NDArray[np.float64]
    ends: NDArray[np.uint8]
    named: Column | None = None  # the next actions, as tuples, or None where all are legal

    @property
    def legal(self) -> Column | None:
        """Those that are named count only where the episode goes on."""
        if not self.named:
            return None
        codes, actions = self.named.numbers, self.named.distinct
        return Column(np.where(self.ends == DONE, len(actions), codes), [*actions, None])

    @classmethod
    def of(cls, rows: Sequence[Transition], *, are_readings: bool) -> "Columns":
        if isinstance(rows, Columns):
            return rows
        states, actions, rewards, following, done = (
            list(map(itemgetter(place), rows)) for place in range(5)
        )
        ends, legal = np.array(done, np.uint8), None
        if max(map(len, rows)) > 5:
            ends[[row[5:6] == (True,) for row in rows]] = TRUNCATED
            legal = Column.coding([row[6] if len(row) == 7 else None for row in rows])
        has_next = np.ones(len(rows), bool)
        if None in following:
            has_next = np.array([each is not None for each in following])
            following = [s if n is None else n for s, n in zip(states, following, strict=True)]
        both: list[Any] = [None] * 2 * len(rows)
        both[0::2], both[1::2] = states, following
        fields = map(Column.of, zip(*both, strict=True)) if are_readings else [Column.coding(both)]
        taken = Column.coding(actions)
        return cls([*fields], are_readings, has_next, taken, np.array(rewards, float), ends, legal)

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, index: Any) -> Any:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else None
        return next(iter(self.take(np.array([index])))) if rows is None else self.take(rows)

    def take(self, rows: NDArray[np.int64]) -> "Columns":
        both = np.column_stack((2 * rows, 2 * rows + 1)).ravel()
        return Columns(
            [field[both] for field in self.states],
            self.are_readings,
            self.has_next[rows],
            self.actions[rows],
            self.rewards[rows],
            self.ends[rows],
            self.named and self.named[rows],
        )

    def __iter__(self) -> Iterator[Transition]:
        fields = [field.tolist() for field in self.states]
        both = list(zip(*fields, strict=True)) if self.are_readings else fields[0]
        following = both[1::2]
        for row in np.flatnonzero(~self.has_next).tolist():
            following[row] = None
        plain = both[0::2], self.actions.tolist(), self.rewards.tolist(), following
        done, truncated = ((self.ends == end).tolist() for end in (DONE, TRUNCATED))
        if not (self.named or True in truncated):
            return zip(*plain, done, strict=True)
        legal = self.legal.tolist() if self.legal else [None] * len(self)
        return map(make_transition, *plain, done, truncated, legal)


def actions_in(transitions: Sequence[Transition]) -> set[Label]:
    """Those that were taken, and those that were named as legal."""
    if isinstance(transitions, Columns):
        named = transitions.legal.mapped(lambda each: each).distinct if transitions.legal else ()
        taken = transitions.actions.mapped(lambda each: each).distinct
        return {*taken, *chain.from_iterable(filter(None, named))}
    legal = (action for each in transitions if len(each) == 7 for action in each[6] or ())
    return {each[1] for each in transitions}.union(legal)
