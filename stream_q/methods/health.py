"""Whether a table is learning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.core.labels import Label
from stream_q.core.policy import best_actions, tried
from stream_q.core.settings import Settings
from stream_q.methods.q_learning import rates
from stream_q.methods.table import Table
from stream_q.methods.trail import earlier_equals, neighbours

_EARLY, _SURE = 25, 200  # transitions


class Movement(NamedTuple):
    """What the transitions on a table's trail did to it."""

    td_error: float | None = None
    policy_change: float | None = None


def movement(table: Table, settings: Settings) -> Movement:
    steps, rule = table.rule.trail.steps, table.rule
    if not len(steps) or settings.plans:
        return Movement()
    cells, before = steps["cell"], steps["before"]
    after, (earlier, later) = rule.q.take(cells), neighbours(cells)
    after[earlier] = before[later]
    updates = rule.updates(cells, table.visits) - 1 - earlier_equals(cells[::-1])[::-1]
    error = np.mean(np.abs(after - before) / rates(updates, settings))

    rows, places = np.unique(cells // table.width, return_inverse=True)
    q, visits = rule.q[rows], table.visits[rows]
    policy, own = best_actions(q, visits), places * table.width + cells % table.width
    q.put(own[::-1], before[::-1])
    np.subtract.at(visits.reshape(-1), own, 1)
    return Movement(float(error), float(np.mean(policy != best_actions(q, visits))))


def coverage(table: Table) -> float | None:
    """The share of actions tried. A terminal state has none to try, so it does not count."""
    known = tried(table.rule.q, table.visits)
    acted = np.count_nonzero(known.any(axis=1))
    return float(np.count_nonzero(known) / (acted * table.width)) if acted else None


def may_lack_bins(states: int, evidence: int, settings: Settings) -> bool:
    is_growing = evidence >= _EARLY and states >= 0.9 * evidence
    return is_growing and not (settings.bins or settings.states)


def has_fractions(states: Sequence[Label]) -> bool:
    return any(float in map(type, each if isinstance(each, tuple) else [each]) for each in states)


def growth_hint(
    states: int, evidence: int, settings: Settings, *, of_fractions: bool
) -> str | None:
    """Advice for a table whose states hardly ever repeat, which cannot learn."""
    if not may_lack_bins(states, evidence, settings) or (evidence < _SURE and not of_fractions):
        return None
    return (
        f"{evidence:,} transitions made {states:,} states, so hardly any state repeats. If states "
        "are sensor readings, use --method model, which needs no bins (see docs/readings.md)."
    )
