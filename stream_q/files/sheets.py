"""A Q-table in CSV or a spreadsheet, in one of the layouts of `qtables.py`."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any

from stream_q.core.labels import Label, brief, label, listing
from stream_q.files import layout, qtables
from stream_q.files.numbers import Numbers, is_number
from stream_q.files.qtables import Long, QTable, unreadable
from stream_q.files.spreadsheet import MISSING, MISSING_UNLESS_QUOTED, from_cell
from stream_q.files.text import Text
from stream_q.wire.fields import plain

_INDEX = ("", "unnamed:0", "index")
_CORNERS = (*_INDEX, "state", "states", "obs", "state/action", "state\\action")
_STATE_NAME = re.compile(r"|unnamed:0|index|id|row|col|column|x|y|z|s\d*|(state|obs).*")
_SUMMARY = re.compile(
    r"(best|greedy|argmax|optimal)(action|value|q)?|max(q|value)|policy|n?visits|count"
    r"|(grand)?totals?|sum|mean|average"
)
_NO_VALUE = MISSING | MISSING_UNLESS_QUOTED | {"-", "-inf", "-Inf"}

Row = list[str]


def read(text: Text, decimal: str | None, actions: tuple[Label, ...]) -> QTable:
    delimiter = _delimiter(text.head.splitlines()[:200])
    (names, rows), numbers = _split_header(_rows(text, delimiter)), Numbers(decimal, delimiter)
    if names and (long := Long.among(names)):
        return long.read(_converted(rows, [long.value, *filter(None, [long.visits])], numbers))
    is_pairs = qtables.is_value_name(names[-1]) if names else all("," in row[0] for row in rows)
    if len(rows[0]) == 2 and is_pairs:
        return qtables.from_pairs((key, value) for key, value in _converted(rows, [1], numbers))
    labels, values = _columns(names, rows, actions)
    rows = _converted(rows, values, numbers)
    q: list[list[Any]] = [[row[column] or 0 for column in values] for row in rows]
    states = [qtables.state_in(row, labels) for row in rows] if labels else None
    if states and _is_total(str(states[-1]), q):
        raise unreadable(
            f"its last row, {brief(states[-1])}, sums up the others and is no state: take it out"
        )
    return QTable(q, states, names and [from_cell(names[column]) for column in values])


def _delimiter(head: list[str]) -> str:
    """The first that splits most lines."""
    for delimiter in layout.DELIMITERS:
        widths = Counter(
            min(len(layout.split(line, delimiter)), 2) for line in head if line.strip()
        )
        if widths[2] >= max(widths[1], 1):
            return delimiter
    raise unreadable("no row has columns separated by commas, semicolons, tabs, bars or spaces")


def _rows(text: Text, delimiter: str) -> list[Row]:
    lines = (line.removeprefix("# ") for line in text.lines())
    try:
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise ValueError(f"{error}; is a quote left open?") from None
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return list(filter(None, rows))


def _split_header(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """Titles above the table, and notes in one cell, are left out."""
    width = max(map(len, rows[-20:]))
    rows = list(dropwhile(lambda row: len(row) < max(width - 1, 2), rows))
    if not rows:
        raise unreadable("no row has values")
    first, names = rows[0], None
    is_numbered = first == list(map(str, range(len(first))))
    if is_numbered or not all(map(_is_value, first[1:])) or plain(first[0]) in _CORNERS:
        names = [""] * (len(first) < width) + first  # R's row names have no header
    body = [
        row for row in rows if (not names or row != first) and (len(row) > 1 or is_number(row[0]))
    ]
    width = len(names) if names else max(map(len, body))
    if not body:
        raise unreadable("it has a header, but no values")
    if longer := next((row for row in body if len(row) > width), None):
        raise unreadable(f"the row {brief(longer)} has more than {width} cells")
    return names, [row + [""] * (width - len(row)) for row in body]


def _is_value(cell: str) -> bool:
    return cell in _NO_VALUE or is_number(cell)


def _columns(
    names: Row | None, rows: list[Row], actions: tuple[Label, ...]
) -> tuple[list[int], list[int]]:
    """The first ones name the state, and the others are the actions."""
    every, plains = range(len(rows[0])), [plain(name) for name in names or ["?"] * len(rows[0])]

    def names_states(column: int) -> bool:
        is_text = 2 * sum(not _is_value(row[column]) for row in rows) > len(rows)
        return is_text or bool(_STATE_NAME.fullmatch(plains[column]))

    values = [i for i in every if names and names[i] and label(names[i]) in actions]
    first = min(values) if values else len(list(takewhile(names_states, every)))
    if actions and not values:
        first = max(first, len(every) - len(actions))
    elif not (first or actions) and _counts_the_rows([row[0] for row in rows]):
        first = 1
    if not (values := values or list(every[first:])):
        raise unreadable("no column holds values")
    odd = [names[i] for i in values if names and (_SUMMARY.fullmatch(plains[i]) or names_states(i))]
    if odd := [name for name in odd if not name or label(name) not in actions]:
        raise unreadable(
            f"{listing(odd)} seems to be no action: take it out, or name those with --actions"
        )
    # A column that only counts the rows is no part of the state, if another column is.
    is_indexed = first > 1 and plains[0] in _INDEX and bool(plains[1])
    labels = list(every[is_indexed:first]) or [i for i in every if plains[i] == "state"]
    return labels, values


def _counts_the_rows(cells: Row) -> bool:
    if not all(cell.lstrip("-").isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    counts = ([str(start + i) for i in range(len(cells))] for start in (0, 1))
    if len(cells) > 2 and cells in counts:
        return True
    raise unreadable("its first column could be states or values; name the actions with --actions")


def _is_total(state: str, q: list[list[float]]) -> bool:
    if _SUMMARY.fullmatch(plain(state)):
        return True
    sums = [math.fsum(column) for column in zip(*q[:-1], strict=True)]
    is_telling = len(q) > 2 and state.isalpha() and all(sums) and q[-1] not in q[:-1]
    return is_telling and all(map(math.isclose, sums, q[-1]))


def _converted(rows: list[Row], values: Sequence[int], numbers: Numbers) -> list[list[Any]]:
    for row in rows[:200]:
        for column in values:
            numbers.learn(row[column])

    def cell(column: int, text: str) -> Any:
        if column not in values:
            return from_cell(text)
        if not _is_value(text):
            raise unreadable(f"{brief(text)} stands where a value should")
        return None if text in _NO_VALUE else float(numbers.plain("the value", text))

    return [[cell(column, text) for column, text in enumerate(row)] for row in rows]
