"""Whether a binned table's world has changed, by its readings.

A new policy crosses a bin at other places, so its outcomes differ by bins though nothing has
changed. Between transitions whose readings are close, they do not.
"""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.core.transitions import Batch

_MOST_ROWS, _LEAST_PAIRS = 200, 15
_USUAL = 0.9  # the quantile of distances and differences that a steady world stays within
_CHANGED = 0.5  # the share of close pairs that must differ by more


class Readings(NamedTuple):
    """The transitions that have them, in order."""

    cells: Integers
    places: Floats  # in standard deviations
    outcomes: Floats  # each reading's change, and the reward

    @classmethod
    def of(cls, batch: Batch) -> "Readings | None":
        """None if some are lacking, or none is a number."""
        records, (before, after) = batch.records, batch.numbers.swapaxes(0, 1)
        if not before.size or np.isnan(before).any():
            return None
        after = np.where(np.isnan(after), before, after)
        return cls(
            records["state"].astype(np.int64) << 16 | records["action"],
            before / (before.std(axis=0) + 1e-300),
            np.column_stack((after - before, records["reward"])),
        )

    def have_changed(self, latest: int) -> bool:
        past = len(self.cells) - latest
        distances, differences = self._matched(past - min(max(latest, _MOST_ROWS), past // 2), past)
        if len(distances) < _LEAST_PAIRS:
            return False
        near, usual = np.quantile(distances, _USUAL), np.quantile(differences, _USUAL, axis=0)
        distances, differences = self._matched(past, len(self.cells))
        close = differences[distances <= near]
        odd = close > 1.5 * usual + 1e-9 * np.abs(self.outcomes).max(axis=0)
        return len(close) >= _LEAST_PAIRS and bool(odd.any(axis=1).mean() > _CHANGED)

    def _matched(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """For some rows from `start`, how the nearest earlier one of the same cell differs."""
        cells, places, outcomes = self
        distances, differences = [], []
        for row in range(start, stop, max((stop - start) // _MOST_ROWS, 1)):
            if len(peers := np.flatnonzero(cells[:start] == cells[row])):
                apart = np.linalg.norm(places[peers] - places[row], axis=1)
                distances.append(apart.min())
                differences.append(np.abs(outcomes[peers[apart.argmin()]] - outcomes[row]))
        return np.array(distances), np.array(differences).reshape(-1, outcomes.shape[1])
