"""Deleting tables."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from stream_q.store import database, journal, writer
from stream_q.store.database import RETRAIN_LOCK, WRITER_LOCK, Stored


class Dropped(TypedDict):
    tables: list[str]
    transitions: int
    freed_bytes: int


def drop(
    data: Path, names: Sequence[str], agree: Callable[[Dropped], bool], *, empty: bool = False
) -> Dropped:
    """With `empty`, also every table that has no transition and no imported value."""
    with database.writing(data, hold=[WRITER_LOCK, RETRAIN_LOCK], freeing=True) as db:
        size = db.size()
        doomed = [db.table(name) for name in dict.fromkeys(names)]
        doomed += [each for each in db.tables() if empty and each not in doomed and _is_empty(each)]
        with db.transaction():
            count = sum(journal.head(each).applied for each in doomed)
        dropped = Dropped(tables=[each.name for each in doomed], transitions=count, freed_bytes=0)
        if not doomed or not agree(dropped):
            return Dropped(tables=[], transitions=0, freed_bytes=0)
        # A few at a time, as on a full disk each transaction has to fit in the reserve.
        for start in range(0, len(doomed), 100):
            with db.transaction():
                for stored in doomed[start : start + 100]:
                    writer.delete_table(stored)
            db.checkpoint()
        db.shrink()
        dropped["freed_bytes"] = max(size - db.size(), 0)
        return dropped


def _is_empty(stored: Stored) -> bool:
    labelled = stored.run("SELECT 1 FROM labels WHERE table_id = ? LIMIT 1").fetchone()
    return not labelled and not journal.head(stored).applied
