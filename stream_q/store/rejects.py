"""Rejects: the latest bad input and its reasons, bounded in number and size."""

from bisect import bisect_left
from collections.abc import Sequence

from stream_q.core import limits
from stream_q.store.commit import Reject
from stream_q.store.database import Database, Stored


def append(db: Database, table_id: int | None, rejects: Sequence[Reject]) -> None:
    """Keep rejects of one table, or of none, and forget the oldest beyond the limits."""
    most = limits.REJECT_BYTES
    db.sql.executemany(
        "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?)",
        [(table_id, r.time, r.topic[:most], r.reason[:most], r.payload[:most]) for r in rejects],
    )
    _keep_latest(db, table_id, limits.REJECTS_PER_TABLE)
    (count,) = db.sql.execute("SELECT count(*) FROM rejects").fetchone()
    if count > limits.REJECTS:
        _make_room(db)


def _keep_latest(db: Database, table_id: int | None, count: int) -> None:
    db.sql.execute(
        "DELETE FROM rejects WHERE table_id IS ?1 AND id <= "
        "(SELECT id FROM rejects WHERE table_id IS ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
        (table_id, count),
    )


def _make_room(db: Database) -> None:
    """The tables with the most give way, so that a flood in some hides no other's reasons."""
    counts = dict(db.sql.execute("SELECT table_id, count(*) FROM rejects GROUP BY table_id"))

    def is_too_many(each: int) -> bool:
        return sum(min(count, each) for count in counts.values()) > limits.REJECTS

    share = max(bisect_left(range(limits.REJECTS_PER_TABLE + 1), True, key=is_too_many) - 1, 1)
    for table_id in (each for each, count in counts.items() if count > share):
        _keep_latest(db, table_id, share)


def latest(
    db: Database, stored: Stored | None, count: int, until: float | None
) -> list[tuple[int | None, Reject]]:
    """A table's latest rejects and those of no table, each with its table, oldest first.

    Where both are many, the table's own get most of the places.
    """
    query = (
        "SELECT id, table_id, time, topic, reason, payload FROM rejects "
        "WHERE table_id IS ? AND time <= coalesce(?, time) ORDER BY id DESC LIMIT ?"
    )
    count = min(count, limits.REJECTS)
    own = db.sql.execute(query, (stored.id, until, count)).fetchall() if stored else []
    others = db.sql.execute(query, (None, until, max(count - len(own), count // 4))).fetchall()
    return [
        (table, Reject(*rest)) for _, table, *rest in sorted(own[: count - len(others)] + others)
    ]


def last_times(db: Database) -> dict[int, float]:
    """Of each table's latest reject."""
    return dict(db.sql.execute("SELECT table_id, max(time) FROM rejects GROUP BY table_id"))
