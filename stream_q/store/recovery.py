"""A table at any moment: the nearest sound snapshot before it, plus a replay of the journal."""

import logging
from typing import NamedTuple

from stream_q.core import rule
from stream_q.core.table import Table
from stream_q.core.transitions import Batch
from stream_q.store import journal, labels, snapshots
from stream_q.store.database import Damaged, Stored
from stream_q.store.journal import Event, Moment

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    table: Table
    base: Moment  # where the replay began
    damaged: list[snapshots.Snapshot]


def recover(stored: Stored, moment: Moment) -> Recovered:
    rows, width = labels.count(stored), len(journal.settings_at(stored, moment).actions)
    damaged = []
    for snapshot in snapshots.listed(stored):
        base = snapshot.moment
        if base.entry > moment.entry or base.applied > moment.applied:
            continue
        if table := snapshots.load(stored, snapshot, rows, width):
            break
        damaged.append(snapshot)
    else:
        table, base = Table(rows, width), journal.first(stored)
        _refuse_lost_values(stored, next(journal.events(stored, base)))
    replay(stored, table, base, moment)
    for snapshot in damaged:
        log.warning(
            "The snapshot of table %r at %d is damaged; rebuilt the table from the journal.",
            stored.name,
            snapshot.moment.applied,
        )
    return Recovered(table, base, damaged)


def replay(stored: Stored, table: Table, after: Moment, upto: Moment) -> None:
    """Bring a table from one moment to a later one, with no rollback between them."""
    applied = after.applied
    for item in journal.read(stored, after, upto):
        if isinstance(item, Batch):
            table.restore(item)
            applied += item.size
            continue
        _refuse_lost_values(stored, item)
        if item.kind == "repeat":
            rule.expect(item.moment.applied - applied)
            for batch in journal.repeated(stored, item, applied):
                table.learn(batch, item.settings)
            applied = item.moment.applied


def has_own_values(event: Event) -> bool:
    """Whether an event replaces the values with those of its pinned snapshot."""
    return event.kind == "rollback" or bool(event.details.get("values"))


def _refuse_lost_values(stored: Stored, event: Event) -> None:
    if has_own_values(event):
        raise Damaged(
            f"The snapshot that table {stored.name!r} continues from at {event.moment.applied} "
            f"({event.kind}) is damaged, and the journal cannot rebuild it"
        )
