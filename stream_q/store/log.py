"""The log that all tables share. A commit over any number of tables is one row of it.

A table's changes wait here as its tail, until they are filed under the table. Readers see a table
as what is filed, and then its tail.
"""

import sqlite3
import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from stream_q.store.commit import TALLY, Change, Deferred, Tally
from stream_q.store.errors import Damaged
from stream_q.store.segments import Segment

_MOST_BYTES, _MOST_ROWS = 40_000_000, 5_000  # a reader has to go through it all
MOST_DEFERRED = _MOST_BYTES // 16  # transitions, as none takes fewer bytes
_HEAD = struct.Struct(f"{TALLY.format}9I")  # and the lengths of a change's nine parts
_DEFERRED = struct.Struct("<dII")
_CONTENTS = np.dtype("<i4")  # a table, and a length that is negative for what was deferred


class Tail:
    """A table's changes, and after them what was deferred."""

    __slots__ = ("_joined", "bytes", "changes", "deferred", "first", "last")

    def __init__(self, serial: int) -> None:
        self.first = self.last = serial
        self.changes: list[bytes] = []
        self.deferred: list[bytes] = []
        self.bytes = 0
        self._joined: Change | None = None

    def add(self, change: bytes) -> None:
        self.changes.append(change)
        self.deferred, self._joined = [], None
        self.bytes += len(change)

    def tally(self, filed: Tally) -> Tally:
        """The table's counts after its tail. What was deferred has added no states yet."""
        tally = Tally(*TALLY.unpack_from(self.changes[-1])) if self.changes else filed
        if not self.deferred:
            return tally
        times, sizes, ends = zip(*map(_DEFERRED.unpack_from, self.deferred), strict=True)
        return Tally(tally.applied + sum(sizes), tally.episodes + sum(ends), *tally[2:4], times[-1])

    def joined(self, table: int) -> Change | None:
        if self._joined is None and self.changes:
            self._joined = join([_decode(table, change) for change in self.changes])
        return self._joined

    def waiting(self, table: int) -> Iterator[Deferred]:
        for encoded in self.deferred:
            sender, _, transitions = encoded[_DEFERRED.size :].partition(b"\0")
            yield Deferred._make(
                (table, *_DEFERRED.unpack_from(encoded), sender.decode(), transitions)
            )


class CommitLog:
    """The log as it is on disk, and what the transaction in hand adds to it."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self.tails: dict[int, Tail] = {}  # by table, the oldest first
        self._rows: deque[tuple[int, int]] = deque()  # each one's last serial number, and size
        self._bytes = self._serial = 0
        self._contents: list[int] = []
        self._unwritten: list[bytes] = []
        rows = sql.execute("SELECT last, checksum, contents, changes FROM commits ORDER BY last")
        filed: dict[int, int | None] | None = None
        for last, checksum, contents, changes in rows:
            filed = filed or dict(sql.execute("SELECT id, filed FROM tables"))
            if checksum != _checksum(last, contents, changes):
                raise Damaged("The latest commits are damaged")
            self._load(last, np.frombuffer(contents, _CONTENTS).tolist(), changes, filed)

    def _load(
        self, last: int, contents: list[int], changes: bytes, filed: dict[int, int | None]
    ) -> None:
        self._serial, at = last - len(contents) // 2, 0
        for table, size in zip(contents[::2], contents[1::2], strict=True):
            self._serial += 1
            if table in filed and self._serial > (filed[table] or 0):
                self._keep(table, changes[at : at + abs(size)], deferred=size < 0)
            at += abs(size)
        self._note_row(len(changes))

    def _keep(self, table: int, encoded: bytes, *, deferred: bool) -> Tail:
        if (tail := self.tails.get(table)) is None:
            tail = self.tails[table] = Tail(self._serial)
        tail.last = self._serial
        if deferred:
            tail.deferred.append(encoded)
        else:
            tail.add(encoded)
        return tail

    def _note_row(self, size: int) -> None:
        self._rows.append((self._serial, size))
        self._bytes += size

    @property
    def overfull(self) -> bool:
        return self._bytes > _MOST_BYTES or len(self._rows) > _MOST_ROWS

    def add(self, change: Change) -> Tail:
        """`write` follows."""
        return self._append(change.table, encode(change), deferred=False)

    def defer(self, each: Deferred) -> None:
        table, time, size, ends, sender, transitions = each
        encoded = b"%s%s\0%s" % (_DEFERRED.pack(time, size, ends), sender.encode(), transitions)
        self._append(table, encoded, deferred=True)

    def _append(self, table: int, encoded: bytes, *, deferred: bool) -> Tail:
        if not self._serial:
            self._serial = self._sql.execute("SELECT max(filed) FROM tables").fetchone()[0] or 0
        self._serial += 1
        self._contents += (table, -len(encoded) if deferred else len(encoded))
        self._unwritten.append(encoded)
        return self._keep(table, encoded, deferred=deferred)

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


def _decode(table: int, encoded: bytes) -> Change:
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
