"""The intake for MQTT 3.1.1 and WebSockets: aiomqtt, with acknowledgements sent by hand."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from stream_q.mqtt import link
from stream_q.mqtt.broker import Broker
from stream_q.mqtt.messages import BATCH_BYTES, BATCH_MESSAGES, Message, Received
from stream_q.mqtt.session import Session


class LinkIntake:
    _link: link.Link

    def __init__(self) -> None:
        self._waiting: list[Message] = []
        self._bytes = 0
        self._wake = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def session_present(self) -> bool:
        return self._link.session_present

    def subscribe(self, topic: str, granted: Callable[[], None], instead_of: str | None) -> None:
        async def subscribe() -> None:
            await self._link.listen([topic], qos=1, timeout=math.inf)
            if instead_of:
                self._link.forget(instead_of)
            granted()

        self._watch(asyncio.create_task(subscribe()))

    async def receive(self) -> Sequence[Message]:
        while True:
            for task in self._tasks:
                if task.done():
                    task.result()
            if self._waiting:
                break
            self._wake.clear()
            await self._wake.wait()
        messages, self._waiting, self._bytes = self._waiting, [], 0
        self._link.pause(False)
        return messages

    async def acknowledge(self, messages: Sequence[Message]) -> None:
        self._link.acknowledge([i for message in messages if (i := message.packet_id)])

    def mark(self, topic: str, payload: bytes) -> None:
        self._link.send(topic, payload)

    def _watch(self, task: asyncio.Task[None]) -> None:
        """Have `receive` raise the task's error."""
        task.add_done_callback(lambda _: self._wake.set())
        self._tasks.append(task)

    def _deliver(self, message: Received) -> None:
        self._waiting.append(message)
        self._bytes += len(message.payload)
        self._wake.set()
        if len(self._waiting) >= BATCH_MESSAGES or self._bytes >= BATCH_BYTES:
            self._link.pause(True)


@asynccontextmanager
async def connect(broker: Broker, session: Session, version5: bool) -> AsyncIterator[LinkIntake]:
    intake = LinkIntake()
    async with link.connect(broker, intake._deliver, version5=version5, session=session) as opened:
        intake._link = opened
        opened.pause(False)
        intake._watch(asyncio.create_task(opened.lost()))
        try:
            yield intake
        finally:
            for task in intake._tasks:
                task.cancel()
            await asyncio.gather(*intake._tasks, return_exceptions=True)
