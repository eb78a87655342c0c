"""Joining a device's observations into transitions.

A transition is made only from two observations known to be consecutive. In any doubt the
observation starts afresh: losing one step is harmless, and inventing one is not.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from stream_q.core.bins import Measured
from stream_q.core.episodes import Episode
from stream_q.core.labels import Label
from stream_q.core.policy import Choice
from stream_q.core.transitions import Transition, make_transition

RETRY_SECONDS = 30
_ANSWERS_KEPT = 8
# Fewer than this many observations in a row that join nothing may just be reboots.
_FRUITLESS = 3


class Observation(NamedTuple):
    state: Label | None
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    step: int | None = None
    action: Label | None = None  # what the device really did, if it says
    actions: tuple[Label, ...] | None = None  # what it may do next, if it says
    reading: Measured | None = None  # behind a binned state

    @property
    def ends(self) -> bool:
        return self.done or self.truncated

    @property
    def starts(self) -> bool:
        """Firmware with one fixed layout sends a reward at step 0 too."""
        return self.reward is None or self.step == 0


class Answer(NamedTuple):
    step: int | None
    state: Label | None
    reward: float | None
    action: Label | None
    exploring: bool = False
    time: float = 0.0
    reading: Measured | None = None  # behind a binned state

    @property
    def choice(self) -> Choice:
        return Choice(self.action, self.exploring)

    def answers(self, seen: Observation) -> bool:
        return (self.step, self.state, self.reward) == (seen.step, seen.state, seen.reward)


@dataclass
class Device:
    """The latest answers given to a device in its present run of steps, oldest first."""

    episode: Episode = field(default_factory=Episode)
    answers: list[Answer] = field(default_factory=list)
    waiting: bool = False  # for the outcome of the last answer
    time: float = 0.0
    told: bool = True  # whether the last answer was sent
    unjoined: int = 0  # observations in a row that should have completed a transition

    def retry(self, seen: Observation, now: float, *, told: bool = True) -> Answer | None:
        """The answer to send again, if this observation is a retry."""
        if seen.step is None or not self.answers:
            return None
        last = self.answers[-1]
        if seen.step == last.step:
            return self._retry_of_last(seen, now, told)
        if seen.starts or seen.step == _after(last.step):
            return None
        return next((a for a in self.answers if a.answers(seen) and _recent(a, now)), None)

    def _retry_of_last(self, seen: Observation, now: float, told: bool) -> Answer | None:
        last = self.answers[-1]
        legal = last.action is None or seen.actions is None or last.action in seen.actions
        same = last.answers(seen) or not seen.starts
        if not (same and legal and _recent(last, now) and seen.ends != self.waiting):
            return None
        # It may have read its sensors again, or rebooted. Either way it acts on what it senses now.
        self.answers[-1] = last._replace(state=seen.state, reading=seen.reading)
        self.time, self.told = now, self.told or told
        return last

    def join(self, seen: Observation, now: float, max_silence: float) -> Transition | None:
        """The transition that this observation completes, if it does."""
        if not self.waiting:
            return None
        self.unjoined += 1
        last = self.answers[-1]
        action = last.action if seen.action is None and self.told else seen.action
        follows = seen.step == _after(last.step) and abs(now - self.time) <= max_silence
        if not follows or seen.reward is None or last.state is None or action is None:
            return None
        self.unjoined = 0
        state, following = last.reading or last.state, seen.reading or seen.state
        return make_transition(
            state, action, seen.reward, following, seen.done, seen.truncated, seen.actions
        )

    def why_fruitless(self, seen: Observation, now: float, max_silence: float) -> str | None:
        """After `join`: what is wrong, if this device keeps teaching nothing."""
        if self.unjoined < _FRUITLESS or not self.waiting:
            return None
        if seen.reward is None:
            return 'they carry no "reward"'
        if seen.step != _after(self.answers[-1].step):
            return 'their "step" does not go up by one'
        if abs(now - self.time) > max_silence:
            return "they are further apart than the table's max_silence"
        return 'it got no action, and does not report the "action" that it took'

    def remember(self, seen: Observation, choice: Choice, now: float, *, told: bool = True) -> None:
        follows = self.answers and seen.step == _after(self.answers[-1].step)
        # After an episode's end the same steps may well come again, and are then no retries.
        if seen.starts or seen.ends or not follows:
            self.answers.clear()
        self.answers.append(Answer(seen.step, seen.state, seen.reward, *choice, now, seen.reading))
        del self.answers[:-_ANSWERS_KEPT]
        self.waiting, self.time, self.told = not seen.ends, now, told

    def was_told(self, step: int | None, choice: Choice) -> None:
        if self.answers and self.answers[-1].step == step:
            self.answers[-1] = self.answers[-1]._replace(
                action=choice.action, exploring=choice.exploring
            )
            self.told = True

    def miss(self) -> None:
        """An observation was lost. With steps the next one shows that; without, nothing would."""
        if self.answers and self.answers[-1].step is None:
            self.waiting = False


def _after(step: int | None) -> int | None:
    return None if step is None else step + 1


def _recent(answer: Answer, now: float) -> bool:
    return abs(now - answer.time) <= RETRY_SECONDS
