"""Fitted value iteration in a model, over real points and imagined ones around them.

A step far from any real transition leads to a fixed value: the highest when exploring, and the
lowest when answering.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import kernels
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.grid import Nodes
from stream_q.methods.model.kernels import Points, by_slice

HIGHEST_GAMMA = 0.999
NODES_PER_LABEL = 6
MOST_GROWTH = 3  # of the count of nodes, for many labels
_WIDEST_EVIDENCE = 3.0  # standard deviations
_IMAGINED = 0.4  # of the points
_LONGEST_IMAGINED = 16  # steps
_LONGEST_STEP = 2.0
_NOISY = 0.03  # of the spacing
_SETTLED = 1e-5  # of the range of values
_REGRET_FLOOR = 0.01  # likewise


class Size(NamedTuple):
    nodes: int
    steps: int  # points, times actions
    reach: Callable[["Backup"], float]  # the distance at which a step is mostly unknown


class Bounds(NamedTuple):
    low: float
    high: float
    step: float  # what a step's reward can differ by

    @classmethod
    def of(cls, dynamics: Dynamics, gamma: float) -> "Bounds":
        ends, (least, most) = dynamics.experience.ends, dynamics.reward_range
        endless = [] if ends.all() else [least / (1 - gamma), most / (1 - gamma)]
        values = [*endless, *(dynamics.final_range if ends.any() else ())]
        low, high = min(values), max(values)
        if high - low < 1e-6:  # nothing tells good from bad yet, so there may be better and worse
            low, high = low - 1 / (1 - gamma), high + 1 / (1 - gamma)
        return cls(low, high, most - least or abs(most) or (high - low) * (1 - gamma))


class Scale(NamedTuple):
    """In which values are interpolated: as they are, or by the logarithm of their regret.

    A plain fit ripples beside a cliff, which drowns the small differences near the best value.
    """

    top: float | None = None
    floor: float = 0.0

    @classmethod
    def of_regret(cls, bounds: Bounds) -> "Scale":
        floor = _REGRET_FLOOR * (bounds.high - bounds.low)
        return cls(bounds.high + floor, floor)

    def scaled(self, values: Singles) -> Singles:
        return values if self.top is None else -np.log(np.maximum(self.top - values, self.floor))

    def plain(self, scaled: Singles) -> Singles:
        return scaled if self.top is None else self.top - np.exp(-scaled.clip(-60, 60))


PLAIN = Scale()


class Backup:
    """Its arrays are by action and point. With noise, each step goes both ways."""

    nodes: Nodes
    node_origins: Integers  # the real transition that each node was imagined from
    evidence_radius: float  # within which a real transition speaks for its action
    _projection: Points
    _following: Points  # the nodes' shares in each next point
    _rewards: Singles
    _discounts: Singles  # by way, first
    _unknown: Singles
    _illegal: Flags

    def __init__(self, dynamics: Dynamics, gamma: float, origins: Integers) -> None:
        self._dynamics, self._gamma = dynamics, min(gamma, HIGHEST_GAMMA)
        self.bounds = Bounds.of(dynamics, self._gamma)
        self.origins, self.points = origins, dynamics.before[origins]

    @classmethod
    def laid_out(cls, dynamics: Dynamics, gamma: float, size: Size) -> Steps["Backup"]:
        rng, real, width = np.random.default_rng(0), len(dynamics.before), dynamics.experience.width
        labels = dynamics.space.label_count(dynamics.experience.before)
        wanted = np.clip(NODES_PER_LABEL * labels, size.nodes, MOST_GROWTH * size.nodes)
        nodes = min(int(wanted), real // 2 + 10)
        count = min(max(size.steps // max(width, 3), 2 * nodes), 8 * nodes + real // 2)
        made = cls(dynamics, gamma, np.resize(rng.permutation(real), count))
        yield from made._imagine(made.points[count - int(count * _IMAGINED) :], rng)
        label_axes = made.points.shape[1] - dynamics.numbers
        made.nodes, chosen = yield from Nodes.among(made.points, nodes, label_axes)
        # Each label has only its share of the data, which lies that much further apart.
        sparse = made.nodes.near * labels ** (1 / max(dynamics.numbers, 1))
        made.evidence_radius = max(made.nodes.near, min(sparse, _WIDEST_EVIDENCE))
        made.node_origins = made.origins[chosen]
        made._projection = yield from made.nodes.projection(made.points)
        made._illegal = ~(
            yield from by_slice(
                dynamics.legal, real / 4 * (not dynamics.experience.legal.all()), made.points
            )
        ).T
        yield from made._step(size.reach(made))
        return made

    def _imagine(self, points: Points, rng: np.random.Generator) -> Steps[None]:
        """Move each by repeating one action, as that leads furthest from the beaten track."""
        dynamics = self._dynamics
        actions = rng.integers(dynamics.experience.width, size=len(points))
        lengths = (_LONGEST_IMAGINED ** rng.random(len(points))).astype(int)
        for step in range(_LONGEST_IMAGINED):
            going = np.flatnonzero(lengths > step)
            following = yield from by_slice(
                dynamics.expected, dynamics.change.work_per_row, points[going], actions[going]
            )
            is_sane = np.abs(following - points[going]).max(axis=1, initial=0) < _LONGEST_STEP
            goes_on = is_sane & (dynamics.ending(following, actions[going]) < 0.5)
            points[going[goes_on]], lengths[going[~goes_on]] = following[goes_on], 0
            yield len(going) * dynamics.ending.work_per_row

    def _step(self, reach: float) -> Steps[None]:
        dynamics, shape = self._dynamics, self._illegal.shape
        points, actions = np.tile(self.points, (shape[0], 1)), np.arange(shape[0]).repeat(shape[1])
        signs = (1, -1) if dynamics.noise > _NOISY * self.nodes.spacing else (0,)
        self._following = np.empty((len(signs), len(points), len(self.nodes.points)), np.float32)
        rewards, distances = np.zeros(len(points), np.float32), np.zeros(len(points), np.float32)
        going_on = np.empty((len(signs), len(points)), np.float32)
        work = dynamics.work_per_row + len(signs) * (
            self.nodes.work_per_row + dynamics.ending.work_per_row
        )
        for rows in kernels.slices(len(points), work):
            forecast = dynamics.forecast(points[rows], actions[rows])
            distances[rows] = forecast.distance
            for way, sign in enumerate(signs):
                following = forecast.following + np.float32(sign) * forecast.noise
                ending = dynamics.ending(following, actions[rows])
                rewards[rows] += (1 - ending) * forecast.reward + ending * forecast.final_reward
                going_on[way, rows], self._following[way, rows] = (
                    1 - ending,
                    self.nodes.shares(following),
                )
            yield int(work * len(forecast.distance))
        self._unknown = -np.expm1(-((distances / np.float32(reach)) ** 4)).reshape(shape)
        self._rewards = rewards.reshape(shape) / np.float32(len(signs))
        self._discounts = going_on.reshape(-1, *shape) * np.float32(self._gamma / len(signs))

    def solve(
        self,
        start: Singles,
        sweeps: int,
        unknown: float,
        scale: Scale = PLAIN,
        pull: float = 0.0,
        policy: Integers | None = None,
    ) -> Steps[Singles]:
        """The value of each action at each point, from a `start` value for each point.

        `pull` is a cost for being away from the middle of the data. A `policy` is only evaluated.
        """
        low, high, step = self.bounds
        away = np.square(self.points[:, : self._dynamics.numbers]).sum(axis=1)
        rewards = self._rewards - np.float32(pull * step) * away
        base = (1 - self._unknown) * rewards + self._unknown * np.float32(unknown)
        discounts, values = (1 - self._unknown) * self._discounts, start
        shares = self._following.reshape(-1, len(self.nodes.points))
        for _ in range(sweeps):
            following = scale.plain(shares @ self.weights(scale.scaled(values))).clip(low, high)
            q: Singles = base + (discounts * following.reshape(discounts.shape)).sum(axis=0)
            earlier = values
            values = q[self.best(q) if policy is None else policy, np.arange(len(values))]
            yield shares.size // 12 + 30_000
            if np.abs(values - earlier).max() < _SETTLED * (high - low):
                break
        return q

    def best(self, q: Singles) -> Integers:
        best: Integers = np.where(self._illegal, -np.inf, q).argmax(axis=0)
        return best

    def weights(self, values: Singles) -> Singles:
        """The nodes' weights for values at the points. Their mean is not shrunk."""
        mean = values.mean()
        found: Singles = (values - mean) @ self._projection + mean
        return found
