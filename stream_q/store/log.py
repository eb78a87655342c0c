"""The log that all tables share. A commit over any number of tables is one row of it.

A table's changes wait here as its tail, until they are filed under the table. Readers see a table
as what is filed, and then its tail.
"""

import sqlite3
import struct
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stream_q.store.commit import TALLY, Change, Tally
from stream_q.store.errors import Damaged
from stream_q.store.segments import Segment

_MOST_BYTES, _MOST_ROWS = 40_000_000, 5_000  # a reader has to go through it all
_HEAD = struct.Struct(f"{TALLY.format}9I")  # and the lengths of a change's nine parts
_CONTENTS = struct.Struct("<ii")  # a table, and the length of its change


class Tail:
    """A table's changes, as `encode` made them."""

    __slots__ = ("_joined", "bytes", "changes", "first", "last")

    def __init__(self, serial: int) -> None:
        self.first = self.last = serial
        self.changes: list[bytes] = []
        self.bytes = 0
        self._joined: Change | None = None

    @property
    def tally(self) -> Tally:
        return Tally(*TALLY.unpack_from(self.changes[-1]))

    def joined(self, table: int) -> Change:
        if self._joined is None:
            self._joined = join([decode(table, change) for change in self.changes])
        return self._joined

    def add(self, serial: int, change: bytes) -> None:
        self.changes.append(change)
        self.last, self._joined = serial, None
        self.bytes += len(change)


class Row(NamedTuple):
    last: int  # the serial number of its last change
    contents: bytes
    changes: bytes

    def unfiled(self, filed: Mapping[int, int]) -> Iterator[tuple[int, int, int, bytes]]:
        """Each one's serial number, table, stated length and bytes."""
        serial, at = self.last - len(self.contents) // _CONTENTS.size, 0
        for table, length in _CONTENTS.iter_unpack(self.contents):
            serial, start, at = serial + 1, at, at + abs(length)
            if serial > filed.get(table, serial):
                yield serial, table, length, self.changes[start:at]


def rows(sql: sqlite3.Connection) -> Iterator[Row]:
    query = "SELECT last, checksum, contents, changes FROM commits ORDER BY last"
    for last, checksum, contents, changes in sql.execute(query):
        if checksum != _checksum(last, contents, changes):
            raise Damaged("The latest commits are damaged")
        yield Row(last, contents, changes)


def filed_serials(sql: sqlite3.Connection) -> dict[int, int]:
    return dict(sql.execute("SELECT id, coalesce(filed, 0) FROM tables"))


class CommitLog:
    """The log as it is on disk, and what the transaction in hand adds to it."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self.tails: dict[int, Tail] = {}  # by table, the oldest first
        self._rows: deque[tuple[int, int]] = deque()  # each one's last serial number, and size
        self._bytes = self._serial = 0
        self._contents: list[int] = []
        self._unwritten: list[bytes] = []
        filed: dict[int, int] = {}
        for row in rows(sql):
            filed = filed or filed_serials(sql)
            for serial, table, _, change in row.unfiled(filed):
                self._keep(serial, table, change)
            self._serial = row.last
            self._note_row(len(row.changes))

    def _keep(self, serial: int, table: int, change: bytes) -> Tail:
        if (tail := self.tails.get(table)) is None:
            tail = self.tails[table] = Tail(serial)
        tail.add(serial, change)
        return tail

    def _note_row(self, size: int) -> None:
        self._rows.append((self._serial, size))
        self._bytes += size

    @property
    def overfull(self) -> bool:
        return self._bytes > _MOST_BYTES or len(self._rows) > _MOST_ROWS

    def add(self, change: Change) -> Tail:
        """`write` follows."""
        if not self._serial:
            self._serial = self._sql.execute("SELECT max(filed) FROM tables").fetchone()[0] or 0
        self._serial += 1
        encoded = encode(change)
        self._contents += (change.table, len(encoded))
        self._unwritten.append(encoded)
        return self._keep(self._serial, change.table, encoded)

    def write(self) -> None:
        """Store what was added as one row, and delete the rows that are all filed."""
        if self._unwritten:
            contents = struct.pack(f"<{len(self._contents)}i", *self._contents)
            changes = b"".join(self._unwritten)
            checksum = _checksum(self._serial, contents, changes)
            row = (self._serial, checksum, contents, changes)
            self._sql.execute("INSERT INTO commits VALUES (?, ?, ?, ?)", row)
            self._note_row(len(changes))
            self._contents, self._unwritten = [], []
        needed = next(iter(self.tails.values())).first if self.tails else self._serial + 1
        if self._rows and self._rows[0][0] < needed:
            self._sql.execute("DELETE FROM commits WHERE last < ?", (needed,))
            while self._rows and self._rows[0][0] < needed:
                self._bytes -= self._rows.popleft()[1]


def join(changes: Sequence[Change]) -> Change:
    """Changes of one table, of which only the first has an event, as one."""
    if len(changes) == 1:
        return changes[0]
    _, _, segments, labels, episodes, senders, _, _ = zip(*changes, strict=True)
    return changes[0]._replace(
        tally=changes[-1].tally,
        segment=Segment.join(segments),
        labels=b"".join(labels),
        episodes=b"".join(episodes),
        senders=b"".join(senders),
    )


def condensed(changes: Sequence[Change]) -> list[Change]:
    """One table's changes, joined as far as their events allow."""
    groups: list[list[Change]] = []
    for change in changes:
        if change.event or not groups:
            groups.append([])
        groups[-1].append(change)
    return list(map(join, groups))


def encode(change: Change) -> bytes:
    parts = (*change.segment, change.labels, change.episodes, change.senders)
    return _HEAD.pack(*change.tally, *map(len, parts)) + b"".join(parts)


def decode(table: int, encoded: bytes) -> Change:
    head, parts, at = _HEAD.unpack_from(encoded), [], _HEAD.size
    for size in head[5:]:
        parts.append(encoded[at : at + size])
        at += size
    return Change(table, Tally(*head[:5]), Segment(*parts[:6]), parts[6], parts[7], parts[8])


def _checksum(last: int, contents: bytes, changes: bytes) -> int | None:
    try:
        return zlib.crc32(changes, zlib.crc32(b"%d " % last + contents))
    except TypeError:
        return None
