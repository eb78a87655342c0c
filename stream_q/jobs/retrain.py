"""Learning a table's journal again, under other settings, into a new table.

This runs beside a learner. The new table is built in short transactions without a name, so that
nothing else can see or touch it, and is named in the last one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from stream_q.core import discovery, limits
from stream_q.core.episodes import Episode, Run
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.events import ClockSetBack, Moment, Passes, replaces_values
from stream_q.core.labels import check_name, listing
from stream_q.core.settings import Options, Settings
from stream_q.engine.catalogue import cells_in
from stream_q.files.logs_in import Progress, no_progress
from stream_q.jobs import hidden, relearn
from stream_q.jobs import passes as further
from stream_q.jobs.editing import Editor
from stream_q.jobs.passes import Outcome, Repeats
from stream_q.store import (
    database,
    episodes,
    journal,
    labels,
    lineage,
    moments,
    trained,
)
from stream_q.store.database import Database, Stored
from stream_q.store.entries import Landmark
from stream_q.store.journal import Stretch
from stream_q.store.lineage import Span

BinChanges = Mapping[str, Options | None]  # by field; None drops it

_WINDOW = 100_000
_INHERITED = "It starts from stored values, as the journal does not reach back to zeros."


class Retrained(NamedTuple):
    applied: int
    original: Moment
    outcome: Outcome
    notes: list[str]


def retrain(
    data: Path,
    table: str,
    into: str,
    options: Options,
    *,
    at: moments.When = None,
    bins: BinChanges | None = None,
    reward: str | None = None,
    passes: Repeats = Repeats(),
    max_cells: int = limits.CELLS,
    progress: Progress = no_progress,
) -> Retrained:
    """Settings that `options` leaves out follow the original's, change for change."""
    check_name(into)
    options = passes.with_method(options)
    with database.writing(data, hold=[database.RETRAIN_LOCK]) as db, hidden.building(db):
        with database.reading(data) as view:
            original = view.table(table)
            if view.find(into):
                raise StreamQError(f"Table {into!r} exists. Choose another name for --into.")
            _check_room(view, original, max_cells)
            moment = moments.resolve(original, at)
            files = trained.digests(original, moment)
            spans, old = lineage.spans(original, moment), journal.settings_at(original, moment)
            if bins:
                options = {**options, **_rebinned(old.updated(options), bins)}
            if not old.bins and old.updated(options).awaits_fields:
                options = {**options, "bins": _fields_of_labels(original), "named_fields": ()}
            if anew := bool(old.control or reward or old.updated(options).bins != old.bins):
                editor, notes = _from_readings(db, original, into, moment, options, reward)
            else:
                first = spans[0].origin.event.settings.continued(options, table)
                editor = Editor.inheriting(db, into, first, original, spans[0].origin)
                notes = [_INHERITED] if replaces_values(spans[0].origin.event) else []
        total = editor.applied if anew else sum(span.length for span in spans)
        editor.compiler.expect(total * passes.most)
        with db.unsynced():
            for span in () if anew else spans:
                for _ in _relearn(editor, table, span, options):
                    progress("Learning", editor.applied, total)
        outcome = further.repeat(editor, total, passes, progress)
        with db.transaction():
            editor.note_passes(total, total * (outcome.passes - 1))
            editor.finish()
            for digest in files:
                trained.note(editor.stored, digest, total)
            _check_room(db, editor.stored, max_cells)  # a learner may have grown meanwhile
            hidden.reveal(editor.stored)
        return Retrained(editor.applied, moment, outcome, notes)


def _rebinned(settings: Settings, changes: BinChanges) -> Options:
    """The fields that are not named keep their bins, and their places."""
    old = {} if settings.plans_ahead else {each.field: each.options() for each in settings.bins}
    if unknown := [name for name, new in changes.items() if new is None and name not in old]:
        raise UsageError(
            f"Cannot drop {listing(unknown)}: the fields are {listing(old) or 'none'}."
        )
    bins = {name: new for name, new in {**old, **changes}.items() if new is not None}
    if not bins:
        raise UsageError("That would drop every field. Keep at least one.")
    if settings.control:
        return {"bins": bins}
    named = [name for name in bins if name in changes or name in settings.named_fields]
    return {"bins": bins, "named_fields": named}


