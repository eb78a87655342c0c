"""What a plan gained, or would have gained, over the baseline on days that really happened.

Each figure is worked out in every plant that the data allows, which gives its doubt.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.ahead import course, outlook, prospect
from stream_q.ahead.course import BASELINE, BOTH, POLICY
from stream_q.ahead.fitting import DRAWS, Fit
from stream_q.ahead.memory import SLOW
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Outcome, Plant
from stream_q.ahead.schedule import Schedule
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.core import recorded
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast
from stream_q.methods.chain import Steps

_Z_SCORE = 1.645
# What no draw from the posterior shows, as shares of the saving and of the baseline's reward.
_OF_SAVING, _OF_BASELINE = 0.25, 0.02
# A store meets surprises differently in another mode, and so does a fuller or an emptier tank.
_OF_STORES_SURPRISES, _OF_TANKS_BASELINE = 0.75, 0.1
_APART = 0.03  # of the reading's range
_REPLAYED_DAYS, _REPLANNED_AFTER = 14, 8 * 3600


class Stretch(NamedTuple):
    """Steps that were replayed under one plan."""

    rows: slice
    schedule: Schedule
    is_trusted: bool


class Replay(NamedTuple):
    stretches: list[Stretch]
    savings: Savings


def surprises(program: Program, plant: Plant, past: Past, states: Floats) -> Floats:
    """By step and draw: what happened beyond what it expected, as `Plant.outcomes` takes that."""
    flows, shares = past.flows(plant.flows), past.shares(plant.terms.actions)
    real = np.column_stack((flows, *map(past.after, program.affects)))
    weights = plant.through(outlook.as_it_was(program, past), slice(None))
    outcome = plant.outcomes(states[:-1, None, None], weights, 1)
    by_action = np.concatenate((outcome.flows, outcome.states[..., :SLOW]), axis=-1)[:, :, :, 0]
    expected = np.einsum("sa,asdt->sdt", shares, by_action)
    drive = plant.drive(flows, shares)
    shown, correction = plant.memory.revealed(states, drive, plant.every)
    early = shown - plant.memory.shown(states[:-1], drive, plant.every)
    found = real[:, None] - expected - early[:, None, None] * weights[:, :, -1]
    return np.dstack((found, np.broadcast_to(correction[:, None], found.shape[:2])))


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
    beyond = surprises(program, fit.plant, own, fit.states)
    run = yield from course.run(found, was, states, phases, BOTH[1:], beyond)
    now = found.outlook.times[0]
    left_over = found.stored(now, fit.states[-1]) - found.stored(now, run.states[-1, :, 0])
    baseline = run.rewards[:, :, 0].sum(axis=0)
    gains = own.rewards.sum() + left_over - baseline
    apart = fit.states[1:, 0] - run.states[1:, 0, 0, 0]
    return _savings(program, found, own, fit.states, gains, float(baseline[0]), apart)


def would_have_saved(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast]
) -> Steps[Savings]:
    """On the last days."""
    per_day = DAY / fit.plant.every
    rows = slice(max(past.size - round(_REPLAYED_DAYS * per_day), round(per_day)), past.size)
    return (yield from replayed(program, fit, past, forecasts, rows)).savings


def replayed(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast], whole: slice
) -> Steps[Replay]:
    """Plan and baseline, each alone, with the real disturbances and only what was known then."""
    was, beyond = outlook.as_it_was(program, past), surprises(program, fit.plant, past, fit.states)
    states, totals = np.tile(fit.states[whole.start], (DRAWS + 1, 2, 1)), np.zeros((DRAWS + 1, 2))
    phases, stretches, apart = np.zeros((DRAWS + 1, 2), np.int64), [], np.zeros(past.size)
    for start in range(
        whole.start, whole.stop, length := round(_REPLANNED_AFTER / fit.plant.every)
    ):
        rows, now = slice(start, min(start + length, whole.stop)), float(past.times[start])
        values = {name: float(each) for name, each in was.at(start).items()}
        known = _known_at(program, past, forecasts, now)
        found = yield from prospect.planned(
            program, fit, past.only(slice(start)), now, values, known
        )
        _, is_trusted = yield from prospect.weighed(
            found, states[0, POLICY], int(phases[0, POLICY])
        )
        run = yield from course.run(
            found, was.part(rows), states, phases, BOTH & is_trusted, beyond[rows]
        )
        states, phases, totals = run.states[-1], run.phases, totals + run.rewards.sum(axis=0)
        apart[rows] = run.states[1:, 0, POLICY, 0] - run.states[1:, 0, BASELINE, 0]
        stretches.append(Stretch(rows, found, is_trusted))
    gains = (totals + found.stored(past.times[whole.stop - 1], states)) @ np.where(BOTH, 1, -1)
    own, real = past.only(whole), fit.states[whole.start : whole.stop + 1]
    return Replay(
        stretches,
        _savings(program, found, own, real, gains, float(totals[0, BASELINE]), apart[whole]),
    )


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


def _savings(
    program: Program,
    found: Schedule,
    past: Past,
    states: Floats,
    by_draw: Floats,
    baseline: float,
    apart: Floats,
) -> Savings:
    """`states` are before each step, and after the last. `apart` is how far the policy's first
    reading was from the baseline's after each.
    """
    amount, plant = float(np.median(by_draw)), found.plant
    misfit = _OF_SAVING * abs(amount)
    misfit += (_OF_TANKS_BASELINE if plant.has_draws else _OF_BASELINE) * abs(baseline)
    if plant.is_store:
        differs = np.abs(apart) > _APART * plant.terms.spans[0]
        misfit += _OF_STORES_SURPRISES * differs @ _unexpected(program, found, past, states)
    doubt = float(np.hypot(_Z_SCORE * by_draw.std(), misfit))
    days = float(np.sum(past.after(recorded.TIME) - past.times)) / DAY
    return Savings(
        days=days, amount=amount, low=amount - doubt, high=amount + doubt, baseline=baseline
    )


def _unexpected(program: Program, found: Schedule, past: Past, states: Floats) -> Floats:
    """By step: the size of the reward's surprise."""
    flows, was = past.flows(found.plant.flows), outlook.as_it_was(program, past)
    beyond = surprises(program, found.plant, past, states)[:, 0, : flows.shape[1]]
    real, expected = (
        found.stakes.rewards(states[:-1], Outcome(states[None, 1:], each[None]), was.numbers, 1)[0]
        for each in (flows, flows - beyond)
    )
    sizes: Floats = np.abs(real - expected)
    return sizes
