"""What a fleet asks of its log. After any failure, all its connections are made anew."""

import asyncio
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Literal, NoReturn

from rstream import OffsetType, exceptions, schema
from rstream.connection import ConnectionClosed

from stream_q.core.errors import StreamQError
from stream_q.transport.errors import Refused, Unreachable
from stream_q.transport.streams.cluster import Cluster, Node
from stream_q.transport.streams.line import Entry, NodeConnection
from stream_q.transport.tasks import heeding_cancellation

RECORD_BYTES = 900_000  # in one append
_PATIENCE, _QUIET_SECONDS = 8.0, 4.0
_CREDIT, _TAKEN_BYTES = 64, 2**18
_STARTS = {"first": OffsetType.FIRST, "last": OffsetType.LAST, "next": OffsetType.NEXT}

Start = int | Literal["first", "last", "next"]


class NoSuchStream(StreamQError):
    """It was never made, or has been deleted."""


class Empty(Unreachable):
    """A stream took our subscription, and then sent nothing."""


class Reader:
    """Of a stream that is not empty."""

    def __init__(
        self, log: "StreamLog", stream: str, line: NodeConnection, number: int, start: int
    ) -> None:
        self._log, self._stream, self._line, self._number = log, stream, line, number
        self._queue, self._next = line.chunks[number], start
        self._held: list[Entry] = []

    async def take(self) -> list[Entry]:
        """What has arrived, at least one entry, up to any jump in the offsets.

        Memory is bounded by not reading ahead.
        """
        while not self._held:
            chunks, size = [await self._next_chunk()], 0
            while not self._queue.empty() and size < _TAKEN_BYTES:
                size += sum(len(entry.data) for entry in chunks[-1])
                chunks.append(self._queue.get_nowait())
            await self._line.credit(self._number, len(chunks))
            self._held = [
                entry for chunk in chunks for entry in chunk if entry.offset >= self._next
            ]
        first = self._held[0].offset
        found = [entry for at, entry in enumerate(self._held, first) if entry.offset == at]
        self._held, self._next = self._held[len(found) :], first + len(found)
        return found

    async def _next_chunk(self) -> list[Entry]:
        """After a node's death a subscription can stall, on a connection that looks well."""
        has_lag = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_QUIET_SECONDS):
                    return await self._queue.get()
            if has_lag and self._queue.empty():
                raise Unreachable(f"The stream {self._stream} has lag and no progress.")
            has_lag = (await self._log.peek(self._stream, "last")).offset >= self._next


class Seat:
    """Whether RabbitMQ has made us the one active consumer of a partition."""

    def __init__(self) -> None:
        self.is_ours, self._changed = False, asyncio.Event()

    def set(self, is_ours: bool) -> None:
        self.is_ours = is_ours
        self._changed.set()

    async def until(self, is_ours: bool) -> None:
        while self.is_ours != is_ours:
            self._changed.clear()
            await self._changed.wait()


