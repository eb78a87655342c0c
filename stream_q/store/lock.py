"""Locks, each an open transaction on an empty SQLite file.

That works the same on every platform, between threads too, and ends with its process.
"""

import sqlite3
import time
from pathlib import Path

_POLL_SECONDS = 0.0005


class Lock:
    """Taking it raises a busy sqlite3.OperationalError if it is not free within `patience`."""

    def __init__(self, path: Path, patience: float) -> None:
        self._sql = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        self._patience, self._prepared = patience, False

    def __enter__(self) -> None:
        # SQLite's own waiting backs off to 100 ms, and would miss a busy learner's short pauses.
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._take()
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(_POLL_SECONDS)

    def _take(self) -> None:
        if not self._prepared:
            self._sql.execute("PRAGMA journal_mode = MEMORY")
            self._prepared = True
        self._sql.execute("BEGIN EXCLUSIVE")

    def __exit__(self, *error: object) -> None:
        self._sql.execute("ROLLBACK")

    def close(self) -> None:
        self._sql.close()


def is_busy(error: sqlite3.OperationalError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    probe = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=0)
    try:
        probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        return is_busy(error)
    finally:
        probe.close()
    return False
