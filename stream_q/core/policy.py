"""Choosing actions. An untried action's 0 is no evidence, so "best" means best of those tried."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.labels import Label, label
from stream_q.core.settings import Settings
from stream_q.core.transitions import distinct_actions, refuse_mask, unknown_action

Values = NDArray[np.float64]
Counts = NDArray[np.int64]


class RandomDraws(NamedTuple):
    """Two draws from 0 up to 1, for whether to explore and with which action."""

    whether: float
    which: float


class Choice(NamedTuple):
    action: Label | None
    exploring: bool = False


def tried(q: Values, visits: Counts) -> NDArray[np.bool_]:
    """A value that is not 0 and has no visits was imported, and counts as tried."""
    found: NDArray[np.bool_] = (visits > 0) | (q != 0)
    return found


def best_actions(q: Values, visits: Counts) -> Counts:
    """For each row, the first tried action of the highest value, or -1 if none was tried."""
    known = tried(q, visits)
    return np.where(known.any(axis=-1), np.where(known, q, -np.inf).argmax(axis=-1), -1)


def margins(q: Values, visits: Counts) -> Values:
    """For each row, the best tried action's lead over the next, or NaN without a runner-up."""
    if q.shape[-1] < 2:
        return np.full(q.shape[:-1], np.nan)
    ranked = np.sort(np.where(tried(q, visits), -q, np.nan), axis=-1)
    return np.asarray(ranked[..., 1] - ranked[..., 0])


def legal_labels(actions: Iterable[object] | None) -> list[Label] | None:
    """The legal actions that a Python caller gave. Raises ValueError, also for a mask."""
    if actions is None:
        return None
    refuse_mask(actions)
    return list(distinct_actions(map(label, actions)))


def legal_numbers(settings: Settings, actions: Sequence[Label] | None) -> Sequence[int]:
    """The column numbers of some actions, in order; of all for None."""
    if actions is None:
        return range(len(settings.actions))
    numbers = settings.action_numbers
    for action in distinct_actions(actions):
        if action not in numbers:
            raise ValueError(unknown_action(action, numbers))
    return sorted({numbers[action] for action in actions})


def best_or_fallback(
    q: Sequence[float], visits: Sequence[int], legal: Sequence[int], settings: Settings
) -> Label | None:
    """The best tried legal action; without one, the table's fallback if that is legal."""
    if len(legal) == 1:
        return settings.actions[legal[0]]
    if known := [number for number in legal if visits[number] or q[number]]:
        return settings.actions[max(known, key=q.__getitem__)]
    allowed = any(settings.actions[number] == settings.fallback for number in legal)
    return settings.fallback if allowed else None


def random_max(scores: Sequence[float], legal: Sequence[int], draw: float) -> int:
    """The legal action of the highest score, with ties drawn at random."""
    top = max(scores[action] for action in legal)
    ties = [action for action in legal if scores[action] == top]
    return ties[int(draw * len(ties))]


def epsilon_greedy(
    q: Sequence[float], legal: Sequence[int], epsilon: float, rng: np.random.Generator
) -> int:
    if rng.random() < epsilon:
        return legal[int(rng.random() * len(legal))]
    return random_max(q, legal, rng.random())


def choose(
    q: Sequence[float],
    visits: Sequence[int],
    legal: Sequence[int],
    settings: Settings,
    evidence: int,
    draws: RandomDraws,
    scores: Sequence[float] | None = None,
) -> Choice:
    """The next action for a device that is learning: what `best` shows, unless it explores.

    `evidence` is the count of transitions that the table rests on. `scores` are its method's own.
    """
    best = best_or_fallback(q, visits, legal, settings)
    if settings.explore == "none" or len(legal) == 1:
        return Choice(best)
    if scores:
        action = settings.actions[random_max(scores, legal, draws.which)]
        return Choice(action, exploring=action != best)
    if settings.explore == "ucb":
        counts = np.array(visits)
        bonus = settings.ucb * np.sqrt(np.log(max(counts.sum(), 1)) / np.maximum(counts, 1))
        bounds = np.where(tried(np.array(q), counts), np.array(q) + bonus, np.inf)
        action = settings.actions[random_max(bounds.tolist(), legal, draws.which)]
        return Choice(action, exploring=action != best)
    floor = min(settings.epsilon_min, settings.epsilon)
    epsilon = max(settings.epsilon * settings.epsilon_decay**evidence, floor)
    if best is not None and draws.whether >= epsilon:
        return Choice(best)
    wanted = [number for number in legal if not (visits[number] or q[number])] or legal
    return Choice(settings.actions[wanted[int(draws.which * len(wanted))]], exploring=True)
