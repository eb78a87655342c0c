"""A bridge's store. Parcels share a commit with the MQTT session's record, as transitions do."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from stream_q.core import limits
from stream_q.core.errors import StreamQError
from stream_q.engine.envelopes import Envelope, Loss, Misaddressed, Transitions
from stream_q.engine.outputs import Notice, Outputs
from stream_q.service.config import Config
from stream_q.service.fleet import records
from stream_q.service.fleet.records import Parcel
from stream_q.service.fleet.streams import FleetConfig
from stream_q.service.notices import Notices
from stream_q.service.recorder import Recorder
from stream_q.store import deliveries, spooled, writer
from stream_q.store.commit import Commit, Position
from stream_q.store.database import Database
from stream_q.store.errors import WriteFailed
from stream_q.transport.streams.log import RECORD_BYTES

_ROOM = RECORD_BYTES - 10_000
_TOO_LARGE = "in a fleet, one transition is limited to 800 kB"


def fleet_of(db: Database) -> FleetConfig | None:
    """The fleet that a bridge's folder belongs to, so that it can start while that is away."""
    found = db.get("bridge")
    if not found and db.tables():
        raise StreamQError(f"{db.folder} holds tables. Give the bridge a --data folder of its own.")
    return FleetConfig.model_validate(found["charter"]) if found else None


class Spool(Recorder):
    def __init__(
        self,
        db: Database,
        config: Config,
        notices: Notices,
        fleet_config: FleetConfig,
        most_bytes: int,
        filled: Callable[[int], None],
    ) -> None:
        self._db, self._most_bytes, self._filled, self.fleet_config = (
            db,
            most_bytes,
            filled,
            fleet_config,
        )
        with db.transaction():
            spooled.create(db)
            self.name = db.get("bridge", {}).get("name") or secrets.token_hex(6)
            db.set("bridge", {"name": self.name, "charter": fleet_config.model_dump()})
        self._bytes = spooled.size(db)
        self._confirmed: dict[int, int] = {}  # each partition's last number, not yet deleted
        super().__init__(db, config, notices)

    def waiting(self, partition: int, after: int) -> list[tuple[int, bytes]]:
        """The next parcels with their numbers. Those up to `after` are in the log."""
        self._confirmed[partition] = after
        return spooled.following(self._db, partition, after, RECORD_BYTES)

    def run_upkeep(self) -> bool:
        if confirmed := dict(self._confirmed):
            with self._db.unsynced(), self._db.transaction():
                freed = sum(spooled.delete(self._db, *each) for each in confirmed.items())
                deliveries.trim(self._db, limits.DELIVERIES)
                deliveries.compact(self._db)
            self._bytes -= freed
            self._confirmed.clear()
        self._record_pending()  # only now, as it needs room in the spool
        return False

    def _store(self, envelopes: Sequence[Envelope], position: Position) -> Outputs:
        if envelopes and self._bytes > self._most_bytes:
            raise WriteFailed("The spool is full, as the fleet's log has not taken it.")
        added, partitions = 0, by_partition(envelopes, self.fleet_config.partitions)
        with self._db.transaction():
            numbers = self._db.get("numbers", [0] * self.fleet_config.partitions)
            for partition, own in partitions.items():
                for some in portions(own):
                    numbers[partition] += 1
                    data = records.encode(
                        Parcel(self.name, self.session.run, numbers[partition], some)
                    )
                    spooled.add(self._db, partition, numbers[partition], data)
                    added += len(data)
            self._db.set("numbers", numbers)
            writer.write(self._db, Commit(0.0, position=position))
        self._bytes += added
        for partition in partitions:
            self._filled(partition)
        return Outputs(
            [], [], [Notice(e.counter, e.explanation) for e in envelopes if isinstance(e, Loss)], []
        )

    def _has_heard(self, table: str, origin: str) -> bool:
        """Only the table knows, so a large retained message is taken for an old one."""
        return True


def by_partition(envelopes: Sequence[Envelope], partitions: int) -> dict[int, list[Envelope]]:
    found: dict[int, list[Envelope]] = defaultdict(list)
    for each in envelopes:
        found[records.partition_of(getattr(each, "table", ""), partitions)].append(each)
    return found


def portions(envelopes: Sequence[Envelope]) -> Iterator[list[Envelope]]:
    """As many at a time as fit in a record."""
    some, size = list[Envelope](), 0
    for each, own in (piece for envelope in envelopes for piece in _fitted(envelope)):
        if size + own > _ROOM:
            yield some
            some, size = [], 0
        some.append(each)
        size += own
    yield some


def _fitted(envelope: Envelope) -> Iterator[tuple[Envelope, int]]:
    if isinstance(envelope, Misaddressed):
        envelope = envelope._replace(payload=envelope.payload[: limits.REJECT_BYTES])
    if (size := records.size_of(envelope)) <= _ROOM or not isinstance(envelope, Transitions):
        yield envelope, size
    elif half := len(payloads := envelope.payloads) // 2:
        yield from _fitted(envelope._replace(payloads=payloads[:half]))
        yield from _fitted(envelope._replace(payloads=payloads[half:]))
    else:
        yield from _fitted(
            envelope._replace(payloads=[payloads[0][: limits.REJECT_BYTES]], refusal=_TOO_LARGE)
        )
