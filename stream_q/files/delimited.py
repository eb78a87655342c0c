"""Reading CSV and its kin."""

import csv
import io
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from stream_q.core.batching import MANY
from stream_q.core.column import Irregular
from stream_q.files import layout as layouts
from stream_q.files.blocks import Block, Records, Row
from stream_q.files.cells import CellReader, TextsOrNumbers
from stream_q.files.dialect import Dialect
from stream_q.files.header import Header
from stream_q.files.layout import CsvLayout
from stream_q.files.spreadsheet import MISSING_UNLESS_QUOTED
from stream_q.files.text import Text
from stream_q.wire import numeric
from stream_q.wire.schema import Bad

_HEAD_LINES = 200
_NEGATIVE_ZERO = re.compile(r"-0(?![.\d])")  # which JSON reads as 0
# Python's reader does not tell which cells had quotes, so these are marked before it sees them.
_QUOTED = re.compile(f'"(?<![^\\n{layouts.DELIMITERS}]")({"|".join(MISSING_UNLESS_QUOTED)})"(?!")')


def read(text: Text, header: Header, dialect: Dialect) -> Records:
    """Raises ValueError for the file as a whole."""
    blocks = text.blocks()
    first = next(blocks)
    head = list(islice(io.StringIO(first), _HEAD_LINES))
    reader = _Reader(head, header, dialect)
    number = reader.layout.skip + 1
    for block in chain([first[sum(map(len, head[: number - 1])) :]], blocks):
        block = _QUOTED.sub('"\'\\1"', block) if '"' in block else block
        try:
            whole = reader.in_bulk(block, number)
        except (ValueError, csv.Error):
            # A quoted cell may go on past the block.
            number = yield from reader.by_row(block, number, iter(text.line, ""))
        else:
            yield whole
            number = whole.lines.stop


class _Reader:
    def __init__(self, head: list[str], header: Header, dialect: Dialect) -> None:
        delimiter, skip, names = self.layout = layouts.find(head, header)
        self._header, self._cells = header, CellReader(names, delimiter, header, dialect)
        self._cells.learn_decimal(layouts.split(line, delimiter) for line in head[skip:])
        # Spaces before a quote must be skipped for it to count; otherwise cells have to show them.
        is_spaced = any(f'{delimiter} "' in line for line in head) and not dialect.keep_spaces
        self._skips_spaces = is_spaced or delimiter == " "
        self._split = partial(csv.reader, delimiter=delimiter, skipinitialspace=self._skips_spaces)

    def in_bulk(self, block: str, first: int) -> Block:
        text, (delimiter, _, names) = block.removesuffix("\n"), self.layout
        if not (self._cells.needs_text or _NEGATIVE_ZERO.search(text)):
            with suppress(ValueError):
                numbers = numeric.table(text.encode(), delimiter.encode(), len(names))
                return self._block(numbers, block, first)
        return self._block(self._columns(text), block, first)

    def _block(self, columns: Sequence[TextsOrNumbers], block: str, first: int) -> Block:
        lines, one_by_one = (
            range(first, first + len(columns[0])),
            partial(self.by_row, block, first),
        )
        if len(lines) < MANY:
            raise Irregular
        return Block(lines, self._cells.by_field(columns), self._cells.kinds(columns), one_by_one)

    def _columns(self, block: str) -> list[list[str]]:
        """If each line is one row, with a cell for each name."""
        delimiter, width, count = (
            self.layout.delimiter,
            len(self.layout.names),
            block.count("\n") + 1,
        )
        if '"' in block or (self._skips_spaces and f"{delimiter} " in block):
            rows = list(self._split(block.split("\n"), strict=True))
            if len(rows) == count and len(rows[0]) == width:
                return list(map(list, zip(*rows, strict=True)))
        else:
            cells = block.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
            if (
                len(cells) + 1 == count * (width + 1)
                and cells[width :: width + 1].count("\n") == count - 1
            ):
                return [cells[place :: width + 1] for place in range(width)]
        raise Irregular

    def by_row(self, block: str, first: int, more: Iterable[str] = ()) -> Generator[Row, None, int]:
        """Returns the number of the next line."""
        lines, number = list(io.StringIO(block)), first
        reader = self._split(chain(lines, more))
        while reader.line_num < len(lines):
            try:
                row = next(reader)
            except csv.Error as error:
                raise ValueError(f"line {number}: {error}; is a quote left open?") from None
            if first + reader.line_num > number + 1:
                _refuse_swallowed(row, self.layout, number)
            try:
                if values := self._cells.values(row):
                    yield Row(number, values)
            except ValueError as error:
                if not self._header.lacking([cell.strip() for cell in row]):
                    raise ValueError(
                        f"line {number} is a header with other columns; split the file there"
                    ) from None
                yield Row(number, Bad(str(error), self.layout.delimiter.join(row)))
            number = first + reader.line_num
        return number


def _refuse_swallowed(row: list[str], layout: CsvLayout, number: int) -> None:
    """A cell may span lines, but not lines that are rows themselves."""
    later = (line for cell in row for line in cell.splitlines()[1:])
    if any(line.count(layout.delimiter) >= len(layout.names) - 1 for line in later):
        raise ValueError(f"line {number}: a quote is left open, and takes in later rows; close it")
