"""The chance that a step ends its episode: logistic regression on where the step led."""

import numpy as np

from stream_q.core.arrays import Flags, Floats, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import kernels
from stream_q.methods.model.experience import Experience
from stream_q.methods.model.kernels import Points
from stream_q.methods.model.regression import held_out

_BUMPS, _WIDTH = 80, 1.5
_MOST_ENDS, _MOST_OTHERS = 800, 3_000
_PENALTIES = (10.0, 0.1, 1e-3)  # a sharp edge needs a small one, and mere chance a large one
_NEWTON_STEPS = 6
_CERTAIN = 30.0  # log odds
_SIGMAS = 2.0


class Ending:
    def __init__(self, width: int, chance: float) -> None:
        self._width, self._chance = width, chance
        self._weights: Singles | None = None
        self._centres, self._widths = np.empty((0, 0), np.float32), np.empty(0, np.float32)

    @property
    def work_per_row(self) -> int:
        return 0 if self._weights is None else 3 * len(self._weights)

    def __call__(self, following: Points, actions: Integers) -> Singles:
        if self._weights is None:
            return np.full(len(following), self._chance, np.float32)
        return _logistic(self._features(following, actions) @ self._weights).astype(np.float32)

    def _features(self, points: Points, actions: Integers) -> Points:
        first, second = np.triu_indices(min(points.shape[1], 12))
        parts = (
            np.full((len(points), 1), 10.0),
            0.3 * np.eye(self._width)[actions],
            points,
            points[:, first] * points[:, second] / 2,
            kernels.gaussians(points, self._centres, self._widths),
        )
        return np.hstack(parts, dtype=np.float32)

    @classmethod
    def fitted(cls, following: Points, experience: Experience) -> Steps["Ending"]:
        ends = experience.ends
        made = cls(experience.width, float(ends.mean()))
        if ends.all() or not ends.any():
            return made
        kept, weights = np.zeros(len(ends), bool), experience.weights.copy()
        for kind, most in ((ends, _MOST_ENDS), (~ends, _MOST_OTHERS)):
            stride = -(-int(kind.sum()) // most)
            kept[np.flatnonzero(kind)[::stride]] = True
            weights[kind] *= stride
        points, ends, weights = following[kept], ends[kept], weights[kept] / weights[kept].min()
        chosen, gaps = yield from kernels.spread_out(points, _BUMPS)
        made._centres, made._widths = points[chosen], _WIDTH * gaps
        features = yield from kernels.by_slice(
            made._features, 3 * _BUMPS, points, experience.actions[kept]
        )
        held, found = held_out(len(ends)), np.zeros(features.shape[1])
        penalty, losses = _PENALTIES[0], None
        for smaller in _PENALTIES:
            tried = yield from _newton(features, ends, weights * ~held, smaller, found)
            odds = np.where(ends, 1, -1)[held] * (features[held] @ tried)
            own = weights[held] * np.logaddexp(0, -odds)
            # Few ends cannot prove an edge, so it is assumed unless they speak against it.
            if losses is not None and (own - losses).sum() > _SIGMAS * np.linalg.norm(own - losses):
                break
            penalty, losses, found = smaller, own, tried
        found = yield from _newton(features, ends, weights, penalty, found)
        made._weights = found.astype(np.float32)
        return made


def _newton(
    features: Points, ends: Flags, weights: Floats, penalty: float, start: Floats
) -> Steps[Floats]:
    signs, found = np.where(ends, 1.0, -1.0), start

    def loss(tried: Floats) -> float:
        odds = signs * (features @ tried.astype(np.float32))
        return float(weights @ np.logaddexp(0, -odds) + penalty * tried @ tried / 2)

    for _ in range(_NEWTON_STEPS):
        chances = _logistic(features @ found.astype(np.float32))
        spreads = weights * chances * (1 - chances)
        unsure = spreads > 1e-6
        curvature = yield from kernels.gram(features[unsure] * np.sqrt(spreads[unsure])[:, None])
        slope = (weights * (ends - chances)).astype(np.float32) @ features - penalty * found
        step, before = np.linalg.solve(curvature + penalty * np.eye(len(found)), slope), loss(found)
        tries = (found + step / 2**halvings for halvings in range(12))
        found = next((each for each in tries if loss(each) <= before), found)
        yield features.size
    return found


def _logistic(odds: Singles) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-odds.clip(-_CERTAIN, _CERTAIN), dtype=float))
    return chances
