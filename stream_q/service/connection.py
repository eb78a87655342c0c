"""A learner or a bridge while it is connected: three connections, and the loops that serve them.

Transitions come through the persistent session. Requests come through a session that ends with
its connection, so that none waits behind a backlog or outlives a learner that is down. What we
publish leaves through a third, since a broker holds back small packets on a two-way connection.
"""

import asyncio
import logging
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

from pydantic_core import to_json

from stream_q.advice import yielded_to
from stream_q.core.labels import listing
from stream_q.engine.steps import CommitStep, Watcher, unwatched
from stream_q.service import arrival
from stream_q.service.config import Config
from stream_q.service.engine_thread import EngineThread
from stream_q.service.inbox import Inbox
from stream_q.service.notices import Notices
from stream_q.service.portions import Portions
from stream_q.service.recorder import Recorder
from stream_q.service.retrying import Retries
from stream_q.service.routing import Large, Outgoing, is_large
from stream_q.store.errors import WriteFailed
from stream_q.transport.errors import Refused, Unreachable
from stream_q.transport.mqtt.broker import Broker, Unreadable
from stream_q.transport.mqtt.dots import DottedTopics
from stream_q.transport.mqtt.intake import Intake, open_intake
from stream_q.transport.mqtt.link import Link, Will, connect
from stream_q.transport.mqtt.listener import listen
from stream_q.transport.mqtt.messages import Message
from stream_q.transport.mqtt.presence import Owner, State
from stream_q.transport.mqtt.redelivery import AckWindow, Redelivery, Resends
from stream_q.transport.mqtt.rivals import Answerer, Rivals
from stream_q.transport.mqtt.session import NEVER, Subscription
from stream_q.transport.mqtt.topics import DROPPED
from stream_q.transport.mqtt.trial import Behaviour
from stream_q.transport.tasks import first_of

log = logging.getLogger("stream_q")

T = TypeVar("T")
R = TypeVar("R", bound=Recorder)

Part = Callable[[], Coroutine[Any, Any, NoReturn]]

_TEND_SECONDS, _STATUS_SECONDS = 0.1, 0.5
_RETRY_SECONDS = 1.0


def is_small(messages: Sequence[Message]) -> bool:
    return len(messages) <= 8 and sum(len(message.payload) for message in messages) <= 4096


