"""The commit value: all that one transaction adds to a data folder. `writer.py` stores it."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_q.control.orders import Standing
from stream_q.core.episodes import FINISHED
from stream_q.core.events import Event, Start
from stream_q.core.signals import Signal
from stream_q.store.segments import Segment

COUNTERS = ("rejected", "duplicates", "missing", "restarts", "qos0", "unlearned")
# These concern no one table, so all tables of a folder share them.
FOLDER_COUNTERS = (
    "broker_dropped",
    "broker_went_back",
    "sessions_lost",
    "sessions_shared",
    "maybe_doubled",
    "unrouted",
)


class Tally(NamedTuple):
    """A table's counts."""

    applied: int = 0
    episodes: int = 0
    states: int = 0
    labels: int = 0  # more than the states, after a rollback
    last_transition: float = 0.0

    def after(self, segment: Segment, finished: bytes, states: int, labels: int) -> "Tally":
        episodes = self.episodes + len(finished) // FINISHED.itemsize
        return Tally(self.applied + segment.size, episodes, states, labels, segment.ended)


TALLY = struct.Struct("<qqqqd")


class Change(NamedTuple):
    """What happened to one table: perhaps an event, and then perhaps transitions."""

    table: int
    tally: Tally  # after both
    segment: Segment = Segment()
    labels: bytes = b""  # of new states, as `labels.lines` writes them
    episodes: bytes = b""  # those that finished
    senders: bytes = b""  # those that changed, as `senders.lines` writes them
    event: Event | None = None
    event_time: float = 0.0


class NewTable(NamedTuple):
    id: int
    name: str | None  # None keeps it hidden
    start: Start
    time: float
    follows_defaults: bool = False


class Signals(NamedTuple):
    table: int
    applied: int  # the table's count just after them
    signals: Sequence[Signal]


class Reject(NamedTuple):
    time: float
    topic: str
    reason: str
    payload: bytes


class Position(NamedTuple):
    """Where a transport stands in its stream or outside log. The engine only passes it on."""

    values: Mapping[str, object] = {}  # kept by name, as JSON
    deliveries: Sequence[int] = ()  # added to the fingerprints of the latest messages
    new_session: bool = False  # which makes the earlier fingerprints void


@dataclass
class Commit:
    time: float
    new_tables: list[NewTable] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    counters: dict[int, dict[str, int]] = field(default_factory=dict)  # totals, by table
    folder_counts: dict[str, int] = field(default_factory=dict)  # to be added
    rejects: dict[int | None, list[Reject]] = field(default_factory=dict)  # by table, or for none
    ignored: dict[int, tuple[str, ...]] = field(default_factory=dict)  # keys, by table
    signals: list[Signals] = field(default_factory=list)
    standings: dict[int, Standing] = field(default_factory=dict)  # of controllers, by table
    strays: bytes = b""  # senders whose table does not exist
    position: Position = field(default_factory=Position)
