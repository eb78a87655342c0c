"""Whether recent outcomes have stopped matching the past.

Outcomes are compared only within one state and action, so a new policy is no drift. In a steady
world any of a cell's outcomes is as likely as any other to be among the recent ones. Each test
measures how unlikely the split is by that, and raises an alarm about once in ten million times.

But where the state hides something, such as the time of day, outcomes come in spells. So the
latest must also stand out far more than any earlier stretch of that length did.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Floats, Integers
from stream_q.core.kinds import DAY
from stream_q.core.settings import Settings
from stream_q.core.transitions import DONE, Batch
from stream_q.methods.neighbours import Readings

RECENT = (20, 60, 200, 600, 2000, 6000)
_ODDS = np.log(1e7)
_LEAST_PAST, _LEAST_STRETCHES, _MOST_STRETCHES = 500, 4, 60
_BEYOND_THE_PAST = 3.0  # times the largest log odds of an earlier stretch
_BEYOND_THE_WEATHER = 0.4  # log odds for each step: equipment's surroundings always wander a little
_SIGMAS = 6.0
_SHARES = (0.5, 0.05)  # of the cells that may have changed, besides just one


class Drift(NamedTuple):
    within: int  # so many of the latest transitions differ the most from those before
    what: Literal["rewards", "next states"]


class _Kinds:
    """Outcomes sorted into kinds within their cells. Cells with only one kind say nothing."""

    def __init__(self, cells: Integers, kinds: Integers) -> None:
        keys, self._which = np.unique(cells << 32 | kinds, return_inverse=True)
        self._firsts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
        self._sizes = np.diff(self._firsts, append=len(keys))
        self._counts = np.bincount(self._which)
        self._totals = np.add.reduceat(self._counts, self._firsts)
        self._factorials = np.append(0.0, np.cumsum(np.log(np.arange(1, 2 * len(cells) + 1))))

    def surprise(self, stretch: slice) -> float:
        recent = np.bincount(self._which[stretch], minlength=len(self._counts))
        log = self._factorials
        drawn = np.add.reduceat(recent, self._firsts)
        steady = np.add.reduceat(self._choose(self._counts, recent), self._firsts)
        steady -= self._choose(self._totals, drawn)
        changed = log[drawn] + log[self._sizes - 1] - log[drawn + self._sizes - 1]
        odds = (changed - steady)[(self._sizes > 1) & (drawn > 0) & (drawn < self._totals)]
        if not len(odds):
            return 0.0
        some = [np.logaddexp(np.log1p(-share), np.log(share) + odds).sum() for share in _SHARES]
        return float(max(odds.max() - np.log(len(odds)), *some))

    def _choose(self, count: Integers, some: Integers) -> Floats:
        log = self._factorials
        ways: Floats = log[count] - log[some] - log[count - some]
        return ways


class _Outcomes:
    def __init__(self, records: NDArray[np.void], width: int) -> None:
        keys = records["state"].astype(np.int64) * width + records["action"]
        self._cells = cells = np.unique(keys, return_inverse=True)[1]
        rewards, self._totals = records["reward"], np.bincount(cells)
        means = (np.bincount(cells, rewards) / self._totals)[cells]
        self._high = rewards > means + 1e-9 * np.abs(means)
        following = np.where(records["end"] == DONE, 0, records["next_state"].astype(np.int64) + 1)
        self._by_reward = _Kinds(cells, self._high.astype(np.int64))
        self._by_state = _Kinds(cells, following)

    def odds(self, what: str, stretch: slice) -> float:
        """The log odds that a stretch is drawn otherwise than the rest."""
        if what == "next states":
            return self._by_state.surprise(stretch)
        return max(self._by_reward.surprise(stretch), _ODDS * (self._shift(stretch) / _SIGMAS) ** 2)

    def _shift(self, stretch: slice) -> float:
        """In standard deviations, how far it leans one way over all cells together."""
        cells, high, totals = self._cells, self._high, self._totals
        drawn = np.bincount(cells[stretch], minlength=len(totals))
        shares = np.bincount(cells, high) / totals
        spread = drawn * shares * (1 - shares) * (totals - drawn) / np.maximum(totals - 1, 1)
        excess = np.count_nonzero(high[stretch]) - np.sum(drawn * shares)
        # With few unusual rewards the bell curve would overstate how rare a cluster of them is.
        return float(abs(excess) / np.sqrt(spread.sum() + abs(excess) / 3 + 1))


def detect(batch: Batch, settings: Settings) -> Drift | None:
    """`batch` has transitions in order. Only the last RECENT[-1] need be consecutive."""
    records, width, least = batch.records, len(settings.actions), _LEAST_PAST
    lengths: Sequence[int] = RECENT
    every = settings.control.every if settings.control else None
    if every and DAY / every <= RECENT[-1]:  # whole days, as equipment follows the day
        lengths = [days * max(round(DAY / every), 1) for days in (1, 2, 4)]
        least = max(round(7 * DAY / every), RECENT[0])
    lengths = [n for n in lengths if len(records) - n >= max(_LEAST_STRETCHES * n, least)]
    if not lengths:
        return None
    outcomes = _Outcomes(records, width)
    drifts = [Drift(length, what) for length in lengths for what in ("rewards", "next states")]
    found = [(outcomes.odds(each.what, slice(-each.within, None)), each) for each in drifts]
    likely = [(odds, drift) for odds, drift in sorted(found, reverse=True) if odds > _ODDS]
    if settings.control:
        likely = [each for each in likely if each[0] > _BEYOND_THE_WEATHER * each[1].within]
    if likely and not settings.control and (readings := Readings.of(batch)):
        return next((drift for _, drift in likely if readings.have_changed(drift.within)), None)
    return next((d for odds, d in likely if _is_new(odds, d, records[: -d.within], width)), None)


def _is_new(odds: float, drift: Drift, past: NDArray[np.void], width: int) -> bool:
    outcomes, length = _Outcomes(past, width), drift.within
    ends = range(len(past), length - 1, -length)[:_MOST_STRETCHES]
    earlier = (outcomes.odds(drift.what, slice(end - length, end)) for end in ends)
    return all(_BEYOND_THE_PAST * each < odds for each in earlier)


def warning(within: int | None, what: str, settings: Settings) -> str:
    never_forgets = settings.plans and not settings.half_life
    advice = " Give it a half-life, so that it can follow." if never_forgets else ""
    return f"The {what} of the last {within:,} transitions no longer match the past.{advice}"
