"""A checkpoint is a data folder without its history, so its size follows its tables."""

import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from stream_q.jobs.prune import cut_history
from stream_q.store import database, figures, journal, transplant, writer
from stream_q.store.commit import FOLDER_COUNTERS
from stream_q.store.database import Database


def untrimmed(db: Database) -> list[str]:
    return [
        each.stored.name
        for each in figures.summaries(db)
        if each.tally.applied > each.first.applied
    ]


def trim(db: Database, names: Sequence[str]) -> None:
    """Prune all their history."""
    with db.transaction():
        for stored in filter(None, map(db.find, names)):
            cut_history(stored, journal.head(stored))


def pack(db: Database) -> bytes:
    with tempfile.TemporaryDirectory(dir=db.folder) as scratch:
        db.sql.execute("VACUUM INTO ?", (str(copy := Path(scratch, database.FILE)),))
        return zlib.compress(copy.read_bytes(), 1)


def unpack(
    db: Database, checkpoint: bytes, belongs: Callable[[str], bool], keys: Sequence[str]
) -> None:
    """Replace the tables that belong by the checkpoint's, and take over these keys of it."""
    with tempfile.TemporaryDirectory(dir=db.folder) as scratch:
        Path(scratch, database.FILE).write_bytes(zlib.decompress(checkpoint))
        with database.writing(Path(scratch)) as source, source.unsynced():
            with source.transaction():
                tables = [each for each in source.tables() if belongs(each.name)]
                writer.file_all(source)
            with db.transaction():
                for stored in db.tables():
                    if belongs(stored.name):
                        writer.delete_table(stored)
                for stored in tables:
                    transplant.table(stored, db)
                transplant.strays(source, db)
                for key in keys:
                    db.set(key, source.get(key))
                for key in FOLDER_COUNTERS:
                    db.set(key, max(source.get(key, 0), db.get(key, 0)) or None)
