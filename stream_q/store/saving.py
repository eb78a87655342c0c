"""Taking snapshots, so that what they write follows what changed and their number stays small."""

import numpy as np
from numpy.typing import NDArray

from stream_q.core.events import Moment, Passes, replaces_values
from stream_q.core.transitions import FACT
from stream_q.methods.table import Table
from stream_q.store import entries, filing, journal, labels, replay, snapshots
from stream_q.store.database import Stored
from stream_q.store.entries import Place
from stream_q.store.snapshots import CHANGED, Snapshot

_SMALL_BYTES = 2**13  # a table up to this size is always written whole
_LARGE_BYTES = 2**20
_RECENT = 8
_UNCOUNTED = 20_000


def save(stored: Stored, table: Table, *, pinned: bool = False) -> None:
    """Take a snapshot of a table as it is at the end of its journal, unless there is one."""
    filing.file(stored)
    place = entries.last_place(stored)
    earlier = snapshots.listed(stored)
    rows = labels.count(stored)
    if earlier and earlier[0].entry == place.entry:
        return
    table.reserve(rows)
    whole = sum(array[:rows].nbytes for array in table.arrays().values())
    partial = None
    if earlier and not pinned and whole > _SMALL_BYTES:
        partial = _changed_since(stored, earlier, journal.end_of(stored, place), table.width, whole)
    if partial and len(partial[1]) <= rows // 2:
        base, changed = partial
        arrays = {name: array[changed] for name, array in table.arrays().items()}
        trail = bytes(table.rule.trail.packed)
        snapshots.insert(
            stored, place, arrays | {CHANGED: changed}, trail, pinned=False, base=base.id
        )
    else:
        save_whole(stored, place, table, rows, pinned=pinned)
    # Counting again from the journal is quick, so the counts are kept only now and then.
    counted = next((each.moment.applied for each in earlier if each.has_outcomes), 0)
    outcomes = table.method.outcomes
    if outcomes is not None and place.applied - counted >= max(len(outcomes) // 2, _UNCOUNTED):
        snapshots.keep_outcomes(stored, place.entry, outcomes)
    _thin(stored, whole)
    labels.compact(stored)


def replace_damaged(stored: Stored, table: Table, damaged: list[Snapshot]) -> None:
    """With a snapshot of the table, which the journal has rebuilt."""
    for snapshot in snapshots.listed(stored):
        if (not snapshot.pinned or snapshot in damaged) and not replay.load(stored, snapshot):
            snapshots.delete(stored, snapshot)
    save(stored, table)


def save_whole(stored: Stored, place: Place, table: Table, rows: int, *, pinned: bool) -> None:
    arrays = {name: array[:rows] for name, array in table.arrays().items()}
    snapshots.insert(
        stored, place, arrays, bytes(table.rule.trail.packed), pinned=pinned, base=None
    )


def _changed_since(
    stored: Stored, earlier: list[Snapshot], now: Moment, width: int, whole: int
) -> tuple[Snapshot, NDArray[np.int32]] | None:
    """A snapshot to build on, and the rows that differ from it. None if a whole one is as cheap."""
    base, by_id = earlier[0], {snapshot.id: snapshot for snapshot in earlier}
    if (now.applied - base.moment.applied) * FACT.itemsize > whole:
        return None
    touched = [np.empty(0, np.int32)]
    for item in journal.read(stored, base.moment, now):
        if isinstance(item, journal.Stretch):
            records = item.segment.batch.records
            touched += [records["state"], records["next_state"]]
        elif replaces_values(item.event) or isinstance(item.event, Passes):
            return None
    changed = np.unique(np.concatenate(touched))
    # Taking in those that are not much larger keeps the chain of snapshots short.
    while base.base is not None and base.rows <= 2 * len(changed):
        if not (arrays := snapshots.own_arrays(stored, base)):
            return None
        changed, base = np.union1d(changed, arrays[CHANGED]), by_id[base.base]
    return base, changed[changed >= 0]


def _thin(stored: Stored, whole: int) -> None:
    """Keep the gaps between snapshots in proportion to their age."""
    found = snapshots.listed(stored)
    recent = _RECENT if found[0].bytes < _LARGE_BYTES else 2
    if len(found) <= recent:
        return
    newest, newer = found[0].moment.applied, found[recent - 1]
    needed = {snapshot.base for snapshot in found[:recent]}
    for index, snapshot in enumerate(found[recent:], recent):
        older = found[index + 1].moment.applied if index + 1 < len(found) else 0
        # A large one must also spare a reader well more than it takes to read it.
        worth = 8 * whole // FACT.itemsize if whole >= _LARGE_BYTES else 0
        spare = newer.moment.applied - older <= max(newest - snapshot.moment.applied, worth)
        if spare and not snapshot.pinned and snapshot.id not in needed:
            snapshots.delete(stored, snapshot)
        else:
            newer = snapshot
            needed.add(snapshot.base)
