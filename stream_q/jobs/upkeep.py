"""Work between commits, which changes no table: filing, snapshots, figures and bounds."""

import time
from collections.abc import Callable

from stream_q.core import limits
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import ThinkingTime
from stream_q.engine.live import LiveTable
from stream_q.engine.outputs import Notice
from stream_q.jobs.schedule import Schedule
from stream_q.methods import drift
from stream_q.store import deliveries, figures, filing, journal, planning, saving, senders, writer
from stream_q.store.commit import Position
from stream_q.store.database import Database, Stored

_TURN_SECONDS = 0.02  # requests wait meanwhile
_IDLE_SECONDS = 0.25
_BUSY_SHARE = 0.02  # of the time, for keeping figures current while commits keep coming
_THINKING_SHARE = 0.1  # likewise, for plans and models
_BUSY_REFRESH_SECONDS = 2
_TOP_UP_SECONDS = 10
_TIDY_AFTER = 5_000
_CACHED_SENDERS = 20_000


class Upkeep:
    def __init__(self, db: Database, engine: Engine, show: Callable[[Notice], None]) -> None:
        """It begins with what an earlier learner left undone."""
        self._db, self._engine, self._catalogue, self._show = db, engine, engine.catalogue, show
        config = engine.catalogue.config
        self._schedule = Schedule(config.snapshot_every, config.snapshot_interval)
        self._stale: dict[str, None] = {}  # tables whose figures are behind, the oldest first
        self._changed_at = self._refresh_at = self._top_up_at = self._think_at = 0.0
        with db.transaction():
            writer.file_all(db)
        for live in self._catalogue.open.values():
            self._schedule.note(live.name, live.tally.applied - live.saved)
            if live.figures[:2] != journal.head(live.stored)[:2]:
                self._stale[live.name] = None
        self._top_up()

    def _note_changes(self) -> None:
        if changed := self._engine.changed:
            for live in filter(None, map(self._catalogue.open.get, changed)):
                self._schedule.note(live.name, live.tally.applied - live.saved)
            self._stale |= changed
            self._engine.changed, self._changed_at = {}, time.monotonic()

    @property
    def is_idle(self) -> bool:
        self._note_changes()
        return time.monotonic() - self._changed_at > _IDLE_SECONDS

    @property
    def urgent(self) -> bool:
        """Whether a turn should come before the next commit."""
        self._note_changes()
        due = self._schedule.due() is not None
        return due or self._engine.remembered >= _TIDY_AFTER or self._db.log.overfull

    def take_turn(self) -> bool:
        """Do some of what is due. Returns whether it should go straight on."""
        self._engine.follow_pins()
        now = time.monotonic()
        idle = self.is_idle
        if self.urgent:
            with self._db.unsynced(), self._db.transaction():
                self._keep_bounds(now + _TURN_SECONDS)
            with self._schedule.timed(), self._db.unsynced(), self._db.transaction():
                while (name := self._schedule.due()) and time.monotonic() < now + _TURN_SECONDS:
                    self._snapshot(name)
            self._top_up()
        elif self._stale and (idle or now >= self._refresh_at):
            with self._db.unsynced(), self._db.transaction():
                self._refresh(now + _TURN_SECONDS / (1 if idle else 10))
            rest = (time.monotonic() - now) / _BUSY_SHARE
            self._refresh_at = now + max(rest, 0 if self._stale else _BUSY_REFRESH_SECONDS)
        return idle and bool(self._stale)

    def think(self) -> bool:
        """Give a turn to a method that is behind. Returns whether it should go straight on."""
        started = time.monotonic()
        has_time = self.is_idle or started >= self._think_at
        if not (has_time and (table := self._engine.unsolved_table())):
            return False
        self._engine.process([ThinkingTime(time.time(), table)], Position())
        self._think_at = started + (time.monotonic() - started) / _THINKING_SHARE
        return self.is_idle

    def finish(self) -> None:
        """Before a clean stop."""
        self._note_changes()
        with self._db.transaction():
            self._refresh(float("inf"))
            for name in self._schedule.waiting:
                self._snapshot(name)
            self._tidy()

    def _top_up(self) -> None:
        if time.monotonic() >= self._top_up_at:
            self._db.reserve.top_up()
            self._top_up_at = time.monotonic() + _TOP_UP_SECONDS

    def _keep_bounds(self, until: float) -> None:
        log = self._db.log
        while log.overfull and log.tails and time.monotonic() < until:
            table = next(iter(log.tails))
            filing.file(Stored(self._db, table, f"number {table}"))
        log.write()
        if self._engine.remembered >= _TIDY_AFTER:
            self._tidy()

    def _tidy(self) -> None:
        self._engine.remembered = 0
        deliveries.trim(self._db, limits.DELIVERIES)
        deliveries.compact(self._db)
        if self._catalogue.config.forgets_senders:
            senders.forget_oldest(self._db)
        tables = self._catalogue.open.values()
        if sum([len(live.senders) for live in tables]) > _CACHED_SENDERS:
            for live in tables:
                if live.stored.id not in self._db.log.tails:
                    live.senders, live.has_all_senders = {}, False
        self._db.log.write()

    def _snapshot(self, name: str) -> None:
        if live := self._catalogue.find(name):
            saving.save(live.stored, live.table)
            planning.keep_solution(live.stored, live.table)
            live.saved = live.tally.applied
        self._schedule.done(name)

    def _refresh(self, until: float) -> None:
        while self._stale and time.monotonic() < until:
            name = next(iter(self._stale))
            if live := self._catalogue.find(name):
                steady = not live.figures.drift_in
                refresh(live)
                self._engine.republish(name)
                if steady and live.figures.drift_in:
                    warning = drift.warning(
                        live.figures.drift_within, live.figures.drift_in, live.settings
                    )
                    self._show(Notice("drift", f"Table {name!r}: {warning}"))
            del self._stale[name]
        self._db.log.write()


def refresh(live: LiveTable) -> None:
    """File a table, and store its figures."""
    stored = live.stored
    filing.file(stored)
    live.figures = figures.work_out(
        stored, journal.head(stored), live.table, live.settings, live.figures
    )
    figures.save(stored, live.figures)
