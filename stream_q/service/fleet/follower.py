"""A follower: one data folder with the fleet's tables and their history, for queries."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import aclosing, closing, suppress
from pathlib import Path

from stream_q.core.errors import StreamQError
from stream_q.service.engine_thread import EngineThread
from stream_q.service.fleet import reading, records
from stream_q.service.fleet.replica import RecordsMissing, Replica
from stream_q.service.fleet.streams import Address, Fleet, keep_at
from stream_q.service.notices import Notices
from stream_q.store import database
from stream_q.store.database import Database
from stream_q.store.errors import WriteFailed
from stream_q.transport.tasks import first_of

log = logging.getLogger("stream_q")

_TEND_SECONDS, _STANDING_SECONDS = 0.1, 3.0


class Follower:
    """With `once`, it stops when it has all that was in the log at its start."""

    _db: Database
    _replica: Replica | None = None

    def __init__(
        self, address: Address, data: Path, only: Collection[str] = (), *, once: bool = False
    ) -> None:
        self._address, self._data, self._only, self._once = address, data, sorted(set(only)), once
        self._thread, self._notices = EngineThread(), Notices()

    async def run(self) -> None:
        with closing(self._thread) as thread:
            async with thread.holding(database.writing(self._data, create=True)) as self._db:
                try:
                    await keep_at(self._address, self._follow, self._notices)
                finally:
                    if self._replica:
                        await thread.run(self._replica.upkeep.finish)

    def _open(self, fleet: Fleet) -> Replica:
        subject = {"fleet": fleet.config.id, "only": self._only}
        if self._db.get("follows", None if self._db.tables() else subject) != subject:
            raise StreamQError(
                f"{self._data} holds other tables, or follows another fleet or --only. "
                "Use another --data."
            )
        self._note("follows", subject)
        return Replica(
            self._db, len(fleet.partitions), self._notices, keeps_history=True, only=self._only
        )

    def _note(self, key: str, value: object) -> None:
        with self._db.transaction():
            self._db.set(key, value)

    async def _follow(self, fleet: Fleet) -> None:
        self._replica = replica = await self._thread.run(self._open, fleet)
        own = {records.partition_of(table, len(fleet.partitions)) for table in self._only}
        reached = {partition: asyncio.Event() for partition in own or fleet.partitions}
        try:
            await self._thread.run(self._note, "connected", True)
            readers = [self._read(fleet, p, replica, event) for p, event in reached.items()]
            await first_of(self._look_after(fleet, replica, list(reached.values())), *readers)
        finally:
            with suppress(WriteFailed):
                await self._thread.run(self._note, "connected", None)

    async def _read(
        self, fleet: Fleet, partition: int, replica: Replica, reached: asyncio.Event
    ) -> None:
        where, end = (fleet, partition, replica, self._thread), await fleet.end_of(partition)
        position = (await self._thread.run(replica.place, partition)).position
        is_new = not position
        while True:
            try:
                async with aclosing(reading.follow(*where)) as commits:
                    while True:
                        if position == end:
                            reached.set()
                        position, _ = await anext(commits)
                        end = max(end, position)
            except RecordsMissing as gap:
                may_skip = is_new and not reached.is_set()
                if not (may_skip and await reading.catch_up_by_checkpoint(*where)):
                    raise StreamQError(
                        f"In partition {partition}, {gap}. This copy cannot go on. Once a worker "
                        "is past that, follow into a new --data folder."
                    ) from None
                log.info("In partition %d, %s. Its history starts at a checkpoint.", partition, gap)
                position = (await self._thread.run(replica.place, partition)).position
                end = max(end, position)

    async def _look_after(
        self, fleet: Fleet, replica: Replica, reached: list[asyncio.Event]
    ) -> None:
        async def ready() -> None:
            for each in reached:
                await each.wait()
            if not self._once:
                log.info(
                    "ready: following fleet %s on %s into %s",
                    fleet.name,
                    fleet.log.cluster,
                    self._data,
                )
                await asyncio.Future()

        async def run_upkeep() -> None:
            while True:
                if not await self._thread.run(replica.run_upkeep):
                    await asyncio.sleep(_TEND_SECONDS)

        async def note_standings() -> None:
            while True:
                await self._thread.run(self._note, "partitions", await fleet.standings())
                await asyncio.sleep(_STANDING_SECONDS)

        await first_of(ready(), run_upkeep(), note_standings())
