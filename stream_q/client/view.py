"""The rows that a client has lately seen of the live table, and whether they still hold."""

import time
from typing import NamedTuple

from stream_q.core.labels import Label

_MOST_CELLS = 200_000


class LiveRow(NamedTuple):
    """A state's values and visit counts, in the order of the table's actions."""

    q: tuple[float, ...]
    visits: tuple[int, ...]


class RowCache:
    """An update changes only the row of its own state. So a row shows all of our own writes
    unless a transition in that very state is unconfirmed. Others' writes show within `max_age`.
    """

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._rows: dict[Label, tuple[float, LiveRow]] = {}
        self._written: dict[Label, int] = {}  # our count at the last write

    def wrote(self, state: Label, count: int) -> None:
        self._rows.pop(state, None)
        self._written[state] = count

    def needs(self, state: Label) -> int:
        """How many of our transitions must be confirmed before this row is right."""
        return self._written.get(state, 0)

    def confirm(self, count: int) -> None:
        self._written = {state: at for state, at in self._written.items() if at > count}

    def clear(self) -> None:
        self._rows.clear()

    def keep(self, state: Label, row: LiveRow) -> None:
        if state not in self._written:
            if len(self._rows) * len(row.q) >= _MOST_CELLS:
                self._rows.clear()
            self._rows[state] = (time.monotonic(), row)

    def get(self, state: Label) -> LiveRow | None:
        since, row = self._rows.get(state, (0.0, None))
        return row if time.monotonic() - since < self._max_age else None
