"""A fleet's streams: making them, finding them, and how each partition stands."""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypedDict, TypeVar

from pydantic import BaseModel

from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.settings import Settings, TableOptions
from stream_q.service.fleet import blobs, records
from stream_q.service.fleet.blobs import Blobs
from stream_q.service.fleet.records import Change, Configure
from stream_q.service.notices import Notices
from stream_q.store.errors import WriteFailed
from stream_q.transport.errors import Refused, Unreachable
from stream_q.transport.streams.cluster import Cluster
from stream_q.transport.streams.log import RECORD_BYTES, Empty, NoSuchStream, StreamLog, connect
from stream_q.transport.tasks import first_of

T = TypeVar("T")

USUAL_PARTITIONS = 8
STALLED_SECONDS = 10.0
_UNOWNED_SECONDS = 5.0
_RETRY_SECONDS = 0.3
_MB = 10**6
_BRIEF = {"max-length-bytes": _MB, "stream-max-segment-size-bytes": _MB // 4}
REPLIES = {"max-length-bytes": 20 * _MB, "stream-max-segment-size-bytes": 5 * _MB}
_CHECKPOINTS = {"max-length-bytes": 1000 * _MB, "stream-max-segment-size-bytes": 50 * _MB}


class Address(NamedTuple):
    cluster: Cluster
    name: str = "stream-q"


class FleetConfig(BaseModel):
    """What `fleet init` last said."""

    id: str
    partitions: int
    settings: Configure


class Beat(BaseModel):
    """A partition's owner says this every second."""

    worker: str | None = None
    position: int = 0  # the next offset that it will read
    problem: str | None = None
    changes: dict[str, bool] = {}  # of recent tags and drops, by id: whether the table existed


class PartitionStatus(TypedDict):
    partition: int
    owner: str | None
    position: int
    lag: int  # in records
    stalled: bool
    problem: str | None


class Fleet:
    def __init__(self, log: StreamLog, name: str, config: FleetConfig) -> None:
        self.log, self.name, self.config = log, name, config
        self.partitions = range(config.partitions)

    @classmethod
    async def open(cls, log: StreamLog, name: str) -> "Fleet":
        return cls(
            log,
            name,
            FleetConfig.model_validate_json((await log.peek(f"{name}.charter", "last")).data),
        )

    def records(self, partition: int) -> str:
        return f"{self.name}-{partition}"

    def beats(self, partition: int) -> str:
        return f"{self.name}.beats-{partition}"

    def replies(self, bridge: str) -> str:
        return f"{self.name}.replies-{bridge}"

    def checkpoints(self, partition: int) -> Blobs:
        return Blobs(self.log, f"{self.name}.checkpoints-{partition}")

    @property
    def values(self) -> Blobs:
        return Blobs(self.log, f"{self.name}.values")

    async def end_of(self, partition: int) -> int:
        return (await self.log.peek(self.records(partition), "last")).offset + 1

    async def change(self, table: str, change: Change) -> None:
        partition = records.partition_of(table, len(self.partitions))
        await self.log.append(self.records(partition), [records.encode(change)])

    async def standing(self, partition: int) -> PartitionStatus:
        said = await self.log.peek(self.beats(partition), "last")
        beat = Beat.model_validate_json(said.data)
        owner = beat.worker if time.time() - said.time < _UNOWNED_SECONDS else None
        lag = max(await self.end_of(partition) - beat.position, 0)
        problem = beat.problem if owner else "no worker has it"
        return PartitionStatus(
            partition=partition,
            owner=owner,
            position=beat.position,
            lag=lag,
            stalled=bool(problem),
            problem=problem,
        )

    async def standings(self) -> list[PartitionStatus]:
        return [await self.standing(partition) for partition in self.partitions]


async def once(address: Address, work: Callable[[Fleet], Awaitable[T]]) -> T:
    async def run(log: StreamLog) -> T:
        return await work(await Fleet.open(log, address.name))

    async with connect(address.cluster) as log:
        return await first_of(run(log), log.lost())


async def keep_at(address: Address, work: Callable[[Fleet], Awaitable[T]], notices: Notices) -> T:
    """Start anew after each failure of the log. Before the first success, a refusal ends it."""
    has_worked = False

    async def run(fleet: Fleet) -> T:
        nonlocal has_worked
        has_worked = True
        return await work(fleet)

    while True:
        try:
            return await once(address, run)
        except (Unreachable, Refused, NoSuchStream, WriteFailed) as error:
            if isinstance(error, Refused | NoSuchStream) and not has_worked:
                raise
            notices.warn("fleet", f"{error} Trying again.")
            await asyncio.sleep(_RETRY_SECONDS)


async def init(
    address: Address, partitions: int | None, options: TableOptions, keep_bytes: int
) -> FleetConfig:
    """Make a fleet, or change the settings of one. Running it again completes one that failed."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", address.name):
        raise UsageError("A fleet's name has 1 to 64 letters, digits, dashes and underscores.")
    async with connect(address.cluster) as log:
        return await first_of(_init(log, address.name, partitions, options, keep_bytes), log.lost())


async def _init(
    log: StreamLog, name: str, partitions: int | None, options: TableOptions, keep_bytes: int
) -> FleetConfig:
    earlier = await _config_of(log, name)
    settings = _merged(earlier.settings if earlier else None, options)
    existing = len(await log.partitions(name))
    if existing and partitions not in (None, existing):
        raise StreamQError(
            f"Fleet {name!r} has {existing} partitions, which cannot change. Use another --name."
        )
    config = FleetConfig(
        id=earlier.id if earlier else secrets.token_hex(6),
        partitions=existing or partitions or USUAL_PARTITIONS,
        settings=settings,
    )
    fleet = Fleet(log, name, config)
    if not earlier:
        await _create(fleet, keep_bytes)
    for partition in fleet.partitions:
        await log.append(fleet.records(partition), [records.encode(settings)])
    await log.create(f"{name}.charter", {})
    await log.append(f"{name}.charter", [config.model_dump_json().encode()])
    return config


async def _config_of(log: StreamLog, name: str) -> FleetConfig | None:
    """None only if no run of `init` has finished, since a new config makes a new fleet."""
    try:
        return (await Fleet.open(log, name)).config
    except NoSuchStream:
        return None
    except Empty:
        if Beat.model_validate_json((await log.peek(f"{name}.beats-0", "last")).data).worker:
            raise
        return None


async def _create(fleet: Fleet, keep_bytes: int) -> None:
    """Each gets a first record, since nothing tells an empty stream from a slow one."""
    kept = {
        "max-length-bytes": keep_bytes,
        "stream-max-segment-size-bytes": min(keep_bytes // 4, 500 * _MB),
    }
    await fleet.log.create(fleet.name, kept, list(map(fleet.records, fleet.partitions)))
    streams = {f"{fleet.name}.values": (_CHECKPOINTS, blobs.SEED)}
    for partition in fleet.partitions:
        streams[f"{fleet.name}.checkpoints-{partition}"] = _CHECKPOINTS, blobs.SEED
        streams[fleet.beats(partition)] = _BRIEF, Beat().model_dump_json().encode()
    for stream, (limits, seed) in streams.items():
        await fleet.log.create(stream, limits)
        await fleet.log.append(stream, [seed])


def _merged(earlier: Configure | None, given: TableOptions) -> Configure:
    """A setting that is left out keeps its value."""
    old = TableOptions(earlier.general, earlier.sections) if earlier else TableOptions()
    sections = {
        name: {**old.sections.get(name, {}), **given.sections.get(name, {})}
        for name in {*old.sections, *given.sections}
    }
    new = TableOptions({**old.general, **given.general}, sections)
    if new.controllers:
        raise UsageError("A fleet runs no controllers. Run those with `stream-q serve`.")
    if not any("actions" in each for each in (new.general, *sections.values())):
        raise UsageError(
            "A fleet needs its tables' actions. Pass --actions 4, or names such as heat,idle."
        )
    for table in ("default", *sections):
        before = Settings().updated(old.of(table))
        if before.actions and table in ("default", *old.sections):
            before.continued(new.of(table), table)
        Settings().updated(new.of(table)).checked()
    made = Configure(time=time.time(), general=dict(new.general), sections=sections)
    if len(records.encode(made)) > RECORD_BYTES:
        raise UsageError("A fleet's settings are limited to 900 kB.")
    return made
