"""Writing transitions out as a log that `logs_in.py` reads back."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from stream_q.advice import require_extra
from stream_q.core.column import EXACT, Column
from stream_q.core.errors import StreamQError
from stream_q.core.labels import Label, brief, spell
from stream_q.core.settings import FIELDS
from stream_q.core.traits import ORIGIN
from stream_q.files.spreadsheet import MISSING, MISSING_UNLESS_QUOTED, to_cell
from stream_q.wire.fields import recognise

Values = Sequence[Label | None]


class Layout(NamedTuple):
    """What can occur in a log's columns."""

    states: Values
    fields: Mapping[str, Values]  # of its readings, if it has any; no values stand for floats
    actions: Values
    others: list[str]  # columns that were kept from the logs that the table was trained on

    @property
    def is_spread(self) -> bool:
        """Whether each field can have a column of its own name, and be read back as that."""
        state, after = tuple(self.fields), tuple(f"next_{name}" for name in self.fields)
        names = [*state, *FIELDS[1:3], *after, *FIELDS[4:], *ORIGIN, *self.others]
        wanted = {name: name for name in FIELDS} | {"state": state, "next_state": after}
        try:
            found = recognise(names, {})
        except ValueError:
            return False
        spread = {
            field: (path,) if isinstance(path, str) and field.endswith("state") else path
            for field, path in found.items()
        }
        return len(set(names)) == len(names) and spread == wanted


class Part(NamedTuple):
    state: list[Column]  # of labels, or one for each field
    action: Column
    reward: Column
    next_state: list[Column]
    done: Column
    truncated: Column
    next_actions: Column
    milliseconds: Column
    source: Column
    episode: Column
    others: list[Column]

    def named(
        self, layout: Layout, before: dict[str, Column], after: dict[str, Column]
    ) -> dict[str, Column]:
        own = {"done": self.done, "truncated": self.truncated, "next_actions": self.next_actions}
        own |= {"time": self.milliseconds, "source": self.source, "episode": self.episode}
        others = dict(zip(layout.others, self.others, strict=True))
        return before | {"action": self.action, "reward": self.reward} | after | own | others

    def flat(self, layout: Layout) -> dict[str, Column]:
        if layout.is_spread:
            before = dict(zip(layout.fields, self.state, strict=True))
            after = {
                f"next_{name}": each for name, each in zip(before, self.next_state, strict=True)
            }
            return self.named(layout, before, after)
        return self.whole(
            layout, lambda reading: ",".join(f"{n}={spell(v)}" for n, v in reading.items())
        )

    def whole(self, layout: Layout, form: Callable[[dict[str, Any]], object]) -> dict[str, Column]:
        """With one column for each of the two states, in which a reading has this form."""

        def joined(fields: list[Column]) -> Column:
            if not layout.fields:
                return fields[0]
            rows = zip(*map(_values, fields), strict=True)
            readings = [
                None if row[0] is None else form(dict(zip(layout.fields, row, strict=True)))
                for row in rows
            ]
            return Column(np.arange(len(readings)), readings)

        return self.named(
            layout, {"state": joined(self.state)}, {"next_state": joined(self.next_state)}
        )


def _values(column: Column) -> list[Any]:
    values = column.tolist()
    if column.kind == "f" and np.isnan(column.numbers).any():
        return [None if math.isnan(each) else each for each in values]
    return values


def _iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


def _lines(layout: Layout, parts: Iterable[Part]) -> Iterator[bytes]:
    for part in parts:
        columns = part.whole(layout, dict)
        columns["time"] = columns["time"].mapped(_iso)
        if list(columns["next_actions"].distinct) == [None]:
            del columns["next_actions"]
        row = msgspec.defstruct(
            "Row",
            [f"c{n}" for n in range(len(columns))],
            rename={f"c{n}": name for n, name in enumerate(columns)},
            gc=False,
        )
        yield msgspec.json.Encoder().encode_lines(map(row, *map(_values, columns.values())))


def _write_lines(layout: Layout, parts: Iterable[Part], out: IO[bytes]) -> None:
    out.writelines(_lines(layout, parts))


