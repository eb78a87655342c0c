"""All that differs between methods. `tests/methods/test_contract.py` holds each to it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from stream_q.core.batching import Check
from stream_q.core.labels import Label
from stream_q.core.transitions import Batch
from stream_q.methods.expectation import Expectation
from stream_q.methods.outcomes import Floats, Integers, Outcomes


class Method(Protocol):
    """`visits` is the whole table's, and counts all that was added."""

    @property
    def q(self) -> Floats:
        """A row of values for each state number, and perhaps spare rows."""

    @property
    def outcomes(self) -> Outcomes | None:
        """What a snapshot may keep for it, to spare a pass over the journal."""

    @property
    def is_solved(self) -> bool:
        """Whether its values follow from all that was added."""

    @property
    def check(self) -> Check | None:
        """Once it is full, this refuses the transitions that it has no room for."""

    def reserve(self, rows: int) -> None:
        """Make room for so many states."""

    def add(self, batch: Batch, visits: Integers) -> None: ...

    def think(self, visits: Integers, work: float = ...) -> int:
        """Go on solving for about so much work, or to the end. Returns how much it was."""

    def think_before_step(self, visits: Integers, time: float) -> None:
        """For as long as keeps up with the steps."""

    def row(self, state: int, visits: Integers) -> Floats:
        """A state's values for a live answer."""

    def exploring_scores(self, state: int | None, visits: Sequence[int]) -> list[float] | None:
        """How much each action is worth trying, if it has its own way to explore."""

    def reward_spread(self) -> float | None:
        """From the least mean reward to the greatest, if it knows them."""

    def expectation(
        self, state: int, best: int, name: Callable[[int], Label]
    ) -> Expectation | None:
        """How sure it is of the best action and what follows that, if it can tell."""
