"""When to take snapshots: by count and by age, within a small share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE = 0.05
_BURST_SECONDS = 0.25


class Schedule:
    def __init__(self, every: int, interval: float) -> None:
        self._every, self._interval = every, interval
        self._changed: dict[str, float] = {}  # since when, oldest first
        self._full: dict[str, None] = {}
        self._free_at = 0.0  # when the time spent so far has been earned back

    def note(self, table: str, unsaved: int) -> None:
        """A table has this many transitions past its last snapshot."""
        if unsaved:
            self._changed.setdefault(table, time.monotonic())
        if unsaved >= self._every:
            self._full[table] = None

    @property
    def waiting(self) -> list[str]:
        return list(self._changed)

    def due(self) -> str | None:
        """The table to take a snapshot of now, if any."""
        now = time.monotonic()
        if self._free_at - now > _BURST_SECONDS / _SHARE:
            return None
        for table, since in self._changed.items():
            return table if now - since >= self._interval else next(iter(self._full), None)
        return None

    def done(self, table: str) -> None:
        self._changed.pop(table, None)
        self._full.pop(table, None)

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._free_at = max(self._free_at, started) + (time.monotonic() - started) / _SHARE
