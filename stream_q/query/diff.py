"""What differs between two tables, or between two moments of one."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.bins import Measured
from stream_q.core.errors import UsageError
from stream_q.core.labels import Label
from stream_q.core.policy import best_actions
from stream_q.query.table import TableAt, demand_values
from stream_q.store import database, moments


def open_side(data: Path, table: str, name: str) -> TableAt:
    """What one side of `diff` means: MOMENT of `table`, TABLE as it is now, or TABLE@MOMENT."""
    with database.reading(data) as db:
        own, other = db.find(table), db.find(name)
        is_moment = own is not None and (
            name.isdecimal() or name in ("now", moments.PINNED) or name in moments.tags(own)
        )
        if other and not is_moment:
            stored, when = db.table(name), "now"
        else:
            owner, _, when = name.rpartition("@")
            stored = db.table(owner or table)
        return TableAt(stored, moments.resolve(stored, when))


def diff(a: TableAt, b: TableAt, limit: int = 10) -> dict[str, Any]:
    """The states whose best action differs, most visited first, and the largest value changes."""
    if limit < 0:
        raise UsageError("The limit must be at least 0.")
    demand_values(a.settings)
    if not a.is_like(b):
        raise UsageError(
            f"Tables {a.name!r} and {b.name!r} have different bins, or only one is a model, so "
            "their states cannot be compared. Ask both about a reading with `stream-q best`, or "
            "compare their worth with `stream-q evaluate`."
        )
    states = list(dict.fromkeys([*a.states, *b.states]))
    actions = list(dict.fromkeys([*a.actions, *b.actions]))
    readings = list(dict.fromkeys(r for side in (a, b) if side.nodes for r in side.nodes.readings))
    (q_a, visits_a), (q_b, visits_b) = (
        _aligned(side, states, actions, readings) for side in (a, b)
    )
    best_a, best_b = best_actions(q_a, visits_a), best_actions(q_b, visits_b)
    changed = np.flatnonzero(best_a != best_b)
    changed = changed[np.argsort(-(visits_a + visits_b)[changed].sum(axis=1), kind="stable")]
    distance = np.abs(q_b - q_a).ravel()
    moved = np.flatnonzero(distance)
    moved = moved[np.argsort(-distance[moved], kind="stable")]
    named = [*actions, None]
    return {
        "a": {"table": a.name, "applied": a.applied, "pinned": a.is_pinned},
        "b": {"table": b.name, "applied": b.applied, "pinned": b.is_pinned},
        "states": int(np.count_nonzero((best_a >= 0) | (best_b >= 0))),
        "policy_changed": len(changed),
        "policy_changes": [
            {"state": states[row], "from": named[best_a[row]], "to": named[best_b[row]]}
            for row in changed[: limit or None]
        ],
        "values_changed": len(moved),
        "value_changes": [
            {
                "state": states[row],
                "action": actions[column],
                "from": float(q_a[row, column]),
                "to": float(q_b[row, column]),
            }
            for row, column in (divmod(int(cell), len(actions)) for cell in moved[: limit or None])
        ],
    }


def _aligned(
    table: TableAt, states: list[Label], actions: list[Label], readings: list[Measured]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    def places(own: list[Label], every: list[Label]) -> NDArray[np.int64]:
        numbers = {name: number for number, name in enumerate(every)}
        return np.array([numbers[name] for name in own], np.int64)

    shape, columns = (len(states), len(actions)), places(table.actions, actions)
    q, visits = np.zeros(shape), np.zeros(shape, np.int64)
    if found := table.at_readings(readings):  # two models have different nodes
        q[:, columns], visits[:, columns] = found.q, found.visits
    else:
        where = np.ix_(places(table.states, states), columns)
        q[where], visits[where] = table.q, table.visits
    return q, visits
