"""The rows of a log in any format, each as its values by field."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from stream_q.core.transitions import Wholes
from stream_q.files import arrays, delimited, jsonfiles, workbook
from stream_q.files.containers import Kind, identify
from stream_q.files.dialect import Dialect
from stream_q.files.header import Header
from stream_q.files.text import decoded
from stream_q.wire.shape import Bad, excerpt

Records = Iterator[tuple[int, dict[str, Any] | Bad | Wholes]]  # with their line, or row number

# A first cell in brackets, as in "[2, 3];1;0.5;...", does not make a file JSON.
_JSON = re.compile(
    r"\s*((#|//).*\s*(?=\{))?(\{|\[(?![^\[\]\n]*\] *[;\t|])|\w*\([^;\t|\n]*,[^;\t|\n]*\) *(\n|$))"
)
_ARRAYS = {Kind.PARQUET: arrays.parquet_rows, Kind.NPZ: arrays.npz_rows, Kind.NPY: arrays.npy_rows}


def read(raw: IO[bytes], header: Header, dialect: Dialect) -> Records:
    """Raises ValueError for the file as a whole."""
    kind, content = identify(raw)
    if kind in _ARRAYS:
        yield from _named(enumerate(_ARRAYS[kind](content, header), 1), header)
    elif kind is Kind.XLSX:
        with workbook.as_text(content, dialect.sheet) as text:
            yield from delimited.read(
                text, header, replace(dialect, decimal=dialect.decimal or ".")
            )
    else:
        with decoded(content, dialect.encoding) as text:
            if _JSON.match(text.head):
                yield from _named(jsonfiles.read(text, header.shape), header)
            else:
                yield from delimited.read(text, header, dialect)


def _named(items: Iterable[tuple[int, Any]], header: Header) -> Records:
    for line, item in items:
        try:
            if isinstance(item, dict):
                names = tuple(item)
                values = header.shape.values(item, header.take(names))
                if others := header.traits.wanted(header.others(names)):
                    values["kind"] = header.traits.number({name: item[name] for name in others})
                yield line, values
            else:
                yield line, item if isinstance(item, Bad) else header.shape.values(item)
        except ValueError as error:
            yield line, Bad(str(error), excerpt(item))
