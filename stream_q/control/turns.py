"""Policy and baseline take turns in blocks of steps, so that they can be compared."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from stream_q.core import controls
from stream_q.core.controls import Control
from stream_q.core.signals import BASELINE, NOBODY, POLICY, PRESENT, Step

BLOCKS_KEPT = 40
_CHECK_EVERY = 10  # in auto, whichever is not in charge gets one block in so many
_PARTS = 6  # of a block; their means are nearer to independent than single steps are
_CLEARLY = 3.0  # standard errors
LEAST_PAIRS = 3


@dataclass
class TrialBlock:
    number: int
    turn: str
    trial: bool
    steps: int = 0
    rewards: list[float] = field(default_factory=list)


class Comparison(NamedTuple):
    """Mean rewards per step, and half the width of the 90% interval of their difference."""

    policy: float
    baseline: float
    margin: float

    @property
    def lead(self) -> float:
        return self.policy - self.baseline


class Corrected(NamedTuple):
    """Steps whose rewards owe nothing to the block before."""

    steps: list[Step]
    doubt: float  # that correcting adds to the margin of the difference


def blocks_of(steps: Iterable[Step]) -> list[TrialBlock]:
    found = []
    for number, group in groupby(steps, lambda step: step.block):
        own = list(group)
        turn = next((step.turn for step in own if step.turn != NOBODY), NOBODY)
        rewards = [s.reward for s in own if s.reward is not None and s.turn != NOBODY]
        count = sum(step.turn != NOBODY or step.reward is not None for step in own)
        found.append(TrialBlock(number, turn, own[0].trial, count, rewards))
    return found


def _is_whole(block: TrialBlock, size: int) -> bool:
    return 2 * len(block.rewards) >= size and block.steps >= size


def pairs_of(blocks: Sequence[TrialBlock], size: int) -> list[dict[str, float]]:
    """The mean rewards of the policy and of the baseline, in blocks that follow each other."""
    found, waiting = [], None
    for block in blocks:
        if not _is_whole(block, size):
            waiting = None
        elif waiting and {waiting.turn, block.turn} == {POLICY, BASELINE}:
            found.append({each.turn: statistics.fmean(each.rewards) for each in (waiting, block)})
            waiting = None
        else:
            waiting = block
    return found


def compare(
    blocks: Sequence[TrialBlock], size: int, *, is_corrected: bool = False
) -> Comparison | None:
    """A block lives off what the one before left, such as warm walls. So the means are of the
    blocks that follow one of their own kind, if both have some. All pairs give the spread. If the
    rewards are corrected for that, all pairs give the means too.
    """
    if len(pairs := pairs_of(blocks, size)) < LEAST_PAIRS:
        return None
    settled = [b for a, b in pairwise(blocks) if a.turn == b.turn and _is_whole(b, size)]
    sides = [
        [statistics.fmean(b.rewards) for b in settled if b.turn == turn]
        for turn in (POLICY, BASELINE)
    ]
    if is_corrected or not all(sides):
        sides = [[pair[turn] for pair in pairs] for turn in (POLICY, BASELINE)]
    spread = statistics.stdev(pair[POLICY] - pair[BASELINE] for pair in pairs)
    freedom = len(pairs) - 1
    # Student's t at 95%, within one percent from two degrees of freedom on.
    t = 1.645 + 1.52 / freedom + 1.42 / freedom**2 + 1.25 / freedom**3
    error = spread * math.sqrt(statistics.fmean(1 / len(side) for side in sides))
    return Comparison(statistics.fmean(sides[0]), statistics.fmean(sides[1]), t * error)


class Turns:
    def __init__(self, control: Control, past: Iterable[Step], *, has_checks: bool = True) -> None:
        """Without checks, `auto` gives the baseline no turns."""
        self._has_checks = has_checks
        self._control, self._size = control, control.block_steps
        self._blocks = deque(blocks_of(past), BLOCKS_KEPT)
        self.is_handed_over = self._is_clearly_worse()

    @property
    def block(self) -> TrialBlock:
        return self._blocks[-1]

    def follow(self, mode: str) -> None:
        """Begin a new block, unless the present one fits this mode."""
        if (
            not self._blocks
            or self.block.trial != (mode == controls.TRIAL)
            or self.block.turn not in self._turns_in(mode)
        ):
            self._begin(mode)

    def note(self, reward: float | None, mode: str, *, may_switch: bool) -> None:
        """A step has ended. In a task with episodes, turns switch only between those."""
        block, was = self.block, self.is_handed_over
        block.steps += 1
        block.rewards += [] if reward is None else [reward]
        if mode == controls.AUTO and not block.steps % max(self._size // _PARTS, 1):
            self.is_handed_over = self._is_clearly_worse()
        if (self.is_handed_over and not was) or (may_switch and block.steps >= self._size):
            self._begin(mode)

    def _turns_in(self, mode: str) -> tuple[str, ...]:
        if mode not in controls.ACTING:
            return (PRESENT,)
        if mode == controls.BASELINE:
            return (BASELINE,)
        takes_turns = self._control.baseline and (self._has_checks or mode == controls.TRIAL)
        return (POLICY, BASELINE) if takes_turns else (POLICY,)

    def begin_anew(self, mode: str) -> None:
        """Someone has chosen a mode, and expects it to show at once."""
        self._begin(mode, POLICY if mode == controls.AUTO else None)
        self.is_handed_over = False

    def _begin(self, mode: str, turn: str | None = None) -> None:
        number = self.block.number + 1 if self._blocks else 0
        self._blocks.append(
            TrialBlock(number, turn or self._next_turn(mode), mode == controls.TRIAL)
        )

    def _next_turn(self, mode: str) -> str:
        if len(possible := self._turns_in(mode)) == 1:
            return possible[0]
        if mode == controls.TRIAL:
            # Policy, baseline, baseline, policy: a steady trend then favours neither.
            earlier = next(
                (i for i, block in enumerate(reversed(self._blocks)) if not block.trial), None
            )
            count = self.block.number + 1 if earlier is None and self._blocks else earlier or 0
            return BASELINE if count % 4 in (1, 2) else POLICY
        leader, other = (BASELINE, POLICY) if self.is_handed_over else (POLICY, BASELINE)
        recent = [block.turn for block in self._blocks][1 - _CHECK_EVERY :]
        return other if leader in recent and other not in recent else leader

    def _is_clearly_worse(self) -> bool:
        """Lately and by far, or steadily over several blocks."""
        if not self._has_checks:
            return False
        over_all = compare(self._blocks, self._size)
        if over_all and over_all.lead < -2 * over_all.margin - 1e-9 * abs(over_all.baseline):
            return True
        ours, theirs = self._latest_parts(POLICY), self._latest_parts(BASELINE)
        if min(len(ours), len(theirs)) < min(_PARTS, max(self._size, 2)):
            return False
        error = math.sqrt(sum(statistics.variance(parts) / len(parts) for parts in (ours, theirs)))
        lead = statistics.fmean(theirs) - statistics.fmean(ours)
        return lead > _CLEARLY * error + 1e-9 * abs(statistics.fmean(theirs))

    def _latest_parts(self, turn: str) -> list[float]:
        own = [block.rewards for block in self._blocks if block.turn == turn][-_PARTS:]
        rewards, length = list(chain.from_iterable(own)), max(self._size // _PARTS, 1)
        ends = range(len(rewards), length - 1, -length)[:_PARTS]
        return [statistics.fmean(rewards[end - length : end]) for end in ends]
