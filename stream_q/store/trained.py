"""The files that a table has learned, by their content, so that none counts twice."""

from stream_q.core.events import Moment, Rollback
from stream_q.store import journal
from stream_q.store.database import Stored


def note(stored: Stored, digest: str, applied: int) -> None:
    """The table had this count after that file."""
    stored.db.set(_key(stored), stored.db.get(_key(stored), {}) | {digest: applied})


def digests(stored: Stored, moment: Moment) -> dict[str, int]:
    """Those that the values at a moment rest on, and so not what was rolled back."""
    noted, upto, found = stored.db.get(_key(stored), {}), moment, dict[str, int]()
    for at, event in journal.landmarks(stored, moment) if noted else ():
        if isinstance(event, Rollback) and at.event <= upto.event:
            found |= {d: count for d, count in noted.items() if at.applied < count <= upto.applied}
            upto = event.to
    return found | {digest: count for digest, count in noted.items() if count <= upto.applied}


def forget(stored: Stored) -> None:
    stored.db.set(_key(stored), None)


def _key(stored: Stored) -> str:
    return f"trained/{stored.id}"
