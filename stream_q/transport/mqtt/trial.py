"""Finding out how a broker behaves by trying it, as brokers differ from the standard in silence."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from stream_q.transport.errors import Refused, Unreachable
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.intake import Intake, open_intake
from stream_q.transport.mqtt.link import Link
from stream_q.transport.mqtt.messages import Message
from stream_q.transport.mqtt.scratch import PATIENCE, Scratch, scratch
from stream_q.transport.mqtt.session import Session, Subscription
from stream_q.transport.mqtt.topics import DROPPED
from stream_q.transport.tasks import first_of

BLIND = "it passes no message on the learner's own topics, so it cannot be tried"
FORGETFUL = "it does not keep all messages for a client that is away"
_UNCLEAR = "it sends again more than was left open"
# If a broker is slow to read that we hung up, a trial shows nothing. So then it gets more time.
_PAUSES = (0.0, 0.1, 0.5, 2.0)
_EXPIRY = 60  # of the trial's session, should we die in it


@dataclass(frozen=True)
class Behaviour:
    fault: str | None = None  # why a redelivered message cannot be told from a new one
    retains: bool = True
    shows_counters: bool = False
    dots: Literal["kept", "split", "refused"] = "kept"
    doubles_overlaps: bool = False

    @property
    def blind(self) -> bool:
        return self.fault == BLIND


async def try_out(broker: Broker, topic: str, client_id: str | None, version5: bool) -> Behaviour:
    """Uses `topic` and its neighbours. Only with a `client_id` does it try redelivery."""
    parent = topic.rpartition("/")[0]

    async def survives(step: Callable[[Scratch], Awaitable[None]]) -> Scratch | None:
        async with scratch(broker, topic, version5) as opened:
            with suppress(Unreachable, Refused):
                await step(opened)
                return opened if await opened.echo() else None
        return None

    async def count(opened: Scratch) -> None:
        await opened.link.listen([DROPPED])

    async def retain(opened: Scratch) -> None:
        if not opened.link.terms.retain:
            raise Refused
        opened.link.send(topic, b"", retain=True)

    async def dot(opened: Scratch) -> None:
        await opened.link.listen([f"{topic}.dot"])
        opened.link.send(f"{topic}.dot", b"dot")

    async with scratch(broker, topic, version5) as opened:
        await opened.link.listen([f"{parent}/+"])
        opened.link.send(topic, b"overlap")
        if not await opened.echo():
            return Behaviour(BLIND, opened.link.terms.retain)
        doubles = sum(message.payload == b"overlap" for message in opened.heard) > 1
        fault = None
        for pause in _PAUSES if client_id else ():
            if (fault := await _redelivery(opened.link, topic, str(client_id), pause)) != _UNCLEAR:
                break
    dotted = await survives(dot)
    return Behaviour(
        fault,
        retains=await survives(retain) is not None,
        shows_counters=await survives(count) is not None,
        dots="refused" if not dotted else "kept" if dotted.latest(f"{topic}.dot") else "split",
        doubles_overlaps=doubles,
    )


async def _redelivery(sender: Link, topic: str, client_id: str, pause: float) -> str | None:
    """Acknowledge one message and not the next, hang up, publish a third, and resume."""
    broker, version5, session = sender.broker, sender.version5, Session(client_id, _EXPIRY)

    async def end_session() -> None:
        async with open_intake(broker, Session(client_id, 0), version5):
            pass

    await end_session()
    try:
        async with open_intake(broker, session, version5) as intake:
            granted = asyncio.Event()
            intake.subscribe(Subscription([topic]), granted.set)
            await first_of(granted.wait(), _take(intake, 1))
            await sender.deliver(topic, b"acknowledged")
            await intake.acknowledge(await _take(intake, 1))
            await sender.deliver(topic, b"open")
            before = await _take(intake, 1)
            await asyncio.sleep(pause)
        await asyncio.sleep(pause)
        await sender.deliver(topic, b"new")
        async with open_intake(broker, session, version5) as intake:
            after = await _take(intake, 1) if intake.session_present else []
            if after and after[0].payload == b"open":
                await intake.acknowledge(after)
                after += await _take(intake, 2 - len(after))
    finally:
        with suppress(Unreachable):
            await end_session()
    return _fault(before, after)


async def _take(intake: Intake, count: int) -> list[Message]:
    messages: list[Message] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            while len(messages) < count:
                messages += await intake.receive()
    return messages


def _fault(before: list[Message], after: list[Message]) -> str | None:
    came = [message.payload for message in after]
    if not before or not before[0].packet_id:
        return "it does not deliver at QoS 1"
    if came[:1] == [b"new"]:
        return "it sends new messages before those that were not acknowledged"
    if came[:1] == [b"acknowledged"] or (len(after) == 2 and after[1].duplicate):
        return _UNCLEAR
    if came != [b"open", b"new"]:
        return FORGETFUL
    if after[0].packet_id != before[0].packet_id:
        return "it numbers the packets anew when it sends them again"
    if not after[0].duplicate:
        return "it does not flag the messages that it sends again"
    return None
