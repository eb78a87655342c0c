"""What a model's policy would earn, by playing it in worlds fitted to transitions it has not seen.

The transitions are cut into three folds, and each gives a world. The interval covers how much
those differ, and the best and the worst that can follow where a rollout leaves the data.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Floats, Integers, Singles
from stream_q.methods.chain import finish
from stream_q.methods.judgement import Interval
from stream_q.methods.model import kernels, rollouts, solving
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.experience import Experience
from stream_q.methods.model.kernels import Points
from stream_q.methods.model.policy import Policy
from stream_q.methods.sample import MOST_ENDS, MOST_STEPS

FOLDS = 3
_T_SCORE, _Z_SCORE = 2.92, 1.645  # for 90%, with two degrees of freedom and with many
_ROLLOUTS = 100
_SHARED_ERROR = 0.01  # of the possible range: what all three worlds may get wrong alike
_WELL_PREDICTED = 0.02  # of an outcome's variance is left


class Course(NamedTuple):
    starts: Flags  # the transitions that a rollout may begin with
    gamma: float
    steps: int


class Judged(NamedTuple):
    interval: Interval
    support: float
    surprises: Floats  # by transition and outcome, for those outcomes that are not well predicted


def judged(
    solution: solving.Solution,
    experience: Experience,
    folds: Integers,
    course: Course,
    taught_with: float | None,
) -> Judged:
    """`taught_with` is the table's gamma, if these transitions taught its policy.

    Then each world also scores a policy that was learned from the other folds alone.
    """
    space, scores = solution.dynamics.space, list[list[Floats]]()
    misses = np.zeros((experience.size, len(space.numbers) + 2))
    for fold in range(FOLDS):
        world = finish(Dynamics.within(_thinned(experience.only(folds == fold)), space))
        policies = [solution.policy]
        if taught_with is not None:
            others = finish(Dynamics.within(_thinned(experience.only(folds != fold)), space))
            policies.append(finish(solving.cautious(others, taught_with)).policy)
        firsts = np.random.default_rng(fold).choice(np.flatnonzero(course.starts), _ROLLOUTS)
        starts = space.points(experience.before[firsts])
        scores.append([_score(world, policy, starts, course, experience) for policy in policies])
        tested = folds == (fold + 1) % FOLDS
        misses[tested] = np.column_stack(list(_misses(world, experience.only(tested))))
    by_fold = np.array(scores)
    value, low, high, support, spread = by_fold.mean(axis=0).T
    # The worlds share their starts, so the luck of those comes on top.
    luck = _Z_SCORE * spread / np.count_nonzero(course.starts) ** 0.5
    doubt = np.hypot(_T_SCORE * by_fold.std(axis=0, ddof=1).T / FOLDS**0.5, luck)
    least, most = possible(
        experience, course.gamma, np.sum(course.gamma ** np.arange(course.steps))
    )
    margin = _SHARED_ERROR * (most - least)
    interval = Interval(value[0], min(low - doubt[1]) - margin, max(high + doubt[2]) + margin)
    changes = (space.points(experience.after) - space.points(experience.before))[
        :, : len(space.numbers)
    ]
    spreads = np.append(changes.var(axis=0), [experience.rewards.var(), experience.ends.var()])
    # Few ends cannot be placed exactly, so only chance ones count as surprises.
    shares = np.append(np.full(len(spreads) - 1, _WELL_PREDICTED), 0.75)
    is_open = (spreads > 0) & (misses.var(axis=0) > shares * spreads)
    return Judged(interval, float(support[0]), misses[:, is_open])


def possible(experience: Experience, gamma: float, steps: float) -> tuple[float, float]:
    """The least and the most of so many discounted steps."""
    rewards, ends = experience.rewards, experience.ends
    endless = [steps * each(rewards[~ends]) for each in (np.min, np.max) if not ends.all()]
    finals = [each(rewards[ends]) for each in (np.min, np.max) if ends.any()]
    # Undiscounted, an end may come after any number of steps.
    late = [a + gamma**steps * b for a in endless for b in finals if gamma == 1]
    return float(min(endless + finals + late)), float(max(endless + finals + late))


def _score(
    world: Dynamics, policy: Policy, starts: Points, course: Course, whole: Experience
) -> Floats:
    """The value, its bounds, the share of the steps that the data covers, and a run's spread."""

    def scores(points: Points, _: Integers) -> Singles:
        q, visits = policy.at_points(points)
        return np.where(visits > 0, q, -np.finfo(np.float32).max).astype(np.float32)

    reach = policy.scorer.nodes.near
    played = finish(rollouts.play(world, scores, starts, course.gamma, course.steps, reach))
    earned, lost, left = (float(each.mean()) for each in played)
    least, most = possible(whole, course.gamma, left / lost) if lost else (0.0, 0.0)
    low, high = earned + lost * least, earned + lost * most
    support = 1 - left / np.sum(course.gamma ** np.arange(course.steps))
    return np.array([(low + high) / 2, low, high, support, played.earned.std()])


def _misses(world: Dynamics, experience: Experience) -> Iterator[Floats]:
    misses, space = finish(world.misses(experience)).astype(float), world.space
    yield misses[:, :-1]
    ends = experience.only(experience.ends)
    rewards = misses[:, -1] * world.unit
    expected = world.forecast(space.points(ends.before), ends.actions).final_reward
    rewards[experience.ends] = ends.rewards - expected * world.unit
    yield rewards
    chances = finish(
        kernels.by_slice(world.ending, 300, space.points(experience.after), experience.actions)
    )
    yield np.where(experience.has_after, experience.ends - chances, 0.0)


def _thinned(experience: Experience) -> Experience:
    """To the size of a model's own sample."""
    kept, weights = np.zeros(experience.size, bool), experience.weights.copy()
    for kind, most in ((experience.ends, MOST_ENDS), (~experience.ends, MOST_STEPS)):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(kind))
        kept[rows[:most]], weights[rows] = True, max(len(rows) / most, 1)
    return experience._replace(weights=weights).only(kept)
