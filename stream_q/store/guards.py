"""The guards' memory. It has a file of its own, so that it waits for no commit, and so that no
rollback, relearning or restore can bring back a mode or a timer that has since changed.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stream_q.control.memory import Memory
from stream_q.store.database import Database, sync_folder
from stream_q.store.errors import WriteFailed

FILE = "guards.json"
GUARDED = "guarded"  # the database's list of the tables that the file has to know
LEFT_OUT = "left out"  # and of those among them that the learner's config lacks


@dataclass
class Guards:
    # The connections that hold the last wills take their client ids from it.
    secret: str = ""
    memories: dict[str, Memory] = field(default_factory=dict)


def load(folder: Path) -> Guards:
    try:
        return msgspec.json.decode((folder / FILE).read_bytes(), type=Guards)
    except (OSError, msgspec.DecodeError):
        return Guards()


def encode(guards: Guards) -> bytes:
    return msgspec.json.encode(guards)


def save(folder: Path, encoded: bytes) -> None:
    """If that fails, the file is deleted, as what it says is no longer true."""
    partial = folder / f"{FILE}.partial"
    try:
        partial.touch(0o600)
        with partial.open("wb") as file:
            file.write(encoded)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(folder / FILE)
    except OSError as error:
        with suppress(OSError):
            (folder / FILE).unlink()
        raise WriteFailed(
            f"Cannot write to {folder}: {error.strerror}. Check its free space and permissions."
        ) from None
    finally:
        sync_folder(folder)


def with_signals(db: Database) -> list[str]:
    """The tables that a controller has run on."""
    if not db.sql.execute("PRAGMA table_info(signals)").fetchall():  # as in a backup of format 1
        return []
    ran = "SELECT 1 FROM signals WHERE table_id = ? AND kind = 'command' LIMIT 1"
    return [stored.name for stored in db.tables() if stored.run(ran).fetchone()]
