"""Storing a commit value. Call these inside a transaction."""

import json

from stream_q.store import (
    deliveries,
    entries,
    filing,
    ignored,
    pins,
    rejects,
    senders,
    signals,
    trained,
)
from stream_q.store.commit import TALLY, Change, Commit, Tally
from stream_q.store.database import Database, Stored

_LONGEST_TAIL = 2**16  # bytes; more goes under its table at once, rather than be written twice
_FEWEST_FILED = 16
_NOTHING = TALLY.pack(*Tally())
PARTS = (
    "snapshots",
    "journal",
    "labels",
    "episodes",
    "signals",
    "tags",
    "pins",
    "solutions",
    "sources",
    "rejects",
)


def write(db: Database, commit: Commit) -> None:
    if commit.new_tables:
        db.sql.executemany(
            "INSERT INTO tables (id, name, follows, tally) VALUES (?, ?, ?, ?)",
            [(each.id, each.name, each.follows_defaults, _NOTHING) for each in commit.new_tables],
        )
        entries.write_starts(db, commit.new_tables)
    for change in commit.changes:
        _add(db, change)
    if db.owns_log:
        db.log.write()
    for table, counters in commit.counters.items():
        db.sql.execute("UPDATE tables SET counters = ? WHERE id = ?", (json.dumps(counters), table))
    for name, amount in commit.folder_counts.items():
        db.set(name, db.get(name, 0) + amount)
    for owner, kept in commit.rejects.items():
        rejects.append(db, owner, kept)
    for table, keys in commit.ignored.items():
        ignored.save(db, table, keys)
    for heard in commit.signals:
        signals.append(db, heard)
    for table, standing in commit.standings.items():
        signals.save_standing(db, table, standing)
    senders.save(senders.strays(db), commit.strays)
    for key, value in commit.position.values.items():
        db.set(key, value)
    if commit.position.new_session:
        deliveries.trim(db, 0)
    deliveries.append(db, commit.position.deliveries)


def _add(db: Database, change: Change) -> None:
    stored = Stored(db, change.table, f"number {change.table}")
    if change.event:
        applied = change.tally.applied - change.segment.size
        filing.file_event(stored, change.event, applied, change.event_time)
    large = len(change.segment.facts) > _LONGEST_TAIL // 4
    if large or not db.owns_log:
        filing.file(stored, change)
        return
    tail = db.log.add(change)
    # A crowd's commit is long by its devices alone, and filing keeps only their latest states.
    if tail.bytes > _LONGEST_TAIL * max(_FEWEST_FILED - len(tail.changes), 1):
        filing.file(stored)


def file_all(db: Database) -> None:
    """Empty the shared log."""
    for table in list(db.log.tails):
        filing.file(Stored(db, table, f"number {table}"))
    db.log.write()


def delete_table(stored: Stored) -> None:
    if stored.db.owns_log:
        stored.db.log.tails.pop(stored.id, None)
        stored.db.log.write()
    stored.run(
        "DELETE FROM snapshot_parts WHERE snapshot_id IN "
        "(SELECT id FROM snapshots WHERE table_id = ?)"
    )
    for part in PARTS:
        stored.run(f"DELETE FROM {part} WHERE table_id = ?")
    ignored.save(stored.db, stored.id, ())
    signals.save_standing(stored.db, stored.id, None)
    trained.forget(stored)
    pins.forget_step_time(stored)
    stored.run("DELETE FROM tables WHERE id = ?")
