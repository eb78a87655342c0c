"""Transitions in two forms: with labels, as they arrive, and in batches of numbers."""

import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_q.core.bins import reading_of
from stream_q.core.labels import Label, brief, listing
from stream_q.core.numbering import Numbering

# Plain tuples, as millions pass through and a class would halve the rate.
# (state, action, reward, next_state, done), and only where needed (truncated, next_actions).
Plain: TypeAlias = tuple[Label, Label, float, Label | None, bool]
Full: TypeAlias = tuple[Label, Label, float, Label | None, bool, bool, tuple[Label, ...] | None]
Transition: TypeAlias = Plain | Full

DONE, TRUNCATED = 1, 2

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
_FACT = struct.Struct("<iiHHBd")
FEW = 24  # up to here, a Python loop is done before NumPy has set up its arrays

# A transition of whole-number labels. Packing fails for any other.
WHOLE = np.dtype(
    [("state", "q"), ("action", "q"), ("reward", "d"), ("next_state", "q"), ("end", "q")]
)
_pack_whole = struct.Struct("qqdqq").pack
_MANY = 100
_CACHED = 1000  # as many as stay in the processor's cache while they are packed
_REASONS = 1000  # wording one takes longer than learning from a transition
_encode = json.JSONEncoder(separators=(",", ":")).encode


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
        raise ValueError("next_state is missing, which only a transition that is done may do")
    if done or (not truncated and next_actions is None):
        return (state, action, reward, next_state, done)
    legal = None if next_actions is None else tuple(dict.fromkeys(next_actions))
    if legal == ():
        raise ValueError("next_actions is empty, but the transition is not done")
    return (state, action, reward, next_state, False, truncated, legal)


class Wholes(Sequence[Transition]):
    """Transitions of whole-number labels, which need not become tuples to be learned."""

    def __init__(self, rows: NDArray[np.void]) -> None:
        self.rows = rows
        self.kinds: Sequence[int] = ()  # of a log's rows; see `files/traits.py`

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Wholes(self.rows[index])
        return _from_whole(*self.rows[index].item())

    def __iter__(self) -> Iterator[Transition]:
        return starmap(_from_whole, self.rows.tolist())


def _from_whole(state: int, action: int, reward: float, following: int, end: int) -> Transition:
    return make_transition(state, action, reward, following, end == DONE, end == TRUNCATED)


def actions_in(transitions: Sequence[Transition]) -> set[Label]:
    """Those that were taken, and those that were named as legal."""
    if isinstance(transitions, Wholes):
        return set(np.unique(transitions.rows["action"]).tolist())
    legal = (action for each in transitions if len(each) == 7 for action in each[6] or ())
    return {each[1] for each in transitions}.union(legal)


class Batch(NamedTuple):
    """Transitions in order, with states and actions as row and column numbers."""

    facts: bytes = b""
    legal: bytes = b""  # the legal next actions of those that name them, one after another
    readings: bytes = b""  # with bins, a line of JSON for each: what both states were made from

    @property
    def size(self) -> int:
        return len(self.facts) // _FACT.size

    @property
    def records(self) -> NDArray[np.void]:
        return np.frombuffer(self.facts, FACT)

    @property
    def choices(self) -> NDArray[np.uint16]:
        return np.frombuffer(self.legal, LEGAL)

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
            readings = b"".join(readings.splitlines(keepends=True)[start:stop])
        return Batch(facts[start * _FACT.size : stop * _FACT.size], legal, readings)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """One after another, without their readings."""
        return cls(b"".join([b.facts for b in batches]), b"".join([b.legal for b in batches]))

    def only(self, chosen: NDArray[np.bool_]) -> "Batch":
        """Without its readings."""
        records = self.records
        legal = self.choices[chosen.repeat(records["choices"])].tobytes() if self.legal else b""
        return Batch(records[chosen].tobytes(), legal)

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


