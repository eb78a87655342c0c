"""Running a plan or the baseline forwards, in each of the plants that the data allows."""

from typing import NamedTuple

import numpy as np

from stream_q.ahead.outlook import Outlook
from stream_q.ahead.schedule import Schedule
from stream_q.core.arrays import Flags, Floats, Integers
from stream_q.methods.chain import Steps

POLICY, BASELINE = 0, 1  # places along a course's axis of choosers
BOTH = np.array([True, False])  # whether each of them follows the plan


class Course(NamedTuple):
    """By step, draw and chooser."""

    states: Floats  # with one more step, for the end
    actions: Integers
    rewards: Floats
    phases: Integers  # at the end


def run(
    schedule: Schedule,
    outlook: Outlook,
    states: Floats,
    phases: Integers,
    is_planned: Flags,
    surprises: Floats | None = None,
) -> Steps[Course]:
    """`states` and `phases` are by draw and chooser. `surprises`, by step, draw and target, are
    what really happened beyond each draw's expectation; then a step is the controller's own.
    """
    plant, stakes, timers = schedule.plant, schedule.stakes, schedule.timers
    weights, shape = plant.through(outlook, slice(None)), phases.shape
    steps, count = schedule.steps if surprises is None else 1, len(outlook.times)
    slots = (np.searchsorted(schedule.outlook.times, outlook.times + 1) - 1).clip(0)
    draws, choosers = np.indices(shape)
    course = Course(
        np.empty((count + 1, *states.shape)),
        np.empty((count, *shape), np.int64),
        np.empty((count, *shape)),
        phases,
    )
    for time in range(count):
        outside, last = outlook.at(time), timers.actions[phases]
        sensed = stakes.sensed(states, outside, last)
        allowed, is_forced = stakes.allowed(sensed, shape)
        scores = 1.0 * (np.arange(allowed.shape[-1]) == stakes.baseline(sensed, shape)[..., None])
        scores[..., stakes.safe] += 0.5
        if is_planned.any():
            own = states[:, is_planned]
            options = schedule.options(
                slots[time], own.reshape(-1, own.shape[-1]), phases[:, is_planned].ravel()
            )
            scores[:, is_planned] = options.reshape(*own.shape[:2], -1)
        following = timers.following[phases]
        scores = np.where((following < 0) & ~is_forced[..., None], -1e31, scores)
        actions = np.where(allowed, scores, -np.inf).argmax(axis=-1)
        outcome = plant.outcomes(
            states, weights[time], steps, None if surprises is None else surprises[time, :, None]
        )
        course.states[time], course.actions[time] = states, actions
        course.rewards[time] = stakes.rewards(states, outcome, outside, steps)[
            actions, draws, choosers
        ]
        states, entered = (
            outcome.states[actions, draws, choosers],
            following[draws, choosers, actions],
        )
        if steps == schedule.steps or not time % schedule.steps:
            phases = np.where(entered < 0, timers.firsts[actions], entered)
        else:
            phases = np.where(actions == last, phases, timers.firsts[actions])
        yield 200_000
    course.states[count] = states
    return course._replace(phases=phases)
