"""The returns that a log's episodes really had, and those that its transitions make possible."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Floats, Integers
from stream_q.core.transitions import DONE, TRUNCATED

_LONGEST_PATH = 200


class Episodes(NamedTuple):
    """How a log's rows follow each other."""

    previous: Integers  # the row that led to each; -1 if none is known to
    numbers: Integers  # of each row's unbroken stretch of steps
    steps: Integers  # since that stretch began
    is_finished: NDArray[np.bool_]  # whether an end follows from the same sender

    @classmethod
    def of(cls, records: NDArray[np.void], senders: Integers) -> "Episodes":
        order = np.argsort(senders, kind="stable")
        own, places = records[order], np.arange(len(order))
        same_sender = np.append(False, np.diff(senders[order]) == 0)
        goes_on = (own["end"][:-1] == 0) & (own["next_state"][:-1] == own["state"][1:])
        follows = same_sender & np.append(False, goes_on)
        last_ends = np.full(senders.max() + 1, -1)
        np.maximum.at(last_ends, senders[order], np.where(own["end"] != 0, places, -1))
        back = np.argsort(order)
        return cls(
            np.where(follows, np.roll(order, 1), -1)[back],
            (np.cumsum(~follows) - 1)[back],
            (places - np.maximum.accumulate(np.where(follows, 0, places)))[back],
            (places <= last_ends[senders[order]])[back],
        )

    @property
    def links(self) -> int:
        return int(np.count_nonzero(self.previous >= 0))

    def are_in_order(self, records: NDArray[np.void]) -> bool:
        return bool(self.links >= 0.9 * np.count_nonzero(records["end"] == 0))


def observed(records: NDArray[np.void], episodes: Episodes) -> float:
    """The mean return of the finished episodes, undiscounted; with none, the mean reward."""
    ends = np.count_nonzero(records["end"])
    if not ends:
        return float(records["reward"].mean())
    return float(records["reward"][episodes.is_finished].sum() / ends)


def time_limit(records: NDArray[np.void], episodes: Episodes) -> int | None:
    cut_off = episodes.steps[records["end"] == TRUNCATED]
    return int(cut_off.max()) + 1 if len(cut_off) and episodes.are_in_order(records) else None


def discounted(
    records: NDArray[np.void], episodes: Episodes, values: Floats, gamma: float
) -> tuple[Floats, Floats]:
    """For each stretch, its discounted return and the `values` of the state that it began in.

    One that is cut off goes on with the value of the state that it reached.
    """
    weights = gamma ** episodes.steps.astype(float)
    is_last = np.ones(len(records), bool)
    is_last[episodes.previous[episodes.previous >= 0]] = False
    onward = np.where(is_last & (records["end"] != DONE), values[records["next_state"]], 0.0)
    returns = np.bincount(episodes.numbers, weights * (records["reward"] + gamma * onward))
    firsts = np.where(episodes.steps == 0, values[records["state"]], 0.0)
    return returns.astype(float), np.bincount(episodes.numbers, firsts).astype(float)


def possible(records: NDArray[np.void], gamma: float) -> tuple[float, float]:
    """The least and the most that any path through these transitions returns."""
    return -_most(records, -records["reward"], gamma), _most(records, records["reward"], gamma)


def _most(records: NDArray[np.void], rewards: Floats, gamma: float) -> float:
    is_done = records["end"] == DONE
    ceiling = max(
        rewards[is_done].max(initial=-np.inf), rewards[~is_done].max(initial=-np.inf) / (1 - gamma)
    )
    if not is_done.any() or rewards[~is_done].max(initial=0) <= 0:
        return float(ceiling) + 0.0
    # A reward on the way may be one that cannot be had twice.
    states, following = records["state"], np.where(is_done, -1, records["next_state"])
    moves, which = np.unique(states.astype(np.int64) << 32 | (following + 1), return_inverse=True)
    np.maximum.at(gains := np.full(len(moves), -np.inf), which, rewards)
    states, following = moves >> 32, (moves & 0xFFFF_FFFF) - 1
    values = np.zeros(max(states.max(), following.max()) + 2)  # the last stands for the end
    for _ in range(_LONGEST_PATH):
        np.maximum.at(new := values.copy(), states, gains + gamma * values[following])
        if (new == values).all():
            return float(min(values.max(), ceiling))
        values = new
    return float(ceiling)
