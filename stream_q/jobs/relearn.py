"""Building a table again from raw readings: with other bins, another reward, or more history."""

import time
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from stream_q.control.history import replayed
from stream_q.control.program import Program
from stream_q.core.batching import to_batch
from stream_q.core.episodes import Episode, Run
from stream_q.core.errors import UsageError
from stream_q.core.events import Moment, Start, replaces_values
from stream_q.core.labels import listing
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.signals import Gap, ModeChange, Signal, Step
from stream_q.core.transitions import Batch, Transition
from stream_q.engine.controlling import SENDER
from stream_q.jobs.editing import Editor
from stream_q.jobs.rebin import Rebinner
from stream_q.store import journal, labels, lineage, signals, writer
from stream_q.store.commit import Commit, Signals
from stream_q.store.database import Database, Stored
from stream_q.store.segments import Segment

_AT_ONCE = 20_000
_NOT_CARRIED = "Values from before the journal's start, imported or pruned, are not carried over."


def meaning_of(settings: Settings) -> object:
    """All that decides what a table's cells and values stand for."""
    if not (c := settings.control):
        return set(settings.actions), settings.bins
    scales = {each.name: each.scale for each in settings.inputs if each.scale}
    return set(settings.actions), settings.bins, scales, c.reward, c.done, c.every, c.on, c.timezone


def lesson_of(settings: Settings) -> object:
    """All that decides which transitions a history gives."""
    if not (c := settings.control):
        return meaning_of(settings)
    valid = {
        each.name: (each.valid, each.counter)
        for each in settings.inputs
        if each.valid or each.counter is not None
    }
    reports = {each.action: each.reports for each in c.commands if each.reports}
    return meaning_of(settings), valid, reports, c.rules, c.hold, c.longest


def signals_up_to(stored: Stored, moment: Moment) -> Iterator[Signal]:
    """Without what was rolled back, but for the last mode."""
    spans = lineage.spans(stored, moment)
    for number, (origin, upto) in enumerate(spans):
        for index, signal in enumerate(
            signals.between(stored, origin.moment.applied if number else 0, upto.applied)
        ):
            if number and not index:
                yield Gap(signal.time, "rollback")
            yield signal
    if len(spans) > 1 and (latest := signals.latest(stored, moment.applied)):
        modes = [each for each in latest if isinstance(each, ModeChange)]
        yield from (each._replace(time=latest[-1].time) for each in modes[-1:])


class Relearning:
    """It fills a hidden table, in short transactions."""

    def __init__(
        self,
        db: Database,
        name: str,
        settings: Settings,
        began: float,
        original: Stored | None,
        moment: Moment | None,
    ) -> None:
        self._db, self._settings = db, settings.checked()
        self._program = Program(name, settings) if settings.control else None
        self._known_states = labels.parse(labels.read(original)) if original else []
        self.notes: list[str] = []
        origin = lineage.spans(original, moment)[0].origin if original and moment else None
        has_values = bool(origin and replaces_values(origin.event))
        if origin and origin.event.settings.bins != settings.bins:
            self._known_states = []
        if original and origin and has_values and _can_inherit(origin.event.settings, settings):
            self.editor = Editor.inheriting(db, name, settings, original, origin)
        else:
            if has_values:
                self.notes.append(_NOT_CARRIED)
            with db.transaction():
                self.editor = Editor.create(
                    db, name, Start(settings), Numbering(), hidden=True, at=min(began, time.time())
                )
        self.steps = self.left_out = 0
        self._episodes: dict[str, Episode] = {}
        self._waiting: list[Transition] = []
        self._runs: list[Run] = []

    def from_journal(self, original: Stored, moment: Moment, reward: str | None = None) -> None:
        """The transitions that a controller did not make."""
        old, spans = journal.settings_at(original, moment), lineage.spans(original, moment)
        self.editor.compiler.expect(sum(span.length for span in spans))
        rebinner = Rebinner(labels.parse(labels.read(original)), old, self._settings, reward)
        for origin, upto in spans:
            for item in journal.read(original, origin.moment, upto):
                if isinstance(item, journal.Stretch):
                    self._rebin(rebinner, item.segment)

    def _rebin(self, rebinner: Rebinner, segment: Segment) -> None:
        arrivals = list(segment.arrivals())
        sizes = [each.size for each in arrivals]
        wanted = np.repeat([each.sender != SENDER or not self._program for each in arrivals], sizes)
        batch, usable = rebinner.again(segment.batch, wanted, self.editor.live.states)
        self.left_out += int(np.count_nonzero(wanted & ~usable))
        starts = np.append(0, np.cumsum(usable))[np.cumsum([0, *sizes])].tolist()
        for (start, stop), (_, sender, at, fresh) in zip(pairwise(starts), arrivals, strict=True):
            if stop > start:
                self._begin_run(start, sender, at, fresh=fresh)
        self._write(batch, [])

    def from_signals(self, past: Iterable[Signal]) -> None:
        if not self._program:
            return
        group: list[Signal] = []
        kept, follows = [], False
        for signal, transition in replayed(self._program, past, self._known_states):
            if isinstance(signal, Step):
                kept.append(
                    Signals(self.editor.stored.id, self.editor.applied + len(self._waiting), group)
                )
                self.steps, group = self.steps + 1, []
                if transition:
                    self._begin_run(len(self._waiting), SENDER, signal.time, fresh=not follows)
                    self._waiting.append(transition)
                follows = bool(transition)
            group.append(signal)
            if len(kept) >= _AT_ONCE // 10:
                self._write_steps(kept)
                kept = []
        self._write_steps(
            [*kept, Signals(self.editor.stored.id, self.editor.applied + len(self._waiting), group)]
        )

    def all_notes(self) -> list[str]:
        text = (
            f"Left out {self.left_out:,} transitions whose readings were not kept, or do not fit."
        )
        return [*self.notes, text] if self.left_out else self.notes

    def _begin_run(self, start: int, sender: str, at: float, *, fresh: bool) -> None:
        episode = self._episodes.setdefault(sender, Episode())
        stamp = self.editor.live.stamp(min(at, time.time()))
        self._runs.append(Run(start, sender, episode, stamp, fresh))

    def _write_steps(self, heard: list[Signals]) -> None:
        live = self.editor.live
        batch, _ = to_batch(self._waiting, live.states, live.actions, live.settings.bins)
        self._write(batch, heard)

    def _write(self, batch: Batch, heard: list[Signals]) -> None:
        editor, live = self.editor, self.editor.live
        changes = [live.learn(batch, self._runs, editor.compiler)] if batch.size else []
        self._waiting, self._runs = [], []
        with self._db.transaction():
            editor.write(*changes)
            writer.write(self._db, Commit(0.0, signals=heard))
            editor.snapshot_if_far()


def _can_inherit(old: Settings, new: Settings) -> bool:
    """A controller's limits may differ: what followed an action is true under any of them."""
    return bool(new.control) and old.actions == new.actions and meaning_of(old) == meaning_of(new)


def check_fields(old: Settings, new: Settings, table: str) -> None:
    """A table that is no controller keeps only the fields that it had bins for."""
    kept = [each.field for each in old.bins]
    from_labels = new.interpolates and not kept
    if not (old.control or from_labels) and (
        unknown := [each.field for each in new.bins if each.field not in kept]
    ):
        raise UsageError(
            f"Table {table!r} has kept no readings of {listing(unknown)}; it has "
            f"{listing(kept) or 'none'}. Train a new table from the original logs."
        )
