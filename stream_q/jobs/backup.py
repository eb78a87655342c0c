"""Backups. Only one folder may have an MQTT session, so a backup puts the original's aside."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from stream_q.core.errors import StreamQError
from stream_q.store import database, guards
from stream_q.store.database import Database

_SESSION_KEYS = ("identity", "had_session", "runs", "subscription", "asked_for", "pieces", "mark")


def backup(data: Path, target: Path) -> dict[str, Any]:
    """Copy a data folder as it is at one instant, whether or not a learner runs."""

    def put_aside(copy: Database) -> None:
        session = {key: value for key in _SESSION_KEYS if (value := copy.get(key)) is not None}
        copy.set("original_session", session or copy.get("original_session", {}))
        for key in session:
            copy.set(key, None)

    return {"backup": str(target)} | _copy(data, target, put_aside, "Choose another.")


def restore(backup: Path, data: Path) -> dict[str, Any]:
    def take_over(copy: Database) -> None:
        if session := copy.get("original_session"):
            for key in (*_SESSION_KEYS, "original_session"):
                copy.set(key, None)
            for key, value in session.items():
                copy.set(key, value)

    advice = "Stop its learner and move that folder away first."
    return {"data": str(data)} | _copy(backup, data, take_over, advice)


def _copy(
    source: Path, target: Path, change: Callable[[Database], None], advice: str
) -> dict[str, int]:
    final, partial = target / database.FILE, target / f"{database.FILE}.partial"
    # SQLite would apply a log that was left there to the copy, and so corrupt it.
    if final.exists() or Path(f"{final}-wal").exists():
        raise StreamQError(f"{target} holds data already, which is not overwritten. {advice}")
    try:
        with database.reading(source, as_stored=True) as db:
            figures = {"tables": len(db.tables()), "bytes": db.size()}
            # The copy gets no guards' memory, so its controllers wait in shadow for a person.
            guarded = sorted({*db.get(guards.GUARDED, []), *guards.with_signals(db)})
            (target / guards.FILE).unlink(missing_ok=True)
            partial.unlink(missing_ok=True)
            database.create_private(partial)
            try:
                with closing(sqlite3.connect(partial)) as copy:
                    copy.execute("PRAGMA fullfsync = ON")
                    db.sql.backup(copy)
                    with copy:
                        change(Database(target, copy))
                        Database(target, copy).set(guards.GUARDED, guarded or None)
            except sqlite3.OperationalError as error:
                raise StreamQError(
                    f"Cannot write to {target}: {error}. Check its free space."
                ) from None
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
    database.sync_folder(target)
    return figures
