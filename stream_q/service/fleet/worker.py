"""A worker learns the partitions that RabbitMQ gives it. Its folders are only caches."""

import asyncio
import logging
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from stream_q.jobs import checkpoints
from stream_q.service.engine_thread import EngineThread
from stream_q.service.fleet import reading
from stream_q.service.fleet.records import OutgoingMessage, Replies
from stream_q.service.fleet.replica import Mail, RecordsMissing, Replica
from stream_q.service.fleet.streams import STALLED_SECONDS, Address, Beat, Fleet, keep_at
from stream_q.service.notices import Notices
from stream_q.store import database
from stream_q.store.database import Database
from stream_q.store.errors import Damaged
from stream_q.transport.errors import Unreachable
from stream_q.transport.streams.log import RECORD_BYTES, NoSuchStream, Seat
from stream_q.transport.tasks import first_of

log = logging.getLogger("stream_q")

_BEAT_SECONDS, _TEND_SECONDS = 1.0, 0.25
# A checkpoint is due when replaying from the last would take so long, or after a minute.
_REPLAY_SECONDS, _CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 0.5, 60.0, 0.1


class Worker:
    def __init__(self, address: Address, data: Path, *, accepts_gaps: bool = False) -> None:
        self._address, self.data, self.accepts_gaps = address, data, accepts_gaps
        self.name = f"{socket.gethostname()}/{os.getpid()}"
        self.thread, self.notices = EngineThread(), Notices()

    async def run(self) -> None:
        """Until it is cancelled."""
        with closing(self.thread):
            await keep_at(self._address, self._work, self.notices)

    async def _work(self, fleet: Fleet) -> None:
        seated = [asyncio.Event() for _ in fleet.partitions]

        async def ready() -> None:
            for each in seated:
                await each.wait()
            log.info("ready: worker %s of fleet %s on %s", self.name, fleet.name, fleet.log.cluster)
            await asyncio.Future()

        await first_of(ready(), *(self._stand_for(fleet, p, seated[p]) for p in fleet.partitions))

    async def _stand_for(self, fleet: Fleet, partition: int, seated: asyncio.Event) -> None:
        """Where nobody has the partition for long, standing anew makes RabbitMQ choose again.
        If it has chosen a subscription that is gone, only a new connection does.
        """
        beat = None
        while True:
            async with fleet.log.seat(fleet.name, fleet.records(partition)) as seat:
                seated.set()
                earlier = beat
                beat = await first_of(
                    self._take_turns(fleet, partition, seat), _last_beat(fleet, partition, seat)
                )
            if beat == earlier:
                raise Unreachable(f"Still nobody has partition {partition}.")
            self.notices.warn(
                "unowned", f"Nobody has partition {partition}. Standing for it again."
            )

    async def _take_turns(self, fleet: Fleet, partition: int, seat: Seat) -> NoReturn:
        while True:
            await seat.until(True)
            await first_of(_Tenure(self, fleet, partition).run(), seat.until(False))


async def _last_beat(fleet: Fleet, partition: int, seat: Seat) -> int:
    """Wait until the beats stop, and return the last one's offset."""
    earlier = None
    while True:
        await asyncio.sleep(STALLED_SECONDS / 2)
        latest = (
            None if seat.is_ours else (await fleet.log.peek(fleet.beats(partition), "last")).offset
        )
        if latest is not None and latest == earlier:
            return latest
        earlier = latest


