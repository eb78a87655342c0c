"""A table that is open for learning. Each method that changes it returns the change to store.

It runs ahead of the disk until that change is committed, so after a failure it is opened again.
"""

from collections.abc import Sequence
from functools import partial

from stream_q.core.episodes import Run, finish_episodes
from stream_q.core.events import ClockSetBack, Event, Passes
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import Batch
from stream_q.methods import health
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Table
from stream_q.methods.trail import Trail
from stream_q.store import (
    figures,
    ignored,
    journal,
    labels,
    pins,
    planning,
    saving,
    senders,
)
from stream_q.store.commit import COUNTERS, Change, Tally
from stream_q.store.database import Stored
from stream_q.store.replay import Replay
from stream_q.store.segments import Segment
from stream_q.store.senders import Sender

_CLOCK_SLACK = 1.0  # seconds by which a clock may fall behind without an event


class LiveTable:
    def __init__(
        self,
        stored: Stored,
        settings: Settings,
        states: Numbering | None = None,
        table: Table | None = None,
    ) -> None:
        """A table with no history but its start."""
        self.stored, self.name = stored, stored.name
        self.settings = settings
        self.actions = settings.action_numbers
        self.states = Numbering(declared=settings.states) if states is None else states
        # Not a method: in a cycle, a closed table would stay in memory until a rare collection.
        self._labels = partial(getattr, self.states, "labels")
        self.table = table or Table.blank(len(settings.actions))
        self.tally, self.clock = Tally(), 0.0
        self.counters = dict.fromkeys(COUNTERS, 0)
        self.saved = 0  # the count at its last snapshot
        self.senders: dict[str, Sender] = {}  # at least those that are not filed yet
        self.has_all_senders = True
        self.hinted = False
        self.ignored: tuple[str, ...] = ()
        self.figures = figures.Figures()  # as last stored
        self.pinned: planning.Pinned | None = None
        if table is None:
            nothing = partial(Outcomes, self.table.width, settings.half_life)
            self.table.follow(settings, nothing, self._labels, is_live=True)

    @classmethod
    def open(cls, stored: Stored) -> "LiveTable":
        head = journal.head(stored)
        settings, replay = journal.settings_at(stored, head), Replay(stored, head, trail=True)
        states = Numbering(labels.parse(labels.read(stored)), settings.states)
        live = cls(stored, settings, states, replay.table)
        live.tally, live.clock = figures.tally_at(stored, head, replay.table), head.time
        live.counters, live.saved = stored.counters(), replay.saved.applied
        live.senders = dict(senders.parse(tail.senders)) if (tail := stored.tail) else {}
        live.has_all_senders = False
        if replay.damaged and stored.db.owns_log:
            saving.replace_damaged(stored, live.table, replay.damaged)
        live.figures, live.ignored = figures.load(stored), ignored.load(stored)
        live.follow_method()
        planning.resume(live.table, stored, head)
        live.follow_pin()
        return live

    def follow_pin(self) -> bool:
        """Returns whether it has changed."""
        if pins.in_force(self.stored) == (self.pinned and self.pinned.pin):
            return False
        self.pinned = planning.pinned_at(self.stored)
        return True

    @property
    def answering(self) -> Table:
        return self.pinned.table if self.pinned else self.table

    @property
    def cells(self) -> int:
        return len(self.states.labels) * self.table.width

    @property
    def growth_hint(self) -> str | None:
        table, of_fractions = self.table, health.has_fractions(self.states.labels[-10:])
        return health.growth_hint(
            table.states, table.evidence, self.settings, of_fractions=of_fractions
        )

    def follow_method(self) -> None:
        """After a change of settings was written."""
        stored, settings = self.stored, self.settings
        self.table.follow(
            settings,
            lambda: planning.outcomes_at(stored, journal.head(stored), settings.half_life),
            self._labels,
            is_live=True,
        )

    def sender(self, name: str) -> Sender | None:
        found = self.senders.get(name)
        if not (found or self.has_all_senders) and (found := senders.load(self.stored, name)):
            self.senders[name] = found
        return found

    def was_set_back(self, time: float) -> bool:
        """Whether a ClockSetBack has to come before anything at this time."""
        return time < self.clock - _CLOCK_SLACK

    def stamp(self, time: float) -> float:
        """Whole milliseconds, so that a printed time names its moment; and never backwards."""
        if time > self.clock:
            self.clock = int(time * 1000 + 0.001) / 1000
        return self.clock

    def learn(
        self, batch: Batch, runs: Sequence[Run], compiler: Compiler, finished: bytes | None = None
    ) -> Change:
        """`finished` are the episodes that end in the batch, if they are known already."""
        before, known = self.tally, len(self.states.labels)
        self.table.reserve(known)
        segment = Segment.of(batch, runs, self.table.learn(batch, self.settings, compiler))
        if finished is None:
            finished = finish_episodes(batch, runs, before.applied)
        self.tally = before.after(segment, finished, self.table.states, known)
        new = self._labels_from(before.labels)
        return Change(self.stored.id, self.tally, segment, new, finished)

    def note(self, event: Event, time: float, passed: int = 0) -> list[Change]:
        """An event, after which the table has `passed` more transitions through further passes."""
        set_back, changes = self.was_set_back(time), []
        if isinstance(event, ClockSetBack):
            self.clock = 0.0
        else:
            changes = self.note(ClockSetBack(self.settings), time) if set_back else []
            self.table.rule.trail = Trail()
        self.settings, time = event.settings, self.stamp(time)
        last = time if isinstance(event, Passes) else self.tally.last_transition
        self.tally = self.tally._replace(applied=self.tally.applied + passed, last_transition=last)
        return [*changes, self.change()._replace(event=event, event_time=time)]

    def change(self) -> Change:
        """One with no transitions, which brings the stored labels and counts up to date."""
        new, known = self._labels_from(self.tally.labels), len(self.states.labels)
        self.tally = self.tally._replace(states=self.table.states, labels=known)
        return Change(self.stored.id, self.tally, labels=new)

    def _labels_from(self, known: int) -> bytes:
        every = self.states.labels
        return labels.lines(every[known:]) if len(every) > known else b""
