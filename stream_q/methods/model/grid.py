"""Nodes that are spread over the readings, and smooth interpolation between them."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import kernels
from stream_q.methods.model.kernels import Points, by_slice

_WIDTH = 2.0  # of a node's kernel, in the gaps around it
_NEAR, _ALWAYS_NEAR = 3.0, 0.5  # in spacings, and as a distance
_PENALTY = 1e-3
_OUT_OF_REACH = 1e12
_CROWDING = 0.5  # 0 spreads the nodes evenly, and 1 as the points are
_SURVEYED, _NEIGHBOURS, _TIGHTEST = 800, 6, 0.02


class Nodes(NamedTuple):
    points: Points
    widths: Singles
    spacing: float  # that they would have if they were spread evenly
    label_axes: int = 0  # the last ones of a point, across which nothing is shared

    @classmethod
    def among(cls, points: Points, most: int, label_axes: int) -> Steps[tuple["Nodes", Integers]]:
        """Closer together where the points are. Also returns which points were chosen."""
        others = points[:: -(-len(points) // _SURVEYED)]
        count = min(_NEIGHBOURS, len(others) - 1)

        def sparseness(some: Points) -> Singles:
            nearest = np.partition(kernels.squared_distances(some, others), count, axis=1)
            found: Singles = (nearest[:, : count + 1].mean(axis=1) + _TIGHTEST**2) ** (
                _CROWDING / 2
            )
            return found

        units = yield from by_slice(sparseness, 3 * len(others), points)
        units /= np.median(units)
        _, even = yield from kernels.spread_out(points, most)
        chosen, gaps = yield from kernels.spread_out(points, most, units)
        widths = _WIDTH * gaps[-1] * units[chosen]
        return cls(points[chosen], widths, float(even[-1]), label_axes), chosen

    @property
    def near(self) -> float:
        """Up to which distance real data speaks for a point."""
        return max(_NEAR * self.spacing, _ALWAYS_NEAR)

    @property
    def work_per_row(self) -> int:
        return 2 * len(self.points)

    def shares(self, points: Points) -> Points:
        return self.shares_at(self.squared_distances(points))

    def squared_distances(self, points: Points) -> Points:
        """By point and node. A node with other labels is out of all reach."""
        distances = kernels.squared_distances(points, self.points)
        if axes := self.label_axes:
            apart = kernels.squared_distances(points[:, -axes:], self.points[:, -axes:])
            distances[apart > kernels.SAME_LABEL] = _OUT_OF_REACH
        return distances

    def shares_at(self, squared_distances: Points) -> Points:
        """Each node's share in a point: Matern kernels, which ring less than Gaussian ones."""
        reach = np.sqrt(squared_distances)
        reach *= -(3**0.5) / self.widths
        shares = np.exp(np.maximum(reach, -25, out=reach))
        shares *= np.subtract(1, reach, out=reach)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def projection(self, points: Points) -> Steps[Points]:
        """The matrix that turns values at these points into the nodes' weights."""
        shares = yield from by_slice(self.shares, self.work_per_row, points)
        gram = yield from kernels.gram(shares)
        gram += _PENALTY * np.median(np.diag(gram)) * np.eye(len(gram))
        inverse = np.linalg.inv(gram).astype(np.float32)
        yield len(gram) ** 3 // 30
        return (yield from by_slice(lambda rows: rows @ inverse, len(gram) ** 2 / 100, shares))
