"""Recognising the rows that a table has learned, at the start of a log that has since grown.

A log's fingerprint is the sum of its rows' hashes, each mixed with the row's position. So a later
log is checked in one pass and with no memory of the rows, in whatever format either is.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Flags, Integers
from stream_q.core.labels import Label
from stream_q.core.transitions import Batch

Hashes = NDArray[np.uint64]

_PREFIX = "rows "  # among the digests of whole files
_TELLING_ROWS = 20  # fewer may begin an unrelated log too, so then the name has to be the same
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class HashedRows(NamedTuple):
    """Some rows of a log. One's position is its line, or else its number among the valid rows."""

    hashes: Hashes
    numbers: Integers
    lines: Integers


@dataclass(frozen=True)
class Fingerprint:
    name: str
    rows: int
    total: int
    # If rows were left out, such as a last one whose next state had not come, it goes by line.
    last_line: int | None = None
    learned_lines: bytes = b""  # a bit for each line, deflated

    def covers(self, numbers: Integers, lines: Integers) -> Flags:
        if self.last_line is None:
            return numbers < self.rows
        bits = np.frombuffer(_inflated(self.learned_lines), np.uint8)
        within = np.minimum(lines, self.last_line)
        is_set: Flags = (bits[within // 8] >> (within % 8)) & 1 == 1
        return (lines <= self.last_line) & is_set

    def reaches(self, rows: HashedRows) -> bool:
        if self.last_line is None:
            return bool(rows.numbers[0] < self.rows)
        return bool(rows.lines[0] <= self.last_line)

    def total_of(self, rows: HashedRows) -> int:
        positions = rows.numbers if self.last_line is None else rows.lines
        return _total(rows.hashes, positions, self.covers(rows.numbers, rows.lines))

    @property
    def key(self) -> str:
        return _PREFIX + msgspec.json.encode(self).decode()


@lru_cache(maxsize=8)
def _inflated(packed: bytes) -> bytes:
    return zlib.decompress(packed)


def among(keys: Iterable[str]) -> list[Fingerprint]:
    own = (key.removeprefix(_PREFIX) for key in keys if key.startswith(_PREFIX))
    return [msgspec.json.decode(text, type=Fingerprint) for text in own]


def lacking_one(counts: Mapping[str, int]) -> set[str]:
    """The digests of files that format 3 stored with no fingerprint, from each key's count."""
    covered = {count for key, count in counts.items() if key.startswith(_PREFIX)}
    return {key for key, count in counts.items() if count not in covered}


@dataclass
class Comparison:
    """One log's rows as they go by, against the fingerprints of earlier logs."""

    name: str
    earlier: Sequence[Fingerprint]
    known_lines: int  # that are the whole of an earlier file with no fingerprint
    _known_rows: int = 0
    _rows: int = 0
    _last_line: int = 0
    _total_by_number: int = 0
    _total_by_line: int = 0
    _has_row: Flags = field(default_factory=lambda: np.zeros(0, bool))  # by line
    _totals: dict[Fingerprint, int] = field(default_factory=dict)

    def add(self, hashes: Hashes, lines: Integers) -> None:
        if not len(lines):
            return
        rows = HashedRows(hashes, self._rows + np.arange(len(hashes)), lines)
        for each in self.earlier:
            if each.reaches(rows):
                self._totals[each] = (self._totals.get(each, 0) + each.total_of(rows)) % 2**64
        self._total_by_number = (self._total_by_number + _total(hashes, rows.numbers)) % 2**64
        self._total_by_line = (self._total_by_line + _total(hashes, lines)) % 2**64
        self._last_line = max(int(lines.max()), self._last_line)
        if self._last_line >= len(self._has_row):
            self._has_row = np.pad(self._has_row, (0, self._last_line + 1))
        self._has_row[lines] = True
        self._known_rows += int(np.count_nonzero(lines <= self.known_lines))
        self._rows += len(hashes)

    def learned(self) -> Fingerprint | None:
        """The longest earlier log that this one begins with."""
        matches = [
            each
            for each, total in self._totals.items()
            if total == each.total and (each.rows >= _TELLING_ROWS or each.name == self.name)
        ]
        if self._known_rows:
            matches.append(Fingerprint(self.name, self._known_rows, 0))
        return max(matches, key=lambda each: each.rows, default=None)

    def fingerprints(self, *, has_left_out_rows: bool) -> list[Fingerprint]:
        own = [Fingerprint(self.name, self._rows, self._total_by_number)]
        if has_left_out_rows:
            bits = np.packbits(self._has_row[: self._last_line + 1], bitorder="little")
            by_line = self._total_by_line, self._last_line, zlib.compress(bits.tobytes())
            own.append(Fingerprint(self.name, self._rows, *by_line))
        return own if self._rows else []


class RowHasher:
    """By labels and readings, since the numbers of states and actions may change."""

    def __init__(self) -> None:
        self._of_states = np.zeros(0, np.uint64)  # by number; 0 until it is needed

    def hashes(
        self, batch: Batch, states: Sequence[Label], actions: Sequence[Label], *, is_joined: bool
    ) -> Hashes:
        """In a joined log, a row's next state and its end depend on the rows that follow."""
        records = batch.records
        taken = np.flatnonzero(np.bincount(records["action"]))
        of_actions = np.zeros(len(actions), np.uint64)
        of_actions[taken] = [_hash(actions[number]) for number in taken.tolist()]
        parts = [of_actions[records["action"]], (records["reward"] + 0.0).view(np.uint64)]
        if not is_joined:
            parts.append(records["end"].astype(np.uint64))
        for side, column in enumerate(("state",) if is_joined else ("state", "next_state")):
            if batch.readings:
                readings = batch.numbers[:, side].T
                parts += list(np.where(np.isnan(readings), 0.0, readings).view(np.uint64))
            else:
                parts.append(self._hashes_of_states(records[column], states))
        hashes = np.zeros(batch.size, np.uint64)
        for part in parts:
            hashes = _mixed(hashes + part)
        return hashes

    def _hashes_of_states(self, numbers: Integers, states: Sequence[Label]) -> Hashes:
        if len(self._of_states) < len(states):
            self._of_states = np.pad(self._of_states, (0, len(states)))
        numbers = numbers.astype(np.int64)  # a contiguous copy indexes faster than a field
        is_given = numbers >= 0
        new = np.unique(numbers[is_given & (self._of_states[numbers] == 0)])
        self._of_states[new] = [_hash(states[number]) for number in new.tolist()]
        return np.where(is_given, self._of_states[numbers], np.uint64(0))


def _hash(label: Label) -> int:
    return zlib.crc32(repr(label).encode()) + 1


def _total(hashes: Hashes, positions: Integers, chosen: Flags | bool = True) -> int:
    mixed = _mixed(hashes + _GOLDEN_RATIO * positions.astype(np.uint64))
    return int(mixed.sum(where=chosen))


def _mixed(values: Hashes) -> Hashes:
    """Multiply and xor-shift, so that each bit of a value moves about half of the result's."""
    for _ in range(2):
        values = (values ^ (values >> np.uint64(32))) * _GOLDEN_RATIO
    return values ^ (values >> np.uint64(32))
