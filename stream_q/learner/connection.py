"""The learner while it is connected: three connections, and the loops that serve them.

Transitions come through the persistent session. Requests come through a session that ends with
its connection, so that none waits behind a backlog or outlives a learner that is down. What we
publish leaves through a third, since a broker holds back small packets on a two-way connection.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from pydantic_core import to_json

from stream_q.learner.engine import Engine
from stream_q.learner.inbox import REPLY_SECONDS, Inbox, Waiting
from stream_q.learner.notices import Notices
from stream_q.learner.requests import Reply
from stream_q.learner.worker import Worker
from stream_q.mqtt.broker import Broker, Refused
from stream_q.mqtt.intake import Intake, open_intake
from stream_q.mqtt.link import Link, Will, connect
from stream_q.mqtt.messages import Message, Received
from stream_q.mqtt.redelivery import AckWindow, Redelivery
from stream_q.mqtt.session import Session
from stream_q.mqtt.tasks import first_of
from stream_q.mqtt.topics import DROPPED, Topics
from stream_q.mqtt.twins import Twins
from stream_q.store.database import WriteFailed

T = TypeVar("T")

_TEND_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_MOST_TOPICS = 1_000


def _small(messages: Sequence[Message]) -> bool:
    return len(messages) <= 8 and sum(len(message.payload) for message in messages) <= 4096


def _portions(messages: Sequence[Message]) -> list[Sequence[Message]]:
    """Each table in a commit has its cost, and requests wait for the commit."""
    if len({message.topic for message in messages}) <= _MOST_TOPICS:
        return [messages]
    return [messages[at : at + _MOST_TOPICS] for at in range(0, len(messages), _MOST_TOPICS)]


class Connection:
    _in: Link
    _out: Link

    def __init__(
        self, engine: Engine, worker: Worker, topics: Topics, session: Session, notices: Notices
    ):
        self._engine, self._worker, self._topics = engine, worker, topics
        self._session, self._notices = session, notices
        self._online = topics.learner(session.identity)
        self._marker = topics.learner(session.identity, "acknowledged")
        self._window = AckWindow()
        self._committing = asyncio.Lock()
        self._inbox = Inbox()
        self._twins = Twins(self._online)
        self._dropped: list[Received] = []  # news of the broker's counter

    async def run(
        self, broker: Broker, version5: bool | None, ready: Callable[[], None], stop: asyncio.Event
    ) -> None:
        """Serve until `stop` is set. Raises when a connection fails."""
        kept = self._session.persistent
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self._in = await enter(connect(broker, self._hear))
            await self._in.listen([*self._topics.requests, f"{self._online}/#"])
            if kept:
                with suppress(Refused):  # not every broker lets us see its counters
                    await self._in.listen([DROPPED])
                await self._twins.check(self._in)
            will = Will(f"{self._session.identity}-out", self._online, self._state(online=False))
            self._out = await enter(connect(broker, version5=version5, will=will if kept else None))
            intake = await enter(open_intake(broker, self._session, self._out.version5))
            tail, subscribed = await self._worker.run(
                self._engine.begin_session, intake.session_present
            )
            self._announce(online=True)
            stack.callback(self._announce, online=False)
            granted = asyncio.Event()
            intake.subscribe(
                self._topics.subscription, granted.set, self._engine.session.stale_subscription
            )
            await first_of(
                self._consume(intake, Redelivery(tail)),
                self._report_ready(None if subscribed else granted, ready),
                self._answer(),
                self._tend(),
                self._inbox.watch_clock(),
                self._in.lost(),
                self._out.lost(),
                self._stopped(stop),
            )
            await self._publish_statuses()

    async def _report_ready(self, granted: asyncio.Event | None, ready: Callable[[], None]) -> None:
        # A resumed session does not wait for the broker's answer, which may be behind a backlog.
        if granted:
            await granted.wait()
            await self._try(self._engine.note_subscribed)
        ready()
        await asyncio.Future()

    async def _consume(self, intake: Intake, redelivery: Redelivery) -> NoReturn:
        while True:
            for messages in _portions(await intake.receive()):
                await self._window.admit(len(messages), partial(intake.mark, self._marker))
                new, again = redelivery.split(messages)
                while not await self._commit(intake, messages, new, again):
                    await asyncio.sleep(_RETRY_SECONDS)
                if self._engine.needs_tending:
                    await self._try(self._engine.tend)

    async def _commit(
        self,
        intake: Intake,
        messages: Sequence[Message],
        new: Sequence[Message],
        again: Sequence[Message],
    ) -> bool:
        async with self._committing:
            # Steps 1 to 4.
            receipts = await self._try(self._engine.commit, new, again, small=_small(messages))
            if receipts is None:
                return False
            self._send(receipts)  # 5. Tell numbered sources.
            await intake.acknowledge(messages)  # 6. Tell the broker.
            return True

    async def _try(self, call: Callable[..., T], *args: Any, small: bool = False) -> T | None:
        try:
            return await self._worker.run(call, *args, small=small)
        except WriteFailed as error:
            self._notices.warn("write", f"{error} Nothing is acknowledged until a write succeeds.")
            return None

    async def _stopped(self, stop: asyncio.Event) -> None:
        await stop.wait()
        await self._committing.acquire()

    def _hear(self, message: Received) -> None:
        if message.topic == self._marker:
            self._window.hear(message.payload)
        elif f"{message.topic}/".startswith(f"{self._online}/"):
            self._twins.hear(message)
        elif message.topic == DROPPED:
            self._dropped.append(message)
        else:
            self._inbox.put(message)

    async def _answer(self) -> NoReturn:
        while True:
            requests, overflowed = await self._inbox.take()
            small = _small([request.message for request in requests])
            answers = await self._try(self._answer_in_time, requests, overflowed, small=small)
            withheld = []
            for request, reply in answers or []:
                if request.late:
                    withheld.append(reply)
                else:
                    self._send([reply], expiry=REPLY_SECONDS)
            if withheld:
                await self._try(self._engine.withhold, withheld)

    def _answer_in_time(
        self, requests: list[Waiting], overflowed: bool
    ) -> list[tuple[Waiting, Reply]]:
        fresh = [request for request in requests if not request.late]
        missed = overflowed or len(fresh) < len(requests)
        if missed:
            self._engine.missed_requests()
            self._notices.warn("late", "Dropped requests that it was too late to answer.")
        replies = self._engine.answer([request.message for request in fresh])
        if missed:  # the dropped ones may have come before these or after them
            self._engine.missed_requests()
        return list(zip(fresh, replies, strict=True))

    async def _tend(self) -> NoReturn:
        while True:
            while self._dropped:
                if (news := self._dropped.pop(0)).payload.isdigit():
                    await self._try(self._engine.note_dropped, int(news.payload), news.retain)
            await self._try(self._engine.tend)
            await self._publish_statuses()
            await asyncio.sleep(_TEND_SECONDS)

    async def _publish_statuses(self) -> None:
        if self._session.persistent:
            self._send(await self._worker.run(self._engine.statuses), retain=True)

    def _send(self, replies: Sequence[Reply], *, retain: bool = False, expiry: int = 0) -> None:
        for topic, body, _ in replies:
            self._out.send(topic, to_json(body), retain=retain, expiry=expiry)

    def _state(self, *, online: bool) -> bytes:
        topics = self._topics
        table = None if topics.many_tables else topics.table
        return to_json({"online": online, "topic": topics.pattern, "table": table})

    def _announce(self, *, online: bool) -> None:
        if self._session.persistent:
            self._out.send(self._online, self._state(online=online), retain=True)
