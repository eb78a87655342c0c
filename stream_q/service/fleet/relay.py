"""A bridge's side of the log: parcels and requests go in, and replies come out.

Only the bridge's own clock says whether a reply is in time, whichever worker it is from.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from stream_q.core.errors import StreamQError
from stream_q.engine.envelopes import AnswerSent, Envelope, Request, RequestsMissed
from stream_q.service.engine_thread import EngineThread
from stream_q.service.fleet import records
from stream_q.service.fleet.records import OutgoingMessage, Parcel, Replies
from stream_q.service.fleet.spool import Spool, portions
from stream_q.service.fleet.streams import REPLIES, Fleet
from stream_q.service.routing import answer_sent
from stream_q.transport.tasks import first_of

_TOLD_SECONDS = 0.2  # for which word of an answer waits for a request to travel with
_REQUEST_BYTES = 2**18 + 1  # the engine refuses a longer one


class _Asked(NamedTuple):
    deadline: float
    request: Request


class Relay:
    def __init__(self, spool: Spool, thread: EngineThread, filled: Sequence[asyncio.Event]) -> None:
        self._spool, self._thread, self._filled = spool, thread, filled
        self.publish: Callable[[OutgoingMessage], None] | None = None  # while the broker is there
        self.is_open = asyncio.Event()
        self._asked: dict[int, _Asked] = {}
        self._next_id = 1
        self._waiting: dict[int, list[Envelope]] = defaultdict(list)  # by partition
        self._deadlines: dict[int, list[float]] = defaultdict(list)  # of the requests among them
        self._deaf = set(range(len(filled)))
        self._offsets: dict[int, int] = defaultdict(int)
        self._has_requests = asyncio.Event()

    def ask(self, request: Request, deadline: float) -> None:
        """It is not spooled, since its answer would be late."""
        partition = records.partition_of(request.table, len(self._filled))
        if not self.is_open.is_set():
            return self.missed_requests()
        if partition in self._deaf:
            self._deaf.remove(partition)
            self._waiting[partition].append(RequestsMissed(request.time))
        relayed = request._replace(payload=request.payload[:_REQUEST_BYTES], is_relayed=True)
        self._waiting[partition].append(relayed)
        self._deadlines[partition].append(deadline)
        return self._has_requests.set()

    def missed_requests(self) -> None:
        self._deaf = set(range(len(self._filled)))

    async def run(self, fleet: Fleet) -> None:
        if fleet.config.id != self._spool.fleet_config.id:
            raise StreamQError("This bridge's folder is of another fleet. Use another --data.")
        stream = fleet.replies(self._spool.name)
        await fleet.log.create(stream, REPLIES)
        try:
            async with fleet.log.read(stream, "next") as reader:
                await fleet.log.append(
                    stream, [Replies("", 0, 0, []).encode()]
                )  # so it is not empty

                async def hear() -> None:
                    while True:
                        for entry in await reader.take():
                            self._pass_on(Replies.decode(entry.data))

                self.is_open.set()
                await first_of(
                    hear(),
                    self._send_requests(fleet),
                    *(self._forward(fleet, p) for p in fleet.partitions),
                )
        finally:
            self.is_open.clear()
            self.missed_requests()
            for waiting in self._waiting.values():
                waiting[:] = [each for each in waiting if isinstance(each, AnswerSent)]
            self._deadlines.clear()

    async def _forward(self, fleet: Fleet, partition: int) -> None:
        """One append at a time, so that no parcel can get into the log before an earlier one."""
        done = 0
        while True:
            self._filled[partition].clear()
            if parcels := await self._thread.run(self._spool.waiting, partition, done):
                await fleet.log.append(fleet.records(partition), [data for _, data in parcels])
                done = parcels[-1][0]
            else:
                await self._filled[partition].wait()

    async def _send_requests(self, fleet: Fleet) -> NoReturn:
        while True:
            timer = asyncio.get_running_loop().call_later(_TOLD_SECONDS, self._has_requests.set)
            await self._has_requests.wait()
            timer.cancel()
            self._has_requests.clear()
            while self._asked and next(iter(self._asked.values())).deadline < time.monotonic():
                del self._asked[next(iter(self._asked))]
            for partition in list(self._waiting):
                deadlines = iter(self._deadlines.pop(partition, []))
                for some in portions(self._waiting.pop(partition)):
                    parcel = Parcel(
                        self._spool.name, self._spool.session.run, 0, some, self._next_id
                    )
                    for request in (each for each in some if isinstance(each, Request)):
                        self._asked[self._next_id] = _Asked(next(deadlines), request)
                        self._next_id += 1
                    await fleet.log.append(
                        fleet.records(partition), [records.encode(parcel)], wait=False
                    )

    def _pass_on(self, replies: Replies) -> None:
        """A worker that catches up, or has just lost its partition, repeats what is old."""
        if replies.run != self._spool.session.run or not self.publish:
            return
        is_current = replies.offset >= self._offsets[replies.partition]
        self._offsets[replies.partition] = max(replies.offset, self._offsets[replies.partition])
        for message in replies.messages:
            asked = self._asked.pop(message.request, None)
            if asked and time.monotonic() < asked.deadline:
                self._note_told(replies.partition, asked.request, message)
                self.publish(message)
            elif is_current and not message.request:
                self.publish(message)

    def _note_told(self, partition: int, request: Request, message: OutgoingMessage) -> None:
        """A plan's choice depends on how far its worker has solved it, so it goes into the log."""
        if request.kind == "observe" and (told := answer_sent(request, message.payload)):
            self._waiting[partition].append(told)
