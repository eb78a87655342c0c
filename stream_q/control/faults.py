"""Noticing equipment that runs without effect, such as a dead boiler behind a relay that obeys.

It needs no model. A rule or the baseline that asks for an action because of a reading, as in
`temp <= 20.2`, says which way that action should move it. The control error is the reading's
distance from that threshold. The action has no effect if it has run for most of some hours, and
the error has neither ended nor clearly fallen.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_q.control.arrays import Numbers, code, is_true
from stream_q.control.expressions import Expression
from stream_q.control.logic import Values
from stream_q.control.program import Program
from stream_q.control.words import meaning
from stream_q.core.arrays import Flags, Floats
from stream_q.core.kinds import HOUR
from stream_q.core.labels import Label, spell

# A heated floor, or a tank whose sensor is above the cold water, can show nothing for hours.
_LONG_SECONDS = 6 * HOUR
# Working equipment does not stay further out than the whole band between the thresholds.
_FAR_OUT_SECONDS = 3 * HOUR
_CLEAR_FALL = 0.1  # of the error, so that a sensor's jitter does not pass for an effect
_SAMPLE_SECONDS = 60.0  # so that a fast controller's window stays small
_JUST_PAST = 1e-6  # a threshold, in the reading's units


class Loop(NamedTuple):
    """An action, and the input that it should move."""

    action: Label
    input: str


class Sample(NamedTuple):
    time: float
    error: float  # NaN if the action is not asked for
    is_running: bool


class Window:
    """One loop's latest samples, for as long as its error has lasted."""

    def __init__(self, program: Program, loop: Loop) -> None:
        self._samples: deque[Sample] = deque()
        thresholds = [t for each in program.deciders for t in each.thresholds.get(loop.input, ())]
        band = max(thresholds, default=0.0) - min(thresholds, default=0.0)
        self._far_out = band or np.inf

    def add(self, sample: Sample) -> None:
        samples = self._samples
        if samples and not 0 <= sample.time - samples[-1].time < _FAR_OUT_SECONDS:
            samples.clear()
        if np.isnan(sample.error):
            samples.clear()
            return
        samples.append(sample)
        while len(samples) > 1 and sample.time - samples[1].time >= _LONG_SECONDS:
            samples.popleft()

    def samples_without_effect(self) -> int:
        """How many of the latest ones show a fault; 0 if there is none."""
        if not self._samples:
            return 0
        last = self._samples[-1]
        seconds = _FAR_OUT_SECONDS if last.error > self._far_out else _LONG_SECONDS
        if last.time - self._samples[0].time < seconds:
            return 0
        recent = [each for each in self._samples if last.time - each.time <= seconds]
        errors = np.array([each.error for each in recent])
        largest_fall = (np.maximum.accumulate(errors) - errors).max()
        has_mostly_run = sum(each.is_running for each in recent) > len(recent) / 2
        return len(recent) if has_mostly_run and largest_fall <= _CLEAR_FALL * last.error else 0


class FaultMonitor:
    """For a controller's steps as they come."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._windows = {loop: Window(program, loop) for loop in loops(program)}
        self._sampled_at = -np.inf
        self.problems: list[str] = []

    def note(self, now: float, values: Values, action: Label | None) -> None:
        if not self._windows or 0 <= now - self._sampled_at < _SAMPLE_SECONDS:
            return
        self._sampled_at = now
        numbers = {name: np.array([code(value)]) for name, value in values.items()}
        self.problems = []
        for loop, window in self._windows.items():
            (error,) = control_errors(self._program, loop, numbers, count=1)
            window.add(Sample(now, error, action == loop.action))
            if window.samples_without_effect():
                self.problems.append(
                    f"{spell(loop.action)} has had no effect on {loop.input} for hours, so these "
                    "hours are not learned. Check the equipment and the sensor"
                )


def steps_without_effect(
    program: Program, times: Floats, numbers: Numbers, shares: Floats
) -> Flags:
    """For recorded steps, with the hours that it took to notice. `shares` are by action."""
    is_faulty = np.zeros(len(times), bool)
    for loop in loops(program):
        errors = control_errors(program, loop, numbers, len(times))
        is_running = shares[:, program.settings.action_numbers[loop.action]] > 0.5
        window = Window(program, loop)
        samples = map(Sample, times.tolist(), errors.tolist(), is_running.tolist())
        for steps_seen, sample in enumerate(samples, 1):
            window.add(sample)
            is_faulty[steps_seen - window.samples_without_effect() : steps_seen] = True
    return is_faulty


def loops(program: Program) -> list[Loop]:
    idle = _idle_action(program)
    active = [action for action in program.settings.actions if action != idle]
    return [Loop(action, name) for name in _moved_inputs(program) for action in active]


def control_errors(program: Program, loop: Loop, numbers: Numbers, count: int) -> Floats:
    """How far the reading has to move before its action is no longer asked for; else NaN."""
    readings = np.broadcast_to(numbers.get(loop.input, np.nan), count)
    # A baseline that only holds on to the last action is not asking for it.
    numbers = {**numbers, "last_action": code(_idle_action(program))}
    errors = np.full(count, np.nan)
    for decider in _deciders(program, loop.action):
        is_asking = _asks_for(program, decider, loop.action, numbers)
        for threshold in decider.thresholds.get(loop.input, ()):
            past_it = threshold + _JUST_PAST * np.sign(threshold - readings)
            would_ask = _asks_for(program, decider, loop.action, numbers | {loop.input: past_it})
            distances = np.where(is_asking & ~would_ask, np.abs(threshold - readings), np.nan)
            errors = np.fmin(errors, distances)
    return errors


def _deciders(program: Program, action: Label) -> Iterator[Expression]:
    for rule, condition in zip(program.control.rules, program.rules, strict=True):
        if rule.do == action:
            yield condition
    if program.baseline_expression:
        yield program.baseline_expression


def _asks_for(program: Program, decider: Expression, action: Label, numbers: Numbers) -> Flags:
    with np.errstate(all="ignore"):
        result = decider.formula(numbers)
    is_baseline = decider is program.baseline_expression
    return np.asarray(result == code(action) if is_baseline else is_true(result))


def _idle_action(program: Program) -> Label:
    """It is not expected to move anything: a room stays warm in summer with its heater off."""
    switched_off = (action for action in program.settings.actions if meaning(action) == 0)
    return next(switched_off, program.control.safe)


def _moved_inputs(program: Program) -> list[str]:
    """With no `affects`, the state's only input. What the reward combines may be a price."""
    if program.control.affects:
        return list(program.control.affects)
    in_reward = program.reward.inputs
    candidates = program.state_inputs - in_reward if len(in_reward) > 1 else program.state_inputs
    return list(candidates) if len(candidates) == 1 else []
