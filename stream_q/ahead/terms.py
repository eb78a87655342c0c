"""The features of a plant's model. Each is a term of the state and action, times a term of time.

A state is a row: the affected readings, and then two places for the plant's `Memory`.
"""

from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from stream_q.ahead.memory import LAG, SLOW, Memory
from stream_q.ahead.outlook import Outlook
from stream_q.core.arrays import Flags, Floats, Integers
from stream_q.core.kinds import DAY

CONSTANT, PULL, LAGGED, READING = range(4)  # the first terms of a state
# Close at the ends, where a store is full or empty.
_KNOTS = np.array([0, 0.05, 0.35, 0.65, 0.95, 1])
_GAPS = np.linspace(-1, 1, 9)  # between a setpoint and the reading, in the readings' range
_HARMONICS, _COARSE_HARMONICS = 6, 2


class Group(IntEnum):
    MAIN = 0
    EXCHANGE = 1
    LEAK = 2
    DAILY = 3
    FINE_DAILY = 4
    OUTSIDE = 5
    LEVEL = 6
    ACTION = 7
    CURVE = 8
    SETPOINT = 9
    EFFICIENCY = 10


class Pairs(NamedTuple):
    of_state: Integers
    of_time: Integers
    groups: Integers

    def only(self, chosen: Flags) -> "Pairs":
        return Pairs._make(each[chosen] for each in self)


class Terms(NamedTuple):
    lows: Floats  # of the affected readings
    spans: Floats
    actions: int
    setpoints: Floats | None  # the actions, if they are numbers near the first reading
    outside: dict[str, tuple[float, float]]  # each one's mean and standard deviation
    days: Floats  # the times between which the level may wander

    def of_state(self, memory: Memory, states: Floats, shares: Floats) -> Floats:
        """Without the drive, which comes last. Both may have any leading axes that broadcast."""
        places = (states[..., :SLOW] - self.lows) / self.spans
        gap = memory.pull(states, self.spans[0])
        curves = shares[..., None] * _hats(places[..., 0], _KNOTS)[..., None, :]
        parts = [
            np.ones(1),
            gap[..., None],
            states[..., LAG:],
            places - 0.5,
            shares,
            curves.reshape(*curves.shape[:-2], -1),
        ]
        if self.setpoints is not None:
            wanted = shares @ self.setpoints
            parts.append(_hats((wanted - states[..., 0]) / self.spans[0], _GAPS))
        leading = curves.shape[:-2]
        return np.concatenate([np.broadcast_to(p, (*leading, p.shape[-1])) for p in parts], axis=-1)

    def of_time(self, outlook: Outlook) -> Floats:
        angles = np.outer(2 * np.pi * (outlook.clock % DAY) / DAY, np.arange(1, _HARMONICS + 1))
        waves = np.stack((np.sin(angles), np.cos(angles)), axis=-1).reshape(len(angles), -1)
        outside = [
            np.nan_to_num((outlook.numbers[n] - mean) / spread).clip(-4, 4)
            for n, (mean, spread) in self.outside.items()
        ]
        return np.column_stack(
            (np.ones(len(angles)), waves, *outside, _hats(outlook.times, self.days))
        )

    def pairs(self) -> Pairs:
        readings = range(READING, READING + len(self.lows))
        shares = range(readings.stop, readings.stop + self.actions)
        curves = range(shares.stop, shares.stop + self.actions * len(_KNOTS))
        gaps = range(curves.stop, curves.stop + (0 if self.setpoints is None else len(_GAPS)))
        drive = gaps.stop
        coarse, fine = (
            range(1, 1 + 2 * _COARSE_HARMONICS),
            range(1 + 2 * _COARSE_HARMONICS, 1 + 2 * _HARMONICS),
        )
        outside = range(fine.stop, fine.stop + len(self.outside))
        found = {
            Group.MAIN: product((CONSTANT, LAGGED, drive), [0]),
            Group.EXCHANGE: product([PULL], [0]),
            Group.LEAK: product(readings, [0]),
            Group.DAILY: product([0], coarse),
            Group.FINE_DAILY: product([0], fine),
            Group.OUTSIDE: product([0], outside),
            Group.LEVEL: product([0], range(outside.stop, outside.stop + len(self.days))),
            Group.ACTION: product(shares, [0]),
            Group.CURVE: product(curves, [0]),
            Group.SETPOINT: product(gaps, [0]),
            Group.EFFICIENCY: product([drive], outside),
        }
        return Pairs(*np.array([(s, t, group) for group, own in found.items() for s, t in own]).T)


def _hats(values: Floats, knots: Floats) -> Floats:
    """Linear interpolation's weight for each knot."""
    places = np.interp(values, knots, np.arange(len(knots)))
    hats: Floats = np.maximum(1 - np.abs(places[..., None] - np.arange(len(knots))), 0)
    return hats
