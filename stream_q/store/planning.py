"""A table's plan or model at any moment. Both come from the journal, so a table can switch."""

import math
import zlib
from functools import partial
from typing import NamedTuple

from stream_q.core.events import Moment, replaces_values
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.plan import Plan
from stream_q.methods.table import Table
from stream_q.store import journal, labels, lineage, pins, replay, snapshots, solutions
from stream_q.store.database import Stored
from stream_q.store.errors import Damaged
from stream_q.store.lineage import Span


class Pinned(NamedTuple):
    pin: pins.Pin
    table: Table


def pinned_at(stored: Stored, applied: float = math.inf) -> Pinned | None:
    """None too if the pin's moment has been pruned since it was taken out."""
    pin = pins.in_force(stored, applied)
    if not pin or pin.moment.applied < journal.first(stored).applied:
        return None
    return Pinned(pin, table_at(stored, pin.moment))


def table_at(stored: Stored, moment: Moment) -> Table:
    """With the values of the method that it had then."""
    follow_method(table := replay.table_at(stored, moment), stored, moment)
    table.method.think(table.visits)
    return table


def follow_method(table: Table, stored: Stored, moment: Moment) -> None:
    settings = journal.settings_at(stored, moment)
    counted = partial(outcomes_at, stored, moment, settings.half_life)
    table.follow(settings, counted, lambda: labels.parse(labels.read(stored)))
    resume(table, stored, moment)


def resume(table: Table, stored: Stored, moment: Moment) -> None:
    if (plan := _slow_plan(table)) and (solution := solutions.before(stored, moment)) is not None:
        plan.start_from(solution)


def keep_solution(stored: Stored, table: Table, *, solve: bool = False) -> None:
    """So that the next query or learner need not solve a large plan from nothing."""
    if plan := _slow_plan(table):
        plan.think(table.visits, math.inf if solve else 0)
        if (solution := plan.solution()) is not None:
            solutions.save(stored, journal.head(stored), solution)


def _slow_plan(table: Table) -> Plan | None:
    method = table.method
    return method if isinstance(method, Plan) and method.is_slow else None


def outcomes_at(stored: Stored, moment: Moment, half_life: float) -> Outcomes:
    spans = lineage.spans(stored, moment)
    outcomes, index, since = _latest_counted(stored, spans, half_life)
    outcomes.half_life = half_life
    for number, (origin, upto) in enumerate(spans[index:]):
        for item in journal.read(stored, origin.moment if number else since, upto):
            if isinstance(item, journal.Stretch):
                outcomes.add(item.segment.batch)
    return outcomes.merge()


def _latest_counted(
    stored: Stored, spans: list[Span], half_life: float
) -> tuple[Outcomes, int, Moment]:
    """Counts to go on from, with their span and their moment."""
    counted = [snapshot for snapshot in snapshots.listed(stored) if snapshot.has_outcomes]
    for index, (origin, upto) in reversed(list(enumerate(spans))):
        for snapshot in counted:
            if snapshot.moment.precedes(origin.moment) or upto.precedes(snapshot.moment):
                continue
            oldest = not index and not origin.moment.precedes(snapshot.moment)
            try:
                outcomes = Outcomes.unpack(snapshots.outcomes(stored, snapshot))
            except zlib.error:
                if oldest:
                    raise Damaged(
                        f"The counts that table {stored.name!r} starts from are damaged"
                    ) from None
                continue
            if oldest or outcomes.half_life == half_life:
                return outcomes, index, snapshot.moment
    moment, event = spans[0].origin
    if not replaces_values(event):
        return Outcomes(len(event.settings.actions)), 0, moment
    table = replay.table_at(stored, moment)
    return Outcomes.believing(table.rule.q, table.visits, half_life), 0, moment
