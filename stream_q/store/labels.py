"""The labels of a table's states, in the order of their numbers: one line of JSON each.

Lines let a query find one state among millions with a byte search, without parsing the rest.
"""

import json
import re
import zlib
from collections.abc import Sequence

from stream_q.core import reprs
from stream_q.core.labels import Label, respelled
from stream_q.store.database import Stored
from stream_q.store.errors import Damaged

_CHUNK_BYTES = 2**16
_PRINTED = re.compile(f'(?m)^(?:"(?:{reprs.OPENING.pattern})|.*\\\\u(?:00a0|2007|202f)).*'.encode())
_encode = json.JSONEncoder(separators=(",", ":")).encode


def lines(labels: Sequence[Label]) -> bytes:
    texts = [str(value) if type(value) is int else _encode(value) for value in labels]
    return "\n".join([*texts, ""]).encode()


def append(stored: Stored, total: int, text: bytes) -> None:
    """Add lines, which bring the table's count to `total`."""
    if text:
        _insert(stored, total - text.count(b"\n"), text)


def replace(stored: Stored, text: bytes) -> None:
    stored.run("DELETE FROM labels WHERE table_id = ?")
    _insert(stored, 0, text)


def _insert(stored: Stored, first: int, lines: bytes) -> None:
    values = (first, lines.count(b"\n"), zlib.crc32(lines, first), lines)
    stored.run("INSERT INTO labels VALUES (?, ?, ?, ?, ?)", *values)


def count(stored: Stored) -> int:
    if tail := stored.tail:
        return tail.tally.labels
    query = "SELECT first + count FROM labels WHERE table_id = ? ORDER BY first DESC LIMIT 1"
    row = stored.run(query).fetchone()
    return int(row[0]) if row else 0


def latest(stored: Stored) -> list[Label]:
    """Some of the last ones."""
    query = "SELECT lines FROM labels WHERE table_id = ? ORDER BY first DESC LIMIT 1"
    lines = (stored.tail and stored.tail.labels) or (stored.run(query).fetchone() or [b""])[0]
    return parse(b"".join(lines.splitlines(keepends=True)[-10:]))


def read(stored: Stored) -> bytes:
    return _filed(stored, 0) + (tail.labels if (tail := stored.tail) else b"")


def _filed(stored: Stored, start: int) -> bytes:
    """The lines from the chunk that begins at state number `start`."""
    chunks = []
    query = "SELECT count, checksum, lines FROM labels WHERE table_id = ? AND first >= ?"
    for size, checksum, lines in stored.run(f"{query} ORDER BY first", start):
        if not isinstance(lines, bytes) or zlib.crc32(lines, start) != checksum:
            raise Damaged(f"The journal of table {stored.name!r} is damaged at state {start}")
        chunks.append(lines)
        start += size
    return b"".join(chunks)


def parse(lines: bytes) -> list[Label]:
    values = json.loads(b"[" + lines[:-1].replace(b"\n", b",") + b"]")
    return [tuple(value) if type(value) is list else value for value in values]


def find(text: bytes, state: Label) -> int | None:
    """The number of a state."""
    line = lines([state])
    if text.startswith(line):
        return 0
    offset = text.find(b"\n" + line)
    return None if offset < 0 else text.count(b"\n", 0, offset + 1)


def find_respelled(text: bytes, state: Label) -> int | None:
    """The number of a state that an earlier format stored in another spelling."""
    for line in _PRINTED.finditer(text):
        if respelled(parse(line[0] + b"\n")[0]) == state:
            return text.count(b"\n", 0, line.start())
    return None


def at(text: bytes, number: int) -> Label:
    return parse(text.split(b"\n", number + 1)[number] + b"\n")[0]


def compact(stored: Stored) -> None:
    """Join the small chunks at the end, which a slow stream leaves one per state."""
    small = []
    query = "SELECT first, length(lines) FROM labels WHERE table_id = ? ORDER BY first DESC"
    for first, size in stored.run(query):
        if size >= _CHUNK_BYTES:
            break
        small.append(first)
    if len(small) > 16:
        lines = _filed(stored, small[-1])
        stored.run("DELETE FROM labels WHERE table_id = ? AND first >= ?", small[-1])
        _insert(stored, small[-1], lines)
