"""Changes to a fleet's tables: tags and drops, and a rollback from a follower's history."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from stream_q.core.errors import StreamQError
from stream_q.core.labels import listing
from stream_q.jobs import rollback
from stream_q.service.fleet.records import Drop, Restore, Tag, partition_of
from stream_q.service.fleet.streams import Beat, Fleet
from stream_q.store import database, moments

_WAIT_SECONDS, _POLL_SECONDS = 10.0, 0.2  # for the workers, which report once a second


async def make(fleet: Fleet, changes: Sequence[Tag | Drop]) -> None:
    """Only a table's worker knows whether it exists, so this waits for the workers' word."""
    pending = {secrets.token_hex(6): change for change in changes}
    for change_id, change in pending.items():
        await fleet.change(change.table, change.model_copy(update={"id": change_id}))
    missing = []
    deadline = time.monotonic() + _WAIT_SECONDS
    while pending and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        for partition in {partition_of(c.table, len(fleet.partitions)) for c in pending.values()}:
            said = await fleet.log.peek(fleet.beats(partition), "last")
            for change_id, had_table in Beat.model_validate_json(said.data).changes.items():
                if (done := pending.pop(change_id, None)) and not had_table:
                    missing.append(done.table)
    faults = []
    if missing:
        faults.append(f"The fleet has no table {listing(missing)}. Check the name.")
    if pending:
        faults.append(
            f"No worker has confirmed the change to {listing(c.table for c in pending.values())}. "
            "It is in the log, and is made when one reads it, if the table exists. "
            "See `stream-q fleet status`."
        )
    if faults:
        raise StreamQError(" ".join(faults))


async def roll_back(fleet: Fleet, data: Path, table: str, to: str) -> int:
    """Returns the moment's count."""
    with database.reading(data) as db:
        if db.get("follows", {}).get("fleet") != fleet.config.id:
            raise StreamQError(
                f"{data} does not follow this fleet. Make a copy with `stream-q fleet follow`."
            )
        stored = db.table(table)
        moment = moments.resolve(stored, to)
        values, spelled = rollback.values_at(stored, moment), moments.spell(stored, moment)
    blob = await fleet.values.write(values)
    change = Restore(
        time=time.time(),
        table=table,
        to=spelled,
        to_time=moment.time,
        values=blob.id,
        values_from=blob.since,
    )
    await fleet.change(table, change)
    return moment.applied
