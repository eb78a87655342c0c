"""What a plan gained, or would have gained, over the baseline on days that really happened.

Each figure is worked out in every plant that the data allows, which gives its doubt.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.ahead import course, outlook, prospect
from stream_q.ahead.course import BASELINE, BOTH, POLICY, Course
from stream_q.ahead.fitting import DRAWS, Fit
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Plant
from stream_q.ahead.schedule import Schedule
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.core import recorded
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast
from stream_q.methods.chain import Steps

Z_SCORE = 1.645
# What no draw from the posterior shows, as shares of the saving and of the baseline's reward.
_OF_SAVING, _OF_BASELINE = 0.25, 0.02
# A fuller tank shows the same draw as a smaller drop, and a device with setpoints has a mind of
# its own. So their surprises do not carry over well from one policy to another.
_OF_UNRULY_BASELINE = 0.1
# Times the largest real day's reward. An average day beyond that is extrapolation.
_PLAUSIBLE_DAY = 2.0
_REPLAYED_DAYS, _REPLANNED_AFTER = 14, 8 * 3600


class Stretch(NamedTuple):
    """Steps that were replayed under one plan."""

    rows: slice
    schedule: Schedule
    is_trusted: bool


class Estimate(NamedTuple):
    savings: Savings
    fault: str | None  # why it must not be shown


class Replay(NamedTuple):
    stretches: list[Stretch]
    estimate: Estimate


def surprises(program: Program, plant: Plant, past: Past, states: Floats) -> Floats:
    weights = plant.through(outlook.as_it_was(program, past), slice(None))
    return plant.surprises(
        states, past.shares(plant.terms.actions), past.flows(plant.flows), weights
    )


def saved(
    program: Program, fit: Fit, found: Schedule, past: Past, policy_steps: Sequence[float]
) -> Steps[Estimate | None]:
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
    savings = _savings(fit.plant, own, gains, float(baseline[0]))
    fault = _divergence(program, found, run) or _implausible_baseline(savings, past, fit.plant)
    return Estimate(savings, fault)


def would_have_saved(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast]
) -> Steps[Estimate]:
    """On the last days."""
    per_day = DAY / fit.plant.every
    rows = slice(max(past.size - round(_REPLAYED_DAYS * per_day), round(per_day)), past.size)
    return (yield from replayed(program, fit, past, forecasts, rows)).estimate


def replayed(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast], whole: slice
) -> Steps[Replay]:
    """Plan and baseline, each alone, with the real disturbances and only what was known then."""
    was, beyond = outlook.as_it_was(program, past), surprises(program, fit.plant, past, fit.states)
    states, totals = np.tile(fit.states[whole.start], (DRAWS + 1, 2, 1)), np.zeros((DRAWS + 1, 2))
    phases, stretches = np.zeros((DRAWS + 1, 2), np.int64), []
    fault = None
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
        fault = fault or _divergence(program, found, run)
        stretches.append(Stretch(rows, found, is_trusted))
    gains = (totals + found.stored(past.times[whole.stop - 1], states)) @ np.where(BOTH, 1, -1)
    savings = _savings(fit.plant, past.only(whole), gains, float(totals[0, BASELINE]))
    fault = fault or _implausible_baseline(savings, past, fit.plant)
    return Replay(stretches, Estimate(savings, fault))


def _divergence(program: Program, schedule: Schedule, run: Course) -> str | None:
    """A model that is right for three hours may still be unstable over days."""
    for place, name in enumerate(program.affects):
        low, high = schedule.lattice.axes[place][[0, -1]]  # of what was seen, and of the rules
        readings = run.states[..., place]
        if not (readings.min() >= low - (high - low) and readings.max() <= high + (high - low)):
            return f"when the model replays the days, {name} goes far beyond any real reading"
    return None


def _implausible_baseline(savings: Savings, past: Past, plant: Plant) -> str | None:
    steps_per_day = round(DAY / plant.every)
    largest_day = np.convolve(np.abs(past.rewards), np.ones(steps_per_day), "valid").max()
    usual_day = abs(savings["baseline"]) / savings["days"]
    if usual_day <= _PLAUSIBLE_DAY * largest_day:
        return None
    return (
        f"the model gives the baseline a reward of size {usual_day:.3g} a day, "
        f"and no real day had over {largest_day:.3g}"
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


def _savings(plant: Plant, past: Past, by_draw: Floats, baseline: float) -> Savings:
    amount, is_unruly = (
        float(np.median(by_draw)),
        plant.has_draws or plant.terms.setpoints is not None,
    )
    share = _OF_UNRULY_BASELINE if is_unruly else _OF_BASELINE
    misfit = _OF_SAVING * abs(amount) + share * abs(baseline)
    doubt = float(np.hypot(Z_SCORE * by_draw.std(), misfit))
    days = float(np.sum(past.after(recorded.TIME) - past.times)) / DAY
    return Savings(
        days=days, amount=amount, low=amount - doubt, high=amount + doubt, baseline=baseline
    )
