"""The connections that commands and decisions leave by.

A controller that sends commands has one of its own, whose last will is `safe`.
"""

from collections.abc import Collection
from contextlib import AsyncExitStack

from stream_q.control.orders import Decision
from stream_q.control.program import Program
from stream_q.core.labels import Label
from stream_q.service.inbox import REPLY_SECONDS
from stream_q.transport.mqtt.link import Link, Will, connect
from stream_q.transport.mqtt.session import Session
from stream_q.transport.mqtt.topics import Topics
from stream_q.wire import models


class Outlets:
    def __init__(self, shared: Link, topics: Topics, secret: str) -> None:
        self._shared, self._topics, self._session = shared, topics, Session(secret)
        self._own: dict[str, tuple[Link, AsyncExitStack]] = {}

    @property
    def tables(self) -> Collection[str]:
        return self._own.keys()

    async def open(self, program: Program) -> None:
        topic, payload = program.vocabulary.command(program.control.safe)
        will, stack = (
            Will(self._session.id_for(program.table), topic, payload, False),
            AsyncExitStack(),
        )
        connecting = connect(self._shared.broker, version5=self._shared.version5, will=will)
        self._own[program.table] = await stack.enter_async_context(connecting), stack

    async def close(self, table: str) -> None:
        """A connection that is closed cleanly leaves no will."""
        await self._own.pop(table)[1].aclose()

    def check(self) -> None:
        """Raises Unreachable if one has ended."""
        for link in (self._shared, *(link for link, _ in self._own.values())):
            link.check()

    def command(self, program: Program, action: Label) -> None:
        if own := self._own.get(program.table):
            own[0].send(*program.vocabulary.command(action), expiry=REPLY_SECONDS)

    def tell(self, table: str, decision: Decision) -> None:
        """By the way that its commands take, so that it comes after them."""
        link = self._own[table][0] if table in self._own else self._shared
        payload = models.Decision.model_validate(decision._asdict()).model_dump_json(
            exclude={name for name in ("plan", "pinned") if not getattr(decision, name)}
        )
        link.send(self._topics.of(table, "decision"), payload.encode())
