"""How well a model predicts the latest fifth of its transitions, when it has not learned those."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats
from stream_q.core.labels import listing
from stream_q.methods.chain import Steps
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.experience import Experience, Fields
from stream_q.methods.model.space import Space

_LEAST_ROWS = 100
_LEAST_ENDS = 20
_POOR = 0.5
MOST_LABELS = 200  # combinations, for each of which the solver has a few nodes


class Accuracy(NamedTuple):
    field: str
    used: bool
    error: float | None = None  # root mean square, in the field's own units
    explained: float | None = None  # the share of the variance of its change, or of the reward
    has_too_many_values: bool = False  # of a label


def assessed(experience: Experience, space: Space, fields: Fields) -> Steps[tuple[Accuracy, ...]]:
    if experience.size < _LEAST_ROWS:
        return ()
    split = experience.size * 4 // 5
    earlier = yield from Dynamics.within(experience.only(slice(split)), space)
    latest = experience.only(slice(split, None))
    misses = (yield from earlier.misses(latest)).astype(float)
    changes, has_after = latest.after - latest.before, latest.has_after
    found = [Accuracy(name, place in space.labels) for place, name in enumerate(fields.names)]
    for column, place in enumerate(space.numbers.tolist()):
        own = misses[has_after, column] * space.scales[column]
        found[place] = _accuracy(fields.names[place], own, changes[has_after, place])
    going_on = ~latest.ends
    rewards = _accuracy("the reward", misses[going_on, -1] * earlier.unit, latest.rewards[going_on])
    last = latest.only(latest.ends)
    expected = earlier.final_reward(space.points(last.before), last.actions)[:, 0] * earlier.unit
    final_rewards = _accuracy("the final reward", last.rewards - expected, last.rewards)
    if last.size < _LEAST_ENDS:
        final_rewards = Accuracy(final_rewards.field, True)
    if space.label_count(experience.before) > MOST_LABELS:
        for place in space.labels.tolist():
            found[place] = found[place]._replace(has_too_many_values=True)
    return (*found, *(each for each in (rewards, final_rewards) if each.explained is not None))


def _accuracy(name: str, misses: Floats, truth: Floats) -> Accuracy:
    if not len(misses):
        return Accuracy(name, True)
    error, spread = float(np.sqrt(np.mean(np.square(misses)))), float(truth.std())
    varies = spread > 1e-6 * float(np.abs(truth).max())
    return Accuracy(
        name, True, error, max(1 - min(error / spread, 1) ** 2, 0.0) if varies else None
    )


def warning(accuracies: tuple[Accuracy, ...]) -> str | None:
    if crowded := [each.field for each in accuracies if each.has_too_many_values]:
        return (
            f"The labels of {listing(crowded)} have over {MOST_LABELS} values, which is too many "
            "for a model, so its values may be wrong or missing. Use the method plan, with bins."
        )
    poor = [
        each.field for each in accuracies if each.explained is not None and each.explained < _POOR
    ]
    if not poor:
        return None
    return (
        f"The model predicts {listing(poor)} poorly, so its values may be wrong. That is so if a "
        "sensor is noisy, a field that matters is missing, or the world has changed."
    )
