"""The writer's lock: an open transaction on an empty SQLite file.

That works the same on every platform, between threads too, and ends with its process.
"""

import sqlite3
from pathlib import Path


def acquire(path: Path) -> sqlite3.Connection | None:
    """The lock, held until it is closed, or None if another holds it."""
    # The timeout outlasts `is_held` probes and a process that is just being killed.
    lock = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        raise
    return lock


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    probe = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=0)
    try:
        probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    finally:
        probe.close()
    return False
