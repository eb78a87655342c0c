"""A database's format: making one, and bringing earlier ones up to date.

Each only adds columns and SQL tables, so the migration is one small transaction whatever the
folder's size, and a reader can stand in for it with views. `format1.py` reads the older rows.
"""

import re
import sqlite3
from pathlib import Path

from stream_q.core.errors import StreamQError

CURRENT = 3
_APPLICATION = int.from_bytes(b"StrQ")
_LACKING_IN_2 = {"signals": ["checksum INTEGER"]}
_LACKING_IN_1 = {
    "tables": ["follows INTEGER", "filed INTEGER", "tally BLOB", "figures TEXT"],
    "journal": ["deflated INTEGER", "runs BLOB", "senders BLOB", "readings BLOB", "results BLOB"],
    "snapshots": ["layout TEXT", "base INTEGER", "trail BLOB", "outcomes BLOB"],
    "episodes": ["deflated INTEGER"],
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


def migrate(sql: sqlite3.Connection, found: int) -> None:
    columns = [
        f"ALTER TABLE {table} ADD COLUMN {column};"
        for table, added in _lacking(found).items()
        for column in added
    ]
    steps = "\n".join([*columns, *_added("TABLE"), *_added("INDEX")])
    sql.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {CURRENT}; COMMIT;")


def present_as_current(sql: sqlite3.Connection, found: int) -> None:
    """Let this connection read as if it were migrated. It writes only to memory."""
    for table, added in _lacking(found).items():
        nulls = ", ".join(f"NULL AS {column.split()[0]}" for column in added)
        columns = f"*, {nulls}" if found == 1 else f"rowid, *, {nulls}"
        sql.execute(f"CREATE TEMP VIEW {table} AS SELECT {columns} FROM main.{table}")
    for statement in _added("TABLE") if found == 1 else ():
        sql.execute(statement.replace("CREATE", "CREATE TEMP", 1))


def _lacking(found: int) -> dict[str, list[str]]:
    return _LACKING_IN_1 if found == 1 else _LACKING_IN_2


def _schema() -> str:
    return Path(__file__).with_name("schema.sql").read_text()


def _added(kind: str) -> list[str]:
    """The schema marks what format 1 lacks with IF NOT EXISTS."""
    return re.findall(f"CREATE {kind} IF NOT EXISTS [^;]*;", _schema())
