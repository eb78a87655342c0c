"""A table on a grid, where it is one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_q.core.grid import ARROWS, MOST_CELLS, Cell, Grid
from stream_q.core.labels import Label
from stream_q.query.table import TableAt

_WORDS = {"U": "up u north n", "D": "down d south s", "L": "left l west w", "R": "right r east e"}
_DIRECTIONS = {word: move for move, words in _WORDS.items() for word in words.split()}


def layout(table: TableAt, grid: str | None = None) -> "GridLayout | None":
    """On a given grid, the table's own, or one that [row, column] states and its actions imply."""
    found = table.settings.updated({"grid": grid}).grid
    moves = "".join(_DIRECTIONS.get(str(action).lower(), "?") for action in table.actions)
    named = sorted(moves) == sorted("UDLR")
    if len(moves) != 4:
        return None
    if named and not found:
        found = _implied(table.states)
    if found and named and not found.start:
        found = replace(found, moves=moves)
    return GridLayout(table, found) if found else None


def _implied(states: list[Label]) -> Grid | None:
    cells = [cell for state in states if (cell := _as_cell(state))]
    if not cells or len(cells) < len(states):
        return None
    height, width = (max(axis) + 1 for axis in zip(*cells, strict=True))
    return Grid(("." * width,) * height) if height * width <= MOST_CELLS else None


class GridLayout:
    """Where a table's states lie on its grid."""

    def __init__(self, table: TableAt, grid: Grid) -> None:
        cells = (divmod(s, grid.width) if isinstance(s, int) else _as_cell(s) for s in table.states)
        rows = {
            cell: row
            for row, cell in enumerate(cells)
            if cell and 0 <= cell[0] < grid.height and cell[1] < grid.width
        }
        self.grid, self._rows, self._table = grid, rows, table
        policy = table.policy
        self.policy = {cell: int(policy[row]) for cell, row in rows.items() if policy[row] >= 0}
        self.arrows = [ARROWS[move] for move in grid.moves]
        self.path = grid.path(self.policy.get)
        self.picture = grid.picture(self.policy.get)

    def spread(self, figures: NDArray[np.float64]) -> NDArray[np.float64]:
        """A figure for each state, in the shape of the grid; NaN where there is none."""
        matrix = np.full((self.grid.height, self.grid.width), np.nan)
        for cell, row in self._rows.items():
            matrix[cell] = figures[row]
        return matrix

    def state(self, cell: Cell) -> Label | None:
        return self._table.states[self._rows[cell]] if cell in self._rows else None


def _as_cell(state: Label) -> Cell | None:
    match state:
        case (int(row), int(column)) if row >= 0 and column >= 0:
            return row, column
    return None
