"""A learned plant: how its readings and its flows follow from a state, an action and a time.

A flow is something in the reward that the actions cause, such as a meter's rise.
"""

from typing import NamedTuple

import numpy as np

from stream_q.ahead.memory import SLOW, Memory
from stream_q.ahead.outlook import Outlook
from stream_q.ahead.terms import Terms
from stream_q.core.arrays import Floats


class Outcome(NamedTuple):
    """By action first."""

    states: Floats
    flows: Floats  # last by flow; in one of the controller's own steps


def drive_of(flows: Floats, shares: Floats, unit: float) -> Floats:
    if flows.shape[-1]:
        return flows[..., 0] / unit
    found: Floats = shares @ np.linspace(0, 1, shares.shape[-1]) + np.zeros(flows.shape[:-1])
    return found


class Plant(NamedTuple):
    terms: Terms
    memory: Memory
    every: float
    flows: list[str]
    # By draw from the posterior, of which the first is its mean; by target, the flows first; and
    # by term of the state and of time.
    weights: Floats
    flow_range: Floats  # the least and the most of each
    drive_unit: float
    walls: Floats  # the least and the most of each reading, where it cannot go further
    is_store: bool  # whether it has modes or walls, which its model is the least sure of
    has_draws: bool  # whether its reading drops at random, as when a tap is opened
    resolution: Floats  # of each reading's sensor
    noise: Floats  # by hour of the day and reading: the standard deviation of an hour's change
    jumps: Floats  # by reading: by how much it may surprise in half an hour, beyond plain noise
    practice: Floats  # by action: for how many steps it was seen

    def through(self, outlook: Outlook, draws: slice = slice(1)) -> Floats:
        """Its weights by time, draw, term of the state, and target."""
        found: Floats = np.moveaxis(
            self.weights[draws] @ self.terms.of_time(outlook).T, (3, 1), (0, 3)
        )
        return np.ascontiguousarray(found)

    def drive(self, flows: Floats, shares: Floats) -> Floats:
        return drive_of(flows, shares, self.drive_unit)

    def targets(self, states: Floats, shares: Floats, weights: Floats, steps: int = 1) -> Floats:
        """The flows, and then the readings' changes, in one of the controller's own steps."""
        found = self.terms.of_state(self.memory, states, shares) @ weights[..., :-1, :]
        flows = found[..., : len(self.flows)]
        flows[...] = flows.clip(*self.flow_range)
        shown = self.memory.shown(states, self.drive(flows, shares), steps * self.every)
        return found + shown[..., None] * weights[..., -1:, :]

    def outcomes(
        self, states: Floats, weights: Floats, steps: int, surprises: Floats | None = None
    ) -> Outcome:
        """Of every action, for so many of the controller's own steps.

        `states` end with an axis of situations and one of their parts, and `weights` with one of
        terms and one of targets. `surprises` end with each target's, and then the slow place's.
        """
        count = self.terms.actions
        shares = np.eye(count).reshape(count, *[1] * (max(states.ndim, weights.ndim) - 1), count)
        found = self.targets(states, shares, weights, steps)
        flows, changes = found[..., : len(self.flows)], steps * found[..., len(self.flows) :]
        readings = states[..., :SLOW] + changes
        if np.isfinite(self.walls).any():
            # What would go past a wall is not done, so the flows are nearer to those at rest.
            sizes, possible = np.abs(changes[..., :1]), readings.clip(*self.walls)
            at_rest = np.take_along_axis(flows, sizes.argmin(axis=0)[None], 0)
            undone = np.abs(readings - possible)[..., :1] / (sizes.max(axis=0) + 1e-12)
            readings, flows = possible, flows + (at_rest - flows) * undone.clip(0, 1)
        if surprises is not None:
            flows = flows + surprises[..., : len(self.flows)]
            readings = (readings + surprises[..., len(self.flows) : -1]).clip(*self.walls)
        moved = self.moved(states, readings, self.drive(flows, shares), steps)
        if surprises is not None:
            moved[..., SLOW] += surprises[..., -1]
        return Outcome(moved, flows)

    def moved(self, states: Floats, readings: Floats, drive: Floats, steps: float) -> Floats:
        rise = readings[..., 0] - states[..., 0]
        hidden = self.memory.after(states, rise, drive, steps * self.every)
        return np.concatenate((readings, hidden), axis=-1)
