"""Joining readings, and what the device did, into transitions: live, and again from the journal."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from stream_q.control.faults import FaultMonitor
from stream_q.control.guard import Guard, Situation
from stream_q.control.logic import Values, as_number
from stream_q.control.memory import GuardState
from stream_q.control.program import Program, as_reward
from stream_q.control.senses import Senses
from stream_q.control.spellings import Spellings
from stream_q.core import recorded
from stream_q.core.bins import placed
from stream_q.core.labels import Label
from stream_q.core.signals import ActionReport, Gap, Sensed
from stream_q.core.transitions import Transition, make_transition

HOLD_SLACK = 0.05  # of a step, for which a decision waits for a hold to end
_SHORTEST, _LONGEST = 0.75, 1.5  # a step, as a share of `every`


class Closed(NamedTuple):
    transition: Transition | None
    state: Label | None  # at its end
    done: bool
    values: Values


class Steps:
    def __init__(self, program: Program, states: Iterable[Label] = ()) -> None:
        """New states are spelled as `states` are."""
        self._program, self._spellings = program, Spellings(program, states)
        self._senses = Senses(program, {})
        self.faults = FaultMonitor(program)
        # It follows the device, to tell which actions the next state leaves a choice of.
        self._guard = Guard(program.control, GuardState(program.control.safe))
        self._reading: Label | None = None  # with which the open step began
        self._began: float | None = None
        self._since = 0.0
        self._milliseconds: Counter[Label | None] = Counter()  # of the open step, by action

    def take(self, signal: Sensed) -> None:
        if isinstance(signal, ActionReport):
            self._count_time(signal.time)
        elif isinstance(signal, Gap):
            self._reading = self._began = None
            self._guard.state.shift(signal.jump)
        self._senses.take(signal)
        if isinstance(signal, ActionReport):
            self._guard.follow(self._senses.last_action, signal.time)
        elif self._guard.state.timers:
            self._guard.timed(self._program.truths(self._senses.values(signal.time)), signal.time)

    @property
    def is_open(self) -> bool:
        return self._began is not None

    def close(self, now: float) -> Closed:
        """End the open step, and begin the next."""
        program, senses = self._program, self._senses
        senses.advance(now)
        values = senses.values(now)
        # An input may go on saying "done" when the next episode has long begun.
        ends = [senses.inputs[name].was_heard for name in program.end_inputs]
        done = self.is_open and (any(ends) or not ends) and program.is_done(values)
        reading = program.reading(self._spellings.apply(values))
        sound = {name for name, sense in senses.inputs.items() if sense.close()}
        state = (
            program.state(values)
            if program.affects
            else reading and placed(reading, program.settings.bins)
        )
        if reading and program.affects:
            reading = self._recorded(now, values)
        self.faults.note(now, values, senses.actual)
        # A planner records such steps, and leaves them out when it fits its model.
        is_left_out = bool(self.faults.problems) and not program.affects
        transition = None
        if program.reward.spanned <= sound and (reading or done) and not is_left_out:
            transition = self._transition(now, values, reading, done)
        self._reading, self._began = (None, None) if done else (reading, now)
        self._since, self._milliseconds = now, Counter()
        senses.begin(now)
        return Closed(transition, state, done, values)

    def in_force(self, now: float) -> tuple[Label, float]:
        """The device's action, and for how many seconds it has lasted."""
        return self._guard.state.action, now - self._guard.state.since

    def _recorded(self, now: float, values: Values) -> tuple[float, ...]:
        self._count_time(now)
        settings, whole = self._program.settings, self._milliseconds.total() or 1
        shares = {
            recorded.share_of(number): self._milliseconds[action] / whole
            for number, action in enumerate(settings.actions)
        }
        known = {**values, **shares, recorded.TIME: now}
        numbers = (as_number(known.get(each.field)) for each in settings.bins)
        return tuple(math.nan if number is None else float(number) for number in numbers)

    def _count_time(self, now: float) -> None:
        self._milliseconds[self._senses.actual] += int(1000 * (now - self._since))
        self._since = now

    def _transition(
        self, now: float, values: Values, reading: Label | None, done: bool
    ) -> Transition | None:
        program, action = self._program, self._action(now)
        if not self._reading or action is None or action not in program.settings.action_numbers:
            return None
        reward = as_reward(program.reward.value({**values, "last_action": action}))
        if reward is None:
            return None
        return make_transition(
            self._reading, action, reward, reading, done, False, self._choices(now, values)
        )

    def _action(self, now: float) -> Label | None:
        """What the device did for most of the step, if that was a step of the usual length."""
        every = self._program.control.every
        length = now - (now if self._began is None else self._began)
        if not every:
            return self._senses.actual if length <= self._program.settings.max_silence else None
        if not _SHORTEST * every <= length <= _LONGEST * every:
            return None
        self._count_time(now)
        return self._milliseconds.most_common(1)[0][0]

    def _choices(self, now: float, values: Values) -> list[Label] | None:
        """So that a plan does not count on a choice that it will not have. None for all."""
        program, slack = self._program, HOLD_SLACK * (self._program.control.every or 0)
        actions = program.settings.actions
        choices = self._guard.choices(Situation(now, program.truths(values)), actions, slack)
        return choices if len(choices) < len(actions) else None
