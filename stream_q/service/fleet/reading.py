"""Feeding a replica from one partition, for a worker and a follower alike."""

from collections.abc import AsyncGenerator

from stream_q.service.engine_thread import EngineThread
from stream_q.service.fleet import records
from stream_q.service.fleet.replica import Mail, Replica
from stream_q.service.fleet.streams import Fleet
from stream_q.transport.streams.line import Entry

_SMALL_BYTES = 1000


async def catch_up_by_checkpoint(
    fleet: Fleet, partition: int, replica: Replica, thread: EngineThread
) -> bool:
    """Returns whether there was one ahead of the replica."""
    place = await thread.run(replica.place, partition)
    if found := await fleet.checkpoints(partition).latest(place.position):
        await thread.run(replica.load, partition, found.data)
    return found is not None


async def follow(
    fleet: Fleet, partition: int, replica: Replica, thread: EngineThread
) -> AsyncGenerator[tuple[int, Mail], None]:
    """The position after each commit, and its replies. Raises Gap."""
    stream = fleet.records(partition)
    position = (await thread.run(replica.place, partition)).position
    if position > (end := await fleet.end_of(partition)):  # as after a power cut
        replica.pass_gap(f"the log has lost its last {position - end:,} records", end)
        position = end
    async with fleet.log.read(stream, position) as reader:
        while True:
            entries, values = await reader.take(), {}
            # RabbitMQ skips what retention has deleted, without a word.
            missing = entries[0].offset - position
            if missing > 0 and (await fleet.log.peek(stream, "first")).offset > position:
                text = f"retention has deleted {missing:,} records before they were read"
                replica.pass_gap(text, entries[0].offset)
                entries.insert(0, await _settings_before(entries[0], fleet))
            for entry in entries:
                change = records.change_in(entry.data)
                if isinstance(change, records.Restore) and (
                    blob := await fleet.values.find(change.values, change.values_from)
                ):
                    values[blob.id] = blob.data
            small = sum(len(entry.data) for entry in entries) < _SMALL_BYTES
            position = entries[-1].offset + 1
            mail = await thread.run(replica.apply, partition, entries, values, small=small)
            yield position, mail


async def _settings_before(entry: Entry, fleet: Fleet) -> Entry:
    """The present settings, since a gap may have held them."""
    settings = (await Fleet.open(fleet.log, fleet.name)).config.settings
    data = records.encode(settings.model_copy(update={"time": entry.time}))
    return Entry(entry.offset - 1, entry.time, data)
