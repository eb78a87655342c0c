"""A store behind a meter, such as a battery.

What the meter counts beyond what goes into the store is the demand, which no action changes. So
every step tells about every mode, and little of each has to be tried.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from stream_q.ahead.data import Data
from stream_q.ahead.memory import SLOW
from stream_q.ahead.plant import Caution, Outcome, Plant
from stream_q.core.arrays import Floats

# A store's terms of the state. The last two are the flow for one unit of the reading.
DEMAND, SPREAD, TO_FILL, FROM_EMPTYING = range(4)
_SCENARIOS = np.array([-1.2, 0, 1.2])  # of the demand, in standard deviations
_OUTLYING = 0.3
_COMPARED_SECONDS = 1200  # on either side of a change of mode


class Modes(NamedTuple):
    """By action. Each fills at a steady rate, or may cover the demand and take up a surplus."""

    rates: Floats
    covers: Floats
    takes: Floats

    def changes(
        self, demand: Floats, to_fill: Floats, from_emptying: Floats, shares: Floats
    ) -> Floats:
        rate, covers, takes = ((shares @ each)[..., None] for each in self)
        found: Floats = (
            rate - covers * demand.clip(0) / from_emptying - takes * demand.clip(None, 0) / to_fill
        )
        return found


@dataclass(frozen=True)
class Store(Plant):
    """What is hidden, in its surprises, is the real demand."""

    caution: ClassVar[Caution] = Caution(0.25, 0.02, 0.5)  # the prize is small, and errors cost
    modes: Modes
    signs: Floats  # by flow: 1 for what is bought, and -1 for what is sold
    fastest: Floats  # the least and the most change in a step

    def step(
        self,
        states: Floats,
        shares: Floats,
        weights: Floats,
        steps: int = 1,
        surprises: Floats | None = None,
    ) -> Outcome:
        usual, spread, to_fill, from_emptying = np.moveaxis(weights[..., None, :], -3, 0)
        demand = usual + spread * _SCENARIOS if surprises is None else surprises[..., -1:]
        wanted = self.modes.changes(demand, to_fill, from_emptying, shares).clip(*self.fastest)
        readings = (states[..., :1] + steps * wanted).clip(*self.walls)
        net = demand + taken((readings - states[..., :1]) / steps, to_fill, from_emptying)
        least = np.where(self.flow_range[0] < 0, -np.inf, 0)
        flows = np.maximum(net[..., None] * self.signs, least).mean(axis=-2)
        readings = readings.mean(axis=-1, keepdims=True)
        if surprises is not None:
            flows, readings = self._surprised(flows, readings, surprises)
        return Outcome(self.moved(states, readings, flows[..., 0], steps), flows)

    def surprises(self, states: Floats, shares: Floats, flows: Floats, weights: Floats) -> Floats:
        found = np.zeros((*weights.shape[:2], len(self.flows) - SLOW))
        units = weights[:, :, TO_FILL, 0], weights[:, :, FROM_EMPTYING, 0]
        found[..., -1] = (flows @ self.signs)[:, None] - taken(
            np.diff(states[:, :1], axis=0), *units
        )
        found[..., :-1] = self._misses(states, shares, flows, weights, found[:, :, None])
        return found


def taken(changes: Floats, to_fill: Floats | float, from_emptying: Floats | float) -> Floats:
    """The flow into the store."""
    return changes * np.where(changes > 0, to_fill, from_emptying)


def flow_to_fill(data: Data, net: Floats, round_trip: float) -> float:
    """From how flow and reading change together at a wall or a change of mode, while the demand
    goes on as it was.
    """
    width, modes = max(round(_COMPARED_SECONDS / data.every), 1), data.shares.argmax(axis=1)
    switches = np.flatnonzero(np.diff(np.where(data.is_free, modes, -1))) + 1
    flows, rises = (
        np.array(
            [each[at : at + width].mean() - each[max(at - width, 0) : at].mean() for at in switches]
        )
        for each in (net, taken(data.rises, 1, round_trip))
    )
    is_clear = (np.abs(rises) * width >= 2 * data.resolution[0]) & (flows * rises > 0)
    if not is_clear.any():
        return float(np.std(net) / (np.std(data.rises) or 1.0)) or 1.0
    flows, rises = flows[is_clear], rises[is_clear]
    ratios = flows / rises
    median = np.quantile(ratios, 0.5, weights=np.abs(rises), method="inverted_cdf")
    is_usual = np.abs(ratios / median - 1) < _OUTLYING
    return float(flows[is_usual] @ rises[is_usual] / np.square(rises[is_usual]).sum())


def modes_of(data: Data, demand: Floats, to_fill: float, from_emptying: float) -> Modes:
    """The simplest habit that fits each action's steps, while the store was not full or empty."""
    parts = np.array(
        [1 + 0 * demand, -demand.clip(0) / from_emptying, -demand.clip(None, 0) / to_fill]
    )
    found = []
    for shares in data.shares.T:
        rows = (shares > 0.9) & data.is_free
        rate = float(data.rises[rows].mean()) if rows.any() else 0.0
        habits = np.array([(0, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (rate, 0, 0)])
        expected = (habits @ parts[:, rows]).clip(data.rises.min(), data.rises.max())
        misfits = np.square(expected - data.rises[rows]).sum(axis=1)
        found.append(habits[misfits.round(9).argmin()])
    return Modes(*np.array(found).T)
