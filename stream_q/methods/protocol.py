"""All that differs between methods. `tests/methods/test_contract.py` holds each to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from stream_q.core.arrays import Floats, Integers
from stream_q.core.batching import Check
from stream_q.core.bins import Measured
from stream_q.core.labels import Label
from stream_q.core.transitions import Batch
from stream_q.methods.outcomes import Outcomes

if TYPE_CHECKING:
    from stream_q.methods.model.accuracy import Accuracy


class Situation(NamedTuple):
    """What is asked about."""

    state: int | None  # its number, if the table has it
    reading: Measured | None = None


class Evidence(NamedTuple):
    """By action."""

    q: list[float]
    visits: list[int]

    @classmethod
    def none(cls, width: int) -> "Evidence":
        return cls([0.0] * width, [0] * width)


class NodeValues(NamedTuple):
    readings: list[Measured]
    q: Floats
    visits: Integers
    used: list[int]  # the fields of numbers that the values depend on
    model: Mapping[str, NDArray[Any]]  # all that is needed for the values at any other reading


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

    @property
    def accuracy(self) -> tuple["Accuracy", ...]:
        """How well it predicted each reading at its last fit or `assess`, if it predicts any."""

    def assess(self) -> None: ...

    def reserve(self, rows: int) -> None:
        """Make room for so many states."""

    def add(self, batch: Batch, visits: Integers) -> None: ...

    def think(self, visits: Integers, work: float = ...) -> int:
        """Go on solving for about so much work, or to the end. Returns how much it was."""

    def think_at_start(self, visits: Integers) -> None:
        """So that even the first answer has values behind it."""

    def think_before_answer(self, visits: Integers) -> None:
        """For someone who asks for the values themselves."""

    def think_before_step(self, visits: Integers, time: float) -> None:
        """For as long as keeps up with the steps."""

    def evidence(self, situation: Situation, visits: Integers) -> Evidence: ...

    def grid(self, readings: Sequence[Measured] | None = None) -> NodeValues | None:
        """If its values are by reading and not by state: those at its nodes, or at these."""

    def exploring_scores(self, situation: Situation, visits: Sequence[int]) -> list[float] | None:
        """How much each action is worth trying, if it has its own way to explore."""

    def errors(self, situation: Situation) -> list[float] | None:
        """The standard error of each action's value, if it knows them."""

    def reward_spread(self) -> float | None:
        """From the least mean reward to the greatest, if it knows them."""

    def expectation(
        self, situation: Situation, best: int, name: Callable[[int], Label]
    ) -> Mapping[str, Any] | None:
        """How sure it is of the best action and what follows that, if it can tell."""
