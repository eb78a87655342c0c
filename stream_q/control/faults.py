"""Noticing equipment that runs without effect, such as a dead boiler behind a relay that obeys.

It needs no model. A rule or the baseline that asks for an action because of a reading, as in
`temp <= 20.2`, says which way that action should move it. The control error is how far the reading
has to move before the asking stops. The action has no effect if it has run for most of some hours,
and the reading has not come a tenth of that way.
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
_PROGRESS, _RECOVERY = 0.1, 0.25  # shares of the error, to avoid a fault and to end one
_FLAT_OUT = 0.95  # as a share of the time
_SAMPLE_SECONDS = 60.0  # so that a fast controller's window stays small
# Thresholds may be expressions, so they are searched for: at these distances, either way.
_PROBES = np.outer(np.geomspace(0.01, 10_000, 60), [1, -1]).ravel()


class Loop(NamedTuple):
    """An action, and the input that it should move."""

    action: Label
    input: str


class Sample(NamedTuple):
    time: float
    reading: float
    error: float  # positive if the reading should rise; NaN if the action is not asked for
    is_running: bool


class Window:
    """One loop's latest samples, for as long as its error has lasted."""

    def __init__(self, program: Program, loop: Loop) -> None:
        self._samples: deque[Sample] = deque()
        thresholds = [t for each in program.deciders for t in each.thresholds.get(loop.input, ())]
        band = max(thresholds, default=0.0) - min(thresholds, default=0.0)
        self._far_out = band or np.inf
        self._worst: Sample | None = None  # since a fault was found

    def add(self, sample: Sample) -> int:
        """Returns how many of the latest samples have just been found faulty."""
        samples = self._samples
        is_after_gap = samples and not 0 <= sample.time - samples[-1].time < _FAR_OUT_SECONDS
        if is_after_gap or np.isnan(sample.error) or self._has_recovered(sample):
            samples.clear()
            self._worst = None
            return 0
        samples.append(sample)
        while len(samples) > 1 and sample.time - samples[1].time >= _LONG_SECONDS:
            samples.popleft()
        if self._worst:
            self._worst = max(self._worst, sample, key=lambda each: abs(each.error))
            return 1
        count = self._samples_without_effect()
        self._worst = sample if count else None
        return count

    def _has_recovered(self, sample: Sample) -> bool:
        worst = self._worst
        return bool(worst and (sample.reading - worst.reading) / worst.error > _RECOVERY)

    def _samples_without_effect(self) -> int:
        last = self._samples[-1]
        is_far_out = abs(last.error) > self._far_out
        seconds = _FAR_OUT_SECONDS if is_far_out else _LONG_SECONDS
        if last.time - self._samples[0].time < seconds:
            return 0
        recent = [each for each in self._samples if last.time - each.time <= seconds]
        duty = np.mean([each.is_running for each in recent])
        progress = np.array([each.reading for each in recent]) / last.error
        if is_far_out or duty >= _FLAT_OUT:  # then a sensor's noise must not pass for an effect
            third = max(len(progress) // 3, 1)
            gained = np.median(progress[-third:]) - np.median(progress[:third])
        else:  # a plan may well hold the reading just there, with short runs that each show
            gained = (progress - np.minimum.accumulate(progress)).max()
        return len(recent) if duty > 0.5 and gained <= _PROGRESS else 0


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
            if window.add(Sample(now, code(values.get(loop.input)), error, action == loop.action)):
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
        columns = times, numbers[loop.input], errors, is_running
        samples = map(Sample, *(each.tolist() for each in columns))
        for steps_seen, sample in enumerate(samples, 1):
            is_faulty[steps_seen - window.add(sample) : steps_seen] = True
    return is_faulty


def loops(program: Program) -> list[Loop]:
    idle = _idle_action(program)
    active = [action for action in program.settings.actions if action != idle]
    return [Loop(action, name) for name in _moved_inputs(program) for action in active]


def control_errors(program: Program, loop: Loop, numbers: Numbers, count: int) -> Floats:
    """How far the reading has to move before a decider stops asking for its action; else NaN."""
    known = {name: np.broadcast_to(values, count) for name, values in numbers.items()}
    # A baseline that only holds on to the last action is not asking for it.
    known["last_action"] = np.full(count, code(_idle_action(program)))
    errors = np.full(count, np.nan)
    for decider in _deciders(program, loop.action):
        if loop.input not in decider.inputs or loop.input not in known:
            continue
        rows = np.flatnonzero(_asks_for(program, decider, loop.action, known))
        if not len(rows):
            continue
        probed = {name: known[name][rows, None] for name in decider.quantities & known.keys()}
        moved = known[loop.input][rows, None] + _PROBES
        probed |= {loop.input: moved, f"mean({loop.input})": moved}
        stops = ~np.broadcast_to(_asks_for(program, decider, loop.action, probed), moved.shape)
        nearest = np.where(stops.any(axis=1), _PROBES[stops.argmax(axis=1)], np.nan)
        is_nearer = np.isnan(errors[rows]) | (np.abs(nearest) < np.abs(errors[rows]))
        errors[rows[is_nearer]] = nearest[is_nearer]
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
    """With no `affects`, the one input of the state that the deciders read and that is no price."""
    if program.control.affects:
        return list(program.control.affects)
    decisive = {name for each in program.deciders for name in each.inputs}
    candidates = (program.state_inputs & decisive) - program.reward.multiplied
    return list(candidates) if len(candidates) == 1 else []
