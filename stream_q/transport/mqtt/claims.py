"""How learners keep off each other's outputs. Each says which topics it commands, or is about to.

Nothing is retained, so a claim ends with its learner.
"""

import asyncio
import secrets
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from pydantic import BaseModel, ValidationError

from stream_q.transport.errors import Refused
from stream_q.transport.mqtt.link import Link
from stream_q.transport.mqtt.topics import Topics

ANSWER_SECONDS = 0.3
REMINDER_SECONDS = 5.0


class Claim(NamedTuple):
    """Of two, the lower wins."""

    is_tentative: bool
    since: float


class Announcement(BaseModel):
    learner: str
    host: str
    claims: dict[str, Claim]


def announcement(payload: bytes) -> Announcement | None:
    try:
        return Announcement.model_validate_json(payload)
    except ValidationError:
        return None


async def listen(link: Link, topics: Topics) -> list[str]:
    """Returns the topics of claims that the broker lets us hear."""
    granted = []
    for topic in topics.claims:
        with suppress(Refused):
            await link.listen([topic])
            granted.append(topic)
    return granted


class Claims:
    """For one learner, over all its connections."""

    def __init__(self, on_rival: Callable[[], None]) -> None:
        self._own = Announcement(learner=secrets.token_hex(8), host=socket.gethostname(), claims={})
        self._on_rival = on_rival
        self._link: Link | None = None
        self._topics: list[str] = []
        self.rivals: dict[str, str] = {}  # the hosts that have beaten us, by output

    async def join(self, link: Link, topics: Topics) -> None:
        self._own.claims, self._link = {}, link
        self._topics = await listen(link, topics)

    async def claim(self, outputs: Iterable[str]) -> None:
        """Afterwards, each is ours unless it is among the `rivals`."""
        claims, new = self._own.claims, list(outputs)
        claims.update(dict.fromkeys(new, Claim(True, time.time())))
        self._announce()
        await asyncio.sleep(ANSWER_SECONDS)
        claims.update({each: Claim(False, claims[each].since) for each in new if each in claims})
        self._announce()

    def release(self, outputs: Iterable[str]) -> None:
        for output in outputs:
            self._own.claims.pop(output, None)
            self.rivals.pop(output, None)

    def hear(self, payload: bytes) -> None:
        own, other = self._own, announcement(payload)
        if not other or other.learner == own.learner:
            return
        contested = own.claims.keys() & other.claims.keys()
        for output in contested:
            if (other.claims[output], other.learner) < (own.claims[output], own.learner):
                del own.claims[output]
                self.rivals[output] = other.host
                self._on_rival()
        if contested & own.claims.keys():
            self._announce()

    async def remind(self) -> NoReturn:
        """For a rival that was frozen or cut off when we began."""
        while True:
            await asyncio.sleep(REMINDER_SECONDS)
            self._announce()

    def _announce(self) -> None:
        for topic in self._topics:
            if self._link and self._own.claims:
                self._link.send(topic, self._own.model_dump_json().encode())
