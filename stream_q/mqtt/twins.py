"""Keeping a learner on a copied data folder from taking over the original's session.

Both would have one client id, evict each other for ever, and split the stream between them.
"""

import asyncio
import secrets
from contextlib import suppress

from stream_q.mqtt.broker import Refused
from stream_q.mqtt.link import Link
from stream_q.mqtt.messages import Received

_PATIENCE = 2.0


class Twins:
    """`topic` holds the online state of whoever has our client id, which may be out of date."""

    def __init__(self, topic: str) -> None:
        self._topic, self._nonce = topic, secrets.token_hex(8).encode()
        self._claimed = False
        self._answered = asyncio.Event()
        self._link: Link | None = None  # once the id is ours

    def hear(self, message: Received) -> None:
        if message.topic == self._topic:
            self._claimed = b'"online":true' in message.payload
        elif message.topic == f"{self._topic}/who" and self._link and not message.retain:
            if message.payload != self._nonce:
                answer = (f"{self._topic}/here", message.payload)
                asyncio.get_running_loop().call_soon(self._link.send, *answer)
        elif message.topic == f"{self._topic}/here" and message.payload == self._nonce:
            self._answered.set()

    async def check(self, link: Link) -> None:
        """Raise if another learner answers. Otherwise, answer others from now on."""
        if self._claimed:
            link.send(f"{self._topic}/who", self._nonce)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), _PATIENCE)
                raise Refused(
                    "Another learner is online with this MQTT session, as happens when a copied "
                    "data folder is served. Stop it, or give this one its own --client-id."
                )
        self._link = link
