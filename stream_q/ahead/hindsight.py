"""What a plan gains over the baseline: in the day ahead, and on days that really happened.

Each figure is worked out in every plant that the data allows, which gives its doubt.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from stream_q.ahead import course, outlook, schedule
from stream_q.ahead.course import BASELINE, POLICY, Course
from stream_q.ahead.fitting import DRAWS, Fit
from stream_q.ahead.outlook import Outlook
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Outcome
from stream_q.ahead.schedule import Schedule
from stream_q.ahead.terms import SLOW
from stream_q.control.logic import Values
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.core import recorded
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast
from stream_q.methods.chain import Steps
from stream_q.methods.outcomes import Floats

FIRST_SECONDS = 0.98 * DAY  # that a model needs
_SHORTEST_STEP = 600
_HORIZON = 2.5 * DAY
_Z_SCORE = 1.645
# The share of the draws that may gain less, than what share of the baseline's reward. A store's
# model errs by much more than its draws show, since it has seen little of the other modes.
_CAUTION, _STORES_CAUTION = (0.4, 0.0), (0.1, 0.2)
# What no draw shows, as shares of a saving, the baseline's reward, and the reward's surprises.
_MISFITS = (0.15, 0.01, 0.75)
_REPLAYED_DAYS, _REPLANNED_AFTER = 14, 8 * 3600
_PREDICTED_SECONDS = 3 * 3600
BOTH = np.array([True, False])  # whether `POLICY` and `BASELINE` follow the plan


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


def weighed(found: Schedule, state: Floats, phase: int) -> Steps[tuple[Course, bool]]:
    """The next day under the plan and the baseline, and whether the gain exceeds its doubt."""
    count = min(round(DAY / (found.steps * found.plant.every)), len(found.outlook.times) - 1)
    states, phases = np.tile(state, (DRAWS + 1, 2, 1)), np.full((DRAWS + 1, 2), phase)
    day = yield from course.run(found, found.outlook.part(slice(count)), states, phases, BOTH)
    nodes, shares = found.lattice.around(day.states[1:])
    breaches = (found.breaches[np.arange(count)[:, None, None], nodes] * shares).sum(axis=(0, 1))
    totals = day.rewards.sum(axis=0) - breaches + found.value(count, day.states[-1])
    gains = totals[:, POLICY] - totals[:, BASELINE]
    unlucky, least = _STORES_CAUTION if found.plant.is_store else _CAUTION
    return day, bool(
        np.quantile(gains, unlucky) > least * np.abs(day.rewards[:, 0, BASELINE]).sum()
    )


def surprises(program: Program, fit: Fit, past: Past) -> Floats:
    """By step, draw and target: what happened beyond what each draw expected."""
    plant = fit.plant
    changes = [past.after(name) - past.before(name) for name in program.affects]
    real = np.column_stack((past.flows(plant.flows), *changes))
    weights, shares = (
        plant.through(outlook.as_it_was(program, past), slice(None)),
        past.shares(plant.terms.actions),
    )
    expected = plant.targets(fit.states[:-1, None, None], shares[:, None, None], weights)[:, :, 0]
    found: Floats = real[:, None] - expected
    return found


def saved(
    program: Program, fit: Fit, found: Schedule, past: Past, policy_steps: Sequence[float]
) -> Steps[Savings | None]:
    """Over the policy's latest unbroken turn, against the baseline on the same days."""
    is_policys = np.isin(past.after(recorded.TIME), policy_steps)
    others = np.flatnonzero(
        np.convolve(~is_policys, np.ones(gap := max(round(DAY / 8 / fit.plant.every), 1)))[
            : past.size
        ]
        >= gap
    )
    first = int(others[-1]) + 1 if len(others) else 0
    if (past.size - first) * fit.plant.every < DAY / 2:
        return None
    own, fit = past.only(slice(first, None)), fit._replace(states=fit.states[first:])
    states, phases = (
        np.tile(fit.states[0], (DRAWS + 1, 1, 1)),
        np.full((DRAWS + 1, 1), found.timers.firsts[found.stakes.safe]),
    )
    was = outlook.as_it_was(program, own)
    beyond = surprises(program, fit, own)
    run = yield from course.run(found, was, states, phases, BOTH[1:], beyond)
    left_over = stored(found, fit.states[-1]) - stored(found, run.states[-1, :, 0])
    baseline = run.rewards[:, :, 0].sum(axis=0)
    return _savings(
        own.rewards.sum() + left_over - baseline,
        float(baseline[0]),
        _unexplained(found, fit, own, was, beyond),
        own,
    )


