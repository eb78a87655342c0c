"""Envelopes in, one commit, and outputs out. No network, and one thread at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any

from stream_q.core import limits
from stream_q.core.errors import UsageError
from stream_q.core.events import SettingsChanged
from stream_q.core.policy import Choice
from stream_q.core.settings import TableOptions
from stream_q.engine import admit, requests
from stream_q.engine.catalogue import Catalogue
from stream_q.engine.config import EngineConfig
from stream_q.engine.controlling import Advisors
from stream_q.engine.draft import Draft
from stream_q.engine.envelopes import (
    AnswerDropped,
    AnswerSent,
    Controlled,
    Envelope,
    Loss,
    Misaddressed,
    NewSettings,
    Request,
    RequestsMissed,
    ThinkingTime,
    Transitions,
)
from stream_q.engine.outputs import Outputs
from stream_q.engine.steps import CommitStep, Watcher, unwatched
from stream_q.methods import pace
from stream_q.methods.rule import Compiler
from stream_q.store import guards, pins, signals, writer
from stream_q.store.commit import FOLDER_COUNTERS, Position, Reject
from stream_q.store.database import Database
from stream_q.wire import models

_STATUSES_PER_TURN = 200
# With fewer transitions to a message, the rule is too small a part of the work to compile it.
_LARGE_MESSAGE = 50


class NoTables(UsageError):
    """No table exists, and none has its actions declared."""


class Engine:
    def __init__(
        self, db: Database, config: EngineConfig, time: float, watcher: Watcher = unwatched
    ) -> None:
        self._db, self._config, self._passed = db, config, watcher
        self._compiler, self._batched = Compiler(), 0
        self._listening_since = time
        self._unpublished: dict[str, None] = {}
        self._unsolved: dict[str, None] = {}  # tables whose values may be behind
        self._advisors, self._pins = Advisors(), pins.revision(db)
        self.unnamed: list[str] = []  # tables that kept their own settings
        self.changed: dict[str, None] = {}  # tables, until `Upkeep` takes note of them
        self.remembered = 0  # senders and deliveries, likewise
        with db.transaction():
            self.catalogue = Catalogue(db, config)
        with self._drafting(time) as draft:
            writer.write(
                db,
                draft.finish(self._open_tables(draft, time) if config.opens_tables else Position()),
            )
            for live in (feed.live for feed in draft.feeds.values()):
                live.follow_method()
                live.table.method.think_at_start(live.table.visits)

    def process(self, envelopes: Sequence[Envelope], position: Position) -> Outputs:
        """Steps 1 to 4 of `docs/durability.md`. The outputs are then true, and may be sent."""
        with self._drafting(envelopes[-1].time if envelopes else 0.0) as draft:
            for kind, alike in groupby(envelopes, type):
                self._take_all(draft, kind, alike)
            self._passed(CommitStep.ADMITTED)
            self._consider_compiling(draft, envelopes)
            commit = draft.finish(position)
            self._passed(CommitStep.LEARNED)
            writer.write(self._db, commit)
            self._passed(CommitStep.WRITTEN)
        self._passed(CommitStep.SYNCED)
        for live in draft.reconfigured():
            with self._db.transaction():
                live.follow_method()
        self._note_changes(draft, len(position.deliveries))
        if commit.folder_counts:
            self.republish()
        return draft.outputs

    @contextmanager
    def _drafting(self, time: float) -> Iterator[Draft]:
        draft = None
        try:
            with self._db.transaction():
                self.catalogue.catch_up()
                self.follow_pins()
                draft = Draft(self._db, self.catalogue, self._compiler, time)
                yield draft
        except BaseException:
            if draft:
                draft.drop()
            raise
        draft.settle()

    def follow_pins(self) -> None:
        """`pin` writes beside us."""
        if (revision := pins.revision(self._db)) != self._pins:
            for name, live in self.catalogue.open.items():
                if live.follow_pin():
                    self._advisors.follow_pin(name)
                    self.republish(name)
            self._pins = revision

    def _note_changes(self, draft: Draft, deliveries: int) -> None:
        self.remembered += deliveries
        for name, feed in draft.feeds.items():
            if feed.changed:
                self.changed[name] = self._unpublished[name] = None
                self.remembered += len(feed.touched)
            if not feed.live.table.method.is_solved or self._advisors.is_planning(name):
                self._unsolved[name] = None

    def _take_all(self, draft: Draft, kind: type, alike: Iterable[Any]) -> None:
        if kind is Request:
            requests.answer(draft, alike, self._listening_since)
        else:
            for envelope in alike:
                self._take(draft, envelope)

    def _take(self, draft: Draft, envelope: Envelope) -> None:
        match envelope:
            case Transitions():
                admit.admit(draft, envelope)
            case Misaddressed(time, origin, payload, reason):
                draft.unroute([Reject(time, origin, reason, payload)], 1)
            case AnswerDropped(_, table, device):
                if len(device) <= limits.NAME_BYTES and (feed := draft.feed(table)):
                    feed.device(device).told = False
            case AnswerSent(_, table, device, step, action, exploring):
                if feed := draft.feed(table):
                    feed.device(device).was_told(step, Choice(action, exploring))
            case NewSettings(time, table, options):
                if feed := draft.feed(table):
                    feed.configure(options, time)
            case RequestsMissed(time):
                self._listening_since = time
            case ThinkingTime(_, table):
                self._advisors.think(table, pace.QUESTION)
                if live := draft.find(table):
                    live.table.method.think(live.table.visits, pace.QUESTION)
                    if live.table.method.accuracy != live.figures.accuracy:
                        self.changed[table] = None
            case Loss(_, counter, amount, explanation):
                draft.count(counter, amount, explanation)
            case Controlled():
                self._advisors.take(draft, envelope)

    def _consider_compiling(self, draft: Draft, envelopes: Sequence[Envelope]) -> None:
        # One large message is no stream, and the compiler would double the memory that it takes.
        waiting = sum([feed.received for feed in draft.feeds.values()])
        if waiting >= _LARGE_MESSAGE * len(envelopes):
            whole = [e for e in envelopes if isinstance(e, Transitions) and not e.first_row]
            if whole and waiting >= _LARGE_MESSAGE * sum(len(each.payloads) for each in whole):
                self._batched += waiting
                self._compiler.expect(2 * self._batched)  # a stream may well go on as long again

    def _open_tables(self, draft: Draft, time: float) -> Position:
        """Give the tables that exist their settings, and create those that are named."""
        config, catalogue = self._config, self.catalogue
        for stored in self._db.tables():
            if config.serves(stored.name) and (feed := draft.feed(stored.name)):
                options = catalogue.options_for(feed.live)
                if options.keys() < config.options.of(stored.name).keys():
                    self.unnamed.append(stored.name)
                settings = feed.live.settings.continued(options, stored.name)
                if feed.live.pinned and settings.interpolates != feed.live.settings.interpolates:
                    raise UsageError(
                        f"Table {stored.name!r} is pinned, so it cannot switch to the method "
                        f"{settings.method}. Run `stream-q pin none` first."
                    )
                if settings != feed.live.settings:
                    feed.note(SettingsChanged(settings), time)
        if main := catalogue.open.get(config.main_table):
            catalogue.lend_actions(main)
        for name in filter(config.serves, [config.main_table, *config.options.sections]):
            declared = name in config.options.sections or catalogue.defaults.actions
            if declared and not draft.feed(name):
                try:
                    draft.open_new(name, time)
                except ValueError as error:
                    raise UsageError(f"Table {name!r}: {error}") from None
        if not draft.feeds:
            raise NoTables
        # This write also syncs what a killed learner left unsynced, before we build on it.
        values: dict[str, object] = {"started": time, "max_cells": config.max_cells}
        if guarded := {*self._db.get(guards.GUARDED, []), *config.options.controllers}:
            values[guards.GUARDED] = sorted(guarded)
            values[guards.LEFT_OUT] = sorted(guarded - {*config.options.controllers})
        if config.many_tables:
            defaults = catalogue.defaults
            values["defaults"] = defaults.options() | {"actions": defaults.actions or None}
        return Position(values)

    def unsolved_table(self) -> str | None:
        """A table whose plan is behind its counts."""
        for name in list(islice(self._unsolved, _STATUSES_PER_TURN)):
            live = self.catalogue.open.get(name)
            if (live and not live.table.method.is_solved) or self._advisors.is_planning(name):
                return name
            del self._unsolved[name]
        return None

    def use(self, options: TableOptions) -> None:
        """For the tables that are created from now on."""
        self.catalogue.use(options)

    def forget(self, table: str) -> None:
        """It was changed or deleted in the store, so it is read again."""
        self.catalogue.close([table])
        self.catalogue.recount()

    def has_heard(self, table: str, origin: str) -> bool:
        """Whether a table has had plain messages from there."""
        with self._db.transaction():
            live = self.catalogue.find(table)
            return bool(live and live.sender(admit.plain_sender(origin)))

    def republish(self, table: str | None = None) -> None:
        """The status of one table, or of all."""
        self._unpublished |= dict.fromkeys([table] if table else self.catalogue.open)

    def statuses(self) -> list[models.Status]:
        """The counters of some tables that changed since they were last asked for."""
        names = list(islice(self._unpublished, _STATUSES_PER_TURN))
        shared = {name: self._db.get(name, 0) for name in FOLDER_COUNTERS if names}
        found = []
        for name in names:
            del self._unpublished[name]
            if live := self.catalogue.open.get(name):
                applied, episodes, states, *_ = live.tally
                counts: dict[str, object] = {"episodes": episodes, "states": states}
                counts |= live.figures._asdict() | {
                    "applied": applied,
                    "drift": bool(live.figures.drift_in),
                }
                counts["method"] = live.settings.method
                if live.pinned:
                    counts["pinned"] = live.pinned.pin.name
                if live.settings.control and (standing := signals.standing(live.stored)):
                    counts["control"] = standing._asdict()
                found.append(
                    models.Status.model_validate({"table": name} | counts | live.counters | shared)
                )
        return found
