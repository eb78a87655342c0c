"""One connection to one node.

It extends rstream's protocol client. Its producers and consumers read ahead without bound, and
mend a lost connection behind our back, where we need to know of it.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from rstream import OffsetSpecification, OffsetType, schema
from rstream.client import Client
from rstream.connection import ConnectionClosed

from stream_q.transport.streams.cluster import Cluster, Node

logging.getLogger("rstream").setLevel(logging.CRITICAL)  # it logs whole frames, passwords too

FRAME_BYTES = 2**20
_HEARTBEAT = 1  # so that the partitions of a machine that has died move within seconds
_SILENCE = 5.0
_IDS = 255  # of publishers, and of subscriptions
_PUBLISHED = 1


class Entry(NamedTuple):
    offset: int
    time: float  # at which the cluster took it
    data: bytes


class _Append(NamedTuple):
    sent: float
    confirmed: asyncio.Event


class NodeConnection(Client):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, node: Node, failed: Callable[[str], None]) -> None:
        super().__init__(
            *node,
            ssl_context=cluster.tls,
            frame_max=FRAME_BYTES,
            heartbeat=_HEARTBEAT,
            connection_name="stream-q",
            connection_closed_handler=lambda _: failed(f"{node} hung up"),
        )
        self.node, self._cluster, self._failed = node, cluster, failed
        self.publishers: dict[str, int] = {}
        self.chunks: dict[int, asyncio.Queue[list[Entry]]] = {}  # by subscription
        self.seats: dict[int, Callable[[bool], None]] = {}
        self._unconfirmed: dict[int, _Append] = {}  # by the id of its last record
        self._ids, self._subscriptions = count(1), count(1)

    @property
    def has_room(self) -> bool:
        return max(len(self.publishers), len(self.chunks)) < _IDS - 8

    @property
    def is_silent(self) -> bool:
        """That is also so after this process was frozen, and may have lost its partitions."""
        return bool(
            time.monotonic() - self._last_heartbeat > _SILENCE or not self.is_connection_alive()
        )

    @property
    def unconfirmed_seconds(self) -> float:
        oldest = next(iter(self._unconfirmed.values()), None)
        return time.monotonic() - oldest.sent if oldest else 0.0

    async def greet(self) -> None:
        await self.start()
        self._conn._read = self._read
        await self.authenticate(self._cluster.vhost, self._cluster.username, self._cluster.password)
        self.add_stream("")  # or rstream would keep a hang-up to itself
        self.add_handler(schema.Deliver, self._delivered, "0")
        await self.run_queue_listener_task(0, self._delivered)
        self.add_handler(schema.PublishConfirm, self._confirmed)
        self.add_handler(schema.ConsumerUpdateResponse, self._seated)
        self.add_handler(
            schema.PublishError, lambda _: self._failed("a record was refused"), "error"
        )
        self.add_handler(
            schema.MetadataUpdate, lambda _: self._failed("a stream has moved"), "moved"
        )

    async def _read(self, size: int) -> bytearray:
        """rstream's own drops a frame that comes with the hang-up, as a refused login does."""
        try:
            return bytearray(await self._conn._reader.readexactly(size))
        except asyncio.IncompleteReadError:
            raise ConnectionClosed from None

    def abort(self) -> None:
        """At once, as a polite close would wait for a node that may be gone."""
        self._is_not_closed = False
        for task in self._tasks.values():
            task.cancel()
        if self._conn and self._conn._writer:
            self._conn._writer.transport.abort()

    def new_subscription(self) -> int:
        while (number := next(self._subscriptions) % _IDS) in self.chunks:
            pass
        self.chunks[number] = asyncio.Queue()
        return number

    async def publish_to(self, stream: str, records: Sequence[bytes], *, wait: bool) -> None:
        ids = [next(self._ids) for _ in records]
        self._unconfirmed[ids[-1]] = append = _Append(time.monotonic(), asyncio.Event())
        messages = [
            schema.Message(id_, None, record) for id_, record in zip(ids, records, strict=True)
        ]
        await self.send_publish_frame(schema.Publish(self.publishers[stream], messages), _PUBLISHED)
        if wait:
            await append.confirmed.wait()

    def _confirmed(self, frame: Any) -> None:
        for each in frame.publishing_ids:
            if append := self._unconfirmed.pop(each, None):
                append.confirmed.set()

    def _delivered(self, frame: Any) -> None:
        if queue := self.chunks.get(frame.subscription_id):
            numbered = enumerate(frame.get_messages(), frame.chunk_first_offset)
            queue.put_nowait(
                [Entry(at, frame.timestamp / 1000, bytes(data)) for at, data in numbered]
            )

    async def _seated(self, frame: Any) -> None:
        if seat := self.seats.get(frame.subscription_id):
            seat(bool(frame.active))
        await self.consumer_update(frame.correlation_id, OffsetSpecification(OffsetType.NEXT, 0))