class Connection(ABC, Generic[R]):
    _out: Link
    _rivals: Rivals
    fleet: str | None = None

    def __init__(
        self,
        recorder: R,
        thread: EngineThread,
        config: Config,
        behaviour: Behaviour,
        notices: Notices,
        watcher: Watcher = unwatched,
    ) -> None:
        self._recorder, self._thread, self._config = recorder, thread, config
        self._behaviour, self._notices, self._passed = behaviour, notices, watcher
        self._topics, self._session = config.topics, recorder.session.mqtt
        self._own = partial(config.topics.learner, self._session.name)
        split = behaviour.dots == "split"
        self._transitions = DottedTopics([self._topics.subscription], split=split)
        own = [self._own("who"), self._own("acknowledged"), self._topics.answerers]
        self._requests = DottedTopics([*own, *self._topics.requests], split=split)
        self._window = AckWindow()
        self._resting = asyncio.Event()  # clear while a commit is in hand
        self._resting.set()
        self._stopping = False
        self._inbox = Inbox()
        self._dropped: list[Message] = []  # news of the broker's counter
        self._mark, self._needs_mark = recorder.session.mark, True
        self._has_given_way = asyncio.Event()

    async def run(
        self, broker: Broker, version5: bool, ready: Callable[[], None], stop: asyncio.Event
    ) -> None:
        """Serve until `stop` is set. Raises when a connection fails."""
        self._stop = stop
        session, behaviour, filters = self._session, self._behaviour, self._transitions.filters
        went_back = False
        if session.persistent and not behaviour.blind:
            owner = await arrival.last_owner(
                broker, self._config, session, behaviour, version5, self._notices, self.fleet
            )
            if owner:
                where = f"{owner.folder} on {owner.host}"
                await self._try(self._recorder.note_last_run, owner.run, where)
                if went_back := owner.mark < self._mark:
                    await self._try(self._recorder.note_went_back)
                self._mark = max(self._mark, owner.mark)
        will = Will(session.id_for("out"), self._own(), self._state(False), behaviour.retains)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self._out = await enter(
                connect(broker, version5=version5, will=will if session.persistent else None)
            )
            counters = [DROPPED] if session.persistent and behaviour.shows_counters else []
            answerer = self._answerer(await self._thread.run(self._recorder.tables))
            self._rivals = Rivals(answerer, partial(self._out.send, self._topics.answerers))
            heard = [*self._requests.filters, *counters]
            listener = await enter(listen(broker, version5, heard, self._hear))
            self._announce(online=True)
            stack.callback(self._announce, online=False)
            stack.callback(self._rivals.leave)
            parts = await self._open_parts(stack)
            intake = await enter(open_intake(broker, session, version5))
            self._mention_expiry(intake.session_expiry)
            resumed = await self._thread.run(
                self._recorder.begin_session, intake.session_present, filters
            )
            granted = asyncio.Event()
            wanted = Subscription(filters, resumed.stale_filters, behaviour.doubles_overlaps)
            intake.subscribe(wanted, granted.set)
            # On a broker that redelivers in its own way, the record could match a new message.
            record = [] if behaviour.fault else resumed.tail
            await first_of(
                self._consume(intake, Redelivery(record, went_back=went_back)),
                self._tend_once_ready(None if resumed.subscribed else granted, ready),
                *(part() for part in parts),
                self._report(),
                self._rivals.run(),
                self._report_rivals(),
                self._inbox.watch_clock(),
                listener.lost(),
                self._out.lost(),
                self._stopped(stop),
            )
            await self._publish_statuses()

    @abstractmethod
    async def _open_parts(self, stack: AsyncExitStack) -> list[Part]:
        """The further loops to run while connected, of which one takes the requests."""

    def _mention_expiry(self, seconds: int) -> None:
        if self._session.persistent and seconds != NEVER:
            self._notices.warn(
                "expiry",
                f"The broker keeps this learner's session for only {seconds:,} s. If the learner "
                "is stopped for longer, the plain messages that wait for it are lost.",
            )

    async def _tend_once_ready(
        self, granted: asyncio.Event | None, ready: Callable[[], None]
    ) -> NoReturn:
        # A resumed session does not wait for the broker's answer, which may be behind a backlog.
        if granted:
            await granted.wait()
            await self._try(self._recorder.note_subscribed, self._transitions.filters)
        await self._thread.run(self._recorder.note_connected, True)
        ready()
        while True:
            if not await self._try(self._recorder.run_upkeep):
                await asyncio.sleep(_TEND_SECONDS)

    async def _consume(self, intake: Intake, redelivery: Redelivery) -> NoReturn:
        resends, mark = Resends(), partial(intake.mark, self._own("acknowledged"))
        portions = Portions()
        while True:
            redelivery.begin_waiting()
            received = await portions.receive(intake, has_requests=self._has_requests())
            redelivery.end_waiting()
            for portion in portions.cut(self._transitions.restore(received)):
                messages, resent = resends.split(portion)
                await self._window.admit(len(messages), mark)
                new, again = redelivery.split(messages)
                if self._stopping:
                    await asyncio.Future()
                self._resting.clear()
                began = time.perf_counter()
                receipts = await self._commit(new, [*again, *resent])
                portions.note(portion, time.perf_counter() - began)
                if receipts:
                    await self._rivals.are_known.wait()
                    self._send(self._receipts_to_send(receipts))
                self._passed(CommitStep.ANSWERED)
                await intake.acknowledge(messages)
                self._passed(CommitStep.ACKNOWLEDGED)
                self._resting.set()
                self._needs_mark = True
                if self._behaviour.fault and (doubtful := sum(m.duplicate for m in new)):
                    await self._try(self._recorder.note_doubtful, doubtful)
                while self._recorder.needs_tending:
                    if await self._try(self._recorder.run_upkeep) is None:
                        break

    def _has_requests(self) -> bool:
        return self._inbox.is_in_use or bool(self._config.engine.options.controllers)

    async def _commit(self, new: Sequence[Message], again: Sequence[Message]) -> list[Outgoing]:
        first = (new or again)[0]
        if not is_large(first):
            small = is_small(new) and is_small(again)
            return await self._insist(self._recorder.commit, new, again, small=small)
        large, receipts = await asyncio.to_thread(Large.cut, first), []
        stored = (
            await self._insist(self._recorder.pieces_stored, large) if new else len(large.pieces)
        )
        for number in range(len(large.pieces)):
            receipts = await self._insist(
                self._recorder.commit_piece, large, number, number < stored
            )
        return receipts

    async def _insist(self, call: Callable[..., T], *args: Any, small: bool = False) -> T:
        while (result := await self._try(call, *args, small=small)) is None:
            self._resting.set()  # so that a learner with a full disk can be stopped
            await asyncio.sleep(_RETRY_SECONDS)
            self._resting.clear()
        return result

    async def _try(self, call: Callable[..., T], *args: Any, small: bool = False) -> T | None:
        try:
            return await self._thread.run(call, *args, small=small)
        except WriteFailed as error:
            self._notices.warn("write", f"{error} Nothing is acknowledged until a write succeeds.")
            return None

    async def _stopped(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self._stopping = True
        await self._resting.wait()

    def _hear(self, messages: Sequence[Message]) -> None:
        for message in self._requests.restore(messages):
            if self._topics.is_request(topic := message.topic):
                # A retained one is old.
                if not (message.retain or self._is_for_a_rival(topic)):
                    self._inbox.put(message)
            elif topic == self._topics.answerers and not message.retain:
                self._rivals.hear(message.payload)
            elif topic == self._own("acknowledged"):
                self._window.hear(message.payload)
            elif topic == self._own("who") and not message.retain:
                self._out.send(self._own("here"), message.payload)
            elif topic == DROPPED:
                self._dropped.append(message)

    def _answerer(self, tables: frozenset[str] | None) -> Answerer:
        topics = self._topics
        return Answerer(
            name=self.fleet or self._session.name,
            host=socket.gethostname(),
            started=self._recorder.started,
            tables=tables if topics.many_tables else frozenset([topics.table]),
            subscription=topics.subscription,
        )

    def _is_for_a_rival(self, topic: str) -> bool:
        """Of a topic under a table."""
        rivals = self._rivals
        return bool(rivals.all and rivals.answering_for(self._topics.split(topic)[0]))

    def _receipts_to_send(self, receipts: list[Outgoing]) -> list[Outgoing]:
        """A rival that hears other transitions cannot confirm ours. Rows are its alone to give."""
        kept = []
        for receipt in receipts:
            rival = self._rivals.answering_for(self._topics.split(receipt.topic)[0])
            if not rival:
                kept.append(receipt)
            elif rival.subscription != self._topics.subscription:
                kept.append(receipt.without_rows("another learner answers"))
        return kept

    async def _report_rivals(self) -> NoReturn:
        await self._thread.run(self._recorder.note_rivals, [])
        while True:
            await self._rivals.changed.wait()
            self._rivals.changed.clear()
            earlier = self._rivals.earlier
            for rival in earlier:
                self._has_given_way.set()
                tables = "every table" if rival.tables is None else listing(sorted(rival.tables))
                text = f"For {tables}, {yielded_to(rival.host)}."
                self._notices.warn(f"rival {rival.name} {rival.started}", text)
            if not earlier:
                log.info("The other learner is gone, so this one answers again.")
            await self._thread.run(self._recorder.note_rivals, earlier)

    async def _report(self) -> NoReturn:
        while True:
            while self._dropped:
                if (news := self._dropped.pop(0)).payload.isdigit():
                    await self._try(self._recorder.note_dropped, int(news.payload), news.retain)
            await self._publish_statuses()
            await self._leave_mark()
            await asyncio.sleep(_STATUS_SECONDS)

    async def _leave_mark(self) -> None:
        is_kept = self._session.persistent and self._behaviour.retains and not self._behaviour.blind
        if self._needs_mark and is_kept:
            self._needs_mark, self._mark = False, self._mark + 1
            await self._out.deliver(self._own("session"), self._owner(), retain=True)
            await self._try(self._recorder.note_marked, self._mark)

    def _owner(self) -> bytes:
        owner = Owner(
            client_id=self._session.client_id,
            host=socket.gethostname(),
            folder=str(self._config.data.resolve()),
            run=self._recorder.session.run,
            mark=self._mark,
        )
        return to_json(owner)

    async def _publish_statuses(self) -> None:
        if self._session.persistent:
            statuses = await self._thread.run(self._recorder.statuses)
            self._send(statuses, retain=self._behaviour.retains)

    def _send(self, replies: Sequence[Outgoing], *, retain: bool = False, expiry: int = 0) -> None:
        messages = []
        for reply in replies:
            payload, room = reply.payload, self._out.terms.room(reply.topic)
            if len(payload) > room:
                payload = reply.without_rows(f"the broker passes only {room:,} bytes").payload
            messages.append((reply.topic, payload))
        self._out.send_all(messages, retain=retain, expiry=expiry)

    def _state(self, online: bool) -> bytes:
        topics = self._topics
        table = None if topics.many_tables else topics.table
        return to_json(
            State(
                online=online,
                topic=topics.pattern,
                table=table,
                name=self._session.name,
                fleet=self.fleet,
            )
        )

    def _announce(self, *, online: bool) -> None:
        if not self._session.persistent:
            return
        if online and self._behaviour.retains:
            self._out.send(self._own("session"), self._owner(), retain=True)
        self._out.send(self._own(), self._state(online), retain=self._behaviour.retains)


async def stay_connected(
    broker: Broker,
    config: Config,
    recorder: R,
    thread: EngineThread,
    connection: Callable[[Behaviour], Connection[R]],
    ready: Callable[[], None],
    stop: asyncio.Event,
    notices: Notices,
) -> None:
    retries, unreadable = Retries(notices), False

    def connected() -> None:
        retries.note_success()
        ready()

    while not stop.is_set():
        try:
            version5 = not unreadable and await arrival.speaks_version5(broker)
            behaviour = await arrival.vet(broker, config, recorder.session.mqtt, version5)
            await connection(behaviour).run(broker, version5, connected, stop)
        except (Unreachable, Refused, WriteFailed) as error:
            await thread.run(recorder.note_connected, False)
            unreadable = isinstance(error, Unreadable)
            await retries.wait(error, stop)
