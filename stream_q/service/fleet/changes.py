"""A rollback of a fleet's table, from the history that a follower has."""

import time
from pathlib import Path

from stream_q.core.errors import StreamQError
from stream_q.jobs import rollback
from stream_q.service.fleet.records import Restore
from stream_q.service.fleet.streams import Fleet
from stream_q.store import database, moments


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
