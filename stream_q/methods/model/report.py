"""What a solved model shows to people."""

import math
from typing import Any

import numpy as np

from stream_q.core.arrays import Floats
from stream_q.core.bins import Measured
from stream_q.methods.model.experience import Fields
from stream_q.methods.model.solving import Solution

_DIGITS = 3  # of a field's standard deviation


def node_readings(solution: Solution, fields: Fields) -> list[Measured]:
    """Those that have real data beside them."""
    rows = _rounded(solution.readings[solution.policy.anchors], solution, fields)
    return list(dict.fromkeys(map(fields.reading, rows)))


def outlook(solution: Solution, fields: Fields, reading: Floats, best: int) -> dict[str, Any]:
    """How near the real data is, and what should follow the `best` action, unless that is -1."""
    if np.isnan(reading).any():
        return {"distance": None, "expects": None}
    dynamics, space = solution.dynamics, solution.dynamics.space
    point = space.points(reading)
    gap = np.linalg.norm(dynamics.before - point, axis=1).min()
    found: dict[str, Any] = {
        "distance": float(gap) * max(len(space.numbers), 1) ** 0.5,
        "expects": None,
    }
    if best >= 0:
        forecast = dynamics.forecast(point, np.array([best]))
        ending = float(dynamics.ending(forecast.following, np.array([best]))[0])
        reward = (1 - ending) * float(forecast.reward[0]) + ending * float(forecast.final_reward[0])
        following = _rounded(space.readings(forecast.following, reading), solution, fields)[0]
        found["expects"] = {
            "reading": {fields.names[place]: float(following[place]) for place in space.numbers},
            "reward": reward * dynamics.unit,
            "end": ending,
        }
    return found


def _rounded(rows: Floats, solution: Solution, fields: Fields) -> Floats:
    found, spreads = rows.copy(), solution.dynamics.experience.before.std(axis=0)
    for place in np.flatnonzero(fields.are_numbers & (spreads > 0)).tolist():
        decimals = _DIGITS - 1 - math.floor(math.log10(spreads[place]))
        found[:, place] = [round(value, decimals) + 0.0 for value in rows[:, place].tolist()]
    return found
