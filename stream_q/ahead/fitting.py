"""Learning a plant from its recorded steps."""

from typing import NamedTuple

import numpy as np

from stream_q.ahead.bayes import Posterior, Sums
from stream_q.ahead.data import BY_THE_HOUR, Data
from stream_q.ahead.form import Form, chosen, posterior
from stream_q.ahead.memory import Shortfall
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Plant
from stream_q.ahead.terms import CONSTANT, LAGGED, PULL, READING, Group, Pairs
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY, HOUR
from stream_q.methods.chain import Steps

DRAWS = 12
_FLOW_WEIGHT = 0.3  # of a step, as the flows' errors come in spells
_BY_THE_DAY = [Group.LEVEL, Group.OUTSIDE]
_BELL_CURVE = 6.0  # times the median surprise, within which plain noise stays
_JUMPY = 0.03  # of a reading's range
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
        own = pairs.only(is_own & (data.is_store | ~np.isin(pairs.groups, BY_THE_HOUR)))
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
    if not (has_draws or data.is_store):
        _assume_leak(data, weights[:, flows], pairs, rows[:, : len(pairs.groups)].mean(axis=0))
    errors = (misses * data.units)[:, flows:]
    resolution = data.resolution
    plant = Plant(
        terms=data.terms,
        memory=form.memory,
        every=data.every,
        flows=data.flow_names,
        weights=weights,
        flow_range=np.array([data.flows.min(axis=0), data.flows.max(axis=0)]),
        drive_unit=data.drive_unit,
        walls=data.walls,
        is_store=data.is_store,
        has_draws=has_draws,
        resolution=resolution,
        noise=_noise(data, errors, resolution),
        jumps=_jumps(np.abs(_totals(errors, data.every, HOUR / 2))),
        practice=data.shares.sum(axis=0),
    )
    return Fit(plant, states, posteriors, form, earlier.formed_at if earlier and is_fresh else now)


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
    hours = (data.outlook.clock[:-steps] % DAY // HOUR).astype(int)
    sums = np.column_stack([np.bincount(hours, each, 24) for each in squares.T])
    variances = (sums + steps * squares.mean(axis=0)) / (
        np.bincount(hours, minlength=24)[:, None] + steps
    )
    noise: Floats = np.sqrt(np.maximum(variances - resolution**2 / 6, variances / 16))
    return noise
