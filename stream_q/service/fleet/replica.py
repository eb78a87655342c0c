"""A data folder that follows partitions of the log. Each commit holds how far it has read.

The same records give the same tables in any replica, however they are grouped into commits.
"""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from stream_q.core import limits
from stream_q.core.errors import StreamQError
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import Envelope, NewSettings, Request, RequestsMissed
from stream_q.engine.outputs import Reply
from stream_q.jobs import checkpoints, rollback
from stream_q.jobs.upkeep import Upkeep
from stream_q.service.fleet import records
from stream_q.service.fleet.records import (
    Change,
    Configure,
    Drop,
    OutgoingMessage,
    Parcel,
    Restore,
    Tag,
)
from stream_q.service.notices import Notices
from stream_q.service.routing import LEVELS, Outgoing
from stream_q.store import moments, writer
from stream_q.store.commit import Position
from stream_q.store.database import Database
from stream_q.transport.streams.line import Entry

Mail = dict[tuple[str, str], list[OutgoingMessage]]  # by bridge and run

_UNLIMITED = 2**62
_OUTCOME_SECONDS, _MOST_OUTCOMES = 15.0, 5_000  # that a worker goes on telling of


class _Outcome(NamedTuple):
    at: float
    id: str
    had_table: bool


class RecordsMissing(StreamQError):
    """Records are missing from the log."""


@dataclass
class LogPosition:
    position: int = 0  # the next offset
    numbers: dict[str, int] = field(default_factory=dict)  # of each bridge's last parcel
    deaf: float = 0.0


