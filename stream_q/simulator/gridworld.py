"""The grid world: reach the goal, keep out of the holes, and pay a little for every move."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_q.core.errors import UsageError
from stream_q.core.grid import MOST_CELLS, Cell, Grid

DEFAULT = Grid(("S....", "...H.", ".H...", "...H.", "....G"))
MOST_STEPS = 200

_REWARDS = {"G": 10.0, "H": -5.0}
_MOVE = -0.1
_SIDEWAYS = ((2, 3), (2, 3), (0, 1), (0, 1))
_SPELLINGS = str.maketrans({"F": ".", "X": "H", "_": ".", **dict.fromkeys(' \t,;|"')})


@dataclass(frozen=True)
class GridWorld:
    """With probability `slip`, a move goes to one side instead."""

    grid: Grid = DEFAULT
    slip: float = 0.0

    def __post_init__(self) -> None:
        cells = "".join(self.grid.rows)
        if cells.count("S") != 1 or "G" not in cells:
            raise UsageError("A map needs exactly one start S and at least one goal G.")
        if not 0 <= self.slip <= 1:
            raise UsageError(f"--slip is a probability from 0 to 1, not {self.slip}.")

    @property
    def start(self) -> Cell:
        return self.grid.start or (0, 0)

    def step(self, cell: Cell, action: int, rng: np.random.Generator) -> tuple[Cell, float, bool]:
        """The next cell, the reward, and whether the episode is done."""
        if self.slip and rng.random() < self.slip:
            action = _SIDEWAYS[action][rng.integers(2)]
        cell = self.grid.move(cell, action)
        kind = self.grid.kind(cell)
        return cell, _REWARDS.get(kind, _MOVE), kind in _REWARDS


def read_map(path: Path) -> Grid:
    """A line to a row: S start, G goal, H or X hole, # wall, and . or F free."""
    try:
        if path.stat().st_size > 8 * MOST_CELLS:
            raise ValueError(f"a grid has at most {MOST_CELLS:,} cells")
        lines = path.read_text(encoding="utf-8-sig").upper().translate(_SPELLINGS).splitlines()
        return Grid(tuple(filter(None, lines)))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot use the map {path}: {error}.") from None
