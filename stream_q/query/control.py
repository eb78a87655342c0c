"""What a controller earned: by day, and in a trial."""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import TypedDict
from zoneinfo import ZoneInfo

from stream_q.control import turns
from stream_q.control.day import per_day
from stream_q.core.controls import Control
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.signals import NOBODY, Step
from stream_q.store import database, journal, lineage, moments, signals
from stream_q.store.database import Stored
from stream_q.store.moments import When

_MOST_STEPS = 200_000


class Trial(TypedDict):
    """Rewards are per day where steps are regular, and else per step."""

    per: str
    current: bool  # false once a block's worth of other steps has followed it
    ended: float  # the time of its last step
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
    if not (places := [place for place, step in enumerate(steps) if step.trial]):
        return None
    # A pause as long as a block ends a trial.
    starts = [b for a, b in pairwise(places) if b - a > control.block_steps]
    is_current = len(steps) - places[-1] <= control.block_steps
    steps = steps[max([places[0], *starts]) : places[-1] + 1]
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
        current=is_current,
        ended=steps[-1].time,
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
