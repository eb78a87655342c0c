"""What a plant holds that no sensor shows, kept in the last two places of its state.

The drive is what a meter counts, or else the action's number, from 0 to 1.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Floats
from stream_q.core.kinds import DAY

SLOW, LAG = -2, -1  # places in a state
_EXPOSED = 0.5  # of a shortfall, which heavy use can bring to the sensor at once
_LEAST_UNSEEN = 0.2  # of the steps with drive


class Revealed(NamedTuple):
    """By step, what could be told afterwards from the states before and after it."""

    shown: Floats  # of the drive
    correction: Floats  # that the slow place needed


@dataclass(frozen=True)
class Memory:
    """Of a plant that hides nothing."""

    def along(self, readings: Floats, drive: Floats, every: float) -> Floats:
        """Its places before each step, and after the last."""
        return np.zeros((len(readings), 2))

    def after(self, states: Floats, rise: Floats, drive: Floats, seconds: float) -> Floats:
        return np.zeros((*rise.shape, 2))

    def pull(self, states: Floats, span: float) -> Floats:
        """On the first reading."""
        return np.zeros(states.shape[:-1])

    def shown(self, states: Floats, drive: Floats, seconds: float) -> Floats:
        """The part of the drive that reaches the reading."""
        return drive

    def revealed(self, states: Floats, drive: Floats, every: float) -> Revealed:
        return Revealed(drive, np.zeros(len(drive)))

    def exposed(self, states: Floats) -> Floats:
        """Where the first reading would be if what is hidden began to show."""
        return states[..., 0]

    def axes(self, states: Floats, low: float, high: float) -> list[Floats]:
        """For a lattice around these states, whose first reading goes from `low` to `high`."""
        return [np.zeros(1), np.zeros(1)]


@dataclass(frozen=True)
class Averages(Memory):
    """A slow average of the first reading stands for warm walls, and a lagged one of the drive for
    a hot radiator. These are their time constants, in seconds.
    """

    slow: float
    lag: float

    def along(self, readings: Floats, drive: Floats, every: float) -> Floats:
        inputs = np.column_stack((readings[:-1], drive))
        kept = np.exp(-every / np.array([self.slow, self.lag]))
        first = inputs[: round(DAY / every)].mean(axis=0)
        return accumulated(np.vstack((first, (1 - kept) * inputs)), kept)

    def after(self, states: Floats, rise: Floats, drive: Floats, seconds: float) -> Floats:
        slow, lag = -math.expm1(-seconds / self.slow), -math.expm1(-seconds / self.lag)
        found = np.empty((*rise.shape, 2))
        found[..., SLOW] = states[..., SLOW] + slow * (states[..., 0] - states[..., SLOW])
        found[..., LAG] = states[..., LAG] + lag * (drive - states[..., LAG])
        return found

    def pull(self, states: Floats, span: float) -> Floats:
        return (states[..., SLOW] - states[..., 0]) / span

    def axes(self, states: Floats, low: float, high: float) -> list[Floats]:
        return [np.linspace(low, high, 4), np.linspace(min(states[:, LAG].min(), 0), 1, 3)]


@dataclass(frozen=True)
class Shortfall(Memory):
    """Use that the sensor sees late, as when cold water fills a tank from below. The drive has to
    make it up before the reading rises. It is counted in seconds of full drive.
    """

    use: float  # as a share of full drive
    gain: float  # by how much a second of full drive raises the reading, once none is left

    @classmethod
    def of(
        cls, rises: Floats, drive: Floats, every: float, resolution: float
    ) -> "Shortfall | None":
        """If the drive often brings no rise at first, and then a clear one."""
        is_driven = drive > 0.5
        clear = rises[is_driven & (rises > 0)]
        full = float(np.median(clear)) if len(clear) else 0.0
        turns = np.diff(1 * (rises >= full / 2))[is_driven[1:] & is_driven[:-1]]
        if (
            full < 1.5 * resolution
            or np.mean(rises[is_driven] <= 0) < _LEAST_UNSEEN
            or np.sum(turns > 0) <= 2 * np.sum(turns < 0)
        ):
            return None
        return cls(float(drive.mean()), full / every)

    def _is_made_up(self, rises: Floats, drive: Floats, seconds: float) -> Flags:
        return (drive > 0) & (rises >= self.gain * seconds / 2)

    def _growth(self, rises: Floats, drive: Floats, seconds: float) -> Floats:
        """What the reading loses leaves the shortfall, except a sudden drop, which is more use."""
        return seconds * (self.use - drive) + np.maximum(rises / self.gain, -seconds / 4)

    def along(self, readings: Floats, drive: Floats, every: float) -> Floats:
        found, left, rises = np.zeros((len(readings), 2)), 0.0, np.diff(readings)
        growths = np.where(
            self._is_made_up(rises, drive, every), -np.inf, self._growth(rises, drive, every)
        )
        for step, growth in enumerate(growths.tolist(), 1):
            found[step, SLOW] = left = max(left + growth, 0.0)
        return found

    def after(self, states: Floats, rise: Floats, drive: Floats, seconds: float) -> Floats:
        found = np.zeros((*rise.shape, 2))
        left = np.maximum(states[..., SLOW] + self._growth(rise, drive, seconds), 0)
        found[..., SLOW] = left * ~self._is_made_up(rise, drive, seconds)
        return found

    def pull(self, states: Floats, span: float) -> Floats:
        return -states[..., SLOW] / (self.use * DAY)

    def shown(self, states: Floats, drive: Floats, seconds: float) -> Floats:
        shown: Floats = np.maximum(drive - states[..., SLOW] / seconds, 0)
        return shown

    def revealed(self, states: Floats, drive: Floats, every: float) -> Revealed:
        rises, growths = np.diff(states[:, [0, SLOW]], axis=0).T
        shown = drive * self._is_made_up(rises, drive, every)
        return Revealed(shown, growths - self._growth(rises, drive, every))

    def exposed(self, states: Floats) -> Floats:
        return states[..., 0] - _EXPOSED * self.gain * states[..., SLOW]

    def axes(self, states: Floats, low: float, high: float) -> list[Floats]:
        return [np.linspace(0, 1.5 * self.use * DAY, 12), np.zeros(1)]


def accumulated(rows: Floats, kept: Floats | np.float64) -> Floats:
    """Add to each row what is `kept` of the sum before it, in place, by doubling."""
    shift = 1
    while shift < len(rows) and kept.max() ** shift > 1e-6:
        rows[shift:] += kept**shift * rows[:-shift]
        shift *= 2
    return rows
