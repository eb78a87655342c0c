"""A learned plant: how its readings and its flows follow from a state, an action and a time.

A flow is something in the reward that the actions cause, such as a meter's rise.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from stream_q.ahead.memory import SLOW, Memory
from stream_q.ahead.outlook import Outlook
from stream_q.ahead.terms import Terms
from stream_q.core.arrays import Floats


class Outcome(NamedTuple):
    states: Floats
    flows: Floats  # last by flow; in one of the controller's own steps


class Caution(NamedTuple):
    """What a plan must show to be used."""

    unlucky: float  # the share of the draws that may gain less
    gain: float  # as a share of the day's reward
    repaid: float  # the share of what earlier plans have lost, which it must gain as well


def drive_of(flows: Floats, shares: Floats, unit: float) -> Floats:
    if flows.shape[-1]:
        return flows[..., 0] / unit
    found: Floats = shares @ np.linspace(0, 1, shares.shape[-1]) + np.zeros(flows.shape[:-1])
    return found


@dataclass(frozen=True)
class Plant:
    caution: ClassVar[Caution] = Caution(0.4, 0.0, 0.0)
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

    def step(
        self,
        states: Floats,
        shares: Floats,
        weights: Floats,
        steps: int = 1,
        surprises: Floats | None = None,
    ) -> Outcome:
        """For so many of the controller's own steps.

        `states` end with an axis of situations and one of their parts, and `weights` with one of
        terms and one of targets.
        """
        found = self.terms.of_state(self.memory, states, shares) @ weights[..., :-1, :]
        flows = found[..., : len(self.flows)].clip(*self.flow_range)
        shown = self.memory.shown(states, self.drive(flows, shares), steps * self.every)
        changes = (found + shown[..., None] * weights[..., -1:, :])[..., len(self.flows) :]
        readings = (states[..., :SLOW] + steps * changes).clip(*self.walls)
        if surprises is not None:
            flows, readings = self._surprised(flows, readings, surprises)
        moved = self.moved(states, readings, self.drive(flows, shares), steps)
        if surprises is not None:
            moved[..., SLOW] += surprises[..., -1]
        return Outcome(moved, flows)

    def outcomes(
        self, states: Floats, weights: Floats, steps: int, surprises: Floats | None = None
    ) -> Outcome:
        """Of every action, along a new first axis."""
        count = self.terms.actions
        shares = np.eye(count).reshape(count, *[1] * (max(states.ndim, weights.ndim) - 1), count)
        return self.step(states, shares, weights, steps, surprises)

    def surprises(self, states: Floats, shares: Floats, flows: Floats, weights: Floats) -> Floats:
        """By step and draw, what `step` needs to repeat what happened: for each flow and reading,
        and last for what is hidden. `states` are before each step, and after the last.
        """
        drive = self.drive(flows, shares)
        shown, correction = self.memory.revealed(states, drive, self.every)
        early = shown - self.memory.shown(states[:-1], drive, self.every)
        found = (
            self._misses(states, shares, flows, weights) - early[:, None, None] * weights[:, :, -1]
        )
        return np.dstack((found, np.broadcast_to(correction[:, None], found.shape[:2])))

    def _misses(
        self,
        states: Floats,
        shares: Floats,
        flows: Floats,
        weights: Floats,
        known: Floats | None = None,
    ) -> Floats:
        outcome = self.step(states[:-1, None, None], shares[:, None, None], weights, 1, known)
        expected = np.concatenate((outcome.flows, outcome.states[..., :SLOW]), axis=-1)[:, :, 0]
        return np.hstack((flows, states[1:, :SLOW]))[:, None] - expected

    def _surprised(
        self, flows: Floats, readings: Floats, surprises: Floats
    ) -> tuple[Floats, Floats]:
        readings = readings + surprises[..., len(self.flows) : -1]
        return flows + surprises[..., : len(self.flows)], readings.clip(*self.walls)

    def moved(self, states: Floats, readings: Floats, drive: Floats, steps: float) -> Floats:
        rise = readings[..., 0] - states[..., 0]
        hidden = self.memory.after(states, rise, drive, steps * self.every)
        return np.concatenate((readings, hidden), axis=-1)
