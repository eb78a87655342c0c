"""Undiscounted backward induction over a lattice of states, from the end of what is known."""

from typing import NamedTuple

import numpy as np

from stream_q.ahead.fitting import Fit
from stream_q.ahead.lattice import Lattice
from stream_q.ahead.outlook import Outlook
from stream_q.ahead.plant import Plant
from stream_q.ahead.stakes import Stakes
from stream_q.ahead.timers import Timers
from stream_q.control.arrays import is_true
from stream_q.control.program import Program
from stream_q.core.arrays import Flags, Floats, Integers, Singles
from stream_q.core.kinds import DAY
from stream_q.methods.chain import Steps

KEPT_SECONDS = DAY + 3600
_COUNTS = {1: [31], 2: [17, 11]}  # by the number of affected readings
_PADDING = 0.2  # of a reading's range
_FINE = 200  # points at which a limit is looked for
_CHUNK = 24  # steps that are worked out together
_LEAST_PRACTICE = 2.0  # steps of an action, before a plan counts on it
_BREACH = 10.0  # a step's cost of being a whole range past a limit, in what an action can change
# Shares of the range. The guard holds a fixed limit, so a plan may brush it, unless the reading
# can jump. A limit that comes with the time of day must be met beforehand.
_TOLERANCE, _WIDEST_MARGIN = 0.15, 0.08
_JUMPS = 2.0
_RESERVE = 0.05  # of a breach, for being where a jump could cause one
_SWITCHING = 1e-3  # likewise, the cost of a change of action
_NEVER = np.float32(-1e30)


class Schedule(NamedTuple):
    plant: Plant
    stakes: Stakes
    timers: Timers
    lattice: Lattice
    outlook: Outlook
    steps: int  # of the controller, in each of its own
    worth: Singles  # by time, node and phase: of going into that phase there
    breaches: Singles  # by time and node: the cost of being near a limit
    switching: float

    def options(self, time: int, states: Floats, phases: Integers) -> Floats:
        """By state and action. The timers rule some out, and so does a lack of practice."""
        worth, following = (
            self.lattice.read(self.worth[time], states),
            self.timers.following[phases],
        )
        changes = np.arange(following.shape[1]) != self.timers.actions[phases, None]
        found = np.take_along_axis(worth, following, axis=1) - self.switching * changes
        return np.where((following >= 0) & (self.plant.practice >= _LEAST_PRACTICE), found, _NEVER)

    def value(self, time: int, states: Floats) -> Floats:
        found: Floats = self.lattice.read(self.worth[time], states)[..., self.timers.firsts].max(
            axis=-1
        )
        return found

    def stored(self, time: float, states: Floats) -> Floats:
        """What these states are worth then, such as for the heat that they hold."""
        slot = min(int(np.searchsorted(self.outlook.times, time)), len(self.worth) - 1)
        values = self.value(slot, states.reshape(-1, states.shape[-1]))
        return values.reshape(states.shape[:-1]).astype(float)


def solved(program: Program, fit: Fit, outlook: Outlook, steps: int) -> Steps[Schedule]:
    plant, step = fit.plant, steps * fit.plant.every
    stakes, timers, lattice = Stakes(program, plant), Timers(program, step), _lattice(program, fit)
    weights, nodes, count = plant.through(outlook)[:, 0], len(lattice.states), len(outlook.times)
    depths = _depths(program, stakes, lattice, fit, outlook)
    kept = min(count, int(KEPT_SECONDS / step) + 1)
    worth, values = (
        np.empty((kept, nodes, len(timers.actions)), np.float32),
        np.zeros((nodes, len(timers.actions)), np.float32),
    )
    blurs = [_blur(lattice, noise[0] * (step / 3600) ** 0.5) for noise in plant.noise]
    stake = _stake(plant, stakes, fit, outlook, weights, steps)
    breaches = (_BREACH * stake * depths).astype(np.float32)
    is_barred = (timers.following < 0) | (plant.practice < _LEAST_PRACTICE)
    tolls = (
        _SWITCHING * stake * (np.arange(len(stakes.codes)) != timers.actions[:, None])
        + 1e3 * stake * is_barred
    )
    entered = np.where(timers.following < 0, timers.firsts, timers.following)
    by_phase = np.arange(len(timers.actions))
    hours = outlook.hours
    for stop in range(count, 0, -_CHUNK):
        rows = slice(max(stop - _CHUNK, 0), stop)
        outside = {name: each[:, None] for name, each in outlook.at(rows).items()}
        outcome = plant.outcomes(lattice.states, weights[rows], steps)
        rewards = stakes.rewards(lattice.states, outcome, outside, steps).astype(np.float32)
        corners, shares = lattice.around(outcome.states)
        sensed = stakes.sensed(lattice.states, outside, np.arange(len(stakes.codes))[:, None, None])
        allowed, is_forced = stakes.allowed(
            sensed,
            rewards.shape,
        )
        for offset in range(rows.stop - rows.start - 1, -1, -1):
            time = rows.start + offset
            blur = blurs[hours[time]]
            blurred = (blur @ (values - breaches[time, :, None]).reshape(len(blur), -1)).ravel()
            around = corners[:, timers.actions, offset] * len(by_phase) + by_phase[:, None]
            entering = (blurred.take(around) * shares[:, timers.actions, offset]).sum(
                axis=0
            ) + rewards[timers.actions, offset]
            if time < kept:
                worth[time] = entering.T
            choices = (
                entering[entered] - tolls[:, :, None] * ~is_forced[timers.actions, offset][:, None]
            )
            values = (
                np.where(allowed[timers.actions, offset].transpose(0, 2, 1), choices, _NEVER)
                .max(axis=1)
                .T
            )
        yield 20 * shares.size
    return Schedule(
        plant,
        stakes,
        timers,
        lattice,
        outlook.part(slice(kept)),
        steps,
        worth,
        breaches[:kept],
        _SWITCHING * stake,
    )


