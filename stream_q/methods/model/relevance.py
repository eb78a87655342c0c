"""Which fields matter. Each useless one would multiply the data that a model needs.

A field matters if the actions move it, directly or through other fields; or if it helps to predict
the reward, the end, or another field that matters.
"""

import numpy as np

from stream_q.core.arrays import Flags, Floats
from stream_q.methods.chain import Steps
from stream_q.methods.model.experience import Experience
from stream_q.methods.model.kernels import Points
from stream_q.methods.model.regression import Regression
from stream_q.methods.model.space import Space

_MOST_ROWS, _BUMPS = 3_000, 64
_LEAST_ROWS = 60  # with fewer, nothing can be told, so all fields are used
_MOVED = 0.01  # the share of a field's change that must be explained, beyond chance
_HELP, _SIGMAS = 0.03, 3.0  # by how much a field must lower an error, and how surely
_ROUNDING = 1e-9


def space_for(experience: Experience, are_numbers: Flags) -> Steps[Space]:
    readings = np.vstack((experience.before, experience.after))
    varies = np.ptp(readings, axis=0) > 1e-13 * np.abs(readings).max(axis=0) + 1e-150

    def space(used: Flags) -> Space:
        numbers, labels = np.flatnonzero(used & are_numbers), np.flatnonzero(used & ~are_numbers)
        return Space.of(readings, numbers, labels)

    if experience.size < _LEAST_ROWS:
        return space(varies)
    some = experience.only(slice(None, None, -(-experience.size // _MOST_ROWS)))
    used = np.zeros(len(varies), bool)
    numeric = space(varies & are_numbers)
    used[numeric.numbers] = yield from _moved(some.only(some.has_after), numeric)
    while (varies & ~used).any():
        wanted = _outcomes(some, space(used & are_numbers))
        before, gains = (yield from _misses(some, space(used), wanted)), np.zeros(len(used))
        for field in np.flatnonzero(varies & ~used):
            wider = space(used | (np.arange(len(used)) == field))
            gains[field] = _gain(before, (yield from _misses(some, wider, wanted)))
        if not gains.any():
            break
        used |= gains >= gains.max() / 2
    return space(used if used.any() else varies & are_numbers)


def _moved(experience: Experience, space: Space) -> Steps[Flags]:
    before, after = (space.points(each).astype(float) for each in experience[:2])
    count, moved = len(before), np.zeros(before.shape[1], bool)
    if count < _LEAST_ROWS:
        return moved
    # What a field's own value says about its change is no work of the others.
    own = before - before.mean(axis=0)
    changes = after - before - (after - before).mean(axis=0)
    changes -= own * (own * changes).sum(axis=0) / (np.square(own).sum(axis=0) + _ROUNDING)
    sizes = np.square(changes).sum(axis=0)
    while not moved.all():
        products = (before[:, moved, None] * before[:, None, :]).reshape(count, -1)
        causes = np.hstack(
            (np.eye(experience.width)[experience.actions], before[:, moved], products)
        )
        size, shared = causes.shape[1], causes.T @ changes
        explained = (shared * np.linalg.solve(causes.T @ causes + 1e-6 * np.eye(size), shared)).sum(
            0
        )
        chance = (size + 5 * (2 * size) ** 0.5) / count
        yield count * size * (3 + size // 50)
        found = ~moved & (explained > (chance + _MOVED) * sizes) & (sizes > _ROUNDING * count)
        if not found.any():
            break
        moved |= found
    return moved


def _outcomes(experience: Experience, space: Space) -> Points:
    changes = space.points(experience.after) - space.points(experience.before)
    rewards, ends = experience.rewards / (np.abs(experience.rewards).max() or 1), experience.ends
    # Apart, or a large reward at the end would drown the others.
    kinds = [
        np.where(rows, rewards - rewards[rows].mean(), 0) for rows in (ends, ~ends) if rows.any()
    ]
    return np.column_stack((changes, *kinds, ends)).astype(np.float32)


def _misses(experience: Experience, space: Space, outcomes: Points) -> Steps[Floats]:
    points = space.points(experience.before)
    fit = yield from Regression.fitted(
        points, experience.actions, outcomes, experience.width, _BUMPS
    )
    squares: Floats = fit.misses.astype(float) ** 2
    return squares


def _gain(before: Floats, after: Floats) -> float:
    """The largest share by which an outcome's squared error surely fell."""
    falls, errors = before - after, before.mean(axis=0) + _ROUNDING
    is_sure = falls.mean(axis=0) > _SIGMAS * falls.std(axis=0) / len(falls) ** 0.5
    shares = falls.mean(axis=0) / errors
    return float(np.max(shares, where=is_sure & (shares > _HELP), initial=0.0))
