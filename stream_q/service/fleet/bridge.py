"""A bridge: the learner's exactly-once intake, with a spool in place of the engine."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from typing import NoReturn

from stream_q.service import arrival
from stream_q.service.config import Config
from stream_q.service.connection import Connection, Part, stay_connected
from stream_q.service.engine_thread import EngineThread
from stream_q.service.fleet.records import OutgoingMessage
from stream_q.service.fleet.relay import Relay
from stream_q.service.fleet.spool import Spool, fleet_of
from stream_q.service.fleet.streams import Address, Fleet, FleetConfig, keep_at
from stream_q.service.inbox import REPLY_SECONDS
from stream_q.service.notices import Notices
from stream_q.service.retrying import Retries
from stream_q.store import database
from stream_q.store.database import Database
from stream_q.transport.errors import Unreachable
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.trial import Behaviour
from stream_q.transport.tasks import first_of

log = logging.getLogger("stream_q")

_LOG_SECONDS = 3.0  # for which `ready` waits for a log that is out of reach


class _Connection(Connection[Spool]):
    relay: Relay

    async def _open_parts(self, stack: AsyncExitStack) -> list[Part]:
        await arrival.be_the_only_bridge(
            self._out.broker, self._config, self._session.name, str(self.fleet)
        )
        self.relay.publish = self._publish
        self.relay.missed_requests()
        stack.callback(setattr, self.relay, "publish", None)
        return [self._ask]

    async def _ask(self) -> NoReturn:
        await self._rivals.are_known.wait()
        while True:
            requests, overflowed = await self._inbox.take()
            for each in requests:
                if each.late or self._is_for_a_rival(each.message.topic):
                    self.relay.missed_requests()
                else:
                    self.relay.ask(
                        self._recorder.router.request(each.message, time.time()), each.deadline
                    )
            if overflowed:
                self.relay.missed_requests()

    def _publish(self, message: OutgoingMessage) -> None:
        topic, retain = self._topics.of(message.table, message.levels), message.levels == "status"
        rival = self._rivals.answering_for(message.table)
        if rival and rival.subscription == self._topics.subscription:
            return
        expiry = REPLY_SECONDS if message.request else 0
        self._out.send(
            topic,
            message.payload.encode(),
            retain=retain and self._behaviour.retains,
            expiry=expiry,
        )


class Bridge:
    def __init__(self, address: Address, broker: Broker, config: Config, spool_bytes: int) -> None:
        self._address, self._broker, self._config = address, broker, config
        self._spool_bytes = spool_bytes
        self._thread, self._notices = EngineThread(), Notices()

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set."""
        with closing(self._thread) as thread:
            async with thread.holding(database.writing(self._config.data, create=True)) as db:
                if fleet_config := await thread.run(fleet_of, db) or await self._ask_config(stop):
                    if not await thread.run(db.get, "identity"):
                        await self._take_over(fleet_config, stop)
                    if not stop.is_set():
                        await self._forward(db, fleet_config, stop)

    async def _take_over(self, fleet_config: FleetConfig, stop: asyncio.Event) -> None:
        """A new folder goes on with the session of an earlier bridge, and so with its queue."""
        retries = Retries(self._notices)
        while not stop.is_set():
            try:
                client_id = await arrival.abandoned_session(
                    self._broker, self._config, fleet_config.id
                )
                break
            except Unreachable as error:
                await retries.wait(error, stop)
        else:
            return
        if client_id:
            self._config = replace(self._config, client_id=client_id)
            log.warning(
                "This folder is new, so it takes over the session and the queue of this fleet's "
                "earlier bridge. What that one had spooled and not forwarded is lost, and plain "
                "messages that it had not acknowledged may count twice."
            )

    async def _ask_config(self, stop: asyncio.Event) -> FleetConfig | None:
        async def config_of(fleet: Fleet) -> FleetConfig:
            return fleet.config

        async def stopped() -> FleetConfig | None:
            await stop.wait()
            return None

        return await first_of(keep_at(self._address, config_of, self._notices), stopped())

    async def _forward(self, db: Database, fleet_config: FleetConfig, stop: asyncio.Event) -> None:
        thread, config, notices = self._thread, self._config, self._notices
        loop = asyncio.get_running_loop()
        filled = [asyncio.Event() for _ in range(fleet_config.partitions)]

        def fill(partition: int) -> None:
            loop.call_soon_threadsafe(filled[partition].set)

        spool = await thread.run(Spool, db, config, notices, fleet_config, self._spool_bytes, fill)
        relay = Relay(spool, thread, filled)

        def connection(behaviour: Behaviour) -> _Connection:
            made = _Connection(spool, thread, config, behaviour, notices)
            made.relay, made.fleet = relay, fleet_config.id
            return made

        def ready() -> None:
            places = config.topics.pattern, self._broker, self._address.cluster
            log.info("ready: forwarding %s on %s to %s", *places)

        async def serve() -> None:
            await first_of(relay.is_open.wait(), asyncio.sleep(_LOG_SECONDS))
            await stay_connected(
                self._broker, config, spool, thread, connection, ready, stop, notices
            )

        await first_of(serve(), keep_at(self._address, relay.run, notices))
