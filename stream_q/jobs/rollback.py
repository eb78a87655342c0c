"""Returning a table's values to a moment. The count of applied transitions goes on as it was."""

import io
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from stream_q.core.errors import StreamQError
from stream_q.core.events import Moment, Rollback
from stream_q.engine.live import LiveTable
from stream_q.jobs.editing import Editor
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.table import Table
from stream_q.store import database, journal, labels, moments, planning, replay
from stream_q.store.database import Stored
from stream_q.store.moments import When


class RolledBack(TypedDict):
    table: str
    to: int
    applied: int
    undo: int | str  # the moment just before


def rollback(data: Path, table: str, to: When) -> RolledBack:
    with database.writing(data) as db, db.transaction():
        stored = db.table(table)
        moment, undo = moments.resolve(stored, to), moments.spell(stored, journal.head(stored))
        values = replay.table_at(stored, moment)
        _restore(LiveTable.open(stored), moment, values, _counted_at(stored, moment))
        return RolledBack(
            table=table, to=moment.applied, applied=journal.head(stored).applied, undo=undo
        )


def values_at(stored: Stored, moment: Moment) -> bytes:
    """All that `to_values` needs."""
    counted = np.frombuffer(_counted_at(stored, moment).pack(), np.uint8)
    arrays: dict[str, Any] = {**replay.table_at(stored, moment).arrays(), "outcomes": counted}
    arrays["labels"] = np.frombuffer(labels.read(stored), np.uint8)
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def to_values(stored: Stored, values: bytes, to: int | str, to_time: float, at: float) -> None:
    """In the caller's transaction. This folder need not have that moment, nor the same numbers."""
    arrays = dict(np.load(io.BytesIO(values), allow_pickle=False))
    counted = Outcomes.unpack(arrays.pop("outcomes").tobytes())
    try:
        moment = moments.resolve(stored, to)
    except StreamQError:
        moment = Moment(int(str(to).partition("+")[0]), -1, to_time)
    live, names = LiveTable.open(stored), labels.parse(arrays.pop("labels").tobytes())
    (seen,) = arrays["seen"].nonzero()
    numbers = np.zeros(len(names), np.int64)
    numbers[seen] = [live.states[names[row]] for row in seen]
    moved = {}
    for name, array in arrays.items():
        moved[name] = np.zeros((len(live.states.labels), *array.shape[1:]), array.dtype)
        moved[name][numbers[seen]] = array[seen]
    _restore(live, moment, Table.of(moved), counted.renumbered(numbers), at)


def _counted_at(stored: Stored, moment: Moment) -> Outcomes:
    """Under the half-life that the table has now."""
    half_life = journal.latest_settings(stored).half_life
    return planning.outcomes_at(stored, moment, half_life)


def _restore(
    live: LiveTable, moment: Moment, table: Table, counted: Outcomes, at: float | None = None
) -> None:
    """The counts are kept too, since the journal cannot give them once that moment is pruned."""
    editor = Editor(live)
    editor.live.table = table
    editor.note(Rollback(editor.live.settings, moment), at=at)
    editor.snapshot(pinned=True, outcomes=counted)
    live.follow_method()
    editor.finish()
