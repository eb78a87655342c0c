"""Transitions in two forms: with labels, as they arrive, and in batches of numbers."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_q.core.labels import Label, brief, listing

# Plain tuples, as millions pass through and a class would halve the rate.
# With bins, a state is still its reading here: a tuple in the order of the bins.
# (state, action, reward, next_state, done), and only where needed (truncated, next_actions).
Plain: TypeAlias = tuple[Label, Label, float, Label | None, bool]
Full: TypeAlias = tuple[Label, Label, float, Label | None, bool, bool, tuple[Label, ...] | None]
Transition: TypeAlias = Plain | Full

DONE, TRUNCATED = 1, 2
_NO_MASKS = "list each legal action once; for a mask, pass np.flatnonzero(mask)"

# Also the journal's format on disk.
FACT = np.dtype(
    [
        ("state", "<i4"),
        ("next_state", "<i4"),  # -1 where a terminal transition left it out
        ("action", "<u2"),
        ("choices", "<u2"),  # how many legal next actions it named; 0 for all
        ("end", "u1"),  # 0, DONE or TRUNCATED
        ("reward", "<f8"),
    ]
)
LEGAL = np.dtype("<u2")
READING = np.dtype("<f8")
_FACT = struct.Struct("<iiHHBd")
pack_fact = _FACT.pack
FEW = 24  # up to here, a Python loop is done before NumPy has set up its arrays


def make_transition(
    state: Label,
    action: Label,
    reward: float,
    next_state: Label | None,
    done: bool,
    truncated: bool = False,
    next_actions: Iterable[Label] | None = None,
) -> Transition:
    """The one form of a transition. `done` makes a time limit and legal actions irrelevant."""
    if next_state is None and not done:
        raise ValueError("next_state is missing. Only a real end needs none; a time limit does")
    if done or (not truncated and next_actions is None):
        return (state, action, reward, next_state, done)
    legal = None if next_actions is None else distinct_actions(next_actions)
    if legal == ():
        raise ValueError("next_actions is empty, but the transition is not done")
    return (state, action, reward, next_state, False, truncated, legal)


def refuse_mask(actions: object) -> None:
    """With two actions, only its type tells a mask from a list of them. Raises ValueError."""
    if isinstance(actions, np.ndarray) and actions.dtype in (np.bool_, np.int8):
        raise ValueError(f"an array of {actions.dtype} is taken for a mask: {_NO_MASKS}")


def distinct_actions(actions: Iterable[Label]) -> tuple[Label, ...]:
    """Legal actions. Raises ValueError for a repeat, which is how a mask of 0 and 1 shows."""
    given = tuple(actions)
    if len(set(given)) < len(given):
        raise ValueError(_NO_MASKS)
    return given


class Batch(NamedTuple):
    """Transitions in order, with states and actions as row and column numbers."""

    facts: bytes = b""
    legal: bytes = b""  # the legal next actions of those that name them, one after another
    readings: bytes = b""  # see `numbers`

    @property
    def size(self) -> int:
        return len(self.facts) // _FACT.size

    @property
    def records(self) -> NDArray[np.void]:
        return np.frombuffer(self.facts, FACT)

    @property
    def choices(self) -> NDArray[np.uint16]:
        return np.frombuffer(self.legal, LEGAL)

    @property
    def numbers(self) -> NDArray[np.float64]:
        """By transition, then state and next state, then field with bins. NaN where unknown."""
        fields = len(self.readings) // (2 * READING.itemsize * max(self.size, 1))
        return np.frombuffer(self.readings, READING).reshape(self.size, 2, fields)

    def one_by_one(self) -> Iterator[tuple[int, int, int, int, int, float]]:
        return _FACT.iter_unpack(self.facts)

    def rewards_and_ends(self) -> tuple[list[float], list[int]]:
        """Every reward, and the counts at which an episode ends."""
        if len(self.facts) > FEW * _FACT.size:
            records = self.records
            return records["reward"].tolist(), (records["end"].nonzero()[0] + 1).tolist()
        rewards, ends = [], []
        for fact in self.one_by_one():
            rewards.append(fact[5])
            if fact[4]:
                ends.append(len(rewards))
        return rewards, ends

    def cut(self, start: int, stop: int) -> "Batch":
        facts, legal, readings = self
        if legal:
            sizes = self.records["choices"]
            first, last = (int(sizes[:at].sum()) * LEGAL.itemsize for at in (start, stop))
            legal = legal[first:last]
        if readings:
            readings = self.numbers[start:stop].tobytes()
        return Batch(facts[start * _FACT.size : stop * _FACT.size], legal, readings)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """One after another. The readings of those that kept none are unknown."""
        facts, legal, readings = zip(*batches, strict=True) if batches else ((), (), ())
        if any(readings) and any(each.facts and not each.readings for each in batches):
            fields = max(each.numbers.shape[2] for each in batches)
            unknown = np.full((2, fields), np.nan, READING).tobytes()
            readings = tuple(each.readings or unknown * each.size for each in batches)
        return cls(b"".join(facts), b"".join(legal), b"".join(readings))

    def only(self, chosen: NDArray[np.bool_]) -> "Batch":
        records = self.records
        legal = self.choices[chosen.repeat(records["choices"])].tobytes() if self.legal else b""
        return Batch(records[chosen].tobytes(), legal, self.numbers[chosen].tobytes())

    def parts(self, size: int) -> Iterator["Batch"]:
        """The batch in order, at most this many at a time, and without its readings."""
        used, step = 0, size * _FACT.size
        for start in range(0, len(self.facts), step):
            part = Batch(self.facts[start : start + step])
            count = int(part.records["choices"].sum()) * LEGAL.itemsize if self.legal else 0
            yield Batch(part.facts, self.legal[used : used + count])
            used += count


def unknown_action(action: Label, actions: Iterable[Label]) -> str:
    return f"unknown action {brief(action)}; the actions are {listing(actions)}"


def to_transitions(
    batch: Batch, states: Sequence[Label], actions: Sequence[Label]
) -> list[Transition]:
    """With labels in place of the numbers."""
    legal = iter(batch.choices.tolist())
    return [
        make_transition(
            states[state],
            actions[action],
            reward,
            states[next_state] if next_state >= 0 else None,
            end == DONE,
            end == TRUNCATED,
            [actions[next(legal)] for _ in range(choices)] if choices else None,
        )
        for state, next_state, action, choices, end, reward in batch.one_by_one()
    ]
