"""How sure a plan is of a state's best action, and what it expects to follow."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from stream_q.core.arrays import Floats
from stream_q.core.labels import Label
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.outcomes import BELIEF, FIRST_STATE

_MOST_OUTCOMES = 10


class Next(TypedDict):
    state: Label | None  # None where the episode ends
    done: bool
    probability: float
    reward: float


class Expectation(TypedDict):
    confidence: float | None  # that the action truly beats the other tried ones
    errors: list[float | None]  # the standard error of each action's value
    next: list[Next]  # the likeliest first


def expected(
    model: EmpiricalModel | None,
    values: Floats,
    width: int,
    state: int,
    best: int,
    name: Callable[[int], Label],
) -> Expectation:
    """`values` are the model's solution. `best` is -1 if no action was tried."""
    found = Expectation(confidence=None, errors=[None] * width, next=[])
    if not model or best < 0:
        return found
    tried = np.arange(*np.searchsorted(model.states, [state, state + 1]))
    actions = model.actions[tried]
    means = (model.rewards + model.gamma * model.expected(values))[tried]
    # Outcomes that were all alike so far do not prove that there is no other.
    targets = model.sums[1] / model.sums[0] + model.gamma * values[model.nodes]
    errors = np.hypot(model.errors(values)[tried], np.ptp(targets) / 2 / (model.counts[tried] + 1))
    for action, error in zip(actions.tolist(), errors.tolist(), strict=True):
        found["errors"][action] = error
    if len(tried) > 1:
        found["confidence"] = _chance_of_being_best(
            means, errors, int(np.flatnonzero(actions == best)[0])
        )
    places = model.outcomes_of(tried[actions == best])
    places = places[model.nodes[places] != BELIEF]
    following = np.where(
        model.nodes[places] < FIRST_STATE, -1, model.node_states[model.nodes[places]]
    )
    states, which = np.unique(following, return_inverse=True)
    counts, rewards = (np.bincount(which, sums[places], len(states)) for sums in model.sums[:2])
    found["next"] = [
        Next(
            state=name(int(states[i])) if states[i] >= 0 else None,
            done=bool(states[i] < 0),
            probability=float(counts[i] / counts.sum()),
            reward=float(rewards[i] / counts[i]),
        )
        for i in np.argsort(-counts, kind="stable")[:_MOST_OUTCOMES]
    ]
    return found


def _chance_of_being_best(means: Floats, errors: Floats, best: int) -> float:
    draws = np.random.default_rng(0).normal(size=(2000, len(means))) * errors + means
    return float(np.mean(draws[:, best] >= draws.max(axis=1)))
