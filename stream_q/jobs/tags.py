"""Naming a moment. It changes no table, so it works beside a learner."""

from pathlib import Path

from stream_q.store import database, moments
from stream_q.store.moments import When


def tag(data: Path, table: str, name: str, at: When = None) -> int:
    """Returns the moment's count."""
    with database.writing(data, hold=()) as db, db.transaction():
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        moments.add_tag(stored, name, moment)
        return moment.applied


def untag(data: Path, table: str, name: str) -> None:
    """A tag may stand in the way of a prune, so this works on a full disk too."""
    with database.writing(data, hold=(), freeing=True) as db, db.transaction():
        moments.delete_tag(db.table(table), name)
