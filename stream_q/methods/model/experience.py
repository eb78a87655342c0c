"""Transitions as arrays of readings, in which a label is a number that stands for its text."""

import math
import zlib
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Floats, Integers
from stream_q.core.bins import Bin, Measured, places_in
from stream_q.core.column import Column
from stream_q.core.labels import Label
from stream_q.core.settings import Settings
from stream_q.core.transitions import DONE
from stream_q.methods.sample import Drawn

_GLITCH = 10  # times a field's usual range, away from its median
_HUGE = 1e150


class Experience(NamedTuple):
    before: Floats  # a row for each transition, and a column for each field
    after: Floats  # as `before`, where it was left out
    has_after: Flags
    actions: Integers
    rewards: Floats
    ends: Flags
    legal: Flags  # after it, by action
    starts: Flags
    weights: Floats

    @property
    def size(self) -> int:
        return len(self.actions)

    @property
    def width(self) -> int:
        return int(self.legal.shape[1])

    def only(self, rows: Flags | Integers | slice) -> "Experience":
        return Experience._make(column[rows] for column in self)


class Fields:
    """Turns readings into rows of numbers, and back."""

    def __init__(self, bins: Sequence[Bin], kept: Collection[str] = ()) -> None:
        self.names = [each.field for each in bins]
        self.are_numbers = np.array([bool(each.count) for each in bins], bool)
        self.are_kept = np.array([name in kept for name in self.names], bool)  # by the user's word
        self._texts: dict[float, str] = {}

    def row(self, reading: Measured) -> list[float]:
        """NaN for a number of which only the bin is known."""
        return [
            _coded(value, is_number=is_number)
            for value, is_number in zip(reading, self.are_numbers.tolist(), strict=True)
        ]

    def rows(self, fields: Sequence[Column]) -> Floats:
        """`row`, for a column of each field."""
        return np.column_stack(
            [
                field.numbers
                if field.kind
                else field.array(float, partial(_coded, is_number=is_number))
                for field, is_number in zip(fields, self.are_numbers.tolist(), strict=True)
            ]
        )

    def reading(self, row: Floats) -> Measured:
        pairs = zip(row.tolist(), self.are_numbers.tolist(), strict=True)
        return tuple(value if is_number else self._texts[value] for value, is_number in pairs)

    def experience(self, drawn: Drawn, states: Sequence[Label], settings: Settings) -> Experience:
        batch, records = drawn.batch, drawn.batch.records
        has_after = records["next_state"] >= 0
        both = np.zeros((batch.size, 2, len(self.names)))
        if batch.size:
            both[:, :, self.are_numbers] = batch.numbers.clip(-_HUGE, _HUGE)
        if batch.size and not self.are_numbers.all():
            numbers = np.column_stack((records["state"], records["next_state"].clip(0)))
            distinct, which = np.unique(numbers.ravel(), return_inverse=True)
            codes = np.array([self._codes(states[number]) for number in distinct.tolist()])
            both[:, :, ~self.are_numbers] = codes[which.reshape(-1, 2)]
        both[~has_after, 1] = both[~has_after, 0]
        legal = (records["choices"] == 0)[:, None].repeat(len(settings.actions), axis=1)
        legal[np.arange(batch.size).repeat(records["choices"]), batch.choices] = True
        return Experience(
            before=both[:, 0],
            after=both[:, 1],
            has_after=has_after,
            actions=records["action"].astype(np.int64),
            rewards=records["reward"].copy(),
            ends=records["end"] == DONE,
            legal=legal,
            starts=drawn.starts,
            weights=drawn.weights,
        )

    def sound(self, experience: Experience) -> Flags:
        """Whether each has all its numbers, and no glitch, of which one would ruin a fit."""
        both = np.stack((experience.before, experience.after), axis=1)[:, :, self.are_numbers]
        sound: Flags = np.isnan(both).sum(axis=(1, 2)) == 0
        if sound.any():
            low, middle, high = np.quantile(both[sound, 0], (0.01, 0.5, 0.99), axis=0)
            reach = np.where((high > low) & (sound.sum() > 100), _GLITCH * (high - low), np.inf)
            sound &= (np.abs(both - middle) <= reach).all(axis=(1, 2))
        return sound

    def _codes(self, state: Label) -> list[float]:
        places = zip(places_in(str(state)), self.are_numbers.tolist(), strict=True)
        texts = [text for text, is_number in places if not is_number]
        self._texts |= {_code(text): text for text in texts}
        return list(map(_code, texts))


def _coded(value: float | str, *, is_number: bool) -> float:
    if not isinstance(value, str):
        return value
    return math.nan if is_number else _code(value)


def _code(text: str) -> float:
    return float(zlib.crc32(text.encode()))
