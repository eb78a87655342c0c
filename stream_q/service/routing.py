"""Between MQTT and the engine: messages into envelopes, and outputs onto topics."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter, not_
from random import Random
from typing import NamedTuple

from pydantic import BaseModel

from stream_q.core.policy import RandomDraws
from stream_q.engine.envelopes import AnswerSent, Envelope, Misaddressed, Request, Transitions
from stream_q.engine.outputs import Reply
from stream_q.transport.mqtt.messages import Message
from stream_q.transport.mqtt.topics import Topics
from stream_q.wire import messages, models, pieces
from stream_q.wire.schema import Bad, RowSchema

_REMEMBERED_TOPICS = 200_000
_topic, _payload, _retain, _packet_id = map(attrgetter, ("topic", "payload", "retain", "packet_id"))
LEVELS = {models.Receipt: "receipts", models.Action: "action", models.Rows: "rows"}


class Outgoing(NamedTuple):
    topic: str
    body: BaseModel

    @property
    def payload(self) -> bytes:
        return self.body.__pydantic_serializer__.to_json(self.body, exclude_unset=True)

    def without_rows(self, why: str) -> "Outgoing":
        """A receipt is still true without them. A read fails."""
        fields = self.body.model_dump(exclude_unset=True, exclude={"rows", "settings"})
        error = {"error": why} if isinstance(self.body, models.Rows) else {}
        return Outgoing(self.topic, type(self.body).model_validate(fields | error))


class Large(NamedTuple):
    """A message that goes through the engine in pieces, with requests answered between."""

    message: Message
    digest: str  # by which it is known again, if we die among its pieces
    pieces: list[pieces.Piece]

    @classmethod
    def cut(cls, message: Message) -> "Large":
        payload = message.payload
        digest = f"{message.topic} {len(payload)} {zlib.crc32(payload)}"
        return cls(message, digest, pieces.cut(payload))


def is_large(message: Message) -> bool:
    return len(message.payload) > pieces.LARGE_BYTES


class Router:
    def __init__(self, topics: Topics, earlier: Topics | None) -> None:
        self._topics, self._earlier, self._random = topics, earlier, Random()
        self._tables: dict[str, str] = {}

    def transitions(
        self, arrived: Sequence[Message], time: float, *, again: bool = False
    ) -> list[Envelope]:
        """As few as keep each table's order."""
        envelopes: list[Envelope] = []
        latest: dict[str, tuple[tuple[str, bool, bool], list[bytes]]] = {}  # by table
        every, stop = list(map(_payload, arrived)), 0
        is_qos0 = map(not_, map(_packet_id, arrived))
        for kind, group in groupby(
            zip(map(_topic, arrived), map(_retain, arrived), is_qos0, strict=True)
        ):
            (topic, retained, qos0), start = kind, stop
            stop += len(list(group))
            payloads = every[start:stop]
            if not (table := self._tables.get(topic) or self.table_of(topic)):
                envelopes += [] if again else self._misaddressed(topic, payloads, time)
            elif (last := latest.get(table)) and last[0] == kind:
                last[1].extend(payloads)
            else:
                latest[table] = kind, payloads
                envelopes.append(
                    Transitions(time, table, topic, payloads, again, retained, qos0 and not again)
                )
        return envelopes

    def piece(self, large: Large, number: int, time: float, *, again: bool) -> list[Envelope]:
        (payload, first_row, refusal), topic = large.pieces[number], large.message.topic
        if not (table := self.table_of(topic)):
            return [] if again or number else [*self._misaddressed(topic, [payload], time)]
        qos0 = not (large.message.packet_id or number)
        return [Transitions(time, table, topic, [payload], again, False, qos0, first_row, refusal)]

    def table_of(self, topic: str) -> str | None:
        if self._topics.is_own(topic):
            return None
        table = self._topics.table_of(topic)
        if table is None and self._earlier:  # the broker may still have held its messages
            table = self._earlier.table_of(topic)
        if len(self._tables) >= _REMEMBERED_TOPICS:
            self._tables.clear()
        if table and len(topic) < 200:
            self._tables[topic] = table
        return table

    def _misaddressed(self, topic: str, payloads: list[bytes], time: float) -> Iterator[Envelope]:
        reason = f"the topic names no table by {self._topics.pattern}"
        if self._topics.is_own(topic):  # a wide pattern brings us our own messages too
            reason = "the learner publishes on this topic itself; choose another"
            payloads = [] if self._topics.is_request(topic) else [*filter(_teaches, payloads)]
        return (Misaddressed(time, topic, payload, reason) for payload in payloads)

    def request(self, message: Message, time: float) -> Request:
        table, kind, sender = self._topics.split(message.topic)
        draws = RandomDraws(self._random.random(), self._random.random())
        return Request._make(
            (time, table, message.topic, message.payload, kind, sender, draws, False)
        )

    def outgoing(self, reply: Reply) -> Outgoing:
        return Outgoing(
            self._topics.of(reply.table, LEVELS[type(reply.body)], reply.to), reply.body
        )

    def status(self, status: models.Status) -> Outgoing:
        return Outgoing(self._topics.of(status.table, "status"), status)


def answer_sent(observation: Request, reply: bytes | str) -> AnswerSent | None:
    """What a device was told, for an engine that did not choose it. None if it got no action."""
    try:
        answer = models.Action.model_validate_json(reply)
        step = None if answer.step is None else int(float(answer.step))
    except (ValueError, TypeError, OverflowError):
        return None
    if answer.action is None:
        return None
    time, table, device = observation.time, observation.table, observation.sender
    return AnswerSent(time, table, device, step, answer.action, answer.exploring)


def _teaches(payload: bytes) -> bool:
    return any(not isinstance(row, Bad) for row in messages.decode(payload, RowSchema()).rows)