class _Tenure:
    """For as long as a partition is ours."""

    _db: Database
    _replica: Replica

    def __init__(self, worker: Worker, fleet: Fleet, partition: int) -> None:
        self._worker, self._fleet, self._partition = worker, fleet, partition
        self._thread = worker.thread
        self._folder = worker.data / f"{fleet.name}-{fleet.config.id}-{partition}"
        self._beat = Beat(worker=worker.name)
        self._loaded = asyncio.Event()

    async def run(self) -> None:
        try:
            async with self._thread.holding(self._opened()):
                await first_of(self._learn(), self._tend(), self._tell(), self._publish_statuses())
        except Damaged as error:
            log.warning("Partition %d starts again from its checkpoint: %s", self._partition, error)
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        """Nothing is synced, as the log has it all."""
        with database.writing(self._folder, create=True) as self._db, self._db.unsynced():
            self._replica = Replica(
                self._db, len(self._fleet.partitions), self._worker.notices, keeps_history=False
            )
            self._replica.accepts_gaps = self._worker.accepts_gaps
            self._beat.position = self._replica.place(self._partition).position
            yield

    async def _learn(self) -> NoReturn:
        where = self._fleet, self._partition, self._replica, self._thread
        while True:
            await reading.catch_up_by_checkpoint(*where)
            self._beat.position = (
                await self._thread.run(self._replica.place, self._partition)
            ).position
            self._loaded.set()
            try:
                async with aclosing(reading.follow(*where)) as commits:
                    async for self._beat.position, mail in commits:
                        self._beat.problem = None
                        await self._send(mail)
            except RecordsMissing as gap:
                self._beat.problem = (
                    f"{gap}. To go on without them, run a worker with --accept-gaps"
                )
                self._worker.notices.warn(
                    f"gap {self._partition}",
                    f"Partition {self._partition} has stopped: {self._beat.problem}.",
                )
                await asyncio.sleep(STALLED_SECONDS)

    async def _send(self, mail: Mail) -> None:
        self._fleet.log.check()  # a worker that was frozen has lost its partitions
        for (bridge, run), messages in mail.items():
            for some in _portions(messages):
                with suppress(NoSuchStream):  # that bridge is gone for good
                    replies = Replies(run, self._partition, self._beat.position, some)
                    await self._fleet.log.append(
                        self._fleet.replies(bridge), [replies.encode()], wait=False
                    )

    async def _tend(self) -> NoReturn:
        await self._loaded.wait()
        saved, saved_at, cost = self._beat.position, time.monotonic(), 0.0
        while True:
            if not await self._thread.run(self._replica.run_upkeep):
                await asyncio.sleep(_TEND_SECONDS)
            is_old = time.monotonic() - saved_at > max(
                _CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE
            )
            is_far = self._replica.busy_seconds > max(_REPLAY_SECONDS, cost / _CHECKPOINT_SHARE)
            gap = self._replica.gap_at
            is_past_gap = gap is not None and gap < self._beat.position
            if self._beat.position != saved and (is_old or is_far or is_past_gap):
                if is_past_gap:
                    self._replica.gap_at = None
                saved, cost = await self._checkpoint()
                saved_at, self._replica.busy_seconds = time.monotonic(), 0.0

    async def _checkpoint(self) -> tuple[int, float]:
        """Returns its position, and the processor time that it took. Requests go in between."""
        cost = 0.0

        def trim(names: list[str]) -> None:
            nonlocal cost
            started = time.thread_time()
            checkpoints.trim(self._db, names)
            cost += time.thread_time() - started

        def pack() -> tuple[bytes, int, float]:
            started = time.thread_time()
            data = checkpoints.pack(self._db)
            position = self._replica.place(self._partition).position
            return data, position, time.thread_time() - started

        names = await self._thread.run(checkpoints.untrimmed, self._db)
        for start in range(0, len(names), 5):
            await self._thread.run(trim, names[start : start + 5])
        data, position, packing = await self._thread.run(pack)
        await self._fleet.checkpoints(self._partition).write(data, position)
        return position, cost + packing

    async def _tell(self) -> NoReturn:
        while True:
            if self._loaded.is_set():
                self._beat.changes = self._replica.recent_changes()
            await self._fleet.log.append(
                self._fleet.beats(self._partition),
                [self._beat.model_dump_json().encode()],
                wait=False,
            )
            await asyncio.sleep(_BEAT_SECONDS)

    async def _publish_statuses(self) -> NoReturn:
        await self._loaded.wait()
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            await self._send(await self._thread.run(self._replica.statuses))


def _portions(messages: list[OutgoingMessage]) -> Iterator[list[OutgoingMessage]]:
    """A reply that is too large for a record is left out, as one too large for a broker is."""
    some, size = list[OutgoingMessage](), 0
    for message in messages:
        own = 2 * len(message.payload.encode()) + 1000
        if some and size + own > RECORD_BYTES:
            yield some
            some, size = [], 0
        if own <= 2 * RECORD_BYTES:
            some.append(message)
            size += own
    if some:
        yield some
