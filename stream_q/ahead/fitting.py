"""Learning a plant from its recorded steps."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from stream_q.ahead import bayes, outlook
from stream_q.ahead.bayes import Posterior, Sums
from stream_q.ahead.memory import Averages, Memory, Shortfall, accumulated
from stream_q.ahead.past import Past
from stream_q.ahead.plant import Plant
from stream_q.ahead.terms import OF_MEMORY, Group, Pairs, Terms
from stream_q.control.program import Program
from stream_q.core.kinds import DAY
from stream_q.methods.chain import Steps
from stream_q.methods.outcomes import Floats, Integers

DRAWS = 12
_HOUR = 3600
_HOURS = {"lag": (0.1, 0.2, 0.5, 1.5, 4), "slow": (2, 5, 10, 20, 40)}
_USUAL = Averages(10 * _HOUR, 0.2 * _HOUR)
# The log evidence of each step that another needs. A short one would never be put to the test.
_SLOW_DOUBT = 0.1
_ROUNDINGS, _SPELLS = (0.0, 0.3, 0.55, 0.75, 0.88, 0.95), (0.0, 0.6, 0.9)
_LEAK = 1e-5  # the widest prior: use that the model cannot see would otherwise pass for a leak
_MAIN_PRIOR, _FIRST_PRIOR = 100.0, 0.01
_FLOW_WEIGHT = 0.3  # of a step, as the flows' errors come in spells
_CAUSED = 0.5  # of an input's variance that the actions must explain, for it to be a flow
_PILED = 0.03  # of the steps, at a reading's extreme, make that a wall
_BY_THE_HOUR = (Group.ACTION_DAILY, Group.CURVE_DAILY)
_BELL_CURVE = 6.0  # times the median surprise, within which plain noise stays
_BY_THE_DAY = [Group.LEVEL, Group.OUTSIDE]
_ROUNDS, _FURTHER_ROUNDS = 12, 2


class Colour(NamedTuple):
    """How the errors of a reading's changes hang together, as ARMA(1, 1).

    A sensor's rounding is undone by its next readings, and a disturbance lasts for a spell. Unless
    both are filtered out, a controller's own reactions to them pass for the plant's behaviour.
    """

    rounding: float = 0.55
    spell: float = 0.6

    def whitened(self, rows: Floats) -> Floats:
        news = rows.copy()
        news[1:] -= self.spell * rows[:-1]
        return accumulated(news, np.float64(self.rounding))


# Rare large jumps, such as draws from a tank, mislead the evidence. Sums over hours still give the
# balance between what goes in and what goes out.
_LONG_RUN, _JUMPY = Colour(0.95, 0.0), 0.03


class Form(NamedTuple):
    memory: Memory = _USUAL
    colour: Colour = Colour()


class Fit(NamedTuple):
    plant: Plant
    states: Floats  # before each step, and after the last
    posteriors: list[Posterior]  # by target
    form: Form
    formed_at: float


class _Data:
    def __init__(self, program: Program, past: Past) -> None:
        self.past, self.every = past, program.control.every or 0.0
        self.shares, self.outlook = (
            past.shares(len(program.settings.actions)),
            outlook.as_it_was(program, past),
        )
        self.before, self.after = (
            np.column_stack(list(map(side, program.affects))) for side in (past.before, past.after)
        )
        self.rises = (self.after - self.before)[:, 0]
        self.flow_names = [name for name in _reward_quantities(program) if self._is_caused(name)]
        self.flows = past.flows(self.flow_names)
        self.drive_unit = float(np.abs(self.flows[:, :1]).max(initial=0.0)) or 1.0
        numbers = np.linspace(0, 1, self.shares.shape[1])
        self.drive = (
            self.flows[:, 0] / self.drive_unit if self.flow_names else self.shares @ numbers
        )
        # A meter also reacts to a step's own disturbance, which must not pass for its effect.
        self.expected_drive = self.drive
        self.resolution = np.array(
            [np.diff(np.unique(each)).min(initial=np.ptp(each) or 1.0) for each in self.before.T]
        )
        self.walls = _walls(self.after, self.resolution)
        self.terms = _terms(program, self)
        has_modes = self.terms.actions > 2 and self.terms.setpoints is None
        self.is_store = has_modes or bool(np.isfinite(self.walls).any())
        self.of_time = self.terms.of_time(self.outlook)
        targets = np.hstack((self.flows, self.after - self.before))
        self.units = np.sqrt(np.mean(targets**2, axis=0)) + 1e-12
        self.targets = targets / self.units

    @property
    def needless(self) -> list[Group]:
        """For the readings' changes. Freedom that a plant has no use for only adds doubt."""
        if self.is_store:
            return []
        is_switch = self.terms.actions == 2
        return [
            *_BY_THE_HOUR,
            Group.CURVE,
            *([Group.ACTION, Group.EFFICIENCY] if is_switch else []),
        ]

    def _is_caused(self, name: str) -> bool:
        if name.startswith(("delta(", "sum(")):
            return True
        values = np.nan_to_num(self.past.after(name))
        hours = np.eye(24)[(self.outlook.clock % DAY // _HOUR).astype(int)]
        misses = [
            np.var(values - x @ np.linalg.lstsq(x, values)[0])
            for x in (hours, np.hstack((hours, self.shares)))
        ]
        return bool(misses[1] < (1 - _CAUSED) * misses[0] - 1e-9 * np.var(values))

    def shortfall(self) -> Shortfall | None:
        if self.terms.actions > 2:
            return None
        return Shortfall.of(self.rises, self.drive, self.every, self.resolution[0])

    def states(self, memory: Memory) -> Floats:
        """Before each step, and after the last."""
        readings = np.vstack((self.before, self.after[-1:]))
        return np.hstack((readings, memory.along(readings[:, 0], self.drive, self.every)))

    def rows(self, memory: Memory, pairs: Pairs) -> Floats:
        """The features, and after them the targets."""
        states = self.states(memory)[:-1]
        shown = memory.shown(states, self.expected_drive, self.every)
        if isinstance(memory, Shortfall):  # afterwards it is plain to see when the drive showed
            shown = self.drive * memory.is_made_up(self.rises, self.every)
        of_state = np.column_stack((self.terms.of_state(memory, states, self.shares), shown))
        return np.hstack(
            (of_state[:, pairs.of_state] * self.of_time[:, pairs.of_time], self.targets)
        )


def fitted(program: Program, past: Past, earlier: Fit | None = None) -> Steps[Fit]:
    """It goes on from an `earlier` fit, and chooses the form anew once in a while."""
    data, now = _Data(program, past), float(past.times[-1])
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
                _sums(gram, size, size + target, weight * len(rows)),
                starts[target] if starts else None,
            )
            posteriors.append(
                found := _posterior(sums, pairs.groups, start, is_flow=target < flows)
            )
            weights[:, target, pairs.of_state, pairs.of_time] = data.units[target] * _draws(
                found, target
            )
            misses[:, target] -= rows[:, :size] @ found.weights
            yield size**3

    if flows:
        is_own = ~np.isin(pairs.of_state, (*OF_MEMORY, pairs.of_state.max()))
        own = pairs.only(is_own & (data.is_store | ~np.isin(pairs.groups, _BY_THE_HOUR)))
        rows = data.rows(form.memory, own)
        yield from learn(range(flows), own, rows, rows, _FLOW_WEIGHT)
        data.expected_drive = data.drive - misses[:, 0] * data.units[0] / data.drive_unit
    is_jumpy = bool(
        earlier and earlier.plant.jumps[0] - data.resolution[0] > _JUMPY * data.terms.spans[0]
    )
    if not is_fresh:
        form = yield from _form(
            data, pairs.only(~np.isin(pairs.groups, data.needless)), form, is_jumpy=is_jumpy
        )
    # A day's draws say nothing of the next day's.
    has_draws = is_jumpy or isinstance(form.memory, Shortfall)
    pairs = pairs.only(~np.isin(pairs.groups, data.needless + _BY_THE_DAY * has_draws))
    rows, states = data.rows(form.memory, pairs), data.states(form.memory)
    yield from learn(range(flows, len(data.units)), pairs, rows, form.colour.whitened(rows), 1.0)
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
        resolution=resolution,
        noise=_noise(data, errors, resolution),
        jumps=_jumps(np.abs(_totals(errors, data.every, _HOUR / 2))),
        practice=data.shares.sum(axis=0),
    )
    return Fit(plant, states, posteriors, form, earlier.formed_at if earlier and is_fresh else now)


