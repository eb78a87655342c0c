"""Learning from files, with no broker. It is one transaction: all of it happens, or none."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from stream_q.advice import see_rejects
from stream_q.core import limits, traits
from stream_q.core.episodes import Episode, Run, finish_episodes
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.events import ClockSetBack, Start
from stream_q.core.labels import Label, check_name, listing, order, printable
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Options, Settings, for_messages
from stream_q.engine.catalogue import cells_in
from stream_q.engine.live import LiveTable
from stream_q.files.logs_in import DIGEST_LENGTH, Account, Log, Progress, no_progress
from stream_q.files.tables import Export
from stream_q.jobs import fingerprints
from stream_q.jobs import passes as further
from stream_q.jobs.carry_over import stored_settings
from stream_q.jobs.editing import Editor
from stream_q.jobs.passes import Outcome, Repeats
from stream_q.jobs.spool import BatchSpool
from stream_q.methods.model import accuracy
from stream_q.methods.table import Table
from stream_q.store import database, journal, trained, writer
from stream_q.store.commit import Commit
from stream_q.wire.schema import RowSchema


class Trained(TypedDict):
    table: str
    rows: int
    applied: int
    rejected: int
    dropped: int  # rows whose next state is not known
    read: list[Account]
    episodes: int
    states: int
    fields: list[str]  # of a model's readings
    actions: list[Label]
    notes: list[str]
    passes: int
    stable: bool | None


def train(
    data: Path,
    table: str,
    logs: Sequence[Log],
    options: Options,
    *,
    start: Export | None = None,
    passes: Repeats = Repeats(),
    skip_bad: bool = False,
    again: bool = False,
    max_cells: int = limits.CELLS,
    progress: Progress = no_progress,
) -> Trained:
    """Learn from logs into a table, new or not, and report what was done."""
    check_name(table)
    settings = Settings().updated(options := passes.with_method(options))
    with ExitStack() as stack:
        db = stack.enter_context(database.writing(data, create=True))
        scratch = stack.enter_context(tempfile.TemporaryFile(dir=data))
        stack.enter_context(db.transaction())
        stored = db.find(table)
        if stored and start:
            raise UsageError(
                f"--from starts a new table, but {table!r} exists. Use another --table."
            )
        live = LiveTable.open(db.table(table)) if stored else None
        if known := live or start:
            settings = known.settings.continued(options, table)
        if start and settings.interpolates:
            raise UsageError("A model learns from transitions, and cannot start --from values.")
        settings = logs[0].completed(settings) if logs else settings
        states = live.states if live else Numbering(start.states if start else (), settings.states)
        free = max_cells - sum(cells_in(other) for other in db.tables() if other != stored)
        actions = dict(settings.action_numbers)
        had = trained.digests(live.stored, journal.head(live.stored)) if live else {}
        earlier = None if again else fingerprints.among(had)
        spool = BatchSpool(scratch, states, actions, not actions, skip_bad, free, earlier)
        new, repeated = _without_repeats(logs, had, again=again)
        logs = list(new.values())
        whole_files = set() if again else fingerprints.lacking_one(had)
        for log in logs:
            spool.read(log, RowSchema.of(settings), progress, log.lines_with_digest(whole_files))
        has_rows = any(each.fingerprints for each in spool.logs)
        if not has_rows and (logs or not (start or repeated)):
            cause = f" The first bad row: {spool.rejects[0].reason}." if spool.rejects else ""
            cause += "".join(f" {note}" for log in logs if log.dropped for note in log.notes())
            raise StreamQError(f"There are no transitions to learn from.{cause} Check the file.")
        settings = replace(settings, fields=for_messages(settings.fields))
        if spool.discover:
            settings = settings.updated({"actions": sorted(actions, key=order)})
        spool.check_size()
        begin = Start(settings.checked(), has_values=bool(start))
        editor = Editor(live) if live else Editor.create(db, table, begin, states, _imported(start))
        editor.configure(settings)
        _learn(editor, spool, new, progress)
        outcome = further.repeat(editor, spool.rows, passes, progress)
        editor.note_passes(spool.rows, spool.rows * (outcome.passes - 1))
        editor.finish()
        _keep_rejects(editor.live, spool)
        report = _report(editor.live, spool, logs, outcome)
        report["notes"] += [
            f"The table has learned {name} already, so it was left out. --again learns it twice, "
            "and `stream-q retrain` learns it under other settings."
            for name in repeated
        ]
        if start and settings.plans:
            report["notes"].append(
                f"It plans with gamma {settings.gamma}, from the values as a belief."
            )
        elif start:
            report["notes"].append(
                f"It goes on with alpha {settings.alpha} and gamma {settings.gamma}."
            )
        return report


def _without_repeats(
    logs: Sequence[Log], had: Mapping[str, int], *, again: bool
) -> tuple[dict[str, Log], list[str]]:
    """The logs to learn by their digests, and the names of those that would count twice."""
    new, repeated = dict[str, Log](), []
    for number, log in enumerate(logs):
        digest = log.digest()[:DIGEST_LENGTH]
        if digest not in had and digest not in new:
            new[digest] = log
        elif again:
            new[f"{digest}/{len(had) + number}"] = log
        else:
            repeated.append(log.name)
    return new, repeated


def schema_for(
    data: Path, table: str, options: Options, start: Export | None, logs: Sequence[Log]
) -> RowSchema:
    """How `train` would read a log."""
    settings = (stored_settings(data, table) or (start.settings if start else Settings())).updated(
        options
    )
    return RowSchema.of(logs[0].completed(settings) if logs else settings)


def _imported(start: Export | None) -> Table | None:
    if not start:
        return None
    return Table.of({"q": start.q, "visits": start.visits, "seen": np.ones(len(start.q), bool)})


class _Senders:
    """Who sent each kind of a log's rows, and whose episode it belongs to."""

    def __init__(self, log: Log) -> None:
        name, kinds = printable(f"file/{Path(log.name).name[:60]}"), log.traits.kinds()
        senders = [traits.attached(name, kind) for kind in kinds]
        names, examples, self._numbers = np.unique(senders, return_index=True, return_inverse=True)
        self._names = names.tolist()
        column = "source" if log.is_export else traits.STREAM
        by_stream: dict[str | None, Episode] = defaultdict(Episode)
        self._episodes = [by_stream[kinds[each].get(column)] for each in examples]

    def runs(self, kinds: NDArray[np.uint32], time: float) -> list[Run]:
        senders = self._numbers[kinds]
        starts = np.flatnonzero(np.diff(senders, prepend=-1))
        changes = zip(starts.tolist(), senders[starts].tolist(), strict=True)
        return [
            Run(start, self._names[each], self._episodes[each], time) for start, each in changes
        ]


