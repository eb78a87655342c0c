"""Finding the delimiter and the header of a CSV file, as people and programs save them."""

import csv
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from stream_q.core.settings import FIELDS
from stream_q.files.header import Header
from stream_q.files.numbers import NUMBER

# The comma late, as a file with another delimiter may have decimal commas.
DELIMITERS = "\t;|, "


class CsvLayout(NamedTuple):
    delimiter: str
    skip: int  # lines above the data
    names: list[str]


class _Split(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def split(line: str, delimiter: str) -> list[str]:
    """Without the empty cells at its end, or the `#` that numpy.savetxt puts before a header."""
    try:
        row = next(
            csv.reader([line.removeprefix("# ")], delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find(head: Sequence[str], header: Header) -> CsvLayout:
    every = (_Split(i, d, split(line, d)) for i, line in enumerate(head) for d in DELIMITERS)
    splits = [each for each in every if len(each.cells) >= 2]
    marked = [each for each in splits if each.delimiter != " "]
    spaced = [each for each in splits if each.delimiter == " "]  # which any title is too
    for some in (marked, spaced):
        if layout := _with_header(some, head, header) or _without_header(some, header):
            return layout
    raise ValueError(_why_none(marked if len(marked) > 1 else spaced or marked, header))


def _with_header(splits: list[_Split], head: Sequence[str], header: Header) -> CsvLayout | None:
    for index, delimiter, cells in splits:
        cells = [cells[0].lstrip("# "), *cells[1:]]
        if any(map(NUMBER.fullmatch, cells[1:])) or header.lacking(cells):
            continue
        same = [each for each in splits if each.delimiter == delimiter]
        for above, _, row in same:
            if (
                above < index
                and len(row) == len(cells)
                and any(map(NUMBER.fullmatch, row))
                and delimiter != " "
            ):
                raise ValueError(
                    f"line {above + 1} looks like data, but the header is on line "
                    f"{index + 1}; move the header up, or remove that line"
                )
        rows = [each for each in same if each.line > index]
        names = ["", *cells] if _has_row_names(rows, head, len(cells)) else cells
        return CsvLayout(delimiter, index + 1, names)
    return None


def _has_row_names(rows: list[_Split], head: Sequence[str], names: int) -> bool:
    """R gives their column no name. Decimal commas could also make every row too long."""
    firsts = [each.cells[0] for each in rows]
    if {len(each.cells) for each in rows} != {names + 1} or len(set(firsts)) < len(rows):
        return False
    if all(head[each.line].startswith('"') for each in rows):
        return True
    counted = all(map(str.isdecimal, firsts)) and len(rows) > 1
    return counted and all(int(a) + 1 == int(b) for a, b in pairwise(firsts))


def _without_header(splits: list[_Split], header: Header) -> CsvLayout | None:
    rows = [each for each in splits if len(each.cells) >= 3]
    for index, delimiter, cells in (each for each in rows if each.line == rows[0].line):
        if len(cells) not in (4, 5) or not NUMBER.fullmatch(cells[2]) or header.schema.fields:
            continue
        width = max(len(each.cells) for each in rows if each.delimiter == delimiter)
        if cells == [str(i) for i in range(len(cells))]:
            raise ValueError(f"line {index + 1} only numbers the columns; name them or remove it")
        header.is_by_position = True
        return CsvLayout(delimiter, index, list(FIELDS[: min(width, 5)]))
    return None


def _why_none(splits: list[_Split], header: Header) -> str:
    if not splits:
        return (
            "it does not begin as JSON does, and no row has columns separated by commas, "
            "semicolons, tabs, bars or spaces"
        )
    index, _, cells = min(splits[:20], key=lambda s: (len(header.lacking(s.cells)), -len(s.cells)))
    if any(map(NUMBER.fullmatch, cells)):
        return (
            f"there is no header, and line {index + 1} is not the five columns "
            "state, action, reward, next_state, done. Add a header that names the columns"
        )
    return header.why_lacking(cells)
