"""Sessions that outlive their data folder. The broker keeps every later message for each."""

import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from stream_q.core.errors import StreamQError
from stream_q.store import database
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.presence import Sighting, survey
from stream_q.transport.mqtt.topics import Topics

Standing = Literal["online", "stopped", "folder gone", "folder unknown"]


class Listed(NamedTuple):
    name: str
    standing: Standing
    topic: str
    host: str | None
    folder: str | None


def standing(seen: Sighting) -> Standing:
    if seen.state.online:
        return "online"
    if not seen.owner or seen.owner.host != socket.gethostname():
        return "folder unknown"
    folder = Path(seen.owner.folder)
    try:
        (folder / database.FILE).stat()
        with database.reading(folder, as_stored=True) as db:
            return "stopped" if db.get("identity") == seen.owner.client_id else "folder gone"
    except FileNotFoundError:
        return "folder gone"
    except (OSError, StreamQError):
        return "folder unknown"


def _listed(seen: Sighting) -> Listed:
    host, folder = (seen.owner.host, seen.owner.folder) if seen.owner else (None, None)
    return Listed(seen.name, standing(seen), seen.state.topic, host, folder)


async def listed(broker: Broker, topics: Topics) -> list[Listed]:
    async with survey(broker, topics) as surveyed:
        return list(map(_listed, surveyed.found))


async def end(
    broker: Broker, topics: Topics, names: Sequence[str], agree: Callable[[list[Listed]], bool]
) -> list[Listed]:
    """End the sessions with these names; with none, those whose folder is gone."""
    async with survey(broker, topics) as surveyed:
        found = {seen.name: seen for seen in surveyed.found}
    chosen = [*names] or [name for name, seen in found.items() if standing(seen) == "folder gone"]
    if unknown := [name for name in chosen if name not in found]:
        raise StreamQError(f"There is no session {unknown[0]!r}. `stream-q sessions` lists them.")
    if not chosen or not agree([_listed(found[name]) for name in chosen]):
        return []
    async with survey(broker, topics) as surveyed:  # anew, as a person may have taken a while
        for seen in (seen for seen in surveyed.found if seen.name in chosen):
            if seen.state.online and await surveyed.answers(seen.name):
                raise StreamQError(f"The learner of session {seen.name} is running. Stop it first.")
            if not seen.client_id:
                raise StreamQError("Only the learner's user may end a session: give --username.")
            await surveyed.end(seen.name, seen.client_id)
    return [_listed(found[name]) for name in chosen]
