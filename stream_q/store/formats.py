"""A database's format: telling it, making one, and the columns that earlier ones lack."""

import re
import sqlite3
from pathlib import Path

from stream_q.core.errors import StreamQError

CURRENT = 3
_APPLICATION = int.from_bytes(b"StrQ")
_LACKING = {
    1: {
        "tables": ["follows INTEGER", "filed INTEGER", "tally BLOB", "figures TEXT"],
        "journal": [
            "deflated INTEGER",
            "runs BLOB",
            "senders BLOB",
            "readings BLOB",
            "results BLOB",
        ],
        "snapshots": ["layout TEXT", "base INTEGER", "trail BLOB", "outcomes BLOB"],
        "episodes": ["deflated INTEGER"],
    },
    2: {"signals": ["checksum INTEGER"]},
}


def of(sql: sqlite3.Connection, path: Path) -> int:
    """The format number, or 0 for an empty file."""
    if not sql.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return 0
    if sql.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise StreamQError(f"{path} is not a stream-q database. Use another --data.")
    found: int = sql.execute("PRAGMA user_version").fetchone()[0]
    if not 1 <= found <= CURRENT:
        raise StreamQError(
            f"{path.parent} has format {found}, and this stream-q reads up to format {CURRENT}. "
            "It was left as it is. Upgrade to a newer stream-q."
        )
    return found


def create(sql: sqlite3.Connection) -> None:
    sql.executescript(
        f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN; {_schema()}"
        f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {CURRENT}; COMMIT;"
    )


def upgrade_schema(sql: sqlite3.Connection, found: int) -> None:
    """`migration.py` then rewrites the rows, in the same transaction."""
    for table, added in _LACKING[found].items():
        for column in added:
            sql.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    # The schema marks what format 1 lacks with IF NOT EXISTS.
    for statement in re.findall("CREATE [A-Z]+ IF NOT EXISTS [^;]*;", _schema()):
        sql.execute(statement)
    sql.execute(f"PRAGMA user_version = {CURRENT}")


def _schema() -> str:
    return Path(__file__).with_name("schema.sql").read_text()
