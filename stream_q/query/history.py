"""How one state's values moved, and which transitions changed its best action."""

import sys
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_q.core.errors import UsageError
from stream_q.core.events import Moment, Passes, Rollback
from stream_q.core.labels import Label
from stream_q.core.policy import tried
from stream_q.core.settings import FIELDS
from stream_q.core.transitions import to_transitions
from stream_q.methods.protocol import Situation
from stream_q.methods.table import Table
from stream_q.query.table import find_state
from stream_q.store import database, journal, labels, lineage, moments
from stream_q.store.database import Stored
from stream_q.store.moments import When
from stream_q.store.planning import table_at

_POINTS = 200
_MODEL_PARTS = (16, 4, 2)
_SAMPLES, _SAMPLED_TRANSITIONS = 40, 5_000_000  # of a plan's history; and to count for all of them


class _Point(NamedTuple):
    applied: int
    q: list[float]
    tried: list[int]  # the places in `q` that are values, and no mere zeros


class _Trace:
    """Follows one row, keeping an even sample of its values and its latest changes of mind."""

    def __init__(self, width: int, limit: int) -> None:
        self.q = [0.0] * width
        self.tried: list[int] = []
        self.best: int | None = None
        self.known = False
        self.updates = self.change_count = 0
        self.points: list[_Point] = []
        self.changes: deque[tuple[Moment | int, int | None, int | None, str]] = deque(
            maxlen=min(limit, sys.maxsize)
        )
        self._stride = 1

    def point(self, applied: int) -> _Point:
        return _Point(applied, self.q.copy(), self.tried)

    def update(self, applied: int, action: int, value: float) -> None:
        self.q[action] = value
        if action not in self.tried:
            self.tried = sorted([*self.tried, action])
        if self.updates % self._stride == 0:
            self.points.append(self.point(applied))
            if len(self.points) > _POINTS:
                self.points, self._stride = self.points[::2], 2 * self._stride
        self.updates += 1
        self._rank(applied, "transition")

    def jump(self, table: Table, moment: Moment, situation: Situation, cause: str) -> None:
        self.q, visits = table.method.evidence(situation, table.visits)
        self.tried = np.flatnonzero(tried(np.array(self.q), np.array(visits))).tolist()
        self.known = any(visits) if situation.state is None else bool(table.seen[situation.state])
        self.points.append(self.point(moment.applied))
        self._rank(moment, cause)

    def _rank(self, when: Moment | int, cause: str) -> None:
        best = max(self.tried, key=self.q.__getitem__, default=None)
        if best != self.best:
            self.changes.append((when, self.best, best, cause))
            self.change_count += 1
            self.best = best


def history(
    data: Path | str, table: str, state: object, at: When = None, limit: int = 20
) -> dict[str, Any]:
    """A sample of the state's values over time, and the last `limit` changes of its best action."""
    if limit < 1:
        raise UsageError("The limit must be at least 1.")
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        settings = journal.settings_at(stored, moment)
        lines = labels.read(stored)
        key, situation = find_state(lines, state, settings)
        trace = _Trace(len(settings.actions), limit)
        planned = any(mark.event.settings.plans for mark in journal.landmarks(stored, moment))
        if situation.reading:
            _fit_some(stored, moment, situation, trace)
        elif situation.state is not None:
            (_sample if planned else _follow)(stored, moment, situation.state, trace)
        if trace.points and trace.points[-1] != trace.point(moment.applied):
            trace.points.append(trace.point(moment.applied))
        states = labels.parse(lines) if trace.changes else []
        return {
            "state": key,
            "known": trace.known,
            "actions": list(settings.actions),
            "updates": trace.updates,
            "values": [point._asdict() for point in trace.points],
            "change_count": trace.change_count,
            "changes": [_change(stored, states, settings.actions, *c) for c in trace.changes],
        }


def _follow(stored: Stored, upto: Moment, number: int, trace: _Trace) -> None:
    first = journal.first(stored)
    trace.jump(table_at(stored, first), first, Situation(number), "start")
    for item in journal.read(stored, first, upto):
        if isinstance(item, journal.Stretch):
            records = item.segment.batch.records
            found = np.flatnonzero(records["state"] == number)
            trace.known = trace.known or len(found) > 0 or number in records["next_state"]
            columns = (item.after + found + 1, records["action"][found], item.segment.values[found])
            for update in zip(*(column.tolist() for column in columns), strict=True):
                trace.update(*update)
        elif isinstance(item.event, Rollback | Passes):
            trace.jump(
                table_at(stored, item.moment), item.moment, Situation(number), item.event.kind
            )


def _sample(stored: Stored, upto: Moment, number: int, trace: _Trace) -> None:
    """Any transition can move a plan's values, and each moment takes a solve, so it shows some."""
    first, counts = journal.first(stored), []
    for item in journal.read(stored, first, upto):
        if isinstance(item, journal.Stretch):
            counts.append(
                item.after + 1 + np.flatnonzero(item.segment.batch.records["state"] == number)
            )
    own = np.concatenate([np.empty(0, np.int64), *counts])
    trace.updates, length = len(own), upto.applied - first.applied
    most = min(max(_SAMPLED_TRANSITIONS // (length + 1), 2), _SAMPLES)
    # Its own first transitions matter the most, and then the steady course of the whole.
    early = own[np.geomspace(1, len(own), most // 2).astype(int) - 1] if len(own) else own
    evenly = np.linspace(first.applied, upto.applied, most // 2, endpoint=False).astype(int)
    earlier = (journal.at_count(stored, count) for count in np.union1d(early, evenly).tolist())
    for moment in [*(each for each in earlier if each.precedes(upto)), upto]:
        trace.jump(
            table_at(stored, moment),
            moment,
            Situation(number),
            journal.settings_at(stored, moment).method,
        )


def _fit_some(stored: Stored, upto: Moment, situation: Situation, trace: _Trace) -> None:
    """Each moment of a model takes a fit, so it shows only a few."""
    first = journal.first(stored).applied
    counts = {first + (upto.applied - first) // part for part in _MODEL_PARTS}
    earlier = (journal.at_count(stored, count) for count in sorted(counts))
    for moment in [*(each for each in earlier if each.precedes(upto)), upto]:
        method = journal.settings_at(stored, moment).method
        trace.jump(table_at(stored, moment), moment, situation, method)


def _change(
    stored: Stored,
    states: list[Label],
    actions: tuple[Label, ...],
    when: Moment | int,
    old: int | None,
    new: int | None,
    cause: str,
) -> dict[str, Any]:
    moment = when if isinstance(when, Moment) else journal.at_count(stored, when)
    applied, transition = moment.applied, None
    if cause == "transition":
        batch = next(lineage.batches(stored, applied - 1, applied))
        transition = dict(zip(FIELDS, to_transitions(batch, states, actions)[0], strict=False))
    return {
        "applied": applied,
        "time": moments.iso(moment.time),
        "from": None if old is None else actions[old],
        "to": None if new is None else actions[new],
        "cause": cause,
        "transition": transition,
    }
