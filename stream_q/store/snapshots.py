"""Snapshots: a table's arrays at the end of a journal entry, or only the rows that changed."""

import json
import sqlite3
import zlib
from typing import NamedTuple

import numpy as np

from stream_q.core.events import Moment
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.table import Arrays
from stream_q.store.database import Stored
from stream_q.store.entries import EVENTS, Place

_PART_BYTES = 2**20
CHANGED = "changed"  # the array of a partial snapshot that says which rows it has


class Snapshot(NamedTuple):
    id: int
    moment: Moment
    entry: int
    pinned: bool  # never thinned: the journal cannot rebuild it, or only slowly
    rows: int
    bytes: int
    checksum: int
    layout: str | None
    base: int | None
    has_trail: bool
    has_outcomes: bool


def listed(stored: Stored) -> list[Snapshot]:
    """Latest first."""
    rows = stored.run(
        f"SELECT id, applied, (SELECT max(entry) FROM {EVENTS} AND entry <= s.entry), time, entry, "
        "pinned, rows, bytes, checksum, layout, base, typeof(trail) = 'blob', "
        "typeof(outcomes) = 'blob' FROM snapshots AS s "
        "WHERE table_id = ?1 ORDER BY entry DESC"
    )
    return [Snapshot._make((row[0], Moment(*row[1:4]), *row[4:])) for row in rows]


def insert(
    stored: Stored, place: Place, arrays: Arrays, trail: bytes, *, pinned: bool, base: int | None
) -> None:
    stored.run(
        "UPDATE snapshots SET trail = NULL WHERE table_id = ? AND entry < ? AND trail NOT NULL",
        place.entry,
    )
    added = stored.run(
        "INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
        *(
            *place[:3],
            pinned,
            *_description(place.entry, place.applied, arrays),
            base,
            zlib.compress(trail, 1),
        ),
    )
    _write_parts(stored, added.lastrowid, arrays)


def rewrite(stored: Stored, snapshot: Snapshot, arrays: Arrays) -> None:
    stored.run(
        "UPDATE snapshots SET (rows, bytes, checksum, layout) = (?3, ?4, ?5, ?6) "
        "WHERE table_id = ?1 AND id = ?2",
        *(snapshot.id, *_description(snapshot.entry, snapshot.moment.applied, arrays)),
    )
    stored.db.sql.execute("DELETE FROM snapshot_parts WHERE snapshot_id = ?", (snapshot.id,))
    _write_parts(stored, snapshot.id, arrays)


def _description(entry: int, applied: int, arrays: Arrays) -> tuple[int, int, int, str]:
    """The columns rows, bytes, checksum and layout."""
    layout = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    parts, checksum = _parts(arrays), _seed(entry, applied, layout)
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return len(arrays["seen"]), sum(map(len, parts)), checksum, layout


def _write_parts(stored: Stored, snapshot: int | None, arrays: Arrays) -> None:
    stored.db.sql.executemany(
        "INSERT INTO snapshot_parts VALUES (?, ?, ?)",
        ((snapshot, number, part) for number, part in enumerate(_parts(arrays))),
    )


def own_arrays(stored: Stored, snapshot: Snapshot) -> Arrays | None:
    """What a snapshot itself holds, or None if it is damaged."""
    try:
        layout = json.loads(snapshot.layout or "")
        arrays = {name: np.empty(shape, kind) for name, kind, shape in layout}
    except (ValueError, TypeError):
        return None
    return arrays if fill(stored, snapshot, arrays) else None


def fill(stored: Stored, snapshot: Snapshot, arrays: Arrays) -> bool:
    """Read it into these arrays. Returns whether it is sound."""
    checksum = _seed(snapshot.entry, snapshot.moment.applied, snapshot.layout)
    query = "SELECT CAST(data AS BLOB) FROM snapshot_parts WHERE snapshot_id = ? ORDER BY part"
    try:
        found = stored.db.sql.execute(query, (snapshot.id,))
        for part, (data,) in zip(_parts(arrays), found, strict=True):
            part[:] = data
            checksum = zlib.crc32(data, checksum)
    except sqlite3.OperationalError:
        raise  # it could not be read just now, which is no damage
    except (sqlite3.DatabaseError, ValueError, TypeError):
        return False
    return checksum == snapshot.checksum


def trail(stored: Stored, snapshot: Snapshot) -> bytes:
    query = "SELECT trail FROM snapshots WHERE table_id = ? AND id = ?"
    try:
        return zlib.decompress(stored.run(query, snapshot.id).fetchone()[0])
    except (zlib.error, TypeError):
        return b""  # it only says how healthy the table is


def keep_outcomes(stored: Stored, entry: int, counted: Outcomes) -> None:
    """With the snapshot at that entry."""
    stored.run(
        "UPDATE snapshots SET outcomes = ?3 WHERE table_id = ?1 AND entry = ?2",
        entry,
        counted.pack(),
    )


def outcomes(stored: Stored, snapshot: Snapshot) -> bytes:
    query = "SELECT outcomes FROM snapshots WHERE table_id = ? AND id = ?"
    return bytes(stored.run(query, snapshot.id).fetchone()[0])


def delete(stored: Stored, snapshot: Snapshot) -> None:
    """With those that build on it."""
    query = "SELECT id FROM snapshots WHERE table_id = ? AND base = ?"
    doomed = [snapshot.id]
    for each in doomed:
        doomed.extend(later for (later,) in stored.run(query, each).fetchall())
        stored.db.sql.execute("DELETE FROM snapshot_parts WHERE snapshot_id = ?", (each,))
        stored.db.sql.execute("DELETE FROM snapshots WHERE id = ?", (each,))


def _parts(arrays: Arrays) -> list[memoryview]:
    views = [array.reshape(-1).view("u1").data for array in arrays.values()]
    return [v[at : at + _PART_BYTES] for v in views for at in range(0, len(v), _PART_BYTES)]


def _seed(entry: int, applied: int, layout: str | None) -> int:
    return zlib.crc32(f"{entry} {applied}{layout or ''}".encode())
