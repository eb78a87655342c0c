"""Learning curves: return and length by episode, or reward by transition where no episode ends."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.store import database, episodes, journal, moments
from stream_q.store.figures import RECENT_EPISODES, RECENT_STEPS, step_reward
from stream_q.store.moments import When


class Curves(NamedTuple):
    episode: NDArray[np.int64]
    reward: NDArray[np.float64]
    steps: NDArray[np.float64]


def curves(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, points: int = 1000
) -> Curves:
    """At most `points` evenly spaced episodes, the last one among them."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        start, stop = journal.first(stored).applied, moments.resolve(stored, at).applied
        finished, total = episodes.between(stored, start, stop), episodes.count(stored, stop)
    count = len(finished)
    ends = np.linspace(count, 1, min(points, count)).round().astype(np.int64)[::-1]

    def averages(field: str) -> NDArray[np.float64]:
        return np.array(
            [finished[field][max(end - RECENT_EPISODES, 0) : end].mean() for end in ends]
        )

    return Curves(ends + total - count, averages("reward"), averages("steps"))


class Rewards(NamedTuple):
    """For a task with no episodes: the mean reward of the transitions just before each count."""

    applied: NDArray[np.int64]
    reward: NDArray[np.float64]
    window: int


def rewards(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, points: int = 200
) -> Rewards:
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        start, stop = journal.first(stored).applied, moments.resolve(stored, at).applied
        window = min(max((stop - start) // 20, 1), RECENT_STEPS)
        ends = np.linspace(stop, start + window, min(points, stop - start)).astype(np.int64)[::-1]
        return Rewards(
            ends, np.array([step_reward(stored, int(end), window) for end in ends]), window
        )
