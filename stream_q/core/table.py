"""The in-memory table: a row of values and visit counts for each numbered state."""

import numpy as np
from numpy.typing import NDArray

from stream_q.core import rule
from stream_q.core.settings import Settings
from stream_q.core.transitions import DONE, Batch


class Table:
    """`q` and `visits` have a row per state number, and may have spare rows at the end.

    `seen` says which rows are states of the table. State numbers are never reused, so a
    rollback leaves rows that are not.
    """

    def __init__(self, rows: int, width: int) -> None:
        self.width = width
        self.q: NDArray[np.float64] = np.zeros((rows, width), "<f8")
        self.visits: NDArray[np.int64] = np.zeros((rows, width), "<i8")
        self.seen: NDArray[np.bool_] = np.zeros(rows, bool)

    def reserve(self, rows: int) -> None:
        """Make sure of at least this many rows."""
        held = len(self.seen)
        if rows > held:
            larger = Table(max(rows, held * 3 // 2), self.width)
            larger.q[:held], larger.visits[:held] = self.q, self.visits
            larger.seen[:held] = self.seen
            self.q, self.visits, self.seen = larger.q, larger.visits, larger.seen

    def learn(self, batch: Batch, settings: Settings) -> None:
        """Apply the rule, and fill in the `value` of each of the batch's records."""
        records, q = batch.records, self.q.reshape(-1)
        cells = self.cells(batch)
        next_rows = records["next_state"].astype(np.int64) * self.width
        next_rows[records["end"] == DONE] = -1
        alphas = self.alphas(cells, settings)
        columns = (cells, records["reward"], next_rows, records["choices"], alphas)
        if rule.compiled:
            values = np.empty(batch.size)
            arrays = (np.array(column) for column in columns)
            rule.compiled(q, self.width, settings.gamma, batch.legal.copy(), values, *arrays)
            records["value"] = values
        else:
            # Python indexes a list faster than a view, if the table is small enough to copy.
            small = len(q) <= 2 * batch.size
            flat, results = q.tolist() if small else q.data, [0.0] * batch.size
            lists = (column.tolist() for column in columns)
            rule.update(flat, self.width, settings.gamma, batch.legal.tolist(), results, *lists)
            records["value"] = np.fromiter(results, np.float64, batch.size)
            if small:
                q[:] = flat
        self._count(batch, cells)

    def restore(self, batch: Batch) -> None:
        """Repeat what `learn` did with a batch, from the values that it recorded."""
        cells = self.cells(batch)
        self.q.put(cells, batch.records["value"])  # in order, so a cell keeps its last value
        self._count(batch, cells)

    def cells(self, batch: Batch) -> NDArray[np.int64]:
        """Where in the flat table each transition's update goes."""
        cells: NDArray[np.int64] = batch.records["state"].astype(np.int64) * self.width
        cells += batch.records["action"]
        return cells

    def alphas(self, cells: NDArray[np.int64], settings: Settings) -> NDArray[np.float64]:
        """The learning rate for each of these updates, were they applied next."""
        if not settings.alpha_decay:
            return np.full(len(cells), settings.alpha)
        order = np.argsort(cells, kind="stable")
        grouped = cells[order]
        earlier = self.visits.take(cells)
        earlier[order] += np.arange(len(cells)) - np.searchsorted(grouped, grouped)
        floor = min(settings.alpha_min, settings.alpha)
        return np.maximum(settings.alpha / (1.0 + settings.alpha_decay * earlier), floor)

    def _count(self, batch: Batch, cells: NDArray[np.int64]) -> None:
        np.add.at(self.visits.reshape(-1), cells, 1)
        following = batch.records["next_state"]
        self.seen.put(batch.records["state"], True)
        self.seen.put(following[following >= 0], True)


def growth_hint(states: int, applied: int, settings: Settings) -> str | None:
    """Advice for a table whose states hardly ever repeat, which cannot learn."""
    if applied < 200 or states < 0.9 * applied or settings.bins or settings.states:
        return None
    return (
        f"{applied:,} transitions made {states:,} states, so hardly any state repeats. "
        "If states are sensor readings, use a table with bins (see docs/devices.md)."
    )
