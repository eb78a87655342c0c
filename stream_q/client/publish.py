"""Sending a log through the broker, so that an interrupted run can be run again."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from stream_q.advice import see_rejects
from stream_q.client.client import Client
from stream_q.client.outbox import Forgotten
from stream_q.core.batching import to_batch
from stream_q.core.errors import StreamQError
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import Transition
from stream_q.files.blocks import Chunk
from stream_q.files.logs_in import BadRow, Log, Progress, no_progress
from stream_q.wire.schema import RowSchema


def source_of(log: Log) -> str:
    """A name that follows the file's content, so that the learner knows how far it got."""
    return f"file-{log.digest()[:32]}"


async def publish(
    connect: Callable[[], Client],
    log: Log,
    options: Mapping[str, Any],
    *,
    skip_bad: bool = False,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Returns when every row has its receipt. `connect` gives a `resendable`, named client."""
    notes: list[str] = []
    total = skipped = 0
    while True:
        client = connect()
        try:
            async with client:
                settings = log.completed(
                    (await client.settings(None if total else 5.0)).updated(options)
                )
                schema = RowSchema.of(settings)
                client.use_fields(settings.bins)
                first = not total
                total = total or await _check(log, schema, settings, skip_bad, progress)
                start = await client.resumed_at()
                skipped = start if first else min(skipped, start)
                await _send(client, log, schema, range(start, total), progress)
        except Forgotten as error:
            notes.append(f"{error} They were sent again.")
        else:
            break
    notes += log.notes()
    if skipped:
        notes.append(f"The learner had {skipped:,} of these rows already. --again sends all anew.")
    if client.rejected:
        notes.append(f"{client.rejected:,} rows were rejected. {see_rejects(client.table)}")
    counts = {"rows": total, "sent": max(total - skipped, 0), "already_there": skipped}
    return counts | {
        "rejected": client.rejected,
        "dropped": log.dropped,
        "read": [log.account],
        "notes": notes,
    }


async def schema_at(client: Client, options: Mapping[str, Any], log: Log) -> RowSchema:
    """How a log is read for the client's table."""
    async with client:
        settings = (await client.settings()).updated(options)
    return RowSchema.of(log.completed(settings))


async def _send(
    client: Client, log: Log, schema: RowSchema, rows: range, progress: Progress
) -> None:
    number = 0
    for chunk in log.chunks(schema) if rows else ():
        for item in _in_order(log, chunk)[max(rows.start - number, 0) :]:
            await client.record_row(item)
        number += len(chunk.rows) + len(chunk.bad)
        progress("Publishing", rows.start + client.confirmed, rows.stop)


async def _check(
    log: Log, schema: RowSchema, settings: Settings, skip_bad: bool, progress: Progress
) -> int:
    """Read the whole log before sending any of it, and return its length."""
    actions, total = dict.fromkeys(settings.actions, 0), 0
    for chunk in log.chunks(schema, progress):
        await asyncio.sleep(0)  # for the connection's keepalive
        total += len(chunk.rows) + len(chunk.bad)
        if not skip_bad:
            _, refused = to_batch(
                chunk.rows, Numbering(declared=settings.states), actions, schema.bins
            )
            for line, cause, _ in chunk.all_bad(refused):
                raise BadRow(log.place(line), cause)
    if not total:
        raise StreamQError(f"There are no transitions in {log.name}. Check the file.")
    return total


def _in_order(log: Log, chunk: Chunk) -> list[Transition | str]:
    """A chunk's rows, with a note in the place of each bad one for the learner to keep."""
    items: list[tuple[int, Transition | str]] = [*zip(chunk.lines, chunk.rows, strict=True)]
    items += [
        (line, f"{log.place(line)[-80:]}: {cause}: {text}") for line, cause, text in chunk.bad
    ]
    return [item for _, item in sorted(items, key=lambda pair: pair[0])]
