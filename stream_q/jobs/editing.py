"""What the jobs that change a table share: each change goes straight into the store."""

import time

from stream_q.core import limits
from stream_q.core.errors import StreamQError
from stream_q.core.events import Event, Passes, SettingsChanged, Start, replaces_values
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.engine.live import LiveTable
from stream_q.jobs.upkeep import refresh
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.plan import TOO_MANY
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Table
from stream_q.store import entries, labels, lineage, planning, replay, saving, snapshots, writer
from stream_q.store.commit import Change, Commit, NewTable
from stream_q.store.database import Database, Stored
from stream_q.store.entries import Landmark


class Editor:
    """Call the methods that write inside a transaction."""

    def __init__(self, live: LiveTable) -> None:
        self.live, self.stored, self.compiler = live, live.stored, Compiler()

    @classmethod
    def create(
        cls,
        db: Database,
        name: str,
        start: Start,
        states: Numbering,
        table: Table | None = None,
        *,
        hidden: bool = False,
        at: float | None = None,
        outcomes: Outcomes | None = None,
    ) -> "Editor":
        stored = Stored(db, db.next_table_id(), name)
        editor = cls(live := LiveTable(stored, start.settings, states, table))
        began = live.stamp(time.time() if at is None else at)
        new = NewTable(stored.id, None if hidden else name, start, began)
        writer.write(db, Commit(began, [new], [live.change()]))
        if start.has_values:
            editor.snapshot(pinned=True, outcomes=outcomes)
        live.follow_method()
        return editor

    @classmethod
    def inheriting(
        cls, db: Database, name: str, settings: Settings, original: Stored, origin: Landmark
    ) -> "Editor":
        """A hidden table with another's values at its start. Call it in no transaction."""
        states = Numbering(labels.parse(labels.read(original)), settings.states)
        table = replay.table_at(original, origin.moment)
        start = Start(settings, replaces_values(origin.event))
        counted = planning.outcomes_at(original, origin.moment, settings.half_life)
        with db.transaction():
            return cls.create(
                db, name, start, states, table, hidden=True, at=origin.moment.time, outcomes=counted
            )

    @property
    def applied(self) -> int:
        return self.live.tally.applied

    def write(self, *changes: Change) -> None:
        if len(self.live.table.method.outcomes or ()) > limits.OUTCOMES:
            raise StreamQError(f"Nothing was changed, as {TOO_MANY}.")
        writer.write(self.stored.db, Commit(0.0, changes=list(changes)))

    def note(self, event: Event, passed: int = 0, *, at: float | None = None) -> None:
        self.write(*self.live.note(event, time.time() if at is None else at, passed))

    def configure(self, settings: Settings, *, at: float | None = None) -> None:
        if settings != self.live.settings:
            self.note(SettingsChanged(settings), at=at)
            self.live.follow_method()

    def repeat_pass(self, span: int, count: int) -> None:
        """Go over the first `count` of the last `span` transitions. `note_passes` follows."""
        start = self.applied - span
        for batch in lineage.batches(self.stored, start, start + count):
            self.live.table.repeat_pass(batch, self.live.settings, self.compiler)

    def note_passes(self, span: int, count: int, *, at: float | None = None) -> None:
        if count:
            self.note(Passes(self.live.settings, self.applied, span), count, at=at)
            self.snapshot(pinned=True)

    def snapshot(self, *, pinned: bool = False, outcomes: Outcomes | None = None) -> None:
        saving.save(self.stored, self.live.table, pinned=pinned)
        if outcomes is not None:
            snapshots.keep_outcomes(self.stored, entries.last_place(self.stored).entry, outcomes)
        self.live.saved = self.applied

    def snapshot_if_far(self) -> None:
        """The cadence for learning from files and journals, where only the count matters."""
        counted = len(self.live.table.method.outcomes or ())
        if self.applied - self.live.saved >= max(1_000_000, self.live.cells, 4 * counted):
            self.snapshot()

    def finish(self) -> None:
        self.snapshot()
        planning.keep_solution(self.stored, self.live.table, solve=True)
        self.live.table.method.assess()
        refresh(self.live)
        self.write()
