"""What goes into the engine. Time and chance come with it, so the same envelopes give the same
tables and the same outputs anywhere.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from stream_q.control.orders import Record, Standing
from stream_q.core.labels import Label
from stream_q.core.policy import RandomDraws
from stream_q.core.settings import Options


class Transitions(NamedTuple):
    """Messages of transitions that came one after another from one place."""

    time: float
    table: str
    origin: str  # shown with a reject; and plain messages from one origin share an episode
    payloads: Sequence[bytes]
    again: bool = False  # the transport knows that they are stored already
    stored_copy: bool = False  # it kept them from earlier, so they count only from a new origin
    unreliable: bool = False  # it would not have noticed losing them
    first_row: int = 0  # for a piece of a large message
    refusal: str | None = None  # for a large message that could not be cut


class Request(NamedTuple):
    time: float
    table: str
    origin: str
    payload: bytes
    kind: Literal["act", "observe", "read"]
    sender: str
    draws: RandomDraws
    is_relayed: bool = False  # its answer counts only once a `AnswerSent` follows


class Misaddressed(NamedTuple):
    """A message that is for no table."""

    time: float
    origin: str
    payload: bytes
    reason: str


class AnswerDropped(NamedTuple):
    """The last answer to a device's observation never left."""

    time: float
    table: str
    device: str


class AnswerSent(NamedTuple):
    """The answer that a device was given, by this engine or by another on the same log."""

    time: float
    table: str
    device: str
    step: int | None
    action: Label
    exploring: bool


class NewSettings(NamedTuple):
    time: float
    table: str
    options: Options


class RequestsMissed(NamedTuple):
    """Requests may have been missed up to now."""

    time: float


class ThinkingTime(NamedTuple):
    """There is time for a plan to go on solving."""

    time: float
    table: str


class Loss(NamedTuple):
    """An addition to one of the folder's counters."""

    time: float
    counter: str
    amount: int
    explanation: str


class RefusedMode(NamedTuple):
    origin: str
    payload: bytes
    reason: str


class Controlled(NamedTuple):
    """What a controller has heard and done, and how it stands after that."""

    time: float
    table: str
    records: Sequence[Record]
    standing: Standing
    refused: Sequence[RefusedMode] = ()


Envelope: TypeAlias = (
    Transitions
    | Request
    | Misaddressed
    | AnswerDropped
    | AnswerSent
    | NewSettings
    | RequestsMissed
    | ThinkingTime
    | Loss
    | Controlled
)
