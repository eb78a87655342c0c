"""The layout of a table whose states are the cells of a grid, numbered row by row."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from stream_q.core.labels import brief

MOST_CELLS = 40_000
STEPS = {"U": (-1, 0), "D": (1, 0), "L": (0, -1), "R": (0, 1)}
ARROWS = {"U": "↑", "D": "↓", "L": "←", "R": "→"}

Cell = tuple[int, int]


@dataclass(frozen=True)
class Grid:
    """Rows of `S` start, `G` goal, `H` hole, `#` wall and `.` free; and each action's direction."""

    rows: tuple[str, ...]
    moves: str = "UDLR"

    def __post_init__(self) -> None:
        if not self.rows or not 0 < self.height * self.width <= MOST_CELLS:
            raise ValueError(f"a grid has 1 to {MOST_CELLS:,} cells")
        for number, row in enumerate(self.rows, 1):
            if len(row) != self.width:
                raise ValueError(f"row {number} has {len(row)} cells, but row 1 has {self.width}")
            if odd := set(row) - set("SGH#."):
                raise ValueError(f"row {number} has {min(odd)!r}; the cells are S, G, H, # and .")
        if sorted(self.moves) != sorted(STEPS):
            raise ValueError(f"the moves are U, D, L and R in some order, not {brief(self.moves)}")

    @classmethod
    def parse(cls, text: str) -> "Grid":
        """From a size (`8x8`) or rows (`S.H/..G`), optionally with the moves (`8x8:LDRU`)."""
        layout, _, moves = text.upper().partition(":")
        rows = layout.split("/")
        if size := re.fullmatch(r"(\d{1,4})X(\d{1,4})", layout):
            rows = ["." * int(size[2])] * int(size[1])
        return cls(tuple(rows), moves or "UDLR")

    def __str__(self) -> str:
        return f"{'/'.join(self.rows)}:{self.moves}"

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def start(self) -> Cell | None:
        index = "".join(self.rows).find("S")
        return None if index < 0 else divmod(index, self.width)

    def state(self, cell: Cell) -> int:
        return cell[0] * self.width + cell[1]

    def kind(self, cell: Cell) -> str:
        return self.rows[cell[0]][cell[1]]

    def move(self, cell: Cell, action: int) -> Cell:
        """Where an action leads. An edge or a wall leaves the walker in place."""
        down, right = STEPS[self.moves[action]]
        row, column = cell[0] + down, cell[1] + right
        inside = 0 <= row < self.height and 0 <= column < self.width
        return (row, column) if inside and self.rows[row][column] != "#" else cell

    def path(self, policy: Callable[[Cell], int | None]) -> list[Cell]:
        """The walk from the start until it ends, has no action or would go in a circle."""
        path: dict[Cell, None] = {}
        cell = self.start
        while cell is not None and cell not in path:
            path[cell] = None
            action = None if self.kind(cell) in "GH" else policy(cell)
            cell = None if action is None else self.move(cell, action)
        return list(path)

    def picture(self, policy: Callable[[Cell], int | None]) -> list[str]:
        """A row of text for each row: arrows, and the map's own sign where there is none."""

        def sign(cell: Cell) -> str:
            action = None if self.kind(cell) in "GH#" else policy(cell)
            return self.kind(cell) if action is None else ARROWS[self.moves[action]]

        return ["".join(sign((r, c)) for c in range(self.width)) for r in range(self.height)]
