"""What learners tell each other through retained messages: which sessions exist, and whose.

`_learners/<name>` is for anyone to read. The client id is on the level below, which only the
learner's login can read: with it, any user of the broker could empty the session's queue.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.intake import open_intake
from stream_q.transport.mqtt.scratch import Scratch, scratch
from stream_q.transport.mqtt.session import Session
from stream_q.transport.mqtt.topics import Topics

_ANSWER_SECONDS = 2.0


class State(BaseModel):
    online: bool
    topic: str
    table: str | None
    name: str | None = None  # release 0.1.0 had none, and used its client id in the topic
    fleet: str | None = None  # the id of the one that it is a bridge to


class Owner(BaseModel):
    client_id: str
    host: str
    folder: str
    run: str  # drawn at each start, and kept in the folder
    mark: int = 0  # rises as messages are taken, so a broker with a lower one has gone back in time


@dataclass(frozen=True)
class Sighting:
    name: str
    state: State
    owner: Owner | None

    @property
    def client_id(self) -> str | None:
        if self.state.name is None:
            return self.name
        return self.owner.client_id if self.owner else None


def sightings(opened: Scratch, topics: Topics) -> list[Sighting]:
    """From what a connection has heard on `topics.learners`."""
    latest, found = {message.topic: message.payload for message in opened.heard}, []
    for topic, payload in latest.items():
        name, owner = topic.removeprefix(topics.learner("")), None
        with suppress(ValidationError):
            owner = Owner.model_validate_json(latest.get(f"{topic}/session", b""))
        with suppress(ValidationError):
            if name != topic and "/" not in name:
                found.append(Sighting(name, State.model_validate_json(payload), owner))
    return found


class Survey:
    def __init__(self, opened: Scratch, topics: Topics) -> None:
        self._opened, self._topics = opened, topics
        self.found = sightings(opened, topics)

    async def answers(self, name: str) -> bool:
        """Whether a learner is running under that name, whatever its retained state says."""
        nonce, here = secrets.token_hex(8).encode(), self._topics.learner(name, "here")
        await self._opened.link.listen([here])
        self._opened.link.send(self._topics.learner(name, "who"), nonce)
        return await self._opened.until(lambda: self._opened.latest(here) == nonce, _ANSWER_SECONDS)

    async def end(self, name: str, client_id: str) -> None:
        link = self._opened.link
        async with open_intake(link.broker, Session(client_id, 0), link.version5):
            pass
        await self.forget(name)

    async def forget(self, name: str) -> None:
        for topic in (self._topics.learner(name, "session"), self._topics.learner(name)):
            await self._opened.link.deliver(topic, b"", retain=True)


@asynccontextmanager
async def survey(
    broker: Broker, topics: Topics, version5: bool | None = None, own: str | None = None
) -> AsyncIterator[Survey]:
    async with scratch(broker, topics.scratch(broker.username), version5) as opened:
        # By name too, as RabbitMQ gives no retained message to a wildcard.
        named = [topics.learner(own), topics.learner(own, "session")] if own else []
        await opened.link.listen([*topics.learners, *named])
        await opened.echo()
        yield Survey(opened, topics)
