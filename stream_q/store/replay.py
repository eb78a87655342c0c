"""The one way from a journal to a table: the nearest sound snapshot, and then what followed it."""

import logging
from collections.abc import Callable

from stream_q.core.events import ClockSetBack, Moment, Passes, replaces_values
from stream_q.methods.q_learning import grown
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Table
from stream_q.methods.trail import LENGTH, Trail
from stream_q.store import journal, labels, lineage, snapshots
from stream_q.store.database import Stored
from stream_q.store.entries import Landmark
from stream_q.store.errors import Damaged
from stream_q.store.journal import Stretch
from stream_q.store.snapshots import CHANGED, Snapshot

log = logging.getLogger(__name__)


class Replay:
    """A table on its way through its journal. With `trail`, it has its latest updates too."""

    def __init__(self, stored: Stored, at: Moment, *, trail: bool = False) -> None:
        self._stored, self._compiler = stored, Compiler()
        self.damaged: list[Snapshot] = []
        self.table, self.moment = self._start(at, trail)
        self.saved = self.moment  # where the replay began
        self.settings = journal.settings_at(stored, self.moment)
        self.advance(at)
        for snapshot in self.damaged:
            log.warning(
                "The snapshot of table %r at %d is damaged; rebuilt the table from the journal.",
                stored.name,
                snapshot.moment.applied,
            )

    def advance(
        self, upto: Moment, take: Callable[["Replay", Stretch], None] | None = None
    ) -> None:
        """Go on to a later moment. `take` can bring transitions into the table in its own way."""
        applied = self.moment.applied
        for item in journal.read(self._stored, self.moment, upto):
            if isinstance(item, Landmark):
                self._apply(item, applied)
                applied, self.settings = item.moment.applied, item.event.settings
                continue
            if take:
                take(self, item)
            else:
                self.table.restore(item.segment.batch, item.segment.results)
            applied += item.segment.size
        self.moment = upto

    def _apply(self, landmark: Landmark, applied: int) -> None:
        moment, event = landmark
        if not isinstance(event, ClockSetBack):
            self.table.rule.trail = Trail()
        if not replaces_values(event) and not isinstance(event, Passes):
            return
        own = (s for s in snapshots.listed(self._stored) if s.moment[:2] == moment[:2])
        if (snapshot := next(own, None)) and (table := self._load(snapshot)):
            self.table = table
        elif isinstance(event, Passes):
            self._compiler.expect(moment.applied - applied)
            repeated = lineage.repeated(self._stored, event, applied, moment.applied)
            for batch in (segment.batch for segment in repeated):
                self.table.repeat_pass(batch, event.settings, self._compiler)
        else:
            raise _lost_values(self._stored, landmark)

    def _start(self, at: Moment, trail: bool) -> tuple[Table, Moment]:
        stored, since = self._stored, _trail_start(self._stored, at) if trail else at
        for snapshot in snapshots.listed(stored):
            usable = not (at if snapshot.has_trail else since).precedes(snapshot.moment)
            if usable and (table := self._load(snapshot)):
                if trail and snapshot.has_trail:
                    table.rule.trail = Trail(snapshots.trail(stored, snapshot))
                return table, snapshot.moment
        first = journal.first(stored)
        origin = next(journal.landmarks(stored, first))
        if replaces_values(origin.event):
            raise _lost_values(stored, origin)
        return Table.empty(labels.count(stored), len(origin.event.settings.actions)), first

    def _load(self, snapshot: Snapshot) -> Table | None:
        if table := load(self._stored, snapshot):
            return table
        if snapshot not in self.damaged:
            self.damaged.append(snapshot)
        return None


def table_at(stored: Stored, moment: Moment) -> Table:
    return Replay(stored, moment).table


def _trail_start(stored: Stored, at: Moment) -> Moment:
    """A trail reaches back so many transitions, or to the last event that changed something."""
    marks = journal.landmarks(stored, at)
    since = next(mark.moment for mark in marks if not isinstance(mark.event, ClockSetBack))
    if at.applied - LENGTH > since.applied:
        return at._replace(applied=at.applied - LENGTH)
    return since._replace(applied=min(since.applied, at.applied))


def load(stored: Stored, snapshot: Snapshot) -> Table | None:
    """A snapshot, with those that it builds on, as a table; None if any is damaged."""
    if not (own := snapshots.own_arrays(stored, snapshot)):
        return None
    if snapshot.base is None:
        rows = labels.count(stored)
        return Table.of({name: a if len(a) >= rows else grown(a, rows) for name, a in own.items()})
    base = next((each for each in snapshots.listed(stored) if each.id == snapshot.base), None)
    if not (base and (table := load(stored, base))):
        return None
    for name, array in table.arrays().items():
        array[own[CHANGED]] = own[name]
    return Table.of(table.arrays())


def _lost_values(stored: Stored, landmark: Landmark) -> Damaged:
    return Damaged(
        f"The snapshot that table {stored.name!r} continues from at {landmark.moment.applied} "
        f"({landmark.event.kind}) is damaged, and the journal cannot rebuild it"
    )
