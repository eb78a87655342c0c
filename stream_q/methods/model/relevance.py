"""Which fields matter. Each useless one would multiply the data that a model needs.

A field matters if the user named it; if the actions move it, directly or through other fields; or
if it helps to predict the reward, the end, or another field that matters (forward selection).
"""

from collections.abc import Callable

import numpy as np

from stream_q.core.arrays import Flags, Floats
from stream_q.methods.chain import Steps
from stream_q.methods.model.experience import Experience, Fields
from stream_q.methods.model.kernels import Points, squared_distances
from stream_q.methods.model.regression import Regression
from stream_q.methods.model.space import Space

_MOST_ROWS, _BUMPS = 3_000, 64
_LEAST_ROWS = 60  # with fewer, nothing can be told, so all fields are used
_MOVED = 0.01  # the share of a field's change that must be explained, beyond chance
_HELP, _SIGMAS = 0.03, 3.0  # by how much a field must lower an error, and how surely
_ROUNDING = 1e-9
_UNIX_TIME = 1e9  # seconds, as of 2001
_STRAY_SHARE = 0.01  # of the steps, in which a clock may have been set back
_MOST_NEIGHBOURS = 600
_SAME_RUN = 20  # steps, which are too alike to test each other

SquaredErrors = list[Floats]  # for each predictor, by tested row and outcome


def space_for(experience: Experience, fields: Fields) -> Steps[Space]:
    readings, are_numbers = np.vstack((experience.before, experience.after)), fields.are_numbers
    varies = np.ptp(readings, axis=0) > 1e-13 * np.abs(readings).max(axis=0) + 1e-150
    candidates = varies & (fields.are_kept | ~(are_numbers & _only_counts_up(experience)))

    def space(used: Flags) -> Space:
        numbers, labels = np.flatnonzero(used & are_numbers), np.flatnonzero(used & ~are_numbers)
        return Space.of(readings, numbers, labels)

    if experience.size < _LEAST_ROWS:
        return space(candidates)
    some = experience.only(slice(None, None, -(-experience.size // _MOST_ROWS)))
    used = candidates & fields.are_kept
    numeric = space(candidates & are_numbers)
    used[numeric.numbers] |= yield from _moved(some.only(some.has_after), numeric)
    while (unused := candidates & ~used).any():
        wanted = _outcomes(some, space(used & are_numbers))
        before, gains = (yield from _misses(some, space(used), wanted)), np.zeros(len(used))
        for field in np.flatnonzero(unused):
            wider = space(used | (np.arange(len(used)) == field))
            gains[field] = _gain(before, (yield from _misses(some, wider, wanted)))
        if gains.any():
            used |= gains >= gains.max() / 2
        elif unused.sum() > 1:
            needed = yield from _needed_together(some, space, used, unused, before)
            if not needed.any():
                break
            used |= needed
        else:
            break
    return space(used if used.any() else candidates & are_numbers)


def _only_counts_up(experience: Experience) -> Flags:
    """By field. Tomorrow's value of such a one is far from all data, so nothing would be known."""
    before, changes = experience.before, experience.after - experience.before
    hardly_falls = (changes < 0).mean(axis=0) <= _STRAY_SHARE
    rises_in_steps = (changes > 0).any(axis=0)
    quarter = max(experience.size // 4, 1)
    first_low, first_high = np.quantile(before[:quarter], (_STRAY_SHARE, 1 - _STRAY_SHARE), axis=0)
    last_low, last_high = np.quantile(before[-quarter:], (_STRAY_SHARE, 1 - _STRAY_SHARE), axis=0)
    rises_over_the_log = last_low > first_high
    is_newest_first = last_high < first_low
    is_as_large_as_a_time = np.median(before, axis=0) > _UNIX_TIME
    is_clock = is_as_large_as_a_time & (rises_over_the_log | is_newest_first)
    # A log that is merely sorted by a field, or one short run, shows only one of these.
    is_counter = rises_in_steps & rises_over_the_log & (experience.size >= _LEAST_ROWS)
    counts_up: Flags = hardly_falls & (is_clock | is_counter)
    return counts_up


def _needed_together(
    experience: Experience,
    space: Callable[[Flags], Space],
    used: Flags,
    unused: Flags,
    misses_without: SquaredErrors,
) -> Steps[Flags]:
    """Fields that help only jointly, as when two have to be equal: backward elimination."""
    outcomes = _outcomes(experience, space(used)._replace(labels=np.zeros(0, np.int64)))
    with_all = yield from _misses(experience, space(used | unused), outcomes)
    needed = np.zeros(len(used), bool)
    if _gain(misses_without, with_all):
        for field in np.flatnonzero(unused):
            narrower = space((used | unused) & (np.arange(len(used)) != field))
            needed[field] = (
                _gain((yield from _misses(experience, narrower, outcomes)), with_all) > 0
            )
    return needed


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


def _misses(experience: Experience, space: Space, outcomes: Points) -> Steps[SquaredErrors]:
    points = space.points(experience.before)
    fit = yield from Regression.fitted(
        points, experience.actions, outcomes, experience.width, _BUMPS, len(space.numbers)
    )
    # A smooth regression can miss a sharp rule for the reward, which the nearest neighbour finds.
    steps = np.flatnonzero(~experience.ends)[:_MOST_NEIGHBOURS]
    ends = np.flatnonzero(experience.ends)[:_MOST_NEIGHBOURS]
    by_neighbours = [
        _reward_misses(experience.only(steps), points[steps], _SAME_RUN),
        _reward_misses(experience.only(ends), points[ends], 1),
    ]
    yield len(steps) ** 2 + len(ends) ** 2
    return [np.square(each, dtype=float) for each in (fit.misses, *by_neighbours) if len(each)]


def _reward_misses(experience: Experience, points: Points, block: int) -> Floats:
    """Of the nearest neighbour with the same action, leaving out each row's own block of rows."""
    blocks, actions = np.arange(experience.size) // block, experience.actions
    if not blocks.any():
        return np.zeros((0, 1))
    is_barred = (blocks[:, None] == blocks) | (actions[:, None] != actions)
    nearest = np.where(is_barred, np.inf, squared_distances(points, points)).argmin(axis=1)
    rewards = experience.rewards / (np.abs(experience.rewards).max() or 1)
    misses: Floats = (rewards - rewards[nearest])[:, None]
    return misses


def _gain(before: SquaredErrors, after: SquaredErrors) -> float:
    """The largest share by which an outcome's squared error surely fell."""
    return max(map(_sure_fall, before, after), default=0.0)


def _sure_fall(before: Floats, after: Floats) -> float:
    falls, errors = before - after, before.mean(axis=0) + _ROUNDING
    is_sure = falls.mean(axis=0) > _SIGMAS * falls.std(axis=0) / len(falls) ** 0.5
    shares = falls.mean(axis=0) / errors
    return float(np.max(shares, where=is_sure & (shares > _HELP), initial=0.0))