def would_have_saved(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast]
) -> Steps[Savings]:
    """On the last days, with their real disturbances, and knowing only what was known then."""
    every = fit.plant.every
    first = max(past.size - round(_REPLAYED_DAYS * DAY / every), round(DAY / every))
    was, beyond = outlook.as_it_was(program, past), surprises(program, fit, past)
    states, totals = np.tile(fit.states[first], (DRAWS + 1, 2, 1)), np.zeros((DRAWS + 1, 2))
    phases = np.zeros((DRAWS + 1, 2), np.int64)
    for start in range(first, past.size, length := round(_REPLANNED_AFTER / every)):
        rows, now = slice(start, start + length), float(past.times[start])
        values = {name: float(each) for name, each in was.at(start).items()}
        known = _known_at(program, past, forecasts, now)
        found = yield from planned(program, fit, past.only(slice(start)), now, values, known)
        _, is_trusted = yield from weighed(found, states[0, POLICY], int(phases[0, POLICY]))
        run = yield from course.run(
            found, was.part(rows), states, phases, BOTH & is_trusted, beyond[rows]
        )
        states, phases, totals = run.states[-1], run.phases, totals + run.rewards.sum(axis=0)
    gains = (totals + stored(found, states)) @ np.where(BOTH, 1, -1)
    own, later = past.only(rows := slice(first, None)), fit._replace(states=fit.states[first:])
    unexplained = _unexplained(found, later, own, was.part(rows), beyond[rows])
    return _savings(gains, float(totals[0, BASELINE]), unexplained, own)


def _known_at(
    program: Program, past: Past, forecasts: Sequence[Forecast], now: float
) -> dict[str, Forecast]:
    """A history has no forecasts. Then the next twelve hours are taken to have been known."""
    known = {each.input: each for each in forecasts if each.time <= now}
    soon = past.only((past.times >= now) & (past.times < now + DAY / 2))
    edges = (*soon.times.tolist(), float(soon.after(recorded.TIME)[-1]))
    for name, source in program.inputs.items():
        if source.forecast and name not in known:
            known[name] = Forecast(now, name, edges, tuple(soon.before(name) / (source.scale or 1)))
    return known


def prediction_errors(program: Program, fit: Fit, later: Past) -> tuple[Floats, Floats]:
    """For each reading, three hours ahead under the real actions, on steps that `fit` has not
    seen: its usual error, and that of expecting no change.
    """
    plant, shares = fit.plant, later.shares(fit.plant.terms.actions)
    real = np.column_stack([later.after(name) for name in program.affects])
    flows = later.flows(plant.flows)
    known = [fit.states[-1]]
    for readings, drive in zip(real, plant.drive(flows, shares), strict=True):
        known.append(plant.moved(known[-1], readings, drive, 1))
    ahead = min(max(round(_PREDICTED_SECONDS / plant.every), 1), later.size)
    count, weights = later.size - ahead + 1, plant.through(outlook.as_it_was(program, later))[:, 0]
    states = starts = np.array(known[:count])
    for rows in (slice(step, step + count) for step in range(ahead)):
        found = plant.targets(states[:, None], shares[rows, None], weights[rows])[:, 0]
        own, changes = found[:, : len(plant.flows)], found[:, len(plant.flows) :]
        readings = (states[:, :SLOW] + changes).clip(*plant.walls)
        states = plant.moved(states, readings, plant.drive(own, shares[rows]), 1)
    errors = (
        np.sqrt(np.square(each[:, :SLOW] - real[ahead - 1 :]).mean(axis=0))
        for each in (states, starts)
    )
    return next(errors), next(errors)


def stored(found: Schedule, states: Floats) -> Floats:
    """What these states are worth at the plan's start, such as for the heat that they hold."""
    values = found.value(0, states.reshape(-1, states.shape[-1]))
    return values.reshape(states.shape[:-1]).astype(float)


def _unexplained(found: Schedule, fit: Fit, past: Past, was: Outlook, beyond: Floats) -> float:
    """How much of these steps' rewards the model did not expect."""
    flows = past.flows(fit.plant.flows)
    outcomes = (
        Outcome(fit.states[None, 1:], each[None])
        for each in (flows, flows - beyond[:, 0, : flows.shape[1]])
    )
    real, expected = (
        found.stakes.rewards(fit.states[:-1], each, was.numbers, 1)[0] for each in outcomes
    )
    return float(np.abs(real - expected).sum())


def _savings(by_draw: Floats, baseline: float, unexplained: float, past: Past) -> Savings:
    amount = float(np.median(by_draw))
    misfit = np.dot(_MISFITS, (abs(amount), abs(baseline), unexplained))
    doubt = float(np.hypot(_Z_SCORE * by_draw.std(), misfit))
    days = float(np.sum(past.after(recorded.TIME) - past.times)) / DAY
    return Savings(
        days=days, amount=amount, low=amount - doubt, high=amount + doubt, baseline=baseline
    )
