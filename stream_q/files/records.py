"""The rows of a log in any format, each as its values by field."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

from stream_q.files import arrays, delimited, jsonfiles, workbook
from stream_q.files.blocks import Block, Named, Records, Row
from stream_q.files.containers import Kind, identify
from stream_q.files.dialect import Dialect
from stream_q.files.header import Header
from stream_q.files.text import decoded
from stream_q.wire import bulk
from stream_q.wire.schema import Bad, excerpt

# A first cell in brackets, as in "[2, 3];1;0.5;...", does not make a file JSON.
_JSON = re.compile(
    r"\s*((#|//).*\s*(?=\{))?(\{|\[(?![^\[\]\n]*\] *[;\t|])|\w*\([^;\t|\n]*,[^;\t|\n]*\) *(\n|$))"
)
_ARRAYS = {Kind.PARQUET: arrays.parquet, Kind.NPZ: arrays.npz, Kind.NPY: arrays.npy}


def read(raw: IO[bytes], header: Header, dialect: Dialect) -> Records:
    """Raises ValueError for the file as a whole."""
    kind, content = identify(raw)
    if kind in _ARRAYS:
        yield from by_field(_ARRAYS[kind](content, header), header)
    elif kind is Kind.XLSX:
        with workbook.as_text(content, dialect.sheet) as text:
            yield from delimited.read(
                text, header, replace(dialect, decimal=dialect.decimal or ".")
            )
    else:
        with decoded(content, dialect.encoding) as text:
            if _JSON.match(text.head):
                yield from by_field(jsonfiles.read(text, header.schema), header)
            else:
                yield from delimited.read(text, header, dialect)


def by_field(found: Iterable[Named | tuple[int, Any]], header: Header) -> Records:
    for each in found:
        if not isinstance(each, Named):
            yield _row(*each, header)
            continue
        try:
            yield _block(each, header)
        except ValueError:
            yield from _rows(each, header)


def _block(named: Named, header: Header) -> Block:
    lines, cells, others = named.lines, named.cells, list[str]()
    if named.has_names:
        others = header.others(tuple(cells))
        cells = bulk.by_field(cells, header.take(tuple(cells)))
    kinds = header.traits.numbers({name: named.cells[name] for name in others}, len(lines))
    return Block(lines, cells, kinds, partial(_rows, named, header))


def _rows(named: Named, header: Header) -> Iterator[Row]:
    return (_row(line, item, header) for line, item in zip(named.lines, named.items(), strict=True))


def _row(line: int, item: Any, header: Header) -> Row:
    try:
        if not isinstance(item, dict):
            return Row(line, item if isinstance(item, Bad) else header.schema.values(item))
        names = tuple(item)
        values = header.schema.values(item, header.take(names))
        if others := header.traits.wanted(header.others(names)):
            values["kind"] = header.traits.number({name: item[name] for name in others})
        return Row(line, values)
    except ValueError as error:
        return Row(line, Bad(str(error), excerpt(item)))
