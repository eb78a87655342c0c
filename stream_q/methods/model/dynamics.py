"""What follows an action at any point: the next point, the reward, and the chance of the end.

Regressions give the expected outcome. What they cannot say is borrowed from the nearest real
transition with that action: its noise, its next labels, and how far off the regressions were.
"""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import relevance
from stream_q.methods.model.ending import Ending
from stream_q.methods.model.experience import Experience, Fields
from stream_q.methods.model.kernels import Neighbours, Points, by_slice
from stream_q.methods.model.regression import Regression, held_out
from stream_q.methods.model.space import Space

_NEVER_TRIED = 1e3  # as a distance
_PROBES = 600
_SHAKE = 0.015
BUMPS = 300


class Forecast(NamedTuple):
    following: Points
    noise: Points  # one draw, which is as likely with its sign turned
    reward: Singles  # if the episode goes on
    final_reward: Singles
    distance: Singles  # to the nearest real transition with that action


class _Real:
    """The real transitions, to find the nearest with some action."""

    def __init__(self, points: Points, actions: Integers) -> None:
        self._points = points
        self._rows = {a: np.flatnonzero(actions == a) for a in np.unique(actions).tolist()}
        self._neighbours = {a: Neighbours(points[rows]) for a, rows in self._rows.items()}
        self.work_per_row = len(points) / (4 * max(len(self._rows), 1))

    def nearest(self, points: Points, actions: Integers) -> Integers:
        """-1 for an action that was never taken."""
        found = np.full(len(points), -1)
        for action, rows in self._rows.items():
            asked = np.flatnonzero(actions == action)
            found[asked] = rows[self._neighbours[action].nearest(points[asked])]
        return found