def _learn(editor: Editor, spool: BatchSpool, logs: Mapping[str, Log], progress: Progress) -> None:
    live, began = editor.live, editor.applied
    editor.compiler.expect(spool.rows)
    files = zip(logs.items(), spool.logs, spool.files(live.settings.actions), strict=True)
    for (digest, log), spooled, batches in files:
        senders = _Senders(log)
        for batch, kinds, is_new in batches:
            if not is_new.all():
                # An episode that the earlier log left open goes on from its return so far.
                finish_episodes(batch.only(~is_new), senders.runs(kinds[~is_new], 0.0), 0)
                batch, kinds = batch.only(is_new), kinds[is_new]
            if not batch.size:
                continue
            if live.was_set_back(now := time.time()):
                editor.note(ClockSetBack(live.settings))
            editor.write(live.learn(batch, senders.runs(kinds, live.stamp(now)), editor.compiler))
            editor.snapshot_if_far()
            progress("Learning", editor.applied - began, spool.rows)
        for key in (digest, *(each.key for each in spooled.fingerprints)):
            trained.note(editor.stored, key, editor.applied)


def _keep_rejects(live: LiveTable, spool: BatchSpool) -> None:
    if spool.rejected:
        live.counters["rejected"] += spool.rejected
        table = live.stored.id
        commit = Commit(0.0, counters={table: live.counters}, rejects={table: spool.rejects})
        writer.write(live.stored.db, commit)


def _report(live: LiveTable, spool: BatchSpool, logs: Sequence[Log], outcome: Outcome) -> Trained:
    actions = live.settings.actions
    notes = [note for log in logs for note in log.notes()]
    notes += [
        f"The table has learned {spooled.learned.rows:,} rows of {log.name} already, so those "
        "were left out. --again learns them twice."
        for log, spooled in zip(logs, spool.logs, strict=True)
        if spooled.learned
    ]
    if spool.discover:
        notes.append(
            f"Found {len(actions)} action{'s' * (len(actions) > 1)}: {listing(actions)}. "
            "If there are more, train a new table with --actions, since "
            "untried actions count too."
        )
    if spool.rejected:
        notes.append(f"Skipped {spool.rejected:,} bad rows. {see_rejects(live.name)}")
    notes += filter(None, (live.growth_hint, accuracy.warning(live.figures.accuracy)))
    return Trained(
        table=live.name,
        rows=spool.rows,
        applied=live.tally.applied,
        rejected=spool.rejected,
        dropped=sum(log.dropped for log in logs),
        read=[log.account for log in logs if log.account],
        episodes=live.tally.episodes,
        states=live.table.states,
        fields=[each.field for each in live.settings.bins if live.settings.interpolates],
        actions=list(actions),
        notes=notes,
        passes=outcome.passes,
        stable=outcome.stable,
    )