def _sums(gram: Floats, size: int, target: int, rows: float) -> Sums:
    return Sums(gram[:size, :size], gram[:size, target], gram[target, target], rows)


def _posterior(
    sums: Sums, groups: Integers, start: Posterior | None, *, is_flow: bool
) -> Posterior:
    widest = np.full(len(Group), _MAIN_PRIOR)
    widest[[Group.MAIN, Group.EXCHANGE]], widest[Group.LEAK] = (
        np.inf,
        _MAIN_PRIOR if is_flow else _LEAK,
    )
    priors = start.priors.copy() if start else np.minimum(widest, _FIRST_PRIOR)
    priors[[Group.MAIN, Group.EXCHANGE]], noise = _MAIN_PRIOR, start.noise if start else 0.1
    found = bayes.fitted(sums, groups, priors, widest, noise, _FURTHER_ROUNDS if start else _ROUNDS)
    if is_flow or found.weights[groups == Group.EXCHANGE] >= 0:
        return found
    priors[Group.EXCHANGE] = 1e-12  # a reading that fled its own average would run away
    return bayes.fitted(sums, groups, priors, widest, noise, _FURTHER_ROUNDS if start else _ROUNDS)


def _draws(posterior: Posterior, seed: int) -> Floats:
    """The mean, and then pairs on either side of it."""
    sizes, directions = np.linalg.eigh(posterior.covariance)
    normals = np.random.default_rng(seed).normal(size=(DRAWS // 2, len(sizes)))
    half = normals * np.sqrt(sizes.clip(0)) @ directions.T
    draws: Floats = posterior.weights + np.vstack((0 * half[:1], half, -half))
    return draws


def _form(data: _Data, pairs: Pairs, earlier: Form, *, is_jumpy: bool) -> Steps[Form]:
    """By the evidence for a plain model of the first reading, one choice at a time."""
    plain, first = pairs.only(pairs.groups <= Group.ACTION), len(data.flow_names)
    size, rows = len(plain.groups), cache(lambda memory: data.rows(memory, plain))
    scores, start = dict[Form, float](), None

    def best(forms: list[Form]) -> Steps[Form]:
        nonlocal start
        for each in (other for other in forms if other not in scores):
            white = each.colour.whitened(rows(each.memory))
            start = start and start._replace(priors=start.priors.clip(1e-4))
            sums = _sums(white.T @ white, size, size + first, len(white))
            start = _posterior(sums, plain.groups, start, is_flow=False)
            exchange = start.weights[plain.groups == Group.EXCHANGE][0] * data.units[first]
            scores[each] = start.log_evidence - _oddness(data, each.memory, exchange)
            yield 20 * white.size
        return max(forms, key=scores.__getitem__)

    memory = earlier.memory if isinstance(earlier.memory, Averages) else _USUAL
    for _ in range(2):
        form = yield from best([Form(memory, Colour(*c)) for c in product(_ROUNDINGS, _SPELLS)])
        colour = _LONG_RUN if is_jumpy else form.colour
        for name, choices in _HOURS.items():
            memories = [memory._replace(**{name: _HOUR * hours}) for hours in choices]
            forms = [Form(each, colour) for each in memories]
            memory = memories[forms.index((yield from best(forms)))]
    if shortfall := data.shortfall():
        rival = Form(shortfall, Colour(0.0, 0.0))
        if (yield from best([*scores, rival])) is rival:
            return rival
    return Form(memory, colour)


def _oddness(data: _Data, memory: Memory, exchange: float) -> float:
    """What counts against a memory, in log evidence."""
    if isinstance(memory, Shortfall):  # its fit is told in which steps the drive showed
        return math.log(2) * float(np.sum(data.drive > 0))
    # Two time constants can trade places. The plan needs the lag to be the shorter.
    if exchange / data.terms.spans[0] > -np.expm1(-data.every / memory.lag):
        return 1e9
    return _SLOW_DOUBT * data.past.size * math.log(memory.slow / _USUAL.slow) ** 2


def _reward_quantities(program: Program) -> list[str]:
    """Those that are neither affected readings nor forecasts, counters first."""
    names = [each.field for each in program.settings.bins]
    found = [
        name
        for source in program.inputs.values()
        if source.name not in program.affects and not source.forecast
        for name in (
            f"delta({source.name})",
            f"sum({source.name})",
            f"mean({source.name})",
            source.name,
        )
        if name in names and name in program.reward.quantities
    ]
    return sorted(found, key=lambda name: not name.startswith("delta("))


def _terms(program: Program, data: _Data) -> Terms:
    lows, highs = data.before.min(axis=0), data.before.max(axis=0)
    spans, actions, times = (
        np.where(highs > lows, highs - lows, 1.0),
        program.settings.actions,
        data.past.times,
    )
    numbers = np.array([each for each in actions if isinstance(each, int | float)], float)
    are_setpoints = (
        len(numbers) == len(actions) > 2
        and abs(np.median(numbers) - lows[0] - spans[0] / 2) < 2 * spans[0]
    )
    outside = {
        name: (float(np.mean(values)), float(np.std(values)))
        for name, values in data.outlook.numbers.items()
        if name in program.inputs and name not in program.reward.named and np.std(values) > 0
    }
    days = np.arange(times[-1] - DAY / 2, times[0] - DAY / 2, -DAY)[::-1]
    return Terms(lows, spans, len(actions), numbers if are_setpoints else None, outside, days)


def _walls(readings: Floats, resolution: Floats) -> Floats:
    """A store that is full or empty stays at one reading for long, unlike any other."""
    extremes = np.array([readings.min(axis=0), readings.max(axis=0)])
    is_piled = np.array([(readings == each).mean(axis=0) > _PILED for each in extremes])
    is_fine = np.ptp(readings, axis=0) > 30 * resolution
    return np.where(is_piled & is_fine, extremes, [[-np.inf], [np.inf]])


def _totals(misses: Floats, every: float, seconds: float) -> Floats:
    steps, running = max(round(seconds / every), 1), misses.cumsum(axis=0)
    totals: Floats = running[steps:] - running[:-steps]
    return totals


def _jumps(surprises: Floats) -> Floats:
    usual, rare = np.quantile(surprises, (0.5, 0.995), axis=0)
    jumps: Floats = np.maximum(rare - _BELL_CURVE * usual, 0)
    return jumps


def _noise(data: _Data, misses: Floats, resolution: Floats) -> Floats:
    squares = np.square(_totals(misses, data.every, _HOUR))
    steps = len(misses) - len(squares)
    hours = (data.outlook.clock[:-steps] % DAY // _HOUR).astype(int)
    sums = np.column_stack([np.bincount(hours, each, 24) for each in squares.T])
    variances = (sums + steps * squares.mean(axis=0)) / (
        np.bincount(hours, minlength=24)[:, None] + steps
    )
    noise: Floats = np.sqrt(np.maximum(variances - resolution**2 / 6, variances / 16))
    return noise
