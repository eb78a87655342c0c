"""Values that are larger than a record, in a stream of their own: checkpoints and rollbacks."""

import secrets
import struct
from typing import NamedTuple

from stream_q.transport.streams.log import RECORD_BYTES, StreamLog


class _Head(NamedTuple):
    id: bytes = b""
    part: int = 0
    parts: int = 0
    position: int = 0  # in its partition's log, for a checkpoint
    since: int = 0  # an offset in this stream before the last whole blob


_HEAD = struct.Struct("<8sIIQQ")
SEED = _HEAD.pack(*_Head())


class Blob(NamedTuple):
    id: str
    position: int
    since: int  # an offset before it
    data: bytes


def _head(record: bytes) -> _Head:
    return _Head(*_HEAD.unpack_from(record))


class Blobs:
    def __init__(self, log: StreamLog, stream: str) -> None:
        self._log, self._stream = log, stream

    async def write(self, data: bytes, position: int = 0) -> Blob:
        """Each part points back at the last whole blob, in case we die before this one is whole."""
        last = await self._log.peek(self._stream, "last")
        head, id_ = _head(last.data), secrets.token_bytes(8)
        starts = range(0, len(data), RECORD_BYTES)
        for part, start in enumerate(starts):
            since = last.offset if part + 1 == len(starts) else head.since
            packed = _HEAD.pack(id_, part, len(starts), position, since)
            await self._log.append(self._stream, [packed + data[start : start + RECORD_BYTES]])
        return Blob(id_.hex(), position, last.offset, data)

    async def latest(self, after: int) -> Blob | None:
        """The last whole one, if its position is past that."""
        head = _head((await self._log.peek(self._stream, "last")).data)
        found = await self._read(head.since) if head.position > after else []
        return found[-1] if found and found[-1].position > after else None

    async def find(self, id_: str, since: int) -> Blob | None:
        return next((each for each in await self._read(since, id_) if each.id == id_), None)

    async def _read(self, since: int, wanted: str | None = None) -> list[Blob]:
        end, offset = (await self._log.peek(self._stream, "last")).offset, -1
        parts: dict[bytes, list[bytes]] = {}
        whole: list[Blob] = []
        async with self._log.read(self._stream, since, credit=4) as reader:
            while offset < end and not any(each.id == wanted for each in whole):
                for entry in await reader.take():
                    offset, head = entry.offset, _head(entry.data)
                    own = parts.setdefault(head.id, [])
                    if head.part == len(own):
                        own.append(entry.data[_HEAD.size :])
                    if len(own) == head.parts:
                        whole.append(
                            Blob(head.id.hex(), head.position, since, b"".join(parts.pop(head.id)))
                        )
        return whole
