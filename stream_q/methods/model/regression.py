"""Ridge regression of some targets on a point and an action.

Its features are linear terms and Gaussian bumps. The first bumps are wide and the later ones fill
the gaps, so one set serves smooth and detailed targets. Actions share most of them.
"""

import numpy as np

from stream_q.core.arrays import Flags, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import kernels, label_effects
from stream_q.methods.model.kernels import Points, by_slice
from stream_q.methods.model.label_effects import LabelEffects

_PENALTIES = (1e-6, 1e-4, 1e-2, 1.0, 100.0)
_WIDTH = 3.0  # of a bump, in the gaps that it fills
_LINEAR = 3.0  # a larger feature is penalised less
_CANDIDATES = 2_500
_BLOCK = 20


def held_out(count: int) -> Flags:
    """A quarter, in blocks, as consecutive steps are too alike to test each other."""
    held: Flags = np.arange(count) // max(min(_BLOCK, count // 16), 1) % 4 == 3
    return held


class Regression:
    """Until it is fitted, it gives the targets' mean."""

    def __init__(self, targets: Points, width: int) -> None:
        self._width = width
        self._mean = targets.sum(axis=0) / np.float32(max(len(targets), 1))
        self.centres, self.gaps = np.empty((0, 0), np.float32), np.empty(0, np.float32)
        self._weights: Points | None = None
        self._label_effects: LabelEffects | None = None
        self.misses = (targets - self._mean)[held_out(len(targets))]  # on rows it did not learn

    @property
    def work_per_row(self) -> int:
        return 0 if self._weights is None else 2 * len(self._weights)

    def __call__(self, points: Points, actions: Integers) -> Points:
        if self._weights is None:
            return np.tile(self._mean, (len(points), 1))
        found: Points = self._features(points, actions) @ self._weights + self._mean
        if self._label_effects:
            found += self._label_effects(points, actions)
        return found

    def _features(self, points: Points, actions: Integers) -> Points:
        bumps = kernels.gaussians(points, self.centres, _WIDTH * self.gaps)
        bumps *= self.gaps / self.gaps[0]
        constant = np.full((len(points), 1), _LINEAR, np.float32)
        own = np.hstack((constant, points, bumps[:, : len(self.gaps) // (2 * self._width) + 1]))
        by_action = np.zeros((len(points), self._width, own.shape[1]), np.float32)
        by_action[np.arange(len(points)), actions] = own
        flat = by_action.reshape(len(points), self._width * own.shape[1])
        return np.hstack((np.float32(_LINEAR) * points, bumps, flat))

    @classmethod
    def fitted(
        cls,
        points: Points,
        actions: Integers,
        targets: Points,
        width: int,
        bumps: int,
        numbers: int,
    ) -> Steps["Regression"]:
        """Each target gets the penalty that predicts the held-out rows best.

        The first `numbers` axes of a point are readings, and the rest stand for its labels.
        """
        made = cls(targets, width)
        if not len(targets) or not targets.size or not np.ptp(targets, axis=0).any():
            return made
        some = points[:: -(-len(points) // _CANDIDATES)]
        chosen, made.gaps = yield from kernels.spread_out(some, min(bumps, len(points) // 4 + 2))
        made.centres = some[chosen]
        features = yield from by_slice(made._features, 3 * bumps, points, actions)
        both, size = np.hstack((features, targets - made._mean)), features.shape[1]
        held = held_out(len(points))
        tested = both[held]
        learned, rest = (yield from kernels.gram(both[~held])), (yield from kernels.gram(tested))
        least: Singles = np.full(targets.shape[1], np.inf, np.float32)
        made._weights = np.zeros((size, targets.shape[1]), np.float32)
        trial_weights = made._weights.copy()
        for penalty in _PENALTIES[:: 1 if held.any() else len(_PENALTIES)]:
            trial = _ridge(learned, size, penalty)
            misses = tested[:, size:] - tested[:, :size] @ trial
            if (is_better := (errors := np.abs(misses).sum(axis=0)) < least).any():
                least[is_better], made.misses[:, is_better] = (
                    errors[is_better],
                    misses[:, is_better],
                )
                trial_weights[:, is_better] = trial[:, is_better]
                made._weights[:, is_better] = _ridge(learned + rest, size, penalty)[:, is_better]
            yield size**3 // 40 + tested.size // 2
        if numbers < points.shape[1]:
            design = label_effects.Design(points, actions, numbers, width, held)
            made._add_label_effects(design, features, both[:, size:], trial_weights)
            yield features.size
        return made

    def _add_label_effects(
        self, design: label_effects.Design, features: Points, targets: Points, trial_weights: Points
    ) -> None:
        """On top of the shared fit, or in its place where labels have nothing in common."""
        assert self._weights is not None
        trial_residuals = targets - features @ trial_weights
        on_top = label_effects.fitted(design, trial_residuals, targets - features @ self._weights)
        alone = label_effects.fitted(design, targets, targets)
        errors_on_top = np.square(on_top.held_out_residuals).sum(axis=0)
        is_alone = np.square(alone.held_out_residuals).sum(axis=0) < errors_on_top
        self._weights[:, is_alone] = 0
        weights = np.where(is_alone, alone.effects.weights, on_top.effects.weights)
        self._label_effects = on_top.effects._replace(weights=weights)
        self.misses = np.where(is_alone, alone.held_out_residuals, on_top.held_out_residuals)


def _ridge(gram: np.typing.NDArray[np.float64], size: int, penalty: float) -> Points:
    """`gram` is of the features, and after them the targets."""
    square = gram[:size, :size] + penalty * np.eye(size)
    return np.linalg.solve(square, gram[:size, size:]).astype(np.float32)
