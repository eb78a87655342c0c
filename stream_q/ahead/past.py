"""The steps that a controller has recorded, by field."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from stream_q.control import faults
from stream_q.control.program import Program
from stream_q.core import recorded
from stream_q.core.arrays import Flags, Floats
from stream_q.core.kinds import DAY, HOUR
from stream_q.core.transitions import Batch

DAYS_KEPT = 28
FIRST_SECONDS = 0.98 * DAY  # that a model needs


class Past(NamedTuple):
    names: list[str]
    numbers: Floats  # by step, then its start and its end, then field
    rewards: Floats

    @classmethod
    def of(cls, program: Program, batches: Sequence[Batch]) -> "Past":
        batch, names = Batch.join(batches), [each.field for each in program.settings.bins]
        numbers = batch.numbers.reshape(batch.size, 2, len(names))
        return cls(names, numbers, batch.records["reward"]).recent()

    def without_faults(self, program: Program) -> "Past":
        """Without the hours in which the equipment ran and had no effect."""
        if not self.size:
            return self
        ends = self.after(recorded.TIME)
        numbers = {name: self.after(name) for name in self.names} | calendar(local(program, ends))
        shares = self.shares(len(program.settings.actions))
        return self.only(~faults.steps_without_effect(program, ends, numbers, shares))

    def is_enough_to_fit(self, program: Program) -> bool:
        return self.size * (program.control.every or 0) >= FIRST_SECONDS

    @property
    def size(self) -> int:
        return len(self.rewards)

    @property
    def times(self) -> Floats:
        """At which the steps began."""
        return self.before(recorded.TIME)

    def before(self, name: str) -> Floats:
        return self.numbers[:, 0, self.names.index(name)]

    def after(self, name: str) -> Floats:
        return self.numbers[:, 1, self.names.index(name)]

    def flows(self, names: Sequence[str]) -> Floats:
        """By step and name. One that is missing counts as 0."""
        found: Floats = np.nan_to_num(np.array([self.after(name) for name in names]))
        return found.reshape(len(names), self.size).T

    def shares(self, actions: int) -> Floats:
        found = self.numbers[:, 1, -actions:]
        shares: Floats = found / found.sum(axis=1, keepdims=True)
        return shares

    def only(self, rows: slice | Flags) -> "Past":
        return Past(self.names, self.numbers[rows], self.rewards[rows])

    def extended(self, steps: Sequence[tuple[object, object, float]]) -> "Past":
        if not steps:
            return self
        numbers = np.concatenate((self.numbers, np.array([step[:2] for step in steps], float)))
        return Past(
            self.names, numbers, np.append(self.rewards, [step[2] for step in steps])
        ).recent()

    def recent(self) -> "Past":
        """The last weeks, without steps that a clock which was set back has undone."""
        if not self.size:
            return self
        earliest_later = np.minimum.accumulate(self.times[::-1])[::-1]
        return self.only(
            (self.times <= earliest_later) & (self.times > self.times[-1] - DAYS_KEPT * DAY)
        )


def most_steps(program: Program) -> int:
    return round(DAYS_KEPT * DAY / (program.control.every or DAY))


def local(program: Program, times: Floats) -> Floats:
    """As seconds of the local calendar since 1970."""
    quarters, which = np.unique(times // 900, return_inverse=True)
    ends = [_offset(program, 900 * each) for each in quarters[[0, -1]].tolist()]
    if ends[0] == ends[1]:
        return times + ends[0]
    shifted: Floats = (
        times + np.array([_offset(program, 900 * each) for each in quarters.tolist()])[which]
    )
    return shifted


def calendar(clock: Floats) -> dict[str, Floats]:
    """The names that expressions have for the times that `local` gives."""
    return {
        "hour": clock % DAY // HOUR,
        "minute": clock % HOUR // 60,
        "weekday": (clock // DAY + 3) % 7,  # 1970 began on a Thursday
    }


def _offset(program: Program, time: float) -> float:
    offset = datetime.fromtimestamp(time, program.zone).astimezone(program.zone).utcoffset()
    return offset.total_seconds() if offset else 0.0
