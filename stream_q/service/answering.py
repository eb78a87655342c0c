"""A learner's connection, which answers requests itself."""

import asyncio
from contextlib import AsyncExitStack
from typing import NoReturn

from stream_q.core.controls import Control
from stream_q.service.connection import Connection, Part, is_small
from stream_q.service.dispatcher import Dispatcher
from stream_q.service.home_assistant import Discovery
from stream_q.service.inbox import REPLY_SECONDS, Inbox, Waiting
from stream_q.service.routing import Outgoing
from stream_q.transport.mqtt.link import connect
from stream_q.transport.mqtt.messages import Message
from stream_q.transport.tasks import first_of


class LearnerConnection(Connection[Dispatcher]):
    _controls: dict[str, Control]
    _listening: asyncio.Event | None = None

    def follow(self, controls: dict[str, Control], listening: asyncio.Event | None) -> None:
        """The learner is ready only once its controllers are `listening`."""
        self._controls, self._listening = controls, listening

    async def _open_parts(self, stack: AsyncExitStack) -> list[Part]:
        if self._listening:
            await first_of(self._listening.wait(), self._out.lost(), self._stop.wait())
        if not await self._thread.run(self._recorder.has_had_controllers):
            return [self._answer, self._overhear]
        discovery = Discovery(self._controls, self._topics, self._session.name, self._out)
        link = await stack.enter_async_context(connect(self._out.broker, discovery.hear))
        await discovery.begin(link)
        return [self._answer, self._overhear, link.lost]

    async def _answer(self) -> NoReturn:
        await self._rivals.are_known.wait()
        while True:
            waiting, overflowed = await self._inbox.take()
            requests = [each for each in waiting if not self._is_for_a_rival(each.message.topic)]
            small = is_small([request.message for request in requests])
            answers = await self._try(self._answer_in_time, requests, overflowed, small=small)
            withheld, replies = [], []
            for request, reply in answers or []:
                if request.late:
                    withheld.append(request.message)
                else:
                    replies.append(reply)
            self._send(replies, expiry=REPLY_SECONDS)
            if withheld:
                await self._try(self._recorder.withhold, withheld)

    async def _overhear(self) -> NoReturn:
        """While a rival answers, devices' steps are learned with the actions that it gave them.

        One connection hears both, so that each answer comes after its observation.
        """
        await self._has_given_way.wait()
        inbox = Inbox()

        def hear(message: Message) -> None:
            if not message.retain and self._is_for_a_rival(message.topic):
                inbox.put(message)

        async def learn() -> NoReturn:
            while True:
                waiting, overflowed = await inbox.take()
                if overflowed:
                    self._recorder.missed_requests()
                await self._try(self._recorder.overhear, [each.message for each in waiting])

        async with connect(self._out.broker, hear, version5=self._out.version5) as link:
            await link.listen([self._topics.of_any_device(kind) for kind in ("observe", "action")])
            await first_of(learn(), link.lost(), inbox.watch_clock())

    def _answer_in_time(
        self, requests: list[Waiting], overflowed: bool
    ) -> list[tuple[Waiting, Outgoing]]:
        fresh = [request for request in requests if not request.late]
        missed = overflowed or len(fresh) < len(requests)
        if missed:
            self._recorder.missed_requests()
            self._notices.warn("late", "Dropped requests that it was too late to answer.")
        replies = self._recorder.answer([request.message for request in fresh])
        if missed:  # the dropped ones may have come before these or after them
            self._recorder.missed_requests()
        return list(zip(fresh, replies, strict=True))
