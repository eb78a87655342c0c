"""Writing transitions out as a log that `logs_in.py` reads back."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from typing import IO, Any

from stream_q.advice import require_extra
from stream_q.core.errors import StreamQError
from stream_q.core.labels import brief, spell
from stream_q.core.settings import FIELDS
from stream_q.core.transitions import Transition
from stream_q.files.spreadsheet import MISSING, MISSING_UNLESS_QUOTED, to_cell
from stream_q.wire.schema import as_json

Chunks = Iterable[list[Transition]]


def _write_lines(chunks: Chunks, out: IO[bytes]) -> None:
    for rows in chunks:
        lines = (json.dumps(dict(zip(FIELDS, row, strict=False))) + "\n" for row in rows)
        out.write("".join(lines).encode())


def _write_array(chunks: Chunks, out: IO[bytes]) -> None:
    out.write(b"[")
    separator = "\n"
    for rows in filter(None, chunks):
        out.write((separator + ",\n".join(json.dumps(as_json(row)) for row in rows)).encode())
        separator = ",\n"
    out.write(b"\n]\n")


def _flat(row: Transition, text: Callable[[Any], str]) -> tuple[Any, ...]:
    state, action, reward, following, done, truncated, legal = (
        row if len(row) == 7 else (*row, False, None)
    )
    following = None if following is None else text(following)
    return (
        text(state),
        text(action),
        reward,
        following,
        done,
        truncated,
        legal and json.dumps(legal),
    )


def _cell(value: Any) -> str:
    if isinstance(value, str) and (value != value.strip() or value in MISSING):
        raise StreamQError(f"The label {brief(value)} would not survive CSV. Use --format jsonl.")
    return f"'{value}" if value in MISSING_UNLESS_QUOTED else to_cell(value)


def _write_csv(chunks: Chunks, out: IO[bytes]) -> None:
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    writer.writerows(_flat(row, _cell) for rows in chunks for row in rows)
    text.detach()


def _write_parquet(chunks: Chunks, out: IO[bytes]) -> None:
    require_extra("parquet", "pyarrow")
    import pyarrow
    from pyarrow import parquet

    types = ("string", "string", "float64", "string", "bool", "bool", "string")
    schema = pyarrow.schema(list(zip(FIELDS, types, strict=True)))
    with parquet.ParquetWriter(out, schema) as writer:
        for rows in filter(None, chunks):
            columns = zip(*(_flat(row, spell) for row in rows), strict=True)
            writer.write_table(pyarrow.table([list(column) for column in columns], schema=schema))


WRITERS: dict[str, Callable[[Chunks, IO[bytes]], None]] = {
    "jsonl": _write_lines,
    "json": _write_array,
    "csv": _write_csv,
    "parquet": _write_parquet,
}