class Replica:
    """A follower's `keeps_history`, and may have `only` some tables."""

    def __init__(
        self,
        db: Database,
        partitions: int,
        notices: Notices,
        *,
        keeps_history: bool,
        only: Collection[str] = (),
    ) -> None:
        self._db, self._partitions, self._notices = db, partitions, notices
        self._keeps_history, self._only = keeps_history, only
        self._options: dict[int, TableOptions] = {}
        self._listeners: dict[str, dict[str, str]] = defaultdict(dict)  # table, bridge, run
        self._outcomes: deque[_Outcome] = deque(maxlen=_MOST_OUTCOMES)
        self.accepts_gaps = False
        self.busy_seconds = 0.0  # of learning, which another replica would have to repeat
        self.gap_at: int | None = None  # past which others can get only by a checkpoint
        self._start_engine()

    def _start_engine(self) -> None:
        """The limits are for a partition, and a follower has several."""
        config = EngineConfig(opens_tables=False)
        if self._keeps_history:
            config = replace(
                config, max_cells=_UNLIMITED, max_tables=_UNLIMITED, forgets_senders=False
            )
        self.engine = Engine(self._db, config, 0.0)
        self.upkeep = Upkeep(self._db, self.engine, self._notices.show)

    def place(self, partition: int) -> LogPosition:
        return LogPosition(**self._db.get(f"fleet/place/{partition}", {}))

    def load(self, partition: int, checkpoint: bytes) -> None:
        """In place of all that it has of that partition."""
        keys = [f"fleet/place/{partition}", f"fleet/settings/{partition}"]
        checkpoints.unpack(self._db, checkpoint, lambda table: self._has(table, partition), keys)
        self._options.pop(partition, None)
        self._start_engine()

    def apply(self, partition: int, entries: Sequence[Entry], values: Mapping[str, bytes]) -> Mail:
        """`values` are those of its rollbacks. Raises Gap, with all before it applied."""
        place, parcels, started = self.place(partition), list[Parcel](), time.thread_time()
        mail: Mail = defaultdict(list)
        try:
            for offset, _, data in entries:
                if isinstance(record := records.decode(data), Parcel):
                    if self._is_new(record, place):
                        parcels.append(record)
                else:
                    self._learn(partition, parcels, place, mail)
                    self._change(partition, record, replace(place, position=offset + 1), values)
                place.position = offset + 1
        except RecordsMissing:
            self._learn(partition, parcels, place, mail)
            raise
        self._learn(partition, parcels, place, mail)
        self.busy_seconds += time.thread_time() - started
        return mail

    def pass_gap(self, what: str, offset: int) -> None:
        if not self.accepts_gaps:
            raise RecordsMissing(what)
        self._notices.warn("gap", f"Going on, though {what}.")
        self.gap_at = offset

    def run_upkeep(self) -> bool:
        """Returns whether it should go straight on."""
        more = self.upkeep.take_turn()
        return more if self._keeps_history else self.upkeep.think() or more

    def statuses(self) -> Mail:
        mail: Mail = defaultdict(list)
        for status in self.engine.statuses():
            for listener in self._listeners.get(status.table, {}).items():
                mail[listener].append(
                    OutgoingMessage(status.table, "status", Outgoing("", status).payload.decode())
                )
        return mail

    def _has(self, table: str, partition: int) -> bool:
        return records.partition_of(table, self._partitions) == partition and (
            not self._only or table in self._only
        )

    def _is_new(self, parcel: Parcel, place: LogPosition) -> bool:
        last = place.numbers.get(parcel.bridge, 0)
        if (missing := parcel.number - last - 1) > 0:
            text = f"{missing:,} records of bridge {parcel.bridge} are missing from the log"
            self.pass_gap(text, place.position)
        place.numbers[parcel.bridge] = max(last, parcel.number)
        return not 0 < parcel.number <= last

    def _use_settings(self, partition: int) -> None:
        if partition not in self._options:
            self._options[partition] = TableOptions(
                *self._db.get(f"fleet/settings/{partition}", ())
            )
        self.engine.use(self._options[partition])

    def _learn(self, partition: int, parcels: list[Parcel], place: LogPosition, mail: Mail) -> None:
        envelopes: list[Envelope] = [RequestsMissed(place.deaf)]
        askers: list[tuple[tuple[str, str], int]] = []
        for bridge, run, _, own, request in parcels:
            for each in own:
                if isinstance(each, RequestsMissed):
                    place.deaf = each.time
                elif self._only and getattr(each, "table", None) not in self._only:
                    continue
                elif table := getattr(each, "table", None):
                    self._listen(table, bridge, run)
                envelopes.append(each)
                if isinstance(each, Request):
                    askers.append(((bridge, run), request))
                    request += 1
        parcels.clear()
        self._use_settings(partition)
        outputs = self.engine.process(
            envelopes, Position({f"fleet/place/{partition}": asdict(place)})
        )
        for notice in outputs.notices:
            self._notices.show(notice)
        for (asker, request), answer in zip(askers, outputs.answers, strict=True):
            mail[asker].append(_message(answer, request))
        for receipt in outputs.receipts:
            for listener in self._listeners.get(receipt.table, {}).items():
                mail[listener].append(_message(receipt))
        while self.upkeep.urgent:
            self.upkeep.take_turn()

    def _listen(self, table: str, bridge: str, run: str) -> None:
        if len(self._listeners) > 2 * limits.TABLES:  # most of which are then no tables
            self._listeners.clear()
        self._listeners[table][bridge] = run

    def _change(
        self, partition: int, change: Change, place: LogPosition, values: Mapping[str, bytes]
    ) -> None:
        db, position = self._db, {f"fleet/place/{partition}": asdict(place)}
        if isinstance(change, Configure):
            options = TableOptions(change.general, change.sections)
            own = (each.name for each in db.tables() if self._has(each.name, partition))
            envelopes = [NewSettings(change.time, table, options.of(table)) for table in own]
            stored = {f"fleet/settings/{partition}": [change.general, change.sections]}
            self.engine.process(envelopes, Position(position | stored))
            self._options[partition] = options
            return
        with db.transaction():
            exists = bool(db.find(change.table))
            if exists:
                self._edit(change, values)
            for key, value in position.items():
                db.set(key, value)
        self.engine.forget(change.table)
        if isinstance(change, Tag | Drop) and change.id:
            self._outcomes.append(_Outcome(time.monotonic(), change.id, exists))

    def recent_changes(self) -> dict[str, bool]:
        """By id, whether the table of each existed."""
        since = time.monotonic() - _OUTCOME_SECONDS
        return {each.id: each.had_table for each in list(self._outcomes) if each.at > since}

    def _edit(self, change: Tag | Restore | Drop, values: Mapping[str, bytes]) -> None:
        stored = self._db.table(change.table)
        if isinstance(change, Drop):
            writer.delete_table(stored)
        elif isinstance(change, Restore):
            if change.values not in values:
                raise RecordsMissing(
                    f"the values of a rollback of table {change.table!r} are missing from the log"
                )
            rollback.to_values(
                stored, values[change.values], change.to, change.to_time, change.time
            )
        elif self._keeps_history:
            try:
                if change.delete:
                    moments.delete_tag(stored, change.name)
                else:
                    moments.add_tag(stored, change.name, moments.resolve(stored, change.at))
            except StreamQError as error:
                self._notices.warn("tag", f"Table {change.table!r}: {error}")


def _message(reply: Reply, request: int = 0) -> OutgoingMessage:
    levels = f"{LEVELS[type(reply.body)]}/{reply.to}"
    return OutgoingMessage(reply.table, levels, Outgoing("", reply.body).payload.decode(), request)
