"""A solved model's values at any reading."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers, Singles
from stream_q.methods.model.backup import Bounds, Scale
from stream_q.methods.model.grid import Nodes
from stream_q.methods.model.kernels import Points
from stream_q.methods.model.space import Space


class Scorer(NamedTuple):
    """Ranks the actions. Its scores are no returns."""

    space: Space
    nodes: Nodes
    weights: Singles  # by node and action

    def scores(self, readings: Floats) -> Singles:
        scores: Singles = self.nodes.shares(self.space.points(readings)) @ self.weights
        return scores


class Policy(NamedTuple):
    scorer: Scorer
    scale: Scale
    returns: Singles  # each node's weight in what the best action earns
    bounds: Bounds
    unit: float
    visits: Integers  # by node and action: the real transitions near it
    anchors: Integers  # the nodes that have a real transition within a spacing

    def at(self, readings: Floats) -> tuple[Floats, Integers]:
        """Values and visits, by reading and action. Both are 0 where no real data is near."""
        q, visits = self.at_points(self.scorer.space.points(np.nan_to_num(readings)))
        is_whole = ~np.isnan(readings).any(axis=1, keepdims=True)
        return np.where(is_whole, q, 0.0), visits * is_whole

    def at_points(self, points: Points) -> tuple[Floats, Integers]:
        _, nodes, weights = self.scorer
        distances = nodes.squared_distances(points)
        anchored = distances[:, self.anchors]
        is_near = anchored.min(axis=1) <= nodes.near**2
        visits = self.visits[self.anchors[anchored.argmin(axis=1)]] * is_near[:, None]
        shares = nodes.shares_at(distances)
        scores = self.scale.plain(shares @ weights).astype(float)
        behind = (
            np.where(visits > 0, scores, scores.min(axis=1, keepdims=True)).max(
                axis=1, keepdims=True
            )
            - scores
        )
        best = (shares @ self.returns).clip(self.bounds.low, self.bounds.high)
        return np.where(visits > 0, (best[:, None] - behind) * self.unit, 0.0), visits
