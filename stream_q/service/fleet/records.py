"""What travels in a partition's log, and back to a bridge. Each begins with a byte for its kind."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import from_json, to_json

from stream_q.core.labels import label
from stream_q.core.policy import RandomDraws
from stream_q.engine.envelopes import (
    AnswerSent,
    Envelope,
    Loss,
    Misaddressed,
    Request,
    RequestsMissed,
    Transitions,
)

_PARCEL, _CHANGE = b"P", b"C"
_KINDS: dict[str, Any] = {  # by the names that logs and spools hold
    "Transitions": Transitions,
    "Request": Request,
    "Told": AnswerSent,
    "Misaddressed": Misaddressed,
    "Deaf": RequestsMissed,
    "Loss": Loss,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_WORTH_DEFLATING = 1000


class Parcel(NamedTuple):
    """Envelopes from one bridge. Their time and random draws travel with them."""

    bridge: str
    run: str  # of that bridge, which takes replies only for its present one
    number: int  # counts up by one for each partition; 0 for requests, which are never sent again
    envelopes: Sequence[Envelope]
    first_request: int = 0  # the id of its first request; the others follow


class Configure(BaseModel):
    kind: Literal["settings"] = "settings"
    time: float
    general: dict[str, Any]
    sections: dict[str, dict[str, Any]]


class Tag(BaseModel):
    kind: Literal["tag"] = "tag"
    table: str
    name: str
    at: int | None
    delete: bool = False
    id: str = ""  # by which its worker says whether the table existed


class Restore(BaseModel):
    """A rollback. It brings its values, since a worker keeps no history."""

    kind: Literal["rollback"] = "rollback"
    time: float
    table: str
    to: int | str
    to_time: float
    values: str  # the id of their blob
    values_from: int  # an offset before it


class Drop(BaseModel):
    kind: Literal["drop"] = "drop"
    table: str
    id: str = ""  # as a tag's


Change: TypeAlias = Configure | Tag | Restore | Drop
Record: TypeAlias = Parcel | Change
_changes: TypeAdapter[Change] = TypeAdapter(Annotated[Change, Field(discriminator="kind")])


class OutgoingMessage(NamedTuple):
    """For a bridge to publish under a table's topic."""

    table: str
    levels: str
    payload: str
    request: int = 0  # the id of the request that it answers


class Replies(NamedTuple):
    run: str
    partition: int
    offset: int  # up to which the worker had read
    messages: list[OutgoingMessage]

    def encode(self) -> bytes:
        return to_json(self)

    @classmethod
    def decode(cls, data: bytes) -> "Replies":
        run, partition, offset, messages = from_json(data)
        return cls(run, partition, offset, list(map(OutgoingMessage._make, messages)))


def partition_of(table: str, partitions: int) -> int:
    return zlib.crc32(table.encode()) % partitions


def size_of(envelope: Envelope) -> int:
    """At least what it adds to a parcel."""
    texts = sum(6 * len(each) for each in envelope if isinstance(each, str))
    return 200 + texts + sum(map(len, payloads := _payloads(envelope))) + 8 * len(payloads)


def encode(record: Record) -> bytes:
    if not isinstance(record, Parcel):
        return _CHANGE + record.model_dump_json().encode()
    heads, payloads = [], list[bytes]()
    for each in record.envelopes:
        own = _payloads(each)
        fields = [field for field in each if not isinstance(field, bytes | list)]
        heads.append((_NAMES[type(each)], fields, list(map(len, own))))
        payloads += own
    head = to_json((record.bridge, record.run, record.number, record.first_request, heads))
    body = b"%s\n%s" % (head, b"".join(payloads))
    return _PARCEL + zlib.compress(body, int(len(body) > _WORTH_DEFLATING))


def change_in(data: bytes) -> Change | None:
    return _changes.validate_json(data[1:]) if data[:1] == _CHANGE else None


def decode(data: bytes) -> Record:
    if change := change_in(data):
        return change
    head, _, payloads = zlib.decompress(data[1:]).partition(b"\n")
    bridge, run, number, first_request, heads = from_json(head)
    return Parcel(bridge, run, number, list(_envelopes(heads, payloads)), first_request)


def _payloads(envelope: Envelope) -> Sequence[bytes]:
    if isinstance(envelope, Transitions):
        return envelope.payloads
    return [envelope.payload] if isinstance(envelope, Request | Misaddressed) else []


def _envelopes(heads: list[Any], payloads: bytes) -> Iterator[Envelope]:
    at = 0
    for name, fields, lengths in heads:
        ends = list(accumulate(lengths, initial=at))
        own = [payloads[start:end] for start, end in pairwise(ends)]
        at, kind = ends[-1], _KINDS[name]
        if kind is Transitions:
            fields.insert(Transitions._fields.index("payloads"), own)
        elif own:
            fields.insert(kind._fields.index("payload"), own[0])
        envelope = kind._make(fields)
        if kind is Request:
            envelope = envelope._replace(draws=RandomDraws(*envelope.draws))
        yield envelope._replace(action=label(envelope.action)) if kind is AnswerSent else envelope
