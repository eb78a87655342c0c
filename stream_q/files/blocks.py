"""What a log's readers give: blocks of rows by column, and single rows where they are irregular."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_q.core import limits
from stream_q.core.transitions import Transition
from stream_q.wire.bulk import Cells
from stream_q.wire.schema import Bad, excerpt

CHUNK_ROWS = 20_000
Gathered = TypeVar("Gathered")


class Row(NamedTuple):
    line: int  # or its number, in a file that has no lines
    values: dict[str, Any] | Bad  # by field, and its "kind"


class Block(NamedTuple):
    lines: range
    cells: Mapping[str, Cells]  # by field
    kinds: NDArray[np.uint32]  # see `traits.py`
    one_by_one: Callable[[], Iterable[Row]]


class Named(NamedTuple):
    """A block whose columns still have the file's own names."""

    lines: range
    cells: Mapping[str, Cells]
    items: Callable[[], Iterable[Any]]  # the same, as objects or arrays
    has_names: bool = True


Records = Iterator[Row | Block]


class BadLine(NamedTuple):
    line: int
    cause: str
    text: str = ""

    @classmethod
    def of(cls, line: int, bad: Bad) -> "BadLine":
        return cls(line, bad.reason, bad.text[: limits.REJECT_BYTES])


class Chunk(NamedTuple):
    """Validated rows, and the bad lines among them."""

    rows: Sequence[Transition]
    lines: Sequence[int]
    bad: list[BadLine]
    kinds: NDArray[np.uint32]

    def kinds_without(self, refused: dict[int, str]) -> NDArray[np.uint32]:
        return np.delete(self.kinds, list(refused))

    def lines_without(self, refused: dict[int, str]) -> NDArray[np.int64]:
        lines = self.lines
        every = np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)
        return np.delete(every.astype(np.int64), list(refused))

    def all_bad(self, refused: dict[int, str]) -> list[BadLine]:
        """The lines that could not be read, and those whose rows a table refused, in order."""
        rows = list(self.rows) if refused else []
        unfit = (BadLine(self.lines[i], why, excerpt(rows[i])) for i, why in refused.items())
        return sorted([*self.bad, *unfit])


def one_by_one(records: Iterable[Row | Block]) -> Iterator[Row]:
    for record in records:
        yield from [record] if isinstance(record, Row) else record.one_by_one()


def gathered(
    records: Iterable[Row | Block],
    in_bulk: Callable[[Block], Gathered],
    by_row: Callable[[list[Row]], Gathered],
) -> Iterator[Gathered]:
    """Each block that `in_bulk` takes with no ValueError, and `by_row` of the rows between them."""
    rows: list[Row] = []
    for record in records:
        if isinstance(record, Row):
            rows.append(record)
        else:
            if rows:
                yield by_row(rows)
            try:
                whole, rows = in_bulk(record), []
            except ValueError:
                rows = list(record.one_by_one())
            else:
                yield whole
        if len(rows) >= CHUNK_ROWS:
            yield by_row(rows)
            rows = []
    if rows:
        yield by_row(rows)
