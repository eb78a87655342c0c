"""Joining a device's observations into transitions.

A transition is made only from two observations known to be consecutive. In any doubt the
observation starts afresh: losing one step is harmless, and inventing one is not.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from stream_q.core.labels import Label
from stream_q.core.transitions import Row, make_row

_ANSWERS_KEPT = 8


class Observation(NamedTuple):
    state: Label | None
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    step: int | None = None
    action: Label | None = None  # what the device really did, if it says
    actions: tuple[Label, ...] | None = None  # what it may do next, if it says

    @property
    def ends(self) -> bool:
        return self.done or self.truncated


class Answer(NamedTuple):
    step: int | None
    state: Label | None
    reward: float | None
    action: Label | None


@dataclass
class Device:
    """The latest answers given to a device, oldest first."""

    answers: list[Answer] = field(default_factory=list)
    waiting: bool = False  # for the outcome of the last answer
    time: float = 0.0
    told: bool = True  # whether the last answer was sent

    def repeated(self, seen: Observation) -> Answer | None:
        """The earlier answer, if this observation is a retry."""
        if seen.step is None or not self.answers:
            return None
        last = self.answers[-1]
        if seen.reward is None:
            return last if last[:3] == (seen.step, seen.state, None) else None
        if seen.step == last.step:
            return last  # a retry may have read its sensors again
        return next(
            (a for a in self.answers if a[:3] == (seen.step, seen.state, seen.reward)), None
        )

    def join(self, seen: Observation, now: float, max_silence: float) -> Row | None:
        """The transition that this observation completes, if it does."""
        if not self.waiting or seen.reward is None or abs(now - self.time) > max_silence:
            return None
        last = self.answers[-1]
        action = last.action if seen.action is None and self.told else seen.action
        if seen.step != _after(last.step) or last.state is None or action is None:
            return None
        return make_row(
            last.state, action, seen.reward, seen.state, seen.done, seen.truncated, seen.actions
        )

    def remember(self, seen: Observation, action: Label | None, now: float) -> None:
        if seen.reward is None or (self.answers and seen.step != _after(self.answers[-1].step)):
            self.answers.clear()
        self.answers.append(Answer(seen.step, seen.state, seen.reward, action))
        del self.answers[:-_ANSWERS_KEPT]
        self.waiting, self.time, self.told = not seen.ends, now, True

    def miss(self) -> None:
        """An observation was lost. With steps the next one shows that; without, nothing would."""
        if self.answers and self.answers[-1].step is None:
            self.waiting = False


def _after(step: int | None) -> int | None:
    return None if step is None else step + 1
