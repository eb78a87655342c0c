"""How a controller stood at a moment. What cannot be known then is left unknown."""

import math
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, TypedDict

from stream_q.control.day import Day
from stream_q.control.logic import Truth
from stream_q.control.orders import Standing
from stream_q.control.program import Program
from stream_q.control.senses import Senses
from stream_q.core.controls import SHADOW
from stream_q.core.errors import UsageError
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.labels import Label, listing
from stream_q.core.settings import Settings
from stream_q.core.signals import ActionReport, Availability, Command, ModeChange, Reading
from stream_q.store import guards, heartbeat, signals
from stream_q.store.database import Database, Stored

STOPPED, FROZEN, NO_BROKER = "learner stopped", "learner not responding", "learner has no broker"
_NOT_RUN = "controller not running"
_MISSED_STEPS, _LEAST_SILENCE = 2.5, 10.0
_MOST_DAY_STEPS = 10_000


class InputNow(TypedDict):
    name: str
    value: Label | None
    age: float | None  # in seconds
    fresh: bool


class RuleNow(TypedDict):
    when: str
    action: Label
    forbids: bool
    holds: Truth  # its condition, before `for` and `after`; None if unknown


class Present(NamedTuple):
    """A moment by its controller's clock."""

    applied: int
    last_signal: float
    time: float  # later than the last signal, if it is now
    is_live: bool
    outage: str | None  # why nothing is known of the time since the last signal


def outage(db: Database) -> str | None:
    """Why the folder's learner cannot be at work."""
    if not db.has_writer():
        return STOPPED
    if heartbeat.is_missed(db.folder):
        return FROZEN
    return None if db.get("connected") else NO_BROKER


def left_out(stored: Stored) -> str | None:
    return _NOT_RUN if stored.name in stored.db.get(guards.LEFT_OUT, ()) else None


def present(
    stored: Stored, moment: Moment, settings: Settings, *, is_live: bool, why_down: str | None
) -> Present | None:
    """None if the controller had heard nothing by then."""
    control = settings.control
    if not (control and (last := next(signals.backwards(stored, moment.applied), None))):
        return None
    if not is_live:  # the signals that follow a transition go on until the next one
        first = next(signals.between(stored, moment.applied, moment.applied), last)
        return Present(moment.applied, first.time, first.time, is_live, None)
    now = last.time if control.clock else max(time.time(), last.time)
    is_overdue = control.every and now - last.time > max(
        _MISSED_STEPS * control.every, _LEAST_SILENCE
    )
    why_down = why_down or (_NOT_RUN if is_overdue else left_out(stored))
    return Present(moment.applied, last.time, now, is_live, why_down)


def program_of(table: str, settings: Settings) -> Program | None:
    """None for a stored controller that today's checks would refuse."""
    with suppress(UsageError):
        return Program(table, settings)
    return None


def standing(stored: Stored, settings: Settings, at: Present | None) -> dict[str, Any] | None:
    """With its inputs and rules."""
    stored_now = signals.standing(stored)
    if not (at and (program := program_of(stored.name, settings))):
        return stored_now and stored_now._asdict() | {"outage": None, "inputs": [], "rules": []}
    senses = _senses(stored, program, at)
    found = stored_now if at.is_live and stored_now else _from_journal(stored, program, senses, at)
    if at.outage:
        found = found._replace(action=None, by=None, reason=at.outage)
    ages = {
        name: at.time - each.time if each.has_spoken else None
        for name, each in senses.inputs.items()
    }
    for name in program.needed if at.is_live and not at.outage else ():
        if name not in found.stale:  # a steady sensor's latest messages are not journalled yet
            sense = senses.inputs[name]
            sense.time = max(sense.time, at.time - sense.source.lifetime / 2)
    truths = program.truths({} if at.outage else senses.values(at.time))
    return found._asdict() | {
        "outage": at.outage,
        "inputs": [
            InputNow(
                name=name,
                value=each.value,
                age=ages[name],
                fresh=each.is_fresh(at.time) and not at.outage,
            )
            for name, each in senses.inputs.items()
        ],
        "rules": [
            RuleNow(when=rule.when, action=rule.action, forbids=rule.forbids, holds=truth)
            for rule, truth in zip(program.control.rules, truths, strict=True)
        ],
    }


def _senses(stored: Stored, program: Program, at: Present) -> Senses:
    until, senses = math.inf if at.is_live else at.time, Senses(program, {})
    found: list[Reading | Availability | ActionReport | None] = [
        signals.last_of(stored, ActionReport, at.applied, until)
    ]
    for name in program.inputs:
        found.append(signals.last_of(stored, Reading, at.applied, until, name))
        found.append(signals.last_of(stored, Availability, at.applied, until, name))
    for signal in sorted(filter(None, found), key=lambda each: each.time):
        senses.take(signal)
    senses.advance(at.time)
    return senses


def _from_journal(stored: Stored, program: Program, senses: Senses, at: Present) -> Standing:
    """Plans, savings and the device's problems are not kept."""
    mode = signals.last_of(stored, ModeChange, at.applied, at.time)
    command = signals.last_of(stored, Command, at.applied, at.time) or Command(0.0, "", None)
    count = min(int(DAY / (program.control.every or 1)) + 2, _MOST_DAY_STEPS)
    steps = takewhile(lambda step: step.time <= at.time, signals.steps(stored, at.applied, count))
    stale = [name for name in program.needed if not senses.inputs[name].is_fresh(at.time)]
    return Standing(
        mode=mode.mode if mode else SHADOW,
        action=command.action,
        by=command.by or None,
        reason=command.reason,
        reward_per_day=Day(steps).reward(program.control.every),
        stale=stale,
        problems=[f"no fresh reading of {listing(stale)}"] if stale else [],
    )
