"""A controller's reward, rules and baseline, for states that a plan only imagines."""

from functools import cached_property
from typing import Any

import numpy as np

from stream_q.ahead.memory import SLOW
from stream_q.ahead.plant import Outcome, Plant
from stream_q.control.arrays import Numbers, code, is_true
from stream_q.control.program import Program
from stream_q.core.arrays import Flags, Floats, Integers


class Stakes:
    """What is unknown counts as false here: the guard deals with it when it comes."""

    def __init__(self, program: Program, plant: Plant) -> None:
        self._program, self._plant = program, plant
        numbers = program.settings.action_numbers
        self.codes = np.array([code(action) for action in program.settings.actions])
        # As the guard ranks them, the weakest first.
        ranked = sorted(
            zip(program.control.rules, program.rules, strict=True), key=lambda pair: pair[0].comfort
        )
        self._rules = [
            (numbers[rule.action], rule.forbids, when) for rule, when in reversed(ranked)
        ]
        self.safe = numbers[program.control.safe]

    @cached_property
    def limits(self) -> list[Any]:
        """The conditions of the `do` rules that read an affected input."""
        affects = set(self._program.affects)
        return [when for _, forbids, when in self._rules if not forbids and when.inputs & affects]

    def sensed(self, states: Floats, outside: Numbers, last: Integers) -> dict[str, Any]:
        """The names that rules read, with the readings as the sensors would round them."""
        steps, lows = self._plant.resolution, self._plant.terms.lows
        readings = np.round(lows + steps * np.round((states[..., :SLOW] - lows) / steps), 9)
        found = {**outside, "last_action": self.codes[last]}
        for place, name in enumerate(self._program.affects):
            found |= {
                name: readings[..., place],
                f"mean({name})": readings[..., place],
                f"delta({name})": 0.0,
            }
        return found

    def allowed(self, sensed: Numbers, shape: tuple[int, ...]) -> tuple[Flags, Flags]:
        """Which actions the rules leave, last by action; and whether one is forced."""
        allowed, is_forced = np.ones((*shape, len(self.codes)), bool), np.zeros(shape, bool)
        forbidden = np.zeros_like(allowed)
        for action, forbids, when in self._rules:
            holds = np.broadcast_to(is_true(when.formula(sensed)), shape)
            if forbids:
                forbidden[..., action] |= holds
            else:
                allowed[holds], is_forced = np.arange(len(self.codes)) == action, is_forced | holds
        allowed &= ~forbidden
        allowed[..., self.safe] |= ~allowed.any(axis=-1)
        return allowed, is_forced

    def baseline(self, sensed: Numbers, shape: tuple[int, ...]) -> Integers:
        assert self._program.baseline_expression
        wanted = np.broadcast_to(self._program.baseline_expression.formula(sensed), shape)
        matches = wanted[..., None] == self.codes
        return np.where(matches.any(axis=-1), matches.argmax(axis=-1), self.safe)

    def rewards(self, states: Floats, outcome: Outcome, outside: Numbers, steps: int) -> Floats:
        """By action first, over so many of the controller's own steps."""
        shape = (len(self.codes), *outcome.flows.shape[1:-1])
        known = {**outside, "last_action": self.codes.reshape(-1, *[1] * (len(shape) - 1))}
        for place, name in enumerate(self._program.affects):
            before, after = states[..., place], outcome.states[..., place]
            known |= {
                name: after,
                f"mean({name})": (before + after) / 2,
                f"delta({name})": (after - before) / steps,
            }
        known |= {name: outcome.flows[..., place] for place, name in enumerate(self._plant.flows)}
        with np.errstate(all="ignore"):
            rewards = np.nan_to_num(self._program.reward.formula(known), posinf=0, neginf=0)
        return np.broadcast_to(steps * rewards, shape)