def _lattice(program: Program, fit: Fit) -> Lattice:
    """It covers what was seen lately, and the rules' thresholds unless they are far from that."""
    lows, highs = np.quantile(fit.states, (0.005, 0.995), axis=0)
    lows, highs = np.minimum(lows, fit.states[-1]), np.maximum(highs, fit.states[-1])
    for place, name in enumerate(program.affects):
        span = max(highs[place] - lows[place], 2 * fit.plant.resolution[place])
        marks = [m for when in program.rules for m in when.thresholds.get(name, ())]
        ends = [
            lows[place],
            highs[place],
            *np.clip(marks, lows[place] - 4 * span, highs[place] + 4 * span),
        ]
        padding = _PADDING * max(max(ends) - min(ends), span)
        lows[place], highs[place] = np.clip(
            [min(ends) - padding, max(ends) + padding], *fit.plant.walls[:, place]
        )
    counts, hidden = (
        _COUNTS[len(program.affects)],
        fit.plant.memory.axes(fit.states, lows[0], highs[0]),
    )
    if len(counts) > 1:
        hidden = [np.linspace(axis[0], axis[-1], (len(axis) + 1) // 2) for axis in hidden]
    return Lattice([*map(np.linspace, lows, highs, counts), *hidden])


def _depths(
    program: Program, stakes: Stakes, lattice: Lattice, fit: Fit, outlook: Outlook
) -> Floats:
    """By time and node: how far past a limit or its margin it is, as a share of the range.

    A time's row is for the state at the end of that step.
    """
    plant, later = fit.plant, np.minimum(np.arange(len(outlook.times)) + 1, len(outlook.times) - 1)
    found = np.zeros((len(later), len(lattice.states)))
    outside = {name: each[later, None] for name, each in outlook.numbers.items()}
    by_hour = np.square(plant.noise) + np.square(np.roll(plant.noise, -1, axis=0))
    risks = (by_hour / (by_hour.mean(axis=0) + 1e-12))[outlook.hours]
    for place, name in enumerate(program.affects):
        axis, readings = lattice.axes[place], lattice.states[:, place]
        states = np.tile(fit.states[-1], (_FINE, 1))
        states[:, place], span = np.linspace(axis[0], axis[-1], _FINE), axis[-1] - axis[0]
        sensed = stakes.sensed(states, outside, np.array(stakes.safe))
        present, exposed = (
            np.interp(each, states[:, place], np.arange(_FINE)).round().astype(int)
            for each in (readings, readings if place else plant.memory.exposed(lattice.states))
        )
        for when in (each for each in stakes.limits if name in each.inputs):
            holds = np.broadcast_to(is_true(when.formula(sensed)), (len(later), _FINE))
            tolerance = _TOLERANCE if when.named <= set(program.affects) else 0.0
            margin, reserve = (
                min(each[place] / span - tolerance, _WIDEST_MARGIN)
                for each in (plant.resolution / 2, _JUMPS * plant.jumps)
            )
            past = (_distance_to(~holds) - _distance_to(holds)) / _FINE
            at_risk = _RESERVE * risks[:, place, None] * (past[:, exposed] + reserve)
            depths = np.maximum(past[:, present] + margin, at_risk)
            found += depths.clip(0) * ~holds.all(axis=1, keepdims=True)
    return found


def _distance_to(marked: Flags) -> Floats:
    """Along each row, to the edge of the nearest marked place."""
    places = np.arange(marked.shape[1])
    before = places - np.maximum.accumulate(np.where(marked, places, -9 * len(places)), axis=1)
    after = (
        np.minimum.accumulate(np.where(marked, places, 9 * len(places))[:, ::-1], axis=1)[:, ::-1]
        - places
    )
    distances: Floats = (np.minimum(before, after) - 0.5).clip(0)
    return distances


def _stake(
    plant: Plant, stakes: Stakes, fit: Fit, outlook: Outlook, weights: Floats, steps: int
) -> float:
    """How much the choice of an action usually changes a step's reward."""
    states = fit.states[:: len(fit.states) // 16 + 1]
    outside = {name: each[:, None] for name, each in outlook.numbers.items()}
    rewards = stakes.rewards(states, plant.outcomes(states, weights, steps), outside, steps)
    return float(np.ptp(rewards, axis=0).mean() + 1e-3 * np.abs(rewards).mean()) or 1.0


def _blur(lattice: Lattice, noise: float) -> Floats:
    """The matrix that averages values over the first reading, a standard deviation either way."""
    places = np.arange(lattice.shape[0])
    shifted = (places + np.array([[-1], [1]]) * noise / np.diff(lattice.axes[0])[0]).clip(
        0, places[-1]
    )
    blur: Floats = np.maximum(1 - np.abs(shifted[..., None] - places), 0).mean(
        axis=0, dtype=np.float32
    )
    return blur
