"""Choosing actions. An untried action's 0 is no evidence, so "best" means best of those tried."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_q.core.settings import Settings

Values = NDArray[np.float64]
Counts = NDArray[np.int64]


def best_actions(q: Values, visits: Counts) -> Counts:
    """For each row, the first tried action of the highest value, or -1 if none was tried."""
    tried = visits > 0
    return np.where(tried.any(axis=-1), np.where(tried, q, -np.inf).argmax(axis=-1), -1)


def margins(q: Values, visits: Counts) -> Values:
    """For each row, the best tried action's lead over the next, or NaN without a runner-up."""
    if q.shape[-1] < 2:
        return np.full(q.shape[:-1], np.nan)
    ranked = np.sort(np.where(visits > 0, -q, np.nan), axis=-1)
    return np.asarray(ranked[..., 1] - ranked[..., 0])


def best_legal(q: Sequence[float], visits: Sequence[int], legal: Sequence[int]) -> int | None:
    """`best_actions` for one row, among some of its actions."""
    return max(
        (action for action in sorted(legal) if visits[action]), key=q.__getitem__, default=None
    )


def random_max(scores: Sequence[float], legal: Sequence[int], rng: np.random.Generator) -> int:
    """The legal action of the highest score, with ties drawn at random."""
    top = max(scores[action] for action in legal)
    ties = [action for action in legal if scores[action] == top]
    return ties[int(rng.random() * len(ties))]


def epsilon_greedy(
    q: Sequence[float], legal: Sequence[int], epsilon: float, rng: np.random.Generator
) -> int:
    if rng.random() < epsilon:
        return legal[int(rng.random() * len(legal))]
    return random_max(q, legal, rng)


def explore(
    q: Sequence[float],
    visits: Sequence[int],
    legal: Sequence[int],
    settings: Settings,
    applied: int,
    rng: np.random.Generator,
) -> int | None:
    """The next action for a device that is learning, by the table's kind of exploration."""
    if settings.explore == "none":
        return best_legal(q, visits, legal)
    if settings.explore == "ucb":
        counts = np.array(visits)
        bonus = settings.ucb * np.sqrt(np.log(max(counts.sum(), 1)) / np.maximum(counts, 1))
        return random_max(np.where(counts > 0, np.array(q) + bonus, np.inf).tolist(), legal, rng)
    floor = min(settings.epsilon_min, settings.epsilon)
    epsilon = max(settings.epsilon * settings.epsilon_decay**applied, floor)
    return epsilon_greedy(q, legal, epsilon, rng)
