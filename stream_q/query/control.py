"""What a controller did, and what it earned."""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TypedDict, TypeVar
from zoneinfo import ZoneInfo

from stream_q.control import turns
from stream_q.control.day import per_day
from stream_q.control.senses import accepted
from stream_q.core.controls import Control
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.labels import Label
from stream_q.core.signals import NOBODY, ActionReport, Command, Reading, Signal, Step
from stream_q.store import database, journal, lineage, moments, signals
from stream_q.store.database import Stored
from stream_q.store.moments import When

_MOST_STEPS = 200_000
_MOST_SIGNALS, _MOST_POINTS = 200_000, 2_000


T = TypeVar("T")


class Trial(TypedDict):
    """Rewards are per day where steps are regular, and else per step."""

    per: str
    pairs: int  # of blocks, one of the policy and one of the baseline
    policy: float | None
    baseline: float | None
    difference: float | None
    low: float | None
    high: float | None


class DayReward(TypedDict):
    day: str
    turn: str  # policy, baseline, or present
    reward: float
    steps: int


class Decided(TypedDict):
    time: float
    action: Label | None
    by: str


class Timeline(TypedDict):
    """Times are Unix seconds by the controller's clock. A reading that is not valid is None."""

    readings: dict[str, list[tuple[float, Label | None]]]
    did: list[tuple[float, Label | None]]
    decisions: list[Decided]


def timeline(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, hours: float = 24
) -> Timeline:
    """The last hours up to a moment, thinned where there is very much."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        inputs = {each.name: each for each in journal.settings_at(stored, moment).inputs}
        recent: list[Signal] = []
        for signal in (earlier := islice(signals.backwards(stored, moment.applied), _MOST_SIGNALS)):
            if recent and not -1 <= recent[0].time - signal.time <= 3600 * hours:
                break
            recent.append(signal)
        command = next((signal for signal in earlier if isinstance(signal, Command)), None)
    readings: dict[str, list[tuple[float, Label | None]]] = {name: [] for name in inputs}
    decisions: list[Decided] = []
    did = []
    for signal in reversed(recent):
        if isinstance(signal, Reading) and signal.input in inputs:
            readings[signal.input].append(
                (signal.time, accepted(signal.value, inputs[signal.input]))
            )
        elif isinstance(signal, ActionReport):
            did.append((signal.time, signal.action))
        elif isinstance(signal, Command | Step):
            command = signal if isinstance(signal, Command) else command
            if (
                decisions and decisions[-1]["time"] == signal.time
            ):  # a step comes before its command
                decisions.pop()
            if command:
                decisions.append(Decided(time=signal.time, action=command.action, by=command.by))
    did += [(recent[0].time, did[-1][1])] if did else []
    return Timeline(
        readings={name: _thinned(each) for name, each in readings.items()},
        did=_thinned(did),
        decisions=_thinned(decisions),
    )


def _thinned(points: list[T]) -> list[T]:
    return points[:: -(len(points) // _MOST_POINTS + 1)][::-1]


def trial_at(
    stored: Stored,
    moment: Moment,
    control: Control,
    correct: Callable[[list[Step]], turns.Corrected] | None = None,
) -> Trial | None:
    """None if it has had no trial since its last rollback."""
    since = lineage.spans(stored, moment)[-1].origin.moment.applied
    steps = signals.steps(
        stored, moment.applied, min(_MOST_STEPS, 2 * (moment.applied - since) + 100)
    )
    if not any(step.trial for step in steps):
        return None
    size, scale = control.block_steps, DAY / control.every if control.every else 1
    blocks = [each for each in turns.blocks_of(steps) if each.trial]
    found = plain = turns.compare(blocks, size)
    if correct:
        steps, doubt = correct(steps)
        blocks = [each for each in turns.blocks_of(steps) if each.trial]
        if found := turns.compare(blocks, size, is_corrected=True):
            found = found._replace(margin=math.hypot(found.margin, doubt))
    trial = Trial(
        per="day" if control.every else "step",
        pairs=len(turns.pairs_of(blocks, size)),
        policy=None,
        baseline=None,
        difference=None,
        low=None,
        high=None,
    )
    if found and plain:
        trial["policy"], trial["baseline"] = scale * found.policy, scale * found.baseline
        trial["difference"] = scale * found.lead
        # A correction rests on a model, so it may not rule out all that was plainly measured.
        trial["low"] = scale * min(found.lead - found.margin, plain.lead + plain.margin)
        trial["high"] = scale * max(found.lead + found.margin, plain.lead - plain.margin)
    return trial


def days_at(stored: Stored, moment: Moment, control: Control, most: int) -> list[DayReward]:
    """The last so many days, each split by whose turn it was."""
    zone = ZoneInfo(control.timezone) if control.timezone else None
    count = (most + 1) * DAY / (control.every or 1)
    rewards: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for step in signals.steps(stored, moment.applied, min(int(count), _MOST_STEPS)):
        if step.reward is not None and step.turn != NOBODY:
            rewards[datetime.fromtimestamp(step.time - 0.001, zone).date().isoformat()][
                step.turn
            ].append(step.reward)
    return [
        DayReward(
            day=day, turn=turn, reward=per_day(sum(own), len(own), control.every), steps=len(own)
        )
        for day in sorted(rewards)[-most:]
        for turn, own in rewards[day].items()
    ]


def days(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, most: int = 60
) -> list[DayReward]:
    """A controller's reward per day; none for another table."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        control = journal.settings_at(stored, moment).control
        return days_at(stored, moment, control, most) if control else []
