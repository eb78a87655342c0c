"""What a label adds to a regression that all labels share: a ridge regression for each of them.

    target = shared(point, action) + [1, numbers] @ weights[label, action]

This is a mixed model with a random intercept and slopes. The penalty is the one that predicts the
held-out rows best, and is infinite where labels add nothing.
"""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Floats, Integers, Singles
from stream_q.methods.model.kernels import SAME_LABEL, Neighbours, Points

_INTERCEPT_PENALTIES = (1e-3, 1.0, 10.0)  # in rows' worth of evidence
_SLOPE_PENALTIES = (1e-2, 1.0, 1e6)


class LabelEffects(NamedTuple):
    labels: Neighbours  # each one's place on the label axes
    weights: Singles  # by label, action, feature and target

    def __call__(self, points: Points, actions: Integers) -> Points:
        """0 for a label that it has not seen."""
        numbers = self.weights.shape[2] - 1
        places = points[:, numbers:]
        nearest = self.labels.nearest(places)
        is_known = np.square(places - self.labels.points[nearest]).sum(axis=1) < SAME_LABEL
        features = _features(points, numbers) * is_known[:, None]
        effects: Points = np.einsum("rf,rft->rt", features, self.weights[nearest, actions])
        return effects


class Fitted(NamedTuple):
    effects: LabelEffects
    held_out_residuals: Points


class Design(NamedTuple):
    """The rows of a fit. The first `numbers` axes of a point are readings, and the rest labels."""

    points: Points
    actions: Integers
    numbers: int
    width: int  # the count of actions
    is_held_out: Flags


def fitted(design: Design, trial_residuals: Points, residuals: Points) -> Fitted:
    """`trial_residuals` are of a shared fit without the held-out rows, and `residuals` with."""
    places, label_of_row = np.unique(
        design.points[:, design.numbers :], axis=0, return_inverse=True
    )
    groups = label_of_row.ravel() * design.width + design.actions
    features = _features(design.points, design.numbers).astype(float)
    held, count = design.is_held_out, len(places) * design.width
    trial = _Sums.of(features[~held], trial_residuals[~held], groups[~held], count)
    whole = _Sums.of(features, residuals, groups, count)

    weights = np.zeros_like(whole.moments)
    best = trial_residuals[held].astype(float)
    for intercept_penalty in _INTERCEPT_PENALTIES:
        for slope_penalty in _SLOPE_PENALTIES:
            penalty = np.diag([intercept_penalty, *[slope_penalty] * design.numbers])
            predicted = np.einsum("rf,rft->rt", features[held], trial.solved(penalty)[groups[held]])
            left = trial_residuals[held] - predicted
            is_better = np.square(left).sum(axis=0) < np.square(best).sum(axis=0)
            if is_better.any():
                best[:, is_better] = left[:, is_better]
                weights[..., is_better] = whole.solved(penalty)[..., is_better]
    by_label = weights.reshape(len(places), design.width, *weights.shape[1:]).astype(np.float32)
    return Fitted(LabelEffects(Neighbours(places), by_label), best.astype(np.float32))


class _Sums(NamedTuple):
    """The normal equations of each group."""

    grams: Floats
    moments: Floats

    @classmethod
    def of(cls, features: Floats, targets: Points, groups: Integers, count: int) -> "_Sums":
        size = features.shape[1]
        sums = cls(np.zeros((count, size, size)), np.zeros((count, size, targets.shape[1])))
        np.add.at(sums.grams, groups, features[:, :, None] * features[:, None, :])
        np.add.at(sums.moments, groups, features[:, :, None] * targets[:, None, :])
        return sums

    def solved(self, penalty: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.grams + penalty, self.moments), float)


def _features(points: Points, numbers: int) -> Points:
    return np.hstack((np.ones((len(points), 1), np.float32), points[:, :numbers]))