def _write_array(layout: Layout, parts: Iterable[Part], out: IO[bytes]) -> None:
    out.write(b"[")
    for number, lines in enumerate(_lines(layout, parts)):
        out.write((b",\n" if number else b"\n") + lines[:-1].replace(b"\n", b",\n"))
    out.write(b"\n]\n")


def _cell(value: Any) -> str | None:
    if isinstance(value, str) and (value != value.strip() or value in MISSING):
        raise StreamQError(f"The label {brief(value)} would not survive CSV. Use --format jsonl.")
    if value is None:
        return None
    return f"'{value}" if value in MISSING_UNLESS_QUOTED else to_cell(value)


def _remark(value: str | None) -> str | None:
    return value and to_cell(value)


def _write_csv(layout: Layout, parts: Iterable[Part], out: IO[bytes]) -> None:
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(to_cell, _nothing(layout).flat(layout)))
    texts: dict[str, Callable[[Any], str | None]] = dict.fromkeys(
        ["source", *layout.others], _remark
    )
    texts |= {"time": _iso, "next_actions": lambda legal: legal and json.dumps(legal)}
    for part in parts:
        cells = (
            _values(each)
            if each.kind and name != "time"
            else each.mapped(texts.get(name, _cell)).tolist()
            for name, each in part.flat(layout).items()
        )
        writer.writerows(zip(*cells, strict=True))
    text.detach()


def _nothing(layout: Layout) -> Part:
    empty = Column(np.zeros(0, np.int64), [])
    state = [empty] * (len(layout.fields) or 1)
    return Part(
        state,
        empty,
        empty,
        state,
        empty,
        empty,
        empty,
        empty,
        empty,
        empty,
        [empty] * len(layout.others),
    )


def _arrow_type(values: Values) -> Any:
    """Text, unless they are all numbers, or all lists of numbers."""
    import pyarrow

    kinds = set(map(type, values))
    if kinds == {tuple}:
        items = _arrow_type([item for each in values if isinstance(each, tuple) for item in each])
        return items if items == pyarrow.string() else pyarrow.list_(items)
    if kinds <= {int, float} and (np.abs(np.array(values, float)) < EXACT).all():
        return pyarrow.int64() if kinds == {int} else pyarrow.float64()
    return pyarrow.string()


def _write_parquet(layout: Layout, parts: Iterable[Part], out: IO[bytes]) -> None:
    require_extra("parquet", "pyarrow")
    import pyarrow
    from pyarrow import parquet

    text, action = pyarrow.string(), _arrow_type(layout.actions)
    types = {"action": action, "next_actions": pyarrow.list_(action), "episode": pyarrow.int64()}
    types |= {"reward": pyarrow.float64(), "time": pyarrow.timestamp("ms", "UTC")}
    types |= dict.fromkeys(("done", "truncated"), pyarrow.bool_())
    states = (
        layout.fields if layout.is_spread else {} if layout.fields else {"state": layout.states}
    )
    for name, values in states.items():
        types[name] = types[f"next_{name}"] = _arrow_type(values)
    schema = pyarrow.schema(
        [(name, types.get(name, text)) for name in _nothing(layout).flat(layout)]
    )

    def typed(value: Any, kind: Any) -> Any:
        if isinstance(value, tuple) and kind == pyarrow.list_(text):
            return list(map(spell, value))
        return spell(value) if value is not None and kind == text else value

    def array(column: Column, kind: Any) -> Any:
        if column.kind and kind != text:
            return pyarrow.array(column.numbers, kind, from_pandas=True)
        coded = (Column.coding(_values(column)) if column.kind else column).mapped(
            lambda value: typed(value, kind)
        )
        return pyarrow.array(coded.distinct, kind).take(coded.numbers)

    with parquet.ParquetWriter(out, schema) as writer:
        for part in parts:
            writer.write_table(
                pyarrow.table(
                    list(map(array, part.flat(layout).values(), schema.types)), schema=schema
                )
            )


WRITERS: dict[str, Callable[[Layout, Iterable[Part], IO[bytes]], None]] = {
    "jsonl": _write_lines,
    "json": _write_array,
    "csv": _write_csv,
    "parquet": _write_parquet,
}
