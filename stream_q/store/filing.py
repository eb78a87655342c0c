"""Putting a table's changes under the table, where they stay."""

from itertools import takewhile

from stream_q.core.events import Event, Moment
from stream_q.store import entries, episodes, labels, log, senders
from stream_q.store.commit import TALLY, Change
from stream_q.store.database import Stored
from stream_q.store.segments import Segment

# A slow stream leaves an entry for each transition. So many short ones are joined, and deflated.
_LOOSE_ENTRIES, _SHORT = 16, 380


def file(stored: Stored, more: Change | None = None) -> None:
    """File a table's tail, and after it a change that never was in the log."""
    tail = stored.db.log.tails.pop(stored.id, None) if stored.db.owns_log else None
    serial, earlier = (tail.last, tail.joined(stored.id)) if tail else (None, None)
    if not (changes := [change for change in (earlier, more) if change]):
        return
    _, tally, segment, lines, finished, remembered, _, _ = log.join(changes)
    labels.append(stored, tally.labels, lines)
    episodes.append(stored, tally.episodes, finished)
    senders.save(stored, remembered)
    if segment.facts:
        _append(stored, tally.applied, segment)
    query = "UPDATE tables SET filed = coalesce(?2, filed), tally = ?3 WHERE id = ?1"
    stored.run(query, serial, TALLY.pack(*tally))


def file_event(stored: Stored, event: Event, applied: int, time: float) -> None:
    file(stored)
    entries.write_event(stored, Moment(applied, entries.last_place(stored).entry + 1, time), event)


def _append(stored: Stored, applied: int, segment: Segment) -> None:
    query = (
        "SELECT entry, applied, event FROM journal WHERE table_id = ? ORDER BY entry DESC LIMIT ?"
    )
    rows = stored.run(query, 1 if segment.size >= _SHORT else _LOOSE_ENTRIES + 1).fetchall()
    pairs = zip(rows, rows[1:], strict=False)  # noqa: RUF007
    loose = list(takewhile(lambda pair: not pair[0][2] and pair[0][1] - pair[1][1] < _SHORT, pairs))
    if len(loose) == _LOOSE_ENTRIES:
        oldest = loose[-1][0][0]
        earlier = [item for _, _, item in entries.read(stored, oldest) if isinstance(item, Segment)]
        segment = Segment.join([*earlier, segment])
        stored.run("DELETE FROM journal WHERE table_id = ? AND entry >= ?", oldest)
    entries.write_segment(stored, rows[0][0] + 1, applied, segment)
