"""A CSV row's cells, to the values that JSON would have held."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from stream_q.core import reprs
from stream_q.core.column import Column, Irregular
from stream_q.core.labels import brief
from stream_q.files.dialect import Dialect
from stream_q.files.header import Header
from stream_q.files.numbers import NUMBER, Numbers, is_number
from stream_q.files.spreadsheet import MISSING, MISSING_UNLESS_QUOTED, from_cell
from stream_q.wire.bulk import Cells
from stream_q.wire.fields import columns_of
from stream_q.wire.schema import with_time_limit

_SAVETXT = re.compile(r"-?\d\.\d{18}e[-+]\d+")  # how numpy.savetxt writes every number
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_LABELS = ("state", "action", "next_state", "episode", "device", "step")
_STATES = ("state", "next_state")
_wholes, _floats = json.Decoder(list[int]).decode, json.Decoder(list[float]).decode
_lists = json.Decoder(list[list[float]]).decode
_FLAGS = ("done", "terminated", "truncated", "first")

TextsOrNumbers = list[str] | Column


class CellReader:
    def __init__(self, names: list[str], delimiter: str, header: Header, dialect: Dialect) -> None:
        self._names = names
        self._keep_spaces = dialect.keep_spaces
        self._bins = header.schema.bins
        self._numbers = Numbers(dialect.decimal, delimiter)
        self._padded: dict[tuple[str, str, int], str] = {}
        paths = header.take(tuple(names))
        if lost := [c for path in paths.values() for c in columns_of(path) if c not in names]:
            raise ValueError(f"there is no column {lost[0]!r}")
        self._columns = {f: names.index(p) for f, p in paths.items() if isinstance(p, str)}
        self._spread = {f: [*map(names.index, p)] for f, p in paths.items() if isinstance(p, tuple)}
        self._labels = [field for field in _LABELS if field in self._columns]
        self._flags = [field for field in _FLAGS if field in self._columns]
        self._needs_next = "next_state" in paths and not dialect.one_step
        self._traits, self._others = header.traits, header.others(tuple(names))
        self._places = {name: place for place, name in enumerate(names)}

    def learn_decimal(self, rows: Iterable[list[str]]) -> None:
        column = self._columns["reward"]
        for row in rows:
            if column < len(row):
                self._numbers.learn(row[column])

    @property
    def needs_text(self) -> bool:
        """Whether the spelling of a cell may matter, even if it is a number."""
        has_others = self._traits.wanted(self._others) or self._columns.keys() & {"time", "info"}
        return bool(has_others) or not self._numbers.has_points

    def by_field(self, columns: Sequence[TextsOrNumbers]) -> dict[str, Cells]:
        """`values`, for the columns of many rows. Raises ValueError."""
        are_numbers = [bool(each.count) for each in self._bins]
        cells: dict[str, Cells] = {}
        for field, place in self._columns.items():
            is_number = field == "reward" or (
                field in _STATES and any(are_numbers) and all(are_numbers)
            )
            cells[field] = self._column(field, columns[place], is_number=is_number)
        for field, places in self._spread.items():
            kinds = are_numbers if field in _STATES and self._bins else [False] * len(places)
            cells[field] = tuple(
                self._column(field, columns[place], is_number=is_number)
                for place, is_number in zip(places, kinds, strict=True)
            )
        return cells

    def kinds(self, columns: Sequence[TextsOrNumbers]) -> NDArray[np.uint32]:
        others = {name: columns[self._places[name]] for name in self._traits.wanted(self._others)}
        return self._traits.numbers(others, len(columns[0]))

    def _column(self, field: str, cells: TextsOrNumbers, *, is_number: bool) -> Cells:
        """JSON's numbers mean the same in a cell, but for -0, and its parser is the quickest."""
        if not isinstance(cells, list):
            if not is_number and cells.kind != "i":  # 1.50 is another label than 1.5
                raise Irregular
            return cells
        if field in ("time", "info"):
            return cells
        text = f"[{','.join(cells)}]"
        with suppress(ValueError, OverflowError):
            if is_number and len(self._bins) > 1 and cells[0].startswith("[") and field in _STATES:
                return _as_many(_lists(text), cells)
            if is_number and (self._numbers.has_points or "." not in text):
                return Column(np.array(_as_many(_floats(text), cells)))
            if "-0" not in text and not (self._keep_spaces and " " in text):
                return Column(np.array(_as_many(_wholes(text), cells), np.int64))
        return Column.coding(cells).mapped(partial(self._value, field))

    def _value(self, field: str, cell: str) -> str | None:
        if field == "reward":
            return self._reward(cell.strip())
        is_label = field in _LABELS or (field in _FLAGS and len(cell) > 20)
        return self._label(field, cell) if is_label else cell

    def _kind(self, row: list[str]) -> int:
        self._others = self._traits.wanted(self._others)
        return self._traits.number({name: row[self._places[name]] for name in self._others})

    def values(self, row: list[str]) -> dict[str, Any] | None:
        """None for a row that holds no transition: an empty one, or the header again."""
        names = self._names
        if not "".join(row).strip():
            return None
        if len(row) != len(names) and (len(row) < len(names) or "".join(row[len(names) :]).strip()):
            raise ValueError(f"{len(row)} cells, but the columns are {', '.join(names[:20])}")
        column = self._columns["reward"]
        reward = row[column].strip()
        if reward == names[column] and [c.strip("\ufeff# \t") for c in row[: len(names)]] == names:
            return None
        values: dict[str, Any] = {field: row[index] for field, index in self._columns.items()}
        values["reward"] = reward if reward.isdecimal() else self._reward(reward)
        for field in self._flags:
            if len(values[field]) > 20:
                values[field] = self._label(field, values[field])
        for field in self._labels:
            if not values[field].isdecimal():
                values[field] = self._label(field, values[field])
        for field, columns in self._spread.items():
            parts = [self._label(field, row[index]) for index in columns]
            values[field] = parts if any(parts) else None
        if self._others:
            values["kind"] = self._kind(row)
        if None in values.values():
            self._explain_missing(values, row)
        return with_time_limit(values) if "info" in values else values

    def _explain_missing(self, values: dict[str, Any], row: list[str]) -> None:
        ends = (values.get(field) or "" for field in ("done", "terminated"))
        done = any(text.strip().lower() not in ("", "0", "0.0", "false", "f") for text in ends)
        needed = ["state", "action"] if values["reward"] else ["state"]
        if self._needs_next and not done:
            needed.append("next_state")
        for field in filter(self._columns.__contains__, needed):
            if (text := row[self._columns[field]].strip()) in MISSING_UNLESS_QUOTED:
                raise ValueError(
                    f"{field} is missing, which is what {text} means; "
                    f'if it is a label, write "{text}" in quotes'
                )

    def _reward(self, text: str) -> str | None:
        if text in MISSING or text in MISSING_UNLESS_QUOTED:
            return None
        if text[:1].isalpha() and not reprs.OPENING.match(text):
            raise ValueError(f"reward should be a finite number, not {brief(text)}")
        return self._numbers.plain("reward", text)

    def _label(self, field: str, cell: str) -> str | None:
        text = cell.strip()
        if self._keep_spaces and cell:
            text = cell
        elif text != cell and text and not NUMBER.fullmatch(text):
            other = self._padded.setdefault((field, text, len(cell)), cell)
            if other != cell:
                raise ValueError(
                    f"{field} {cell!r} and {other!r} differ only in where their spaces are; "
                    "if that matters, pass --keep-spaces, and otherwise trim them"
                )
        if text in MISSING or text in MISSING_UNLESS_QUOTED:
            return None
        if text[0] == "'":
            return from_cell(text)
        if _SAVETXT.fullmatch(text):
            return repr(float(text))
        if self._bins and field in _STATES and is_number(text):
            return self._numbers.plain(field, text)
        with_comma = self._numbers.mark == "," and _COMMA_NUMBER.fullmatch(text)
        return text.replace(",", ".") if with_comma else text


def _as_many(values: list[Any], cells: list[str]) -> list[Any]:
    if len(values) != len(cells):
        raise Irregular
    return values
