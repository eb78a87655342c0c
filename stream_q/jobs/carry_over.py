"""Learning a controller's table again in its place: after an edit, or with more history."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stream_q.control.program import Program
from stream_q.core.errors import StreamQError
from stream_q.core.settings import Options, Settings
from stream_q.core.signals import Gap, Signal
from stream_q.files import containers
from stream_q.files.entities import EntityHistory
from stream_q.files.logs_in import Log
from stream_q.jobs import hidden, pin
from stream_q.jobs.relearn import Relearning, lesson_of, signals_up_to
from stream_q.store import database, journal, signals
from stream_q.store.database import RETRAIN_LOCK, Database, Stored


class Carried(NamedTuple):
    settings: Settings
    transitions: int
    added: int  # more than the earlier table had
    steps: int
    states: int
    notes: list[str]


def stored_settings(data: Path, table: str) -> Settings | None:
    if not (data / database.FILE).is_file():
        return None
    with database.reading(data, as_stored=True) as db:
        stored = db.find(table)
        return journal.latest_settings(stored) if stored else None


def follow_edits(db: Database, table: str, new: Settings) -> Carried | None:
    """Before a learner opens its tables."""
    with db.transaction():
        stored = db.find(table)
        old = journal.latest_settings(stored) if stored else None
    if not (old and old.control) or lesson_of(old) == lesson_of(new):
        return None
    return _replace(db, table, new, None)


def import_history(
    data: Path,
    table: str,
    logs: Sequence[Log],
    options: Options,
    *,
    skip_bad: bool,
    dry_run: bool = False,
) -> Carried:
    """From Home Assistant's exports. A time that the table has signals of is left as it is."""
    settings = (stored_settings(data, table) or Settings()).updated(options)
    if not settings.control:
        raise StreamQError(
            f"{logs[0].name} is Home Assistant's history, which needs a controller's "
            "--config. See docs/equipment.md."
        )
    program = Program(table, settings)
    with closing(EntityHistory(program)) as history, ExitStack() as stack:
        for log in logs:
            with log.text() as text:
                history.add(text, skip_bad=skip_bad)
        with containers.explained(logs[0].name):
            history.check()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) if dry_run else data
        db = stack.enter_context(database.writing(folder, create=True))
        return _replace(db, table, settings, history)


def _replace(
    db: Database, table: str, settings: Settings, history: EntityHistory | None
) -> Carried:
    with database.holding(db, RETRAIN_LOCK), hidden.building(db):
        with db.transaction():
            earlier = db.table(table) if db.find(table) else None
            head = journal.head(earlier) if earlier else None
        with database.reading(db.folder) as view:
            original = view.find(table)
            past = _merged(original, history)
            first = next(past, None)
            began = min(
                first.time if first else time.time(),
                journal.first(original).time if original else math.inf,
            )
            job = Relearning(db, table, settings, began, original, head)
            if original and head:
                job.from_journal(original, head)
            job.from_signals(chain([first] if first else [], past))
            had = journal.settings_at(original, head) if original and head else None
        added = job.editor.applied - (head.applied if head else 0)
        if history and (
            not job.editor.applied or (not added and had and lesson_of(had) == lesson_of(settings))
        ):
            raise StreamQError(
                "The history gives no new transition, so nothing was changed. A step needs fresh "
                "readings for the bins and the reward, and an output that shows one of the "
                f"actions. It ends with {history.last_values()}."
            )
        with db.transaction():
            job.editor.finish()
            notes = job.all_notes()
            if earlier:
                notes += filter(None, [pin.carry_over(earlier, job.editor.stored)])
                notes.append(f"The table as it was is kept as {hidden.set_aside(earlier)!r}.")
            hidden.reveal(job.editor.stored)
        return Carried(
            settings, job.editor.applied, added, job.steps, job.editor.live.table.states, notes
        )


def _merged(original: Stored | None, history: EntityHistory | None) -> Iterator[Signal]:
    """What the table has, between the older and the newer part of the history."""
    start, end = signals.span(original) if original else (math.inf, math.inf)
    if history:
        yield from (each for each in history.signals() if each.time < start)
    if original:
        yield from signals_up_to(original, journal.head(original))
    for index, each in enumerate(s for s in (history.signals() if history else ()) if s.time > end):
        if not index:
            yield Gap(each.time, "history")
        yield each
