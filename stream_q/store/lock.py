"""Locks, each an open transaction on an empty SQLite file.

That works the same on every platform, between threads too, and ends with its process.
"""

import sqlite3
from pathlib import Path


class Lock:
    """Taking it raises a busy sqlite3.OperationalError if it is not free within `patience`."""

    def __init__(self, path: Path, patience: float) -> None:
        self._sql = sqlite3.connect(
            path, timeout=patience, isolation_level=None, check_same_thread=False
        )
        self._prepared = False

    def __enter__(self) -> None:
        if not self._prepared:
            self._sql.execute("PRAGMA journal_mode = MEMORY")
            self._prepared = True
        self._sql.execute("BEGIN EXCLUSIVE")

    def __exit__(self, *error: object) -> None:
        self._sql.execute("ROLLBACK")

    def close(self) -> None:
        self._sql.close()


def is_busy(error: sqlite3.OperationalError) -> bool:
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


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