class StreamLog:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._lines: list[NodeConnection] = []
        self._leaders: dict[str, Node] = {}
        self._publishing: dict[str, NodeConnection] = {}
        self._locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._failure, self._failed = "", asyncio.Event()

    async def lost(self) -> NoReturn:
        """Wait for a failure, and raise Unreachable then."""
        while not self._failed.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._failed.wait()
            self.check()
        raise self._unreachable(self._failure)

    def check(self) -> None:
        for line in self._lines:
            if line.is_silent:
                raise self._unreachable(self._failure or f"{line.node} has not been heard")
            if line.unconfirmed_seconds > _PATIENCE:
                raise self._unreachable(f"{line.node} has not confirmed a record")

    async def partitions(self, name: str) -> list[str]:
        async with self._asking():
            return list(await self._lines[0].partitions(name))

    async def create(
        self, stream: str, limits: Mapping[str, object], partitions: Sequence[str] = ()
    ) -> None:
        """Unless it exists. With `partitions` it is a super stream."""
        line, keys = self._lines[0], list(map(str, range(len(partitions))))
        async with self._asking(60):
            with suppress(exceptions.StreamAlreadyExists):
                if partitions:
                    await line.create_super_stream(stream, list(partitions), keys, dict(limits))
                else:
                    await line.create_stream(stream, dict(limits))

    async def append(self, stream: str, records: Sequence[bytes], *, wait: bool = True) -> None:
        """With `wait`, it returns when most replicas have them."""
        async with self._asking():
            if stream not in self._publishing:
                await self._declare(stream)
            await self._publishing[stream].publish_to(stream, records, wait=wait)

    @asynccontextmanager
    async def read(self, stream: str, start: Start, credit: int = _CREDIT) -> AsyncIterator[Reader]:
        async with self._subscribed(stream, start, credit) as (line, number):
            yield Reader(self, stream, line, number, start if isinstance(start, int) else 0)

    async def peek(self, stream: str, end: Literal["first", "last"]) -> Entry:
        async with self._subscribed(stream, end, 1) as (line, number):
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    return (await line.chunks[number].get())[0 if end == "first" else -1]
        raise Empty(f"The stream {stream} at {self.cluster} sends nothing.")

    @asynccontextmanager
    async def seat(self, super_stream: str, partition: str) -> AsyncIterator[Seat]:
        """The subscription has no credit, so it brings the assignment and nothing else."""
        group = {"single-active-consumer": "true", "name": "workers", "super-stream": super_stream}
        async with self._subscribed(partition, "next", 0, group, seat := Seat()):
            yield seat

    @asynccontextmanager
    async def _subscribed(
        self,
        stream: str,
        start: Start,
        credit: int,
        group: Mapping[str, str] | None = None,
        seat: Seat | None = None,
    ) -> AsyncIterator[tuple[NodeConnection, int]]:
        kind, offset = (
            (OffsetType.OFFSET, start) if isinstance(start, int) else (_STARTS[start], None)
        )
        async with self._asking():
            line = await self._line_for(stream)
        number = line.new_subscription()
        if seat:
            line.seats[number] = seat.set
        try:
            async with self._asking():
                await line.subscribe(
                    stream, number, schema.OffsetSpec.from_params(kind, offset), credit, group
                )
            yield line, number
        finally:
            line.seats.pop(number, None)
            # Not waited for: ids come round only much later, and the node may be gone.
            await line.send_frame(schema.Unsubscribe(0, number))
            del line.chunks[number]

    async def _declare(self, stream: str) -> None:
        line = await self._line_for(stream)
        async with self._locks[stream]:
            if stream not in self._publishing:
                line.publishers[stream] = number = line.publishers.get(stream, len(line.publishers))
                await line.declare_publisher(stream, None, number)
                self._publishing[stream] = line

    async def _line_for(self, stream: str) -> NodeConnection:
        if stream not in self._leaders:
            leader, replicas = await self._lines[0].query_leader_and_replicas(stream)
            nodes = [Node(each.host, each.port) for each in (leader, *replicas)]
            self._leaders[stream] = nodes[0]
            self.cluster.nodes += [node for node in nodes if node not in self.cluster.nodes]
        async with self._locks[node := self._leaders[stream]]:
            found = next(
                (line for line in self._lines if line.node == node and line.has_room), None
            )
            return found or await self._connect(node)

    async def _connect(self, node: Node) -> NodeConnection:
        line = NodeConnection(self.cluster, node, self._fail)
        try:
            await line.greet()
        except BaseException:
            line.abort()
            raise
        self._lines.append(line)
        return line

    def _fail(self, cause: str) -> None:
        self._failure = self._failure or cause
        self._failed.set()

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"The fleet's log at {self.cluster} is out of reach: {cause}.")

    @asynccontextmanager
    async def _asking(self, patience: float = _PATIENCE) -> AsyncIterator[None]:
        cluster = self.cluster
        try:
            async with asyncio.timeout(patience):
                with heeding_cancellation():
                    yield
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"The certificate of {cluster} is not trusted: {error.verify_message.rstrip('.')}. "
                "Pass its CA with --fleet-ca-file, and use a host name that it lists."
            ) from None
        except (
            exceptions.AuthenticationFailure,
            exceptions.SASLAuthenticationFailureLoopback,
            exceptions.VirtualHostAccessFailure,
            exceptions.AccessRefused,
        ) as error:
            raise Refused(
                f"{cluster} refused the user {cluster.username!r} ({type(error).__name__}). Check "
                "--fleet-username, and the password in STREAM_Q_FLEET_PASSWORD or its file."
            ) from None
        except exceptions.StreamDoesNotExist:
            raise NoSuchStream(
                f"{cluster} lacks a stream of this fleet. Run `stream-q fleet init`."
            ) from None
        except (
            OSError,
            ConnectionClosed,
            KeyError,
            exceptions.ServerError,
            exceptions.ClientError,
        ) as error:
            cause = (
                "no answer"
                if isinstance(error, TimeoutError)
                else str(error) or type(error).__name__
            )
            raise self._unreachable(cause) from None


@asynccontextmanager
async def connect(cluster: Cluster) -> AsyncIterator[StreamLog]:
    """To the first node that answers. Raises Unreachable or Refused."""
    log = StreamLog(cluster)
    try:
        for tries_left in reversed(range(len(cluster.nodes))):
            try:
                async with log._asking():
                    await log._connect(cluster.nodes[0])
                break
            except Unreachable:
                cluster.nodes.append(cluster.nodes.pop(0))
                if not tries_left:
                    raise
        yield log
    finally:
        for line in log._lines:
            line.abort()