class Dynamics:
    """Rewards are in units of the largest, so that single precision holds them."""

    change: Regression
    reward: Regression
    ending: Ending
    residuals: Points  # of each real transition's change, and last of its reward
    final_reward: Regression
    _systematic: Singles  # the share of a residual that its neighbours have too

    def __init__(self, experience: Experience, space: Space) -> None:
        self.experience, self.space, self.numbers = experience, space, len(space.numbers)
        self.before, self.after = space.points(experience.before), space.points(experience.after)
        self.unit = float(np.abs(experience.rewards).max()) or 1.0
        self.rewards = (experience.rewards / self.unit).astype(np.float32)
        ends = experience.ends
        self.reward_range, self.final_range = (_range(self.rewards[rows]) for rows in (~ends, ends))
        self._real = _Real(self.before, experience.actions)
        self._arrivals = None if experience.legal.all() else Neighbours(self.after[~ends])

    @classmethod
    def fitted(
        cls, experience: Experience, fields: Fields, bumps: int = BUMPS
    ) -> Steps["Dynamics"]:
        space = yield from relevance.space_for(experience, fields)
        return (yield from cls.within(experience, space, bumps))

    @classmethod
    def within(cls, experience: Experience, space: Space, bumps: int = BUMPS) -> Steps["Dynamics"]:
        made, actions, ends = cls(experience, space), experience.actions, experience.ends

        def fitted(rows: Flags, points: Points, targets: Points) -> Steps[Regression]:
            return Regression.fitted(
                points[rows], actions[rows], targets[rows], experience.width, bumps, made.numbers
            )

        # Readings may lie on a surface, as a sine and its cosine do. Learning the way back to it
        # from points just beside it keeps a long rollout from flying off.
        shaken = made.before.copy()
        beside = shaken[1::2, : made.numbers]
        beside += np.random.default_rng(0).normal(0, _SHAKE, beside.shape)
        changes = (made.after - shaken)[:, : made.numbers]
        made.change = yield from fitted(experience.has_after, shaken, changes)
        made.reward = yield from fitted(~ends, made.before, made.rewards[:, None])
        made.final_reward = yield from fitted(ends, made.before, made.rewards[:, None])
        made.residuals = yield from made.misses(experience)
        following, lacking = made.after.copy(), ~experience.has_after
        following[lacking] = yield from by_slice(
            made.expected, made.change.work_per_row, made.before[lacking], actions[lacking]
        )
        made.ending = yield from Ending.fitted(following, experience)
        made._systematic = yield from made._shared_part()
        return made

    @property
    def work_per_row(self) -> float:
        parts = self.change, self.reward, self.final_reward, self._real
        return sum(each.work_per_row for each in parts)

    @property
    def noise(self) -> float:
        """The usual length of a draw."""
        spreads = np.square(self.residuals).mean(axis=0) * (1 - self._systematic**2)
        return float(np.sqrt(spreads[:-1].sum()))

    def expected(self, points: Points, actions: Integers) -> Points:
        """By the regression alone."""
        following = points.copy()
        following[:, : self.numbers] += self.change(points, actions)
        return following

    def misses(self, experience: Experience) -> Steps[Points]:
        """As `residuals`, of any transitions. They are 0 where there is nothing to compare."""
        before, after = self.space.points(experience.before), self.space.points(experience.after)
        expected = yield from by_slice(
            self.expected, self.change.work_per_row, before, experience.actions
        )
        rewards = yield from by_slice(
            self.reward, self.reward.work_per_row, before, experience.actions
        )
        changes = (after - expected)[:, : self.numbers] * experience.has_after[:, None]
        surprises = (experience.rewards / self.unit - rewards[:, 0]) * ~experience.ends
        return np.column_stack((changes, surprises.clip(-1e9, 1e9))).astype(np.float32)

    def forecast(self, points: Points, actions: Integers) -> Forecast:
        nearest = self._real.nearest(points, actions)
        is_tried = nearest >= 0
        borrowed = self.residuals[nearest] * is_tried[:, None]
        shift, following = borrowed * self._systematic, self.expected(points, actions)
        following[:, : self.numbers] += shift[:, :-1]
        following[is_tried, self.numbers :] = self.after[nearest[is_tried], self.numbers :]
        noise = np.zeros_like(points)
        noise[:, : self.numbers] = (borrowed * np.sqrt(1 - self._systematic**2))[:, :-1]
        distances = np.linalg.norm(points - self.before[nearest], axis=1)
        return Forecast(
            following.clip(-_NEVER_TRIED, _NEVER_TRIED),
            noise,
            (self.reward(points, actions)[:, 0] + shift[:, -1]).clip(*self.reward_range),
            self.final_reward(points, actions)[:, 0].clip(*self.final_range),
            np.where(is_tried, distances, np.float32(_NEVER_TRIED)),
        )

    def legal(self, points: Points) -> Flags:
        """By point and action, as where a real transition arrived nearby."""
        experience = self.experience
        if not self._arrivals:
            return np.ones((len(points), experience.width), bool)
        return experience.legal[~experience.ends][self._arrivals.nearest(points)]

    def _shared_part(self) -> Steps[Singles]:
        """Residuals that neighbours share are detail that the regression lacks, and no noise."""
        held, actions = held_out(len(self.before)), self.experience.actions
        probes = np.flatnonzero(held)[:: len(held) // (4 * _PROBES) + 1]
        others = _Real(self.before[~held], actions[~held])
        found = yield from by_slice(
            others.nearest, others.work_per_row, self.before[probes], actions[probes]
        )
        own, theirs = self.residuals[probes[found >= 0]], self.residuals[~held][found[found >= 0]]
        shares = (own * theirs).sum(axis=0) / (np.square(theirs).sum(axis=0) + np.float32(1e-20))
        beyond_chance: Singles = np.where(shares > 3 / (len(own) + 1) ** 0.5, shares, 0).clip(0, 1)
        return beyond_chance


def _range(rewards: Singles) -> tuple[float, float]:
    return (float(rewards.min()), float(rewards.max())) if len(rewards) else (0.0, 0.0)
