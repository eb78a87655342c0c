"""Running the controllers, on connections of their own, from before the tables are open.

Each turn has the same order: hear, decide, save the guards' memory, send. What is to be learned
waits in a backlog for the engine, whose advice comes back in a later turn.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from typing import NoReturn

from stream_q.control.controller import Controller
from stream_q.control.orders import Effects, Record
from stream_q.core.controls import ACTING, parse_mode
from stream_q.core.labels import printable
from stream_q.engine.envelopes import Controlled, RefusedMode
from stream_q.engine.outputs import Advised
from stream_q.service.backlog import Backlog
from stream_q.service.controllers import Controllers
from stream_q.service.engine_thread import EngineThread
from stream_q.service.inbox import REPLY_SECONDS, Inbox, Waiting
from stream_q.service.notices import Notices
from stream_q.service.outlets import Outlets
from stream_q.service.retrying import Retries
from stream_q.store.errors import WriteFailed
from stream_q.transport.errors import Refused, Unreachable
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.claims import Claims
from stream_q.transport.mqtt.link import Link, connect
from stream_q.transport.mqtt.messages import Received
from stream_q.transport.mqtt.topics import Topics
from stream_q.transport.tasks import first_of

Learn = Callable[[list[Controlled]], Awaitable[list[Advised]]]  # raises WriteFailed

_LONGEST_TICK, _TICKS_PER_STEP = 0.25, 40
_SAVE_SECONDS = _RETRY_SECONDS = _CLOCK_JUMP = 1.0
_CANNOT_WRITE = "the data folder cannot be written, so only the safe action is sent"


class Equipment:
    _outlets: Outlets

    def __init__(
        self, controllers: Controllers, broker: Broker, topics: Topics, notices: Notices
    ) -> None:
        self._controllers, self._broker, self._topics = controllers, broker, topics
        self._notices, self._inbox, self._backlog = notices, Inbox(), Backlog()
        self._claims, self._saver = Claims(self._inbox.wake), EngineThread()
        self._listeners: dict[str, list[Controller]] = defaultdict(list)
        for each in controllers.values():
            for topic in each.program.settings.heard_topics:
                self._listeners[topic].append(each)
        self._modes = {topics.of(table, "mode"): each for table, each in controllers.items()}
        timed = [each.program.control for each in controllers.values()]
        steps = [s for c in timed if not c.clock for s in (c.every, c.repeat) if s]
        self._tick_seconds = min([_LONGEST_TICK, *(s / _TICKS_PER_STEP for s in steps)])
        self._advice: list[Advised] = []
        self._mode_messages: list[Received] = []
        self._can_learn = self._can_save = True
        self._tick_at = self._save_at = 0.0
        self._may_be_unsaved = True
        self._clock_offset = time.time() - time.monotonic()
        self.listening = asyncio.Event()

    async def guard(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set, with every device safe."""
        retries = Retries(self._notices)
        with closing(self._saver):
            while not stop.is_set():
                try:
                    await first_of(self._connected(retries), stop.wait())
                except (Unreachable, Refused) as error:
                    await retries.wait(error, stop)

    async def advise(self, learn: Learn) -> NoReturn:
        """Pass the backlog to the engine, for as long as there is one."""
        self._note_storage(can_learn=True)
        while True:
            await self._backlog.has_news.wait()
            if not await self.flush(learn):
                await asyncio.sleep(_RETRY_SECONDS)

    def note_learning_failed(self, error: Exception) -> None:
        """The baselines decide until `advise` is called again."""
        for each in self._controllers.values():
            each.has_advisor = False
            each.note_learning_failed(type(error).__name__, time.time())
        self._tick_at = 0.0
        self._inbox.wake()

    async def flush(self, learn: Learn) -> bool:
        envelopes = self._backlog.take()
        try:
            # Shielded, as a stop would otherwise drop what still waits for the engine's thread.
            advice = await asyncio.shield(learn(envelopes))
        except WriteFailed as error:
            self._notices.warn("write", str(error))
            self._backlog.put_back(envelopes)
            self._note_storage(can_learn=False)
            return False
        except Exception:
            # They may be the cause, so they are not tried again.
            self._backlog.note_lost(envelopes)
            raise
        self._advice += advice
        if not self._can_learn:
            self._note_storage(can_learn=True)
        if self._advice:
            self._inbox.wake()
        return True

    async def _connected(self, retries: Retries) -> None:
        await self._inbox.take(0)  # what the last connection left
        async with (
            connect(self._broker, version5=None) as shared,
            connect(self._broker, self._deliver) as listener,
        ):
            self._outlets = Outlets(shared, self._topics, self._controllers.secret)
            try:
                await first_of(
                    self._serve(listener, retries), self._inbox.watch_clock(), self._claims.remind()
                )
            finally:
                self.listening.clear()
                await self._leave_safe()

    def _deliver(self, message: Received) -> None:
        if message.topic in self._modes:  # apart, so that no flood or lost connection drops one
            self._mode_messages += [] if message.retain else [message]
            self._inbox.wake()
        elif message.topic not in self._topics.claims:
            self._inbox.put(message)
        elif not message.retain:
            self._claims.hear(message.payload)

    async def _serve(self, listener: Link, retries: Retries) -> NoReturn:
        await self._claims.join(listener, self._topics)
        await listener.listen([*self._listeners, *self._modes])
        # Meanwhile the retained messages come, so that the first decision has them.
        await self._take_outputs(each for each in self._controllers.values() if each.needs_output)
        self._tick_at = 0.0
        retries.note_success()
        while True:
            waiting, overflowed = await self._inbox.take(self._tick_at - time.monotonic())
            listener.check()
            self._outlets.check()
            await self._turn(waiting, missed=overflowed or self._inbox.has_stood_still())
            self.listening.set()

    async def _take_outputs(self, controllers: Iterable[Controller]) -> None:
        if new := [each for each in controllers if each.program.table not in self._outlets.tables]:
            await self._claims.claim(t for each in new for t in each.program.control.command_topics)
            for each in new:
                if not self._rival_of(each):
                    await self._outlets.open(each.program)

    def _rival_of(self, controller: Controller) -> str | None:
        for topic in controller.program.control.command_topics:
            if topic in self._claims.rivals:
                host = printable(self._claims.rivals[topic][:60])
                return (
                    f"another learner, on {host}, commands {topic}, so this one sends nothing. "
                    "Stop one of them, and then set a mode"
                )
        return None

    async def _turn(self, waiting: list[Waiting], *, missed: bool) -> None:
        asked = self._modes_asked()
        await self._take_outputs(each for each, mode, _ in asked if mode in ACTING)
        began, now = time.monotonic(), time.time()
        offset, self._clock_offset = self._clock_offset, now - began
        jump = self._clock_offset - offset
        concerns_all = missed or abs(jump) > _CLOCK_JUMP or bool(asked or self._claims.rivals)
        is_tick = concerns_all or began >= self._tick_at
        everyone = self._controllers.values() if is_tick else ()
        touched = {each: None for each in everyone if concerns_all or each.is_due(now)}
        for each in self._controllers.values() if missed or abs(jump) > _CLOCK_JUMP else ():
            if abs(jump) > _CLOCK_JUMP:
                each.shift(jump, now)
            elif not each.program.control.clock:
                each.interrupt(now)
        for each, mode, topic in asked:
            each.set_mode(mode, topic, now)
            table = each.program.table
            self._notices.warn(f"mode {table} {mode}", f"Table {table!r} is now in mode {mode}.")
        for each in touched:
            if rival := self._rival_of(each):
                each.effects.orders.clear()
                each.stand_down(rival, now)
                self._claims.release(each.program.control.command_topics)
        advice, self._advice = self._advice, []
        for table, given in advice:
            touched[self._controllers[table]] = None
            self._controllers[table].advise(given, now)
        for item in waiting:
            topic, payload, is_retained = (
                item.message.topic,
                item.message.payload,
                item.message.retain,
            )
            for each in self._listeners.get(topic, ()):
                clock, touched[each] = each.program.control.clock, None
                if not (is_retained and topic == clock):
                    each.hear(topic, payload, now, is_old=is_retained or (item.late and not clock))
        if is_tick:
            self._tick_at = began + self._tick_seconds
            for each in touched:
                each.tick(now)
        await self._carry_out(list(touched), began, is_urgent=bool(asked))

    def _modes_asked(self) -> list[tuple[Controller, str, str]]:
        asked, messages, self._mode_messages = [], self._mode_messages, []
        for topic, payload, *_ in messages:
            controller = self._modes[topic]
            try:
                mode = parse_mode(payload[:100].decode(errors="replace").strip('" \r\n'))
                controller.program.control.check_mode(mode)
                asked.append((controller, mode, topic))
            except ValueError as error:
                self._gather(controller, [])
                refused = RefusedMode(topic, payload, f"mode: {error}")
                self._backlog.refuse(controller.program.table, refused)
        return asked

    async def _carry_out(self, touched: list[Controller], began: float, *, is_urgent: bool) -> None:
        self._may_be_unsaved |= bool(touched) or not self._can_save
        is_due = self._may_be_unsaved and began >= self._save_at
        if is_urgent or is_due or any(each.effects.orders for each in touched):
            await self._save()
        may_command = self._can_save and time.monotonic() - began < REPLY_SECONDS
        for each in touched:
            self._send(each, may_command=may_command)
        for each in touched:
            if not each.needs_output and each.program.table in self._outlets.tables:
                self._claims.release(each.program.control.command_topics)
                await self._outlets.close(each.program.table)

    def _send(self, controller: Controller, *, may_command: bool) -> None:
        program, effects, controller.effects = controller.program, controller.effects, Effects()
        may_command |= self._can_save and bool(program.control.clock)
        was_dropped = False
        for order in effects.orders:
            if order.decision:
                is_sent = order.decision.sent and not was_dropped
                self._outlets.tell(program.table, order.decision._replace(sent=is_sent))
            elif order.command is not None and (
                may_command or order.command == program.control.safe
            ):
                self._outlets.command(program, order.command)
            else:
                was_dropped = True
                controller.resume()  # which falls to safe
        self._gather(controller, effects.records)

    def _gather(self, controller: Controller, records: list[Record]) -> None:
        table, standing = controller.program.table, controller.standing()
        earlier = self._backlog.standings.get(table)
        # At the start nothing has been heard yet, which is no news.
        for problem in standing.problems if earlier else controller.remembered_problems():
            if not earlier or problem not in earlier.problems:
                self._notices.warn(f"{table} {problem[:16]}", f"Table {table!r}: {problem}.")
        self._backlog.add(table, records, standing)

    async def _save(self) -> None:
        self._save_at, self._may_be_unsaved = time.monotonic() + _SAVE_SECONDS, False
        if encoded := self._controllers.unsaved(is_sure=self._can_learn):
            try:
                await self._saver.run(self._controllers.save, encoded, small=True)
                self._note_storage(can_save=True)
            except WriteFailed as error:
                self._notices.warn("write", str(error))
                self._note_storage(can_save=False)

    def _note_storage(self, *, can_learn: bool | None = None, can_save: bool | None = None) -> None:
        before = self._can_learn, self._can_save
        self._can_learn = self._can_learn if can_learn is None else can_learn
        self._can_save = self._can_save if can_save is None else can_save
        if can_learn is None and before == (self._can_learn, self._can_save):
            return
        for each in self._controllers.values():
            each.has_advisor = each.has_advisor if can_learn is None else can_learn
            each.halted = None if self._can_learn and self._can_save else _CANNOT_WRITE
        self._tick_at = self._save_at = 0.0
        self._inbox.wake()

    async def _leave_safe(self) -> None:
        """If a connection has failed, the next one begins as after a last will."""
        outlets, now = self._outlets, time.time()
        commanding = [self._controllers[table] for table in outlets.tables]
        for each in commanding:
            outlets.command(each.program, each.program.control.safe)
        with suppress(Unreachable):
            outlets.check()
            for each in self._controllers.values():
                if each in commanding or not each.needs_output:
                    each.stop(now)
        for each in self._controllers.values():
            records, each.effects = each.effects.records, Effects()
            self._gather(each, records)
            each.resume()
        await self._save()
        for each in commanding:
            await outlets.close(each.program.table)
