"""Transitions in two forms: rows of labels as they arrive, and batches of numbers to learn from."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_q.core.labels import Label, brief, label, listing

# (state, action, reward, next_state, done), followed by (truncated, next_actions) only where
# either is set. Plain tuples, as millions pass through and a class would halve the rate.
Row: TypeAlias = tuple[Any, ...]

DONE, TRUNCATED = 1, 2

# Also the journal's format on disk.
RECORD = np.dtype(
    [
        ("state", "<i4"),
        ("next_state", "<i4"),  # -1 where a terminal transition left it out
        ("action", "<u2"),
        ("choices", "<u2"),  # how many legal next actions it named; 0 for all
        ("end", "u1"),  # 0, DONE or TRUNCATED
        ("reward", "<f8"),
        ("value", "<f8"),  # Q[state, action] after the update
    ]
)
LEGAL = np.dtype("<u2")
_NO_LEGAL = np.empty(0, LEGAL)


def make_row(
    state: Label,
    action: Label,
    reward: float,
    next_state: Label | None,
    done: bool,
    truncated: bool = False,
    next_actions: Iterable[Label] | None = None,
) -> Row:
    """The one form of a transition. `done` makes a time limit and legal actions irrelevant."""
    if next_state is None and not done:
        raise ValueError("next_state is missing, which only a transition that is done may do")
    if done or (not truncated and next_actions is None):
        return (state, action, reward, next_state, done)
    legal = None if next_actions is None else tuple(dict.fromkeys(next_actions))
    if legal == ():
        raise ValueError("next_actions is empty, but the transition is not done")
    return (state, action, reward, next_state, False, truncated, legal)


class Batch(NamedTuple):
    """Transitions in order, with states and actions as row and column numbers."""

    records: NDArray[np.void]
    legal: NDArray[np.uint16] = _NO_LEGAL

    @property
    def size(self) -> int:
        return len(self.records)

    def cut(self, start: int, stop: int) -> "Batch":
        choices = self.records["choices"]
        legal = self.legal[int(choices[:start].sum()) : int(choices[:stop].sum())]
        return Batch(self.records[start:stop], legal)


class Numbering(dict[Label | None, int]):
    """Gives each new state the next row number, so memory follows the states seen."""

    def __init__(self, labels: Iterable[Label] = (), declared: int | None = None) -> None:
        self.labels = list(labels)
        super().__init__(zip(self.labels, range(len(self.labels)), strict=True))
        self[None] = -1
        self.declared = declared
        self.room = 2**31 - 1

    def allows(self, state: Label | None) -> bool:
        free = state is None or not self.declared
        return free or (isinstance(state, int) and state in range(self.declared or 0))

    def check(self, state: Label) -> None:
        if self.declared and not self.allows(state):
            raise ValueError(f"state {brief(state)} is not in the declared 0..{self.declared - 1}")

    def __missing__(self, state: Label) -> int:
        if self.declared:
            self.check(state)
        elif type(state) is int and state.bit_length() > 64:
            label(state)  # raises if it is too long
        number = len(self.labels)
        if number >= self.room:
            raise ValueError(f"no room for the new state {brief(state)}: raise --max-cells")
        self[state] = number
        self.labels.append(state)
        return number

    def truncate(self, size: int) -> None:
        while len(self.labels) > size:
            del self[self.labels.pop()]


def encode(
    rows: Sequence[Row], states: Numbering, actions: dict[Label, int]
) -> tuple[Batch, dict[int, str]]:
    """Number the rows that fit the table. Also returns why each other row does not, by index."""
    known = len(states.labels)
    try:
        return _encode(rows, states, actions), {}
    except (KeyError, ValueError):
        states.truncate(known)
    refused = {i: why for i, row in enumerate(rows) if (why := _refusal(row, states, actions))}
    return _encode(
        [row for i, row in enumerate(rows) if i not in refused], states, actions
    ), refused


def _refusal(row: Row, states: Numbering, actions: dict[Label, int]) -> str | None:
    for action in (row[1], *(row[6] or () if len(row) > 5 else ())):
        if action not in actions:
            return unknown_action(action, actions)
    known = len(states.labels)
    try:
        states[row[0]], states[row[3]]
    except ValueError as error:
        states.truncate(known)
        return str(error)
    return None


def unknown_action(action: Label, actions: Iterable[Label]) -> str:
    return f"unknown action {brief(action)}; the actions are {listing(actions)}"


def _encode(rows: Sequence[Row], states: Numbering, actions: dict[Label, int]) -> Batch:
    count = len(rows)
    records = np.zeros(count, RECORD)
    if not count:
        return Batch(records)
    state, action, reward, next_state, done, *extras = zip_longest(*rows)
    records["action"] = np.fromiter(map(actions.__getitem__, action), np.uint16, count)
    records["reward"] = np.fromiter(reward, np.float64, count)
    records["end"] = np.frombuffer(bytes(done), np.uint8)
    # Interleaved, so that states get the same numbers however the stream is cut into batches.
    both: list[Label | None] = [None] * (2 * count)
    both[0::2], both[1::2] = state, next_state
    numbers = np.fromiter(itemgetter(*both)(states), np.int32, 2 * count)
    records["state"], records["next_state"] = numbers[0::2], numbers[1::2]
    if not extras:
        return Batch(records)
    truncated, next_actions = extras
    records["end"][np.array(truncated, bool)] = TRUNCATED
    records["choices"] = [len(legal or ()) for legal in next_actions]
    return Batch(
        records, np.array([actions[a] for legal in next_actions for a in legal or ()], LEGAL)
    )


def decode(batch: Batch, states: Sequence[Label], actions: Sequence[Label]) -> list[Row]:
    """The rows that `encode` made a batch from."""
    legal = iter(batch.legal.tolist())
    return [
        make_row(
            states[state],
            actions[action],
            reward,
            states[next_state] if next_state >= 0 else None,
            end == DONE,
            end == TRUNCATED,
            [actions[next(legal)] for _ in range(choices)] if choices else None,
        )
        for state, next_state, action, choices, end, reward, _ in batch.records.tolist()
    ]
