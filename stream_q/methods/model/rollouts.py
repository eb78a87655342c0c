"""Playing a policy in a model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.kernels import Points

# By point and action; it also gets which of the rollouts the points belong to.
Scores = Callable[[Points, Integers], Singles]


class Played(NamedTuple):
    """By rollout."""

    earned: Floats  # discounted, in the rewards' own units
    lost: Floats  # the discount at which it left the data, or 0
    left: Floats  # the discounted number of steps that it still had then


def play(
    dynamics: Dynamics, scores: Scores, starts: Points, gamma: float, steps: int, reach: float
) -> Steps[Played]:
    """A rollout stops where it is further than `reach` from any real transition."""
    rng, count = np.random.default_rng(0), len(starts)
    played, discounts = Played(*np.zeros((3, count))), np.ones(count)
    points, going = starts, np.arange(count)
    for step in range(steps):
        actions = np.where(dynamics.legal(points), scores(points, going), -np.inf).argmax(axis=1)
        forecast = dynamics.forecast(points, actions)
        signs = rng.choice(np.array([-1, 1], np.float32), (len(points), 1))
        points, is_known = forecast.following + signs * forecast.noise, forecast.distance <= reach
        ending, lost = dynamics.ending(points, actions), going[~is_known]
        played.lost[lost] = discounts[lost]
        played.left[lost] = discounts[lost] * np.sum(gamma ** np.arange(steps - step))
        rewards = (1 - ending) * forecast.reward + ending * forecast.final_reward
        played.earned[going] += is_known * discounts[going] * rewards * dynamics.unit
        discounts[going] *= gamma * (1 - ending) * is_known
        yield int(len(going) * (dynamics.work_per_row + 1000)) + 80_000
        goes_on = discounts[going] > 1e-3
        points, going = points[goes_on], going[goes_on]
        if not len(going):
            break
    return played