def _fields_of_labels(original: Stored) -> dict[str, object]:
    """For a table that took its readings for labels."""
    try:
        found = discovery.fields_in(next(iter(labels.latest(original)), None))
    except ValueError as error:
        raise StreamQError(
            f"Table {original.name!r} has no readings to learn from: {error}."
        ) from None
    return {each.field: each.options() for each in found}


def _from_readings(
    db: Database, original: Stored, name: str, moment: Moment, options: Options, reward: str | None
) -> tuple[Editor, list[str]]:
    old = journal.settings_at(original, moment)
    new = old.updated(options)
    if new.interpolates:
        new = replace(new, states=None)
    if reward and new.control:
        new = replace(new, control=replace(new.control, reward=reward))
    relearn.check_fields(old, new, original.name)
    with db.unsynced():
        job = relearn.Relearning(db, name, new, journal.first(original).time, original, moment)
        job.from_journal(original, moment, None if new.control else reward)
        job.from_signals(relearn.signals_up_to(original, moment))
    if job.left_out and not job.editor.applied:
        raise StreamQError(
            f"No transition of table {original.name!r} has readings that fit. "
            "Train a new table from the original logs."
        )
    return job.editor, job.all_notes()


def _check_room(db: Database, new: Stored, max_cells: int) -> None:
    """A learner that is running has to hold the new table too, so its limit counts."""
    most, whose = max_cells, ""
    if db.has_writer() and (theirs := db.get("max_cells", limits.CELLS)) < most:
        most, whose = theirs, " of the running learner"
    if sum(map(cells_in, [new, *db.tables()])) > most:
        raise StreamQError(f"The tables would have over {most:,} cells. Raise --max-cells{whose}.")


def _relearn(editor: Editor, table: str, span: Span, options: Options) -> Iterator[None]:
    """The learning itself is outside the transactions, so that a learner gets its turn."""
    db, after = editor.stored.db, span.origin.moment
    shift = editor.applied - after.applied
    with db.transaction():
        editor.configure(span.origin.event.settings.continued(options, table), at=after.time)
    for item, finished in _read(db.folder, table, span, shift):
        if isinstance(item, Stretch):
            runs = _runs(editor, item)
            change = editor.live.learn(item.segment.batch, runs, editor.compiler, finished)
            with db.transaction():
                editor.write(change)
                editor.snapshot_if_far()
        elif isinstance(item.event, Passes):
            length, count = item.event.span, item.moment.applied + shift - editor.applied
            for done in range(0, count, length):
                editor.repeat_pass(length, min(length, count - done))
            with db.transaction():
                editor.note_passes(length, count, at=item.moment.time)
        else:
            with db.transaction():
                if isinstance(item.event, ClockSetBack):
                    editor.note(ClockSetBack(editor.live.settings), at=item.moment.time)
                editor.configure(item.event.settings.continued(options, table), at=item.moment.time)
        yield


def _runs(editor: Editor, stretch: Stretch) -> list[Run]:
    """Transitions keep their senders and their times."""
    arrivals, unused = list(stretch.segment.arrivals()), Episode()
    starts = accumulate((each.size for each in arrivals), initial=0)
    return [
        Run(start, each.sender, unused, editor.live.stamp(each.time), each.fresh)
        for start, each in zip(starts, arrivals, strict=False)
    ]


def _read(
    data: Path, table: str, span: Span, shift: int
) -> Iterator[tuple[Stretch | Landmark, bytes]]:
    """A span with its episodes, in short reads, as the write-ahead log grows while one lasts.

    They agree with each other, as only `prune` and `drop` change the past, and they take our lock.
    """
    after = span.origin.moment
    while after.precedes(span.upto):
        with database.reading(data) as view:
            original, end, items = view.table(table), span.upto, []
            if after.applied + _WINDOW < end.applied:
                end = journal.at_count(original, after.applied + _WINDOW)
                mark = next(journal.landmarks(original, end))
                if isinstance(mark.event, Passes) and mark.moment.applied > end.applied:
                    end = min(mark.moment, span.upto)
            for item in journal.read(original, after, end):
                ended = b""
                if isinstance(item, Stretch):
                    found = episodes.between(original, item.after, item.after + item.segment.size)
                    found["applied"] += shift
                    ended = found.tobytes()
                items.append((item, ended))
        yield from items
        after = end
