"""A table's figures, which are stored so that listing every table rebuilds none."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from stream_q.core.events import Moment
from stream_q.core.settings import Settings
from stream_q.core.transitions import Batch
from stream_q.methods import health
from stream_q.methods.model.accuracy import Accuracy
from stream_q.methods.table import Table
from stream_q.store import drifting, entries, episodes, journal, labels, lineage, planning
from stream_q.store.commit import TALLY, Tally
from stream_q.store.database import Database, Stored, parse_counters
from stream_q.store.replay import Replay

RECENT_EPISODES, RECENT_STEPS = 100, 1000


class Figures(NamedTuple):
    """Those that take a table in memory, or its episodes, to work out."""

    applied: int = 0  # the moment that they are of
    event: int = 0
    evidence: int = 0
    avg_reward: float | None = None
    avg_steps: float | None = None
    td_error: float | None = None
    policy_change: float | None = None
    coverage: float | None = None
    drift_within: int | None = None
    drift_in: str | None = None
    avg_step_reward: float | None = None  # only where no episode has ended
    accuracy: tuple[Accuracy, ...] = ()
    has_fractions: bool = False  # in a state, where that may be the reason for many


class Summary(NamedTuple):
    stored: Stored
    first: Moment
    settings: Settings
    counters: dict[str, int]
    tally: Tally
    figures: Figures


def work_out(
    stored: Stored, moment: Moment, table: Table, settings: Settings, earlier: Figures | None = None
) -> Figures:
    """`earlier` figures spare the search for drift, if little has happened since."""
    recent = episodes.between(
        stored, journal.first(stored).applied, moment.applied, RECENT_EPISODES
    )
    means = [float(recent[key].mean()) if len(recent) else None for key in ("reward", "steps")]
    drift: tuple[int | None, str | None]
    if earlier and (drifting.checkpoint(earlier.applied), earlier.event) == (
        drifting.checkpoint(moment.applied),
        moment.event,
    ):
        drift = earlier.drift_within, earlier.drift_in
    else:
        drift = drifting.look(stored, moment, settings) or (None, None)
    moved = health.movement(table, settings)
    return Figures(
        *moment[:2],
        table.evidence,
        means[0],
        means[1],
        *moved,
        None if settings.interpolates else health.coverage(table),
        *drift,
        None if len(recent) else step_reward(stored, moment.applied),
        table.method.accuracy,
        health.may_lack_bins(table.states, table.evidence, settings)
        and health.has_fractions(labels.latest(stored)),
    )


def step_reward(stored: Stored, applied: int, count: int = RECENT_STEPS) -> float | None:
    """The mean reward of so many transitions up to a count."""
    start = max(applied - count, journal.first(stored).applied)
    if start >= applied:
        return None
    return float(Batch.join(list(lineage.batches(stored, start, applied))).records["reward"].mean())


def save(stored: Stored, figures: Figures) -> None:
    stored.run("UPDATE tables SET figures = ?2 WHERE id = ?1", json.dumps(figures._asdict()))


def load(stored: Stored) -> Figures:
    (text,) = stored.run("SELECT figures FROM tables WHERE id = ?").fetchone()
    return _parsed(text) if text else Figures(event=-1)


def _parsed(text: str) -> Figures:
    found = Figures(**json.loads(text))
    return found._replace(accuracy=tuple(Accuracy(*each) for each in found.accuracy))


def tally_at(stored: Stored, moment: Moment, table: Table) -> Tally:
    last = journal.at_count(stored, moment.applied).time if moment.applied else 0.0
    finished = episodes.count(stored, moment.applied)
    return Tally(moment.applied, finished, table.states, labels.count(stored), last)


def summary(stored: Stored, moment: Moment) -> Summary:
    """Exact, for one table at any moment."""
    settings, table = journal.settings_at(stored, moment), Replay(stored, moment, trail=True).table
    if settings.interpolates:
        planning.follow_method(table, stored, moment)
        table.method.assess()
    figures, tally = work_out(stored, moment, table, settings), tally_at(stored, moment, table)
    return Summary(stored, journal.first(stored), settings, stored.counters(), tally, figures)


def summaries(db: Database) -> Iterator[Summary]:
    """Every table by name, from what is stored. A busy learner's `figures` can be behind."""
    events = "FROM journal INDEXED BY journal_events WHERE event IS NOT NULL GROUP BY table_id"
    starts = db.sql.execute(f"SELECT table_id, applied, min(entry), time {events}")
    firsts = {row[0]: Moment(*row[1:]) for row in starts}
    bodies = {
        row[0]: row[1] for row in db.sql.execute(f"SELECT table_id, body, max(entry) {events}")
    }
    query = (
        "SELECT id, name, counters, tally, figures FROM tables WHERE name IS NOT NULL ORDER BY name"
    )
    for number, name, counters, packed, text in db.sql.execute(query):
        stored = Stored(db, number, name)
        tail = db.log.tails.get(number)
        tally = tail.tally if tail else Tally(*TALLY.unpack(packed))
        settings, _ = entries.parse_event(bodies[number])
        figures = _parsed(text) if text else Figures()
        yield Summary(stored, firsts[number], settings, parse_counters(counters), tally, figures)
