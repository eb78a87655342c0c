"""Transitions that are in memory already, read as a file with the same columns would be."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.errors import UsageError
from stream_q.core.floats import as_printed
from stream_q.core.transitions import refuse_mask
from stream_q.files import arrays, containers, records
from stream_q.files.blocks import CHUNK_ROWS, Records
from stream_q.files.dialect import Dialect
from stream_q.files.header import Header
from stream_q.files.logs_in import Log
from stream_q.wire.fields import field_of

_MISSING, _RANGES = {"NAType", "NaTType"}, {"Interval", "Period"}  # pandas's


def log_of(rows: Any, dialect: Dialect) -> Log:
    """From a dict of arrays, a pandas or Polars frame, or a list or an array of rows."""
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        rows = {name: rows[name] for name in rows.dtype.names}
    if isinstance(rows, list | tuple | np.ndarray):
        rows = as_printed(rows)
        return _Rows(rows, dialect)
    if not (isinstance(rows, Mapping) or hasattr(rows, "shape")):
        raise UsageError(
            f"Cannot learn from {type(rows).__name__}. Give a path, a frame or a dict of arrays."
        )
    if (table := _as_arrow(rows)) is not None:
        return _Arrow(table, dialect)
    names = rows if isinstance(rows, Mapping) else rows.columns
    for name in names:
        if field_of(str(name)) == "next_actions":
            with containers.explained("the data"):
                refuse_mask(next(iter(rows[name]), None))
    return _Arrays({str(name): _array(rows[name]) for name in names}, dialect)


class _InMemory(Log):
    def __init__(self, rows: Any, dialect: Dialect) -> None:
        super().__init__("the data", io.BytesIO(), dialect, None)
        self._rows = rows

    def place(self, line: int) -> str:
        return f"Row {line - 1} of the data"


class _Rows(_InMemory):
    def digest(self) -> str:
        return _Arrays({"": _array(self._rows)}, self._dialect).digest()

    def _records(self, header: Header) -> Records:
        if isinstance(self._rows, np.ndarray):
            return records.by_field(
                arrays.by_column(arrays.columns_in(header, self._rows), header), header
            )
        rows = (list(row) if isinstance(row, tuple) else _plain(row) for row in self._rows)
        return records.by_field(enumerate(rows, 1), header)


class _Arrays(_InMemory):
    def digest(self) -> str:
        found = hashlib.sha256()
        for name, array in self._rows.items():
            found.update(name.encode())
            found.update(
                repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
            )
        return found.hexdigest()

    def _records(self, header: Header) -> Records:
        header.needed(list(self._rows))
        return records.by_field(arrays.by_column(self._rows, header), header)


class _Arrow(_InMemory):
    def digest(self) -> str:
        import pyarrow

        found = hashlib.sha256()
        for batch in self._rows.to_batches(CHUNK_ROWS):
            with pyarrow.ipc.new_stream(
                sink := pyarrow.BufferOutputStream(), batch.schema
            ) as writer:
                writer.write_batch(batch)
            found.update(sink.getvalue())
        return found.hexdigest()

    def _records(self, header: Header) -> Records:
        def batches(names: list[str]) -> Iterator[Any]:
            yield from self._rows.select(names).to_batches(CHUNK_ROWS)

        return records.by_field(arrays.arrow(self._rows.schema, batches, header), header)


def _as_arrow(frame: Any) -> Any:
    """Its text is then read several times faster. None where that cannot be had."""
    if not (hasattr(frame, "__arrow_c_stream__") and find_spec("pyarrow")):
        return None
    import pyarrow

    try:
        table = pyarrow.table(frame).combine_chunks()
        kinds = [getattr(kind, "value_type", kind) for kind in table.schema.types]
        if any(
            isinstance(kind, pyarrow.BaseExtensionType) for kind in (*kinds, *table.schema.types)
        ):
            return None
        texts = [
            each.with_type(pyarrow.large_string())
            if pyarrow.types.is_string_view(kind) and not pyarrow.types.is_nested(each.type)
            else each
            for each, kind in zip(table.schema, kinds, strict=True)
        ]
        return table.cast(pyarrow.schema(texts))
    except (pyarrow.ArrowException, ValueError, TypeError):  # such as a column of mixed types
        return None


def _array(column: Any) -> NDArray[Any]:
    if isinstance(column, Mapping):  # as from pandas's `to_dict`
        column = list(column.values())
    is_list = isinstance(column, list | tuple)
    values = np.fromiter(column, object, len(column)) if is_list else np.asarray(as_printed(column))
    if values.dtype.kind == "M":
        return values.astype("datetime64[ms]").astype(str)
    if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
        values = arrays.widened(values).astype(object)
        values[is_missing] = None
        return values
    if not values.dtype.hasobject or values.ndim > 1:
        return values
    kinds = set(map(type, values))
    if kinds <= {str, int, float, bool, list, tuple, dict, type(None)}:
        return values
    return np.fromiter(map(_plain, values), object, len(values))


def _plain(value: Any) -> Any:
    if type(value).__name__ in _MISSING:
        return None
    if type(value).__name__ in _RANGES:
        return str(value)
    return (
        arrays.widened(np.asarray(as_printed(value))).tolist()
        if hasattr(value, "tolist")
        else value
    )
