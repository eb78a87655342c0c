"""Deleting the history before a moment, and with it the states that only that history had."""

from collections.abc import Callable
from pathlib import Path
from typing import NotRequired, TypedDict

from stream_q.ahead import past
from stream_q.control.program import Program
from stream_q.core.errors import StreamQError
from stream_q.core.events import Moment, Passes, Start
from stream_q.core.labels import listing
from stream_q.engine.live import LiveTable
from stream_q.jobs.renumber import forget_unused_states
from stream_q.jobs.upkeep import refresh
from stream_q.store import (
    database,
    entries,
    episodes,
    filing,
    journal,
    labels,
    lineage,
    moments,
    pins,
    planning,
    replay,
    saving,
    signals,
    snapshots,
    solutions,
)
from stream_q.store.database import RETRAIN_LOCK, WRITER_LOCK, Stored
from stream_q.store.entries import Place
from stream_q.store.errors import WriteFailed
from stream_q.store.moments import When

_TRANSITION_BYTES = 30


class Pruned(TypedDict):
    table: str
    transitions: int
    first: int
    kept_from: int
    since: str
    until: str
    about_bytes: int
    pruned: bool
    freed_bytes: int
    why: NotRequired[str]


def prune(data: Path, table: str, before: When, agree: Callable[[Pruned], bool]) -> Pruned:
    """Goes ahead if `agree` accepts the account of what will be lost."""
    # A retrain that is running reads the history.
    with database.writing(data, hold=[WRITER_LOCK, RETRAIN_LOCK], freeing=True) as db:
        with db.transaction():
            size, stored = db.size(), db.table(table)
        moment = _prunable(stored, moments.resolve(stored, before))
        _refuse_protected(stored, moment)
        moment = _prunable(stored, _before_pinned_steps(stored, moment))
        account, cuts = _account(stored, moment), journal.first(stored).precedes(moment)
        if account["transitions"] and not agree(account):
            account["why"] = "you declined"
            return account
        if cuts:
            _make_start(stored, moment)
        db.shrink()  # also what an interrupted prune left
        with db.transaction():
            forget_unused_states(stored)
            solutions.forget(stored)  # whose states had other numbers
            refresh(LiveTable.open(stored))
            db.log.write()
        db.shrink()
        account["pruned"], account["freed_bytes"] = cuts, max(size - db.size(), 0)
        if not cuts:
            account["why"] = "there is no earlier history, or a pin or later passes still need it"
        return account


def _account(stored: Stored, moment: Moment) -> Pruned:
    first = journal.first(stored)
    return Pruned(
        table=stored.name,
        transitions=moment.applied - first.applied,
        first=first.applied,
        kept_from=moment.applied,
        since=moments.iso(first.time),
        until=moments.iso(moment.time),
        about_bytes=(moment.applied - first.applied) * _TRANSITION_BYTES,
        pruned=False,
        freed_bytes=0,
    )


def _prunable(stored: Stored, moment: Moment) -> Moment:
    """The moment, or an earlier one if later passes refer to the transitions before it."""
    for end, event in journal.landmarks(stored, journal.head(stored)):
        if isinstance(event, Passes) and event.origin - event.span < moment.applied < end.applied:
            moment = journal.at_count(stored, event.origin - event.span)
    return moment


def _before_pinned_steps(stored: Stored, moment: Moment) -> Moment:
    """A planning controller fits its pinned model to the weeks before the pin, so those stay."""
    pin, settings = pins.in_force(stored), journal.latest_settings(stored)
    if not (pin and settings.plans_ahead):
        return moment
    wanted = past.most_steps(Program(stored.name, settings))
    needed_from = lineage.start_of_latest(stored, pin.moment, wanted)
    return journal.at_count(stored, needed_from) if needed_from < moment.applied else moment


def _refuse_protected(stored: Stored, moment: Moment) -> None:
    if (pin := pins.in_force(stored)) and pin.moment.precedes(moment):
        raise StreamQError(
            f"The table is pinned at {pin.name}, before that moment. Prune only up to `pinned`, "
            "or take the pin out with `stream-q pin none`."
        )
    if held := [name for name, tagged in moments.tags(stored).items() if tagged.precedes(moment)]:
        raise StreamQError(
            f"Tags protect history before that moment: {listing(held)}. Prune only up to "
            f"{held[0]}, or remove it with the --delete option of `stream-q tag`."
        )


def cut_history(stored: Stored, moment: Moment) -> None:
    """In the caller's transaction, and with the states' numbers as they are."""
    counted = planning.outcomes_at(stored, moment, journal.settings_at(stored, moment).half_life)
    _cut(stored, moment)
    snapshots.keep_outcomes(stored, moment.event, counted)


def _make_start(stored: Stored, moment: Moment) -> None:
    """The counts of what is deleted stay, so that the table can have a plan at any time."""
    db, half_life = stored.db, journal.settings_at(stored, moment).half_life
    counted = planning.outcomes_at(stored, moment, half_life)
    db.checkpoint()
    try:
        with db.transaction():
            _cut(stored, moment)
            snapshots.keep_outcomes(stored, moment.event, counted)
    except WriteFailed:  # on a full disk they need the room that the cut makes
        db.checkpoint()
        with db.transaction():
            _cut(stored, moment)
        db.shrink()
        with db.transaction():
            snapshots.keep_outcomes(stored, moment.event, counted)


def _cut(stored: Stored, moment: Moment) -> None:
    """Make a moment the journal's start. An entry that it falls inside keeps its rest."""
    filing.file(stored)
    table, settings = replay.table_at(stored, moment), journal.settings_at(stored, moment)
    kept = journal.first_after(stored, moment)
    if kept and not kept.kind:
        segment = entries.segment_at(stored, kept.entry)
        rest = segment.cut(moment.applied - (kept.applied - segment.size), segment.size)
        entries.write_segment(stored, kept.entry, kept.applied, rest)
    for snapshot in snapshots.listed(stored):
        if not moment.precedes(snapshot.moment):
            snapshots.delete(stored, snapshot)
    stored.run(
        "DELETE FROM journal WHERE table_id = ? AND entry < ?", kept.entry if kept else entries.TAIL
    )
    # Under the number of the last event, by which later moments know it.
    entries.write_event(stored, moment, Start(settings, has_values=True))
    place = Place(moment.event, moment.applied, moment.time, Start.kind)
    saving.save_whole(stored, place, table, labels.count(stored), pinned=True)
    episodes.drop_before(stored, moment.applied)
    signals.drop_before(stored, moment.applied)
    stored.db.log.write()