def to_batch(
    transitions: Sequence[Transition],
    states: Numbering,
    actions: dict[Label, int],
    *,
    binned: bool = False,
    check: Callable[[int, int, int, list[int]], None] | None = None,
) -> tuple[Batch, dict[int, str]]:
    """Number the transitions that fit the table. Also returns why each other does not, by index.

    `check` gets the state, action, next state (-1 if done) and legal actions, and may raise too.
    """
    is_bulk = len(transitions) >= _MANY and not (check or binned)
    if is_bulk and (batch := _in_bulk(transitions, states, actions)):
        return batch, {}
    facts, legal, readings, pack = [], b"", [], _FACT.pack
    choices: list[int] = []
    refused: dict[int, str] = {}
    for index, each in enumerate(transitions):
        known = len(states.labels)
        try:
            action, end, named = actions[each[1]], DONE if each[4] else 0, []
            if len(each) == 7:
                end = TRUNCATED if each[5] else end
                named = [actions[choice] for choice in each[6] or ()]
            state, following = states[each[0]], states[each[3]]
            if check:
                check(state, action, -1 if end == DONE else following, named)
            facts.append(pack(state, following, action, len(named), end, each[2]))
        except KeyError as error:
            explain = len(refused) < _REASONS
            refused[index] = unknown_action(error.args[0], actions) if explain else "unknown action"
        except ValueError as error:
            states.truncate(known)
            refused[index] = str(error)
        else:
            choices += named
            if binned:
                readings.append(f"{_encode((reading_of(each[0]), reading_of(each[3])))}\n")
    if choices:
        legal = np.array(choices, LEGAL).tobytes()
    return Batch(b"".join(facts), legal, "".join(readings).encode()), refused


def _in_bulk(
    transitions: Sequence[Transition], states: Numbering, actions: dict[Label, int]
) -> Batch | None:
    """`to_batch`, if all have just the five fields, and fit the table."""
    known, records = len(states.labels), np.zeros(len(transitions), FACT)
    try:
        if (wholes := _as_wholes(transitions)) is None:
            _fill_by_labels(records, transitions, states, actions)
        else:
            _fill_by_ids(records, wholes, states, actions)
    except (ValueError, KeyError):
        states.truncate(known)
        return None
    return Batch(records.tobytes())


def _as_wholes(transitions: Sequence[Transition]) -> NDArray[np.void] | None:
    if isinstance(transitions, Wholes):
        return transitions.rows
    parts = (transitions[at : at + _CACHED] for at in range(0, len(transitions), _CACHED))
    try:
        packed = [b"".join(starmap(_pack_whole, part)) for part in parts]
    except struct.error:
        return None
    return np.frombuffer(b"".join(packed), WHOLE)


def _fill_by_ids(
    records: NDArray[np.void], given: NDArray[np.void], states: Numbering, actions: dict[Label, int]
) -> None:
    records["action"] = _action_numbers(given["action"], actions)
    # Interleaved, so that states get the same numbers however the stream is cut into batches.
    numbers = states.of_ids(np.column_stack((given["state"], given["next_state"])).ravel())
    records["state"], records["next_state"] = numbers[0::2], numbers[1::2]
    records["reward"], records["end"] = given["reward"], given["end"]


def _fill_by_labels(
    records: NDArray[np.void],
    transitions: Sequence[Transition],
    states: Numbering,
    actions: dict[Label, int],
) -> None:
    count, values = len(transitions), list(chain.from_iterable(transitions))
    if len(values) != 5 * count:
        raise ValueError("some have more fields")
    both: list[Any] = [None] * 2 * count
    both[0::2], both[1::2] = values[0::5], values[3::5]
    taken: list[Any] = values[1::5]
    records["action"] = np.fromiter(map(actions.__getitem__, taken), LEGAL, count)
    numbers = np.fromiter(map(states.__getitem__, both), np.int32, 2 * count)
    records["state"], records["next_state"] = numbers[0::2], numbers[1::2]
    records["reward"], records["end"] = values[2::5], values[4::5]


def _action_numbers(taken: NDArray[np.int64], actions: dict[Label, int]) -> NDArray[np.int64]:
    """Raises KeyError for an unknown action."""
    within = taken.min() >= 0 and taken.max() < len(actions)
    if within and all(action == number for action, number in actions.items()):
        return taken
    distinct, which = np.unique(taken, return_inverse=True)
    return np.array([actions[action] for action in distinct.tolist()], np.int64)[which]


def to_transitions(
    batch: Batch, states: Sequence[Label], actions: Sequence[Label]
) -> list[Transition]:
    """What `to_batch` made a batch from."""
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
