"""A learner's connection, which answers requests itself."""

import asyncio
from contextlib import AsyncExitStack
from typing import NoReturn

from stream_q.core.controls import Control
from stream_q.service.connection import Connection, Part, is_small
from stream_q.service.dispatcher import Dispatcher
from stream_q.service.home_assistant import Discovery
from stream_q.service.inbox import REPLY_SECONDS, Waiting
from stream_q.service.routing import Outgoing
from stream_q.transport.mqtt.link import connect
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
            return [self._answer]
        discovery = Discovery(self._controls, self._topics, self._session.name, self._out)
        link = await stack.enter_async_context(connect(self._out.broker, discovery.hear))
        await discovery.begin(link)
        return [self._answer, link.lost]

    async def _answer(self) -> NoReturn:
        while True:
            requests, overflowed = await self._inbox.take()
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
