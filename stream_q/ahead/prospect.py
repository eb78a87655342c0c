"""A plan for the days ahead, and whether it gains more than its doubt."""

import math
from collections.abc import Mapping

import numpy as np

from stream_q.ahead import course, outlook, schedule
from stream_q.ahead.course import BASELINE, BOTH, POLICY, Course
from stream_q.ahead.fitting import DRAWS, Fit
from stream_q.ahead.past import Past
from stream_q.ahead.schedule import Schedule
from stream_q.control.logic import Values
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast
from stream_q.methods.chain import Steps

_SHORTEST_STEP = 600
_HORIZON = 2.5 * DAY


def planned(
    program: Program,
    fit: Fit,
    past: Past,
    now: float,
    values: Values,
    forecasts: Mapping[str, Forecast],
) -> Steps[Schedule]:
    every = fit.plant.every
    steps = math.ceil(_SHORTEST_STEP / every)
    start = program.step_end(now + every / 2) - every
    times = start + steps * every * np.arange(round(_HORIZON / (steps * every)))
    expected = outlook.expected(program, past, times, values, forecasts)
    yield 500 * past.size
    return (yield from schedule.solved(program, fit, expected, steps))


def weighed(
    found: Schedule, state: Floats, phase: int, lost: float = 0.0
) -> Steps[tuple[Course, bool]]:
    """The next day under the plan and the baseline, and whether the gain exceeds its doubt."""
    count = min(round(DAY / (found.steps * found.plant.every)), len(found.outlook.times) - 1)
    states, phases = np.tile(state, (DRAWS + 1, 2, 1)), np.full((DRAWS + 1, 2), phase)
    day = yield from course.run(found, found.outlook.part(slice(count)), states, phases, BOTH)
    nodes, shares = found.lattice.around(day.states[1:])
    breaches = (found.breaches[np.arange(count)[:, None, None], nodes] * shares).sum(axis=(0, 1))
    totals = day.rewards.sum(axis=0) - breaches + found.value(count, day.states[-1])
    gains = totals[:, POLICY] - totals[:, BASELINE]
    unlucky, least, repaid = found.plant.caution
    usual = np.abs(day.rewards[:, 0, BASELINE]).sum()
    return day, bool(np.quantile(gains, unlucky) >= least * usual + repaid * lost)
