"""The learner as a service: start, stay connected, stop."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from stream_q.advice import flag
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.labels import printable
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.engine import NoTables
from stream_q.engine.steps import Watcher, unwatched
from stream_q.jobs.carry_over import follow_edits
from stream_q.service import controllers
from stream_q.service.answering import LearnerConnection
from stream_q.service.config import Config
from stream_q.service.connection import stay_connected
from stream_q.service.dispatcher import Dispatcher
from stream_q.service.engine_thread import EngineThread
from stream_q.service.equipment import Equipment
from stream_q.service.notices import Notices
from stream_q.store import database, heartbeat
from stream_q.store.database import Database
from stream_q.store.errors import Damaged, WriteFailed
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.topics import PREFIX, Topics
from stream_q.transport.mqtt.trial import Behaviour
from stream_q.transport.tasks import first_of

log = logging.getLogger("stream_q")

_OWN_OPTIONS = ("snapshot_every", "snapshot_interval", "max_cells", "max_tables")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0  # after a failure of learning
_NO_ACTIONS = (
    "A new table needs all its actions, since untried ones count too. Pass --actions 4 for "
    "0..3, or names such as --actions heat,idle."
)


class Learner:
    """`stream-q serve` inside your own asyncio program.

        async with Learner("stream-q-data", "mqtt://localhost", actions=4):
            ...  # it is subscribed, and learns until the block ends

    Further keywords are the options of `serve`, and `tables` holds settings for single tables.
    With `persistent=False` the broker keeps nothing for this learner once it has gone. A
    `watcher` is called after each step of a commit of transitions.
    """

    def __init__(
        self,
        data: Path | str = "stream-q-data",
        broker: Broker | str = "mqtt://localhost:1883",
        *,
        table: str = "default",
        topic: str | None = None,
        prefix: str = PREFIX,
        tables: Mapping[str, Mapping[str, Any]] | None = None,
        client_id: str | None = None,
        persistent: bool = True,
        at_least_once: bool = False,
        watcher: Watcher = unwatched,
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        own = {name: given.pop(name) for name in _OWN_OPTIONS if name in given}
        topics = Topics(table, topic, prefix)
        engine = EngineConfig(
            TableOptions(given, tables or {}), table, topics.many_tables, spell=flag, **own
        )
        self._config = Config(Path(data), topics, engine, persistent, client_id, at_least_once)
        self._broker, self._watcher = Broker.of(broker), watcher
        self._notices = Notices()
        self._ready, self._stop = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.run())
        try:
            await first_of(self._ready.wait(), self.wait())
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self.stop()
        await self._task

    async def wait(self) -> None:
        """Inside `async with`: return when the learner stops, or raise what stopped it."""
        await asyncio.shield(self._task)

    def stop(self) -> None:
        """Finish the commit in hand, take the last snapshots, and end."""
        self._stop.set()

    async def run(self, stop: asyncio.Event | None = None) -> None:
        """Learn until `stop` is called, or that event is set."""
        self._stop = stop or self._stop
        config, options = self._config, self._config.engine.options
        declared = any("actions" in each for each in (options.general, *options.sections.values()))
        if not declared and not (config.data / database.FILE).exists():
            raise UsageError(_NO_ACTIONS)
        with closing(EngineThread()) as thread:
            self._programs = await thread.run(controllers.programs, options, config.data)
            async with thread.holding(database.writing(config.data, create=True)) as db:
                if self._programs:
                    await self._control_and_learn(db, thread)
                else:
                    heartbeat.end(db.folder)  # that a killed learner left
                    dispatcher = await thread.run(self._open_tables, db)
                    await self._stay_connected(dispatcher, thread, None)
                    await thread.run(dispatcher.upkeep.finish)

    async def _control_and_learn(self, db: Database, thread: EngineThread) -> None:
        """The guards start first, as opening the tables can take long."""
        loaded = await thread.run(controllers.Controllers, db, self._programs)
        equipment = Equipment(loaded, self._broker, self._config.topics, self._notices)
        all_safe = asyncio.Event()

        async def guard() -> None:
            await equipment.guard(self._stop)
            all_safe.set()
            await asyncio.Future()

        async def learn() -> None:
            dispatcher = await thread.run(self._open_tables, db)
            store = partial(thread.run, dispatcher.control)
            await first_of(
                equipment.advise(store),
                self._stay_connected(dispatcher, thread, equipment.listening),
            )
            await all_safe.wait()
            await equipment.flush(store)
            await thread.run(dispatcher.upkeep.finish)

        async def keep_learning() -> None:
            """Whatever goes wrong with learning, the guards go on under their baselines."""
            pause = _FIRST_PAUSE_SECONDS
            while True:
                try:
                    return await learn()
                except Exception as error:
                    if self._is_refusal(error) or self._stop.is_set():
                        raise
                    self._log_failure(error, pause)
                    equipment.note_learning_failed(error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await all_safe.wait()
                        return None
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

        async def beat() -> None:
            while True:
                heartbeat.beat(db.folder)
                await asyncio.sleep(heartbeat.EVERY_SECONDS)

        try:
            await first_of(guard(), keep_learning(), beat())
        finally:
            heartbeat.end(db.folder)

    def _is_refusal(self, error: Exception) -> bool:
        """A mistake in the options or the broker's set-up ends the start, as for any learner."""
        if self._ready.is_set() or isinstance(error, Damaged | WriteFailed):
            return False
        return isinstance(error, StreamQError)

    def _log_failure(self, error: Exception, pause: float) -> None:
        log.error(
            "Learning has failed, and is tried again in %g s. The controllers go on. %s",
            pause,
            printable(str(error)),
            exc_info=None if isinstance(error, StreamQError) else error,
        )

    def _open_tables(self, db: Database) -> Dispatcher:
        for program in self._programs:
            if carried := follow_edits(db, program.table, program.settings):
                text = "Table %r was edited, and has learned its %s transitions again. %s"
                log.info(text, program.table, f"{carried.transitions:,}", " ".join(carried.notes))
        try:
            return Dispatcher(db, self._config, self._notices, self._watcher)
        except NoTables:
            raise UsageError(_NO_ACTIONS) from None

    async def _stay_connected(
        self, dispatcher: Dispatcher, thread: EngineThread, listening: asyncio.Event | None
    ) -> None:
        config, broker, notices = self._config, self._broker, self._notices

        def ready() -> None:
            log.info(
                "ready: learning from %s on %s into %s", config.topics.pattern, broker, config.data
            )
            self._ready.set()

        def connection(behaviour: Behaviour) -> LearnerConnection:
            made = LearnerConnection(dispatcher, thread, config, behaviour, notices, self._watcher)
            made.follow({each.table: each.control for each in self._programs}, listening)
            return made

        await stay_connected(
            broker, config, dispatcher, thread, connection, ready, self._stop, notices
        )
