"""Transitions to a batch: readings fall into bins, and states and actions get their numbers."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stream_q.core.bins import Bin, placed
from stream_q.core.column import Column
from stream_q.core.columns import Columns
from stream_q.core.labels import Label, label
from stream_q.core.numbering import Numbering
from stream_q.core.transitions import (
    DONE,
    FACT,
    LEGAL,
    READING,
    TRUNCATED,
    Batch,
    Transition,
    pack_fact,
    unknown_action,
)

MANY = 64  # rows from which columns are quicker than a loop
_REASONS = 1000  # wording one takes longer than learning from a transition

Check = Callable[[int, int, int, list[int]], None]


def to_batch(
    transitions: Sequence[Transition],
    states: Numbering,
    actions: Mapping[Label, int],
    bins: Sequence[Bin] = (),
    check: Check | None = None,
) -> tuple[Batch, dict[int, str]]:
    """Number the transitions that fit the table. Also returns why each other does not, by index.

    `check` gets the state, action, next state (-1 if done) and legal actions, and may raise too.
    """
    if len(transitions) >= MANY and not check:
        known = len(states.labels)
        with suppress(ValueError, KeyError):
            columns = Columns.of(transitions, are_readings=bool(bins))
            return _by_column(columns, states, actions, bins), {}
        states.truncate(known)
    return _by_row(transitions, states, actions, bins, check)


def _by_column(
    columns: Columns, states: Numbering, actions: Mapping[Label, int], bins: Sequence[Bin]
) -> Batch:
    records, legal = np.zeros(len(columns), FACT), b""
    records["action"] = columns.actions.array(np.uint16, actions.__getitem__)
    records["reward"], records["end"] = columns.rewards, columns.ends
    if columns.legal:
        named = columns.legal.mapped(lambda some: _packed([actions[a] for a in some or ()]))
        records["choices"] = named.array(np.uint32, len) // LEGAL.itemsize
        legal = b"".join(named.tolist())
    readings = number_states(records, columns.states, columns.has_next, states, bins)
    return Batch(records.tobytes(), legal, readings)


def number_states(
    records: NDArray[np.void],
    fields: Sequence[Column],
    has_next: NDArray[np.bool_],
    states: Numbering,
    bins: Sequence[Bin],
) -> bytes:
    """Fill in both states of each record, from `Columns.states`. Returns the readings to keep."""
    pairs = list(zip(bins, fields, strict=False))
    labels = fields[0]
    if bins:
        texts = Column.zipped([each.places(field) for each, field in pairs]).mapped(",".join)
        labels = texts.mapped(lambda text: text if text in states else label(text))
    numbers = states.of_column(labels)
    records["state"], records["next_state"] = numbers[0::2], np.where(has_next, numbers[1::2], -1)
    kept = [f.numbers if f.kind else f.array(float, _number) for each, f in pairs if each.count]
    if not kept:
        return b""
    readings = np.column_stack(kept).astype(READING, copy=False)
    readings[1::2][~has_next] = math.nan
    return readings.tobytes()


def _by_row(
    transitions: Sequence[Transition],
    states: Numbering,
    actions: Mapping[Label, int],
    bins: Sequence[Bin],
    check: Check | None,
) -> tuple[Batch, dict[int, str]]:
    facts, readings, choices = [], list[float](), list[int]()
    refused: dict[int, str] = {}
    for index, each in enumerate(transitions):
        known, before, after = len(states.labels), each[0], each[3]
        try:
            action, end, named = actions[each[1]], DONE if each[4] else 0, []
            if len(each) == 7:
                end = TRUNCATED if each[5] else end
                named = [actions[choice] for choice in each[6] or ()]
            if bins:
                before, after = placed(before, bins), after and placed(after, bins)
            state, following = states[before], states[after]
            if check:
                check(state, action, -1 if end == DONE else following, named)
            facts.append(pack_fact(state, following, action, len(named), end, each[2]))
        except KeyError as error:
            explain = len(refused) < _REASONS
            refused[index] = unknown_action(error.args[0], actions) if explain else "unknown action"
        except ValueError as error:
            states.truncate(known)
            refused[index] = str(error)
        else:
            choices += named
            if bins:
                readings += kept_numbers(each[0], bins) + kept_numbers(each[3], bins)
    packed = struct.pack(f"<{len(readings)}d", *readings) if readings else b""
    return Batch(b"".join(facts), _packed(choices) if choices else b"", packed), refused


def kept_numbers(reading: object, bins: Sequence[Bin]) -> list[float]:
    """What the journal keeps of a reading. Fields with no bins are in the state's own text."""
    values = reading if isinstance(reading, tuple | list) else [math.nan] * len(bins)
    return [_number(value) for each, value in zip(bins, values, strict=True) if each.count]


def _number(measured: float | str) -> float:
    return math.nan if isinstance(measured, str) else measured


def _packed(actions: list[int]) -> bytes:
    return struct.pack(f"<{len(actions)}H", *actions)
