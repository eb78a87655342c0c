"""Hold-out validation of a plant's model: is it better than expecting no change?

The model is fitted to the first two thirds of the steps. From each step of the last third it is
then run for three hours under the real actions. Its root mean square error is compared with that
of a persistence forecast: the readings stay as they are, and the reward is that of the three
hours before.
"""

from typing import NamedTuple

import numpy as np

from stream_q.ahead import fitting, outlook
from stream_q.ahead.fitting import Fit
from stream_q.ahead.memory import SLOW
from stream_q.ahead.past import Past
from stream_q.ahead.stakes import Stakes
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY, HOUR
from stream_q.methods.chain import Steps

LEAST_DAYS = 3  # two to fit, and one to test
NOT_CHECKED = f"the model cannot be checked until it has {LEAST_DAYS} days of steps"
_HORIZON_SECONDS = 3 * HOUR
_CLEARLY_WORSE = 1.5  # times the error of no change; one test day is too few to tell less


class PredictionError(NamedTuple):
    name: str
    error: float
    error_of_no_change: float
    resolution: float  # errors within it cannot be told apart

    @property
    def passes(self) -> bool:
        return self.error <= max(self.error_of_no_change, self.resolution)

    @property
    def is_clearly_worse(self) -> bool:
        return not self.error <= _CLEARLY_WORSE * self.error_of_no_change + self.resolution

    def __str__(self) -> str:
        return (
            f"{self.name} (an error of {self.error:.2g} over three hours, "
            f"against {self.error_of_no_change:.2g})"
        )


class Validation(NamedTuple):
    readings: list[PredictionError]
    reward: PredictionError

    @property
    def failure(self) -> str | None:
        """Why the model's figures cannot be shown."""
        failed = [str(each) for each in (*self.readings, self.reward) if not each.passes]
        if not failed:
            return None
        return (
            "on days that it had not seen, the model did worse than expecting no change for "
            + " and for ".join(failed)
        )

    @property
    def clearly_worse(self) -> list[str]:
        """What it predicts so badly that its plans must not be followed."""
        return [each.name for each in (*self.readings, self.reward) if each.is_clearly_worse]


def is_possible(program: Program, past: Past) -> bool:
    # A few steps are lost at every start.
    return past.size * (program.control.every or 0) >= 0.98 * LEAST_DAYS * DAY


def validated(program: Program, past: Past, pinned: Past | None = None) -> Steps[Validation | None]:
    """None if there are too few steps. A pin's model is fitted to its own steps before the test."""
    if not is_possible(program, past):
        return None
    split = past.size * 2 // 3
    earlier = past.only(slice(split))
    training = pinned.only(pinned.times < past.times[split]) if pinned else earlier
    if not training.is_enough_to_fit(program):
        return None
    fit = yield from fitting.fitted(program, training)
    fit = fitting.brought_to(program, fit, earlier)
    return (yield from _tested(program, fit, past, split))


def _tested(program: Program, fit: Fit, past: Past, split: int) -> Steps[Validation]:
    """On the steps from `split` on."""
    test = past.only(slice(split, None))
    horizon = max(round(_HORIZON_SECONDS / fit.plant.every), 1)
    starts = test.size - horizon + 1
    real_readings = np.column_stack([test.after(name) for name in program.affects])
    first_states = _real_states(fit, test, real_readings)[:starts]
    last_states, rewards = yield from _rolled_out(program, fit, test, first_states, horizon)

    targets = real_readings[horizon - 1 :]
    errors = _root_mean_square(last_states[:, :SLOW] - targets)
    errors_of_no_change = _root_mean_square(first_states[:, :SLOW] - targets)
    readings = [
        PredictionError(name, float(error), float(of_no_change), float(resolution))
        for name, error, of_no_change, resolution in zip(
            program.affects, errors, errors_of_no_change, fit.plant.resolution, strict=True
        )
    ]

    totals = np.convolve(past.rewards, np.ones(horizon), "valid")  # by their first step
    real_rewards = totals[split:]
    previous_rewards = totals[split - horizon : -horizon]
    reward = PredictionError(
        "the reward",
        float(_root_mean_square(rewards - real_rewards)),
        float(_root_mean_square(previous_rewards - real_rewards)),
        resolution=1e-6 * float(np.abs(totals).max()),
    )
    return Validation(readings, reward)


def _real_states(fit: Fit, test: Past, readings: Floats) -> Floats:
    """Before each step, with the hidden parts that follow from the real readings."""
    plant = fit.plant
    drives = plant.drive(test.flows(plant.flows), test.shares(plant.terms.actions))
    states = [fit.states[-1]]
    for reading, drive in zip(readings, drives, strict=True):
        states.append(plant.moved(states[-1], reading, drive, 1))
    return np.array(states)


def _rolled_out(
    program: Program, fit: Fit, test: Past, states: Floats, horizon: int
) -> Steps[tuple[Floats, Floats]]:
    """Each start's state after so many steps of the real actions, and its total reward."""
    plant = fit.plant
    stakes = Stakes(program, plant)
    disturbances = outlook.as_it_was(program, test)
    weights = plant.through(disturbances)[:, 0]
    shares = test.shares(plant.terms.actions)
    starts = np.arange(len(states))
    totals = np.zeros(len(states))
    for step in range(horizon):
        rows = slice(step, step + len(states))
        outcome = plant.step(states[None, :, None], shares[None, rows, None], weights[rows])
        outside = {name: values[:, None] for name, values in disturbances.at(rows).items()}
        by_action = stakes.rewards(states[:, None], outcome, outside, 1)
        totals += by_action[shares[rows].argmax(axis=1), starts, 0]
        states = outcome.states[0, :, 0]
        yield 200 * len(states)
    return states, totals


def _root_mean_square(errors: Floats) -> Floats:
    result: Floats = np.sqrt(np.square(errors).mean(axis=0))
    return result
