"""Learning a plant from its recorded steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_q.ahead import store
from stream_q.ahead.bayes import Posterior, Sums
from stream_q.ahead.data import Data
from stream_q.ahead.form import Form, chosen, posterior
from stream_q.ahead.memory import Memory, Shortfall
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Plant
from stream_q.ahead.terms import CONSTANT, LAGGED, PULL, READING, Group, Pairs
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY, HOUR
from stream_q.methods.chain import Steps

DRAWS = 12
_FLOW_WEIGHT = 0.3  # of a step, as the flows' errors come in spells
_DEMAND_WEIGHT = 0.15
_BY_THE_DAY = [Group.LEVEL, Group.OUTSIDE]
_BELL_CURVE = 6.0  # times the median surprise, within which plain noise stays
_JUMPY = 0.03  # of a reading's range
# By draw: the share of what goes into a store that comes out again. Steps are too coarse to tell.
_ROUND_TRIPS = np.append(0.86, np.linspace(0.78, 0.94, DRAWS))
_FREE_STEP, _STEP_AT_A_WALL = 6.0, 0.75  # as practice: a store's modes show quickly, if at all
_LEAKS = np.append(1, np.geomspace(0.3, 4, DRAWS))  # by draw, times the assumed one


class Fit(NamedTuple):
    plant: Plant
    states: Floats  # before each step, and after the last
    posteriors: list[Posterior]  # by target
    form: Form
    formed_at: float


def fitted(program: Program, past: Past, earlier: Fit | None = None) -> Steps[Fit]:
    """It goes on from an `earlier` fit, and chooses the form anew once in a while."""
    data, now = Data(program, past), float(past.times[-1])
    if data.is_store:
        return (yield from _store(data))
    pairs, flows = data.terms.pairs(), len(data.flow_names)
    lifetime = min((now - past.times[0]) / 4, 2 * DAY)
    is_fresh = (
        earlier
        and earlier.plant.flows == data.flow_names
        and 0 <= now - earlier.formed_at < lifetime
    )
    form, starts = (
        earlier.form if earlier else Form(),
        earlier.posteriors if earlier and is_fresh else [],
    )
    weights = np.zeros(
        (DRAWS + 1, len(data.units), pairs.of_state.max() + 1, data.of_time.shape[1])
    )
    posteriors, misses = list[Posterior](), data.targets.copy()

    def learn(
        targets: range, pairs: Pairs, rows: Floats, white: Floats, weight: float
    ) -> Steps[None]:
        gram, size = weight * white.T @ white, len(pairs.groups)
        yield 20 * rows.size
        for target in targets:
            sums, start = (
                Sums.of(gram, size, size + target, weight * len(rows)),
                starts[target] if starts else None,
            )
            posteriors.append(found := posterior(sums, pairs.groups, start, is_flow=target < flows))
            weights[:, target, pairs.of_state, pairs.of_time] = data.units[target] * _draws(
                found, target
            )
            misses[:, target] -= rows[:, :size] @ found.weights
            yield size**3

    if flows:
        is_own = ~np.isin(pairs.of_state, (PULL, LAGGED, pairs.of_state.max()))
        own = pairs.only(is_own)
        rows = data.rows(form.memory, own)
        yield from learn(range(flows), own, rows, rows, _FLOW_WEIGHT)
        data.expected_drive = data.drive - misses[:, 0] * data.units[0] / data.drive_unit
    is_jumpy = bool(
        earlier and earlier.plant.jumps[0] - data.resolution[0] > _JUMPY * data.terms.spans[0]
    )
    if not is_fresh:
        form = yield from chosen(
            data, pairs.only(~np.isin(pairs.groups, data.needless)), form, is_jumpy=is_jumpy
        )
    # A day's draws say nothing of the next day's.
    has_draws = is_jumpy or isinstance(form.memory, Shortfall)
    pairs = pairs.only(~np.isin(pairs.groups, data.needless + _BY_THE_DAY * has_draws))
    rows, states = data.rows(form.memory, pairs), data.states(form.memory)
    yield from learn(range(flows, len(data.units)), pairs, rows, form.colour.whitened(rows), 1.0)
    if not has_draws and data.terms.setpoints is None:
        _assume_leak(data, weights[:, flows], pairs, rows[:, : len(pairs.groups)].mean(axis=0))
    plant = _plant(
        data, form.memory, weights, (misses * data.units)[:, flows:], has_draws=has_draws
    )
    return Fit(plant, states, posteriors, form, earlier.formed_at if earlier and is_fresh else now)


def brought_to(program: Program, fit: Fit, past: Past) -> Fit:
    """The same plant, with the states of other steps."""
    plant, shares = fit.plant, past.shares(fit.plant.terms.actions)
    readings = np.column_stack(
        [np.append(past.before(n), past.after(n)[-1]) for n in program.affects]
    )
    drive = plant.drive(past.flows(plant.flows), shares)
    return fit._replace(
        states=np.hstack((readings, plant.memory.along(readings[:, 0], drive, plant.every)))
    )


def _store(data: Data) -> Steps[Fit]:
    net, pairs = data.flows @ data.signs, data.terms.pairs()
    to_fill, pairs = (
        store.flow_to_fill(data, net, _ROUND_TRIPS[0]),
        pairs.only(pairs.of_state == CONSTANT),
    )
    demand = net - store.taken(data.rises, to_fill, _ROUND_TRIPS[0] * to_fill)
    features, size = data.of_time[:, pairs.of_time], len(pairs.groups)

    def regressed(target: Floats) -> Floats:
        rows = np.column_stack((features, target / (unit := np.std(target) + 1e-12)))
        sums = Sums.of(_DEMAND_WEIGHT * rows.T @ rows, size, size, _DEMAND_WEIGHT * len(rows))
        found: Floats = unit * _draws(posterior(sums, pairs.groups, None, is_flow=True), 0)
        return found

    usual = regressed(demand)
    yield 20 * features.size
    errors = demand - features @ usual[0]
    weights = np.zeros((DRAWS + 1, 1, 4, data.of_time.shape[1]))
    weights[:, 0, store.DEMAND, pairs.of_time] = usual
    is_daily = pairs.groups <= Group.FINE_DAILY
    days = _days(errors, features[:, is_daily], round(DAY / data.every))
    weights[1:, 0, store.DEMAND, pairs.of_time[is_daily]] += np.resize(days, (DRAWS, days.shape[1]))
    weights[:, 0, store.SPREAD, pairs.of_time] = regressed(np.abs(errors))[0] * (np.pi / 2) ** 0.5
    weights[:, 0, store.TO_FILL, CONSTANT] = to_fill
    weights[:, 0, store.FROM_EMPTYING, CONSTANT] = _ROUND_TRIPS * to_fill
    yield 20 * features.size
    # It has no noise of its own: the demand's spread stands for that.
    plain = _plant(data, Memory(), weights, 0 * errors[:, None], has_draws=False)
    practice = np.where(data.is_free, _FREE_STEP, _STEP_AT_A_WALL) @ data.shares
    plant = store.Store(
        **vars(replace(plain, practice=practice)),
        modes=store.modes_of(data, demand, to_fill, _ROUND_TRIPS[0] * to_fill),
        signs=data.signs,
        fastest=np.array([data.rises.min(), data.rises.max()]),
    )
    return Fit(plant, data.states(plant.memory), [], Form(), -np.inf)


def _days(errors: Floats, features: Floats, per_day: int) -> Floats:
    """The weights of how each of the last days was unusual. A draw then has such a day again, as
    one that is sunny throughout fills a store that single sunny hours would not.
    """
    ends = range(len(errors), min(per_day, len(errors)) - 1, -per_day)[:DRAWS]
    days = (slice(max(end - per_day, 0), end) for end in ends)
    return np.array([np.linalg.lstsq(features[day], errors[day], rcond=0.1)[0] for day in days])


def _plant(
    data: Data, memory: Memory, weights: Floats, errors: Floats, *, has_draws: bool
) -> Plant:
    """`errors` are by step and reading."""
    return Plant(
        terms=data.terms,
        memory=memory,
        every=data.every,
        flows=data.flow_names,
        weights=weights,
        flow_range=np.array([data.flows.min(axis=0), data.flows.max(axis=0)]),
        drive_unit=data.drive_unit,
        walls=data.walls,
        has_draws=has_draws,
        resolution=data.resolution,
        noise=_noise(data, errors, data.resolution),
        jumps=_jumps(np.abs(_totals(errors, data.every, HOUR / 2))),
        practice=data.shares.sum(axis=0),
    )


def _assume_leak(data: Data, weights: Floats, pairs: Pairs, means: Floats) -> None:
    """A reading that is held in a narrow band cannot show how its loss grows with it. So the loss
    that the drive makes up is taken to be in proportion to the reading.
    """
    drive = pairs.only(is_drive := np.isin(pairs.of_state, (LAGGED, pairs.of_state.max())))
    gain = means[is_drive] @ weights[0, drive.of_state, drive.of_time]
    usual, low, span = data.before[:, 0].mean(), data.terms.lows[0], data.terms.spans[0]
    if gain > 0 and usual > 2 * span:
        leaks = _LEAKS * gain / usual
        weights[:, READING, CONSTANT] -= leaks * span
        weights[:, CONSTANT, CONSTANT] += leaks * (usual - low - span / 2)


def _draws(found: Posterior, seed: int) -> Floats:
    """The mean, and then pairs on either side of it."""
    sizes, directions = np.linalg.eigh(found.covariance)
    normals = np.random.default_rng(seed).normal(size=(DRAWS // 2, len(sizes)))
    half = normals * np.sqrt(sizes.clip(0)) @ directions.T
    draws: Floats = found.weights + np.vstack((0 * half[:1], half, -half))
    return draws


def _totals(misses: Floats, every: float, seconds: float) -> Floats:
    steps, running = max(round(seconds / every), 1), misses.cumsum(axis=0)
    totals: Floats = running[steps:] - running[:-steps]
    return totals


def _jumps(surprises: Floats) -> Floats:
    usual, rare = np.quantile(surprises, (0.5, 0.995), axis=0)
    jumps: Floats = np.maximum(rare - _BELL_CURVE * usual, 0)
    return jumps


def _noise(data: Data, misses: Floats, resolution: Floats) -> Floats:
    squares = np.square(_totals(misses, data.every, HOUR))
    steps = len(misses) - len(squares)
    hours = data.outlook.hours[:-steps]
    sums = np.column_stack([np.bincount(hours, each, 24) for each in squares.T])
    variances = (sums + steps * squares.mean(axis=0)) / (
        np.bincount(hours, minlength=24)[:, None] + steps
    )
    noise: Floats = np.sqrt(np.maximum(variances - resolution**2 / 6, variances / 16))
    return noise
