"""Whatever proposes an action, this decides which is in force. It does no I/O, and no learning.

From the strongest: `longest`, `forbid` rules, `do` rules, a person, comfort rules, the proposal.
`docs/controllers.md` lists the promises, and `tests/control/test_promises.py` checks them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_q.control.logic import Truth
from stream_q.control.memory import FAR_AHEAD, LONG_AGO, WEAKEST, GuardState, Rank, RuleTimer, Tier
from stream_q.control.orders import BY_HAND, BY_RULE, BY_SAFE, Proposal, Verdict
from stream_q.core.controls import Control, Rule
from stream_q.core.labels import Label, spell

HELD = "held since its last change"
_SOMEONE_ELSE = "someone else changed the device"


class Situation(NamedTuple):
    now: float
    truths: Sequence[Truth]  # of the rules' conditions, before `for` and `after`
    proposal: Proposal | None = None  # the latest one
    is_decision: bool = False  # or else only a limit changes the action
    blind: str | None = None  # why neither the policy nor the baseline can decide
    halted: str | None = None  # why nothing but `safe` may be commanded


class Candidate(NamedTuple):
    action: Label
    by: str
    reason: str
    rank: Rank = WEAKEST

    @property
    def is_fall(self) -> bool:
        return self.by == BY_SAFE


class Guard:
    def __init__(self, control: Control, state: GuardState) -> None:
        self._control, self._safe, self.state = control, control.safe, state
        self._rules = control.rules
        keys = [f"{r.when} -> {spell(r.action)} {r.forbids:d} {r.delay:g}" for r in self._rules]
        state.timers = {
            key: state.timers.get(key, RuleTimer())
            for key, rule in zip(keys, self._rules, strict=True)
            if rule.delay or rule.after
        }
        self._timer_keys = keys
        self._last: Candidate | None = None

    def decide(self, situation: Situation, *, sends: bool) -> Verdict:
        """A guard that does not send only says what it would do. Its timers follow the device."""
        wish = self._weigh(situation, self.timed(situation.truths, situation.now))
        if sends and wish.action != self.state.action:
            self._change(wish, situation.now)
        self._last = wish
        return Verdict(wish.action, wish.by, wish.reason)

    def choices(self, situation: Situation, actions: Sequence[Label], ahead: float) -> list[Label]:
        """What the policy can bring about, if it waits so many seconds for a hold to end."""
        truths = self.timed(situation.truths, situation.now)
        later = situation._replace(now=situation.now + ahead, is_decision=True)
        granted = {
            self._weigh(later._replace(proposal=Proposal((action,), "", "")), truths).action
            for action in actions
        }
        return [action for action in actions if action in granted]

    def timed(self, truths: Sequence[Truth], now: float) -> list[Truth]:
        """The rules' values, with `for` and `after`."""
        timers = map(self.state.timers.get, self._timer_keys)
        return [
            self._run_timer(timer, rule, truth, now) if timer else truth
            for timer, rule, truth in zip(timers, self._rules, truths, strict=True)
        ]

    def follow(self, action: Label, now: float) -> None:
        """The device does this, and nobody is owed a pause for it."""
        if action != self.state.action:
            self._change(Candidate(action, "", ""), now)
        self.end_pause()

    def forget_verdict(self) -> None:
        """What it would have done in another mode does not bind it."""
        self._last = None

    def yield_to_person(self, action: Label, now: float) -> None:
        self.state.by_hand, self.state.paused_until = action, now + self._control.pause
        self.restore_person(now)

    def restore_person(self, now: float) -> None:
        self._last = self._person()
        self._change(self._last, now)

    def end_pause(self) -> None:
        self.state.by_hand, self.state.paused_until = None, LONG_AGO

    def stop(self, now: float, reason: str) -> None:
        """`safe` was sent, by us or as our last will."""
        if self.state.action != self._safe:
            self._last = self._fall(WEAKEST, reason)
            self._change(self._last, now)

    def begin_step(self, now: float) -> None:
        """Where steps have no set length, a rest lasts until the next one."""
        if self.state.rest_until > FAR_AHEAD / 2:
            self.state.rest_until = now
            self.state.recovery_until = min(self.state.recovery_until, self._hold_end())

    def deadlines(self) -> Iterator[float]:
        """The times at which a verdict can change with no other cause."""
        state = self.state
        yield from (state.recovery_until, state.rest_until, state.paused_until, self._hold_end())
        if (longest := self._control.longest.of(state.action)) is not None:
            yield state.since + longest
        for key, rule in zip(self._timer_keys, self._rules, strict=True):
            if timer := state.timers.get(key):
                yield timer.acts_until
                if timer.true_since is not None:
                    yield timer.true_since + rule.delay

    def is_paused(self, now: float) -> bool:
        return now < self.state.paused_until

    def is_persons(self, now: float) -> bool:
        return self.is_paused(now) and self.state.action == self.state.by_hand

    def _weigh(self, situation: Situation, truths: list[Truth]) -> Candidate:
        forbidden = {
            rule.action: self._fall(Rank(Tier.FORBID), f"{spell(rule.action)} is forbidden: {why}")
            for rule, truth in zip(self._rules, truths, strict=True)
            if rule.forbids and truth is not False
            for why in [rule.when if truth else _unknown(rule)]
        }
        current = self.state.action
        wish = self._strongest(situation, truths) or self._proposed(situation, forbidden)
        is_persons = wish.by == BY_HAND and self.is_persons(situation.now)
        if (
            situation.halted
            and not is_persons
            and (wish.action != self._safe or wish.rank == WEAKEST)
        ):
            wish = self._fall(WEAKEST, situation.halted)
        is_standing = wish is self._last  # it differs from the device only while nothing is sent
        if wish.action in forbidden:
            return forbidden[wish.action]
        if current in forbidden:
            is_policys = wish.rank == WEAKEST and wish.action == self._safe
            return forbidden[current] if is_policys else wish
        if wish.action == current or is_standing or self._may_change(wish, situation.now):
            return wish
        return Candidate(current, self._last.by if self._last else BY_SAFE, HELD)

    def _strongest(self, situation: Situation, truths: list[Truth]) -> Candidate | None:
        state, now = self.state, situation.now
        longest = self._control.longest.of(state.action)
        if now - state.since >= (math.inf if longest is None else longest):
            return self._fall(Rank(Tier.LONGEST), f"{spell(state.action)} has run its longest")
        if now < state.recovery_until:
            return self._fall(Rank(Tier.LONGEST), "resting after the longest run")
        if self.is_persons(now):
            known = [bool(truth) for truth in truths]  # a flat battery locks nobody out
            return self._ruling(known, Tier.RULE) or self._person()
        if wish := self._ruling(truths, Tier.RULE):
            return wish
        if self.is_paused(now):  # their choice was overridden, and returns at a decision
            if situation.is_decision and not situation.blind:
                return self._person()
        elif wish := self._ruling(truths, Tier.COMFORT):
            return wish
        return self._fall(WEAKEST, situation.blind) if situation.blind else None

    def _ruling(self, truths: Sequence[Truth], tier: Tier) -> Candidate | None:
        """By the first `do` rule of a tier that is not false."""
        standing = sorted(
            (Rank(Tier.COMFORT if rule.comfort else Tier.RULE, order), truth)
            for order, (rule, truth) in enumerate(zip(self._rules, truths, strict=True))
            if truth is not False and not rule.forbids
        )
        first_true = next((self._rules[rank.order] for rank, truth in standing if truth), None)
        for rank, truth in standing:
            rule = self._rules[rank.order]
            if rank.tier == tier and truth:
                return Candidate(rule.action, BY_RULE, rule.when, rank)
            if rank.tier == tier and not (first_true and first_true.action == rule.action):
                return self._fall(rank, _unknown(rule))
        return None

    def _proposed(self, situation: Situation, forbidden: dict[Label, Candidate]) -> Candidate:
        last = self._last or Candidate(self.state.action, BY_SAFE, "nothing has been decided yet")
        proposal = situation.proposal
        needs_next_best = last.action in forbidden and proposal and last.by == proposal.by
        if not proposal or not proposal.actions or self.is_paused(situation.now):
            return last
        if not (situation.is_decision or needs_next_best):
            return last
        allowed = (action for action in proposal.actions if action not in forbidden)
        return Candidate(next(allowed, proposal.actions[0]), proposal.by, proposal.reason)

    def _may_change(self, wish: Candidate, now: float) -> bool:
        state, is_held = self.state, now < self._hold_end()
        if wish.is_fall or not (is_held or now < state.rest_until):
            return True
        if is_held and state.action == self._safe and self._control.hold.names(self._safe):
            return False
        return wish.by == BY_RULE and wish.rank < state.changed_by

    def _hold_end(self) -> float:
        return self.state.since + (self._control.hold.of(self.state.action) or 0.0)

    def _change(self, wish: Candidate, now: float) -> None:
        state, every = self.state, self._control.every
        state.action, state.since, state.changed_by = wish.action, now, wish.rank
        state.rest_until = LONG_AGO
        if wish.is_fall:
            state.rest_until = now + every if every else FAR_AHEAD
        if wish.rank.tier == Tier.LONGEST and now >= state.recovery_until:
            state.recovery_until = max(state.rest_until, self._hold_end())

    def _run_timer(self, timer: RuleTimer, rule: Rule, truth: Truth, now: float) -> Truth:
        if truth:
            timer.true_since = now if timer.true_since is None else timer.true_since
            if now - timer.true_since >= rule.delay or now < timer.acts_until:
                timer.acts_until = FAR_AHEAD
            return now < timer.acts_until
        if truth is False:
            timer.true_since = None
        timer.acts_until = min(timer.acts_until, now + rule.after)
        lingers = now < timer.acts_until
        if truth is None:
            return True if lingers and is_protective(rule, self._safe) else None
        return lingers

    def _person(self) -> Candidate:
        assert self.state.by_hand is not None
        return Candidate(self.state.by_hand, BY_HAND, _SOMEONE_ELSE, Rank(Tier.PERSON))

    def _fall(self, rank: Rank, reason: str) -> Candidate:
        return Candidate(self._safe, BY_SAFE, reason, rank)


def is_protective(rule: Rule, safe: Label) -> bool:
    """Whether it is safer true than unknown."""
    return rule.forbids or rule.action == safe


def _unknown(rule: Rule) -> str:
    return f"it is unknown whether {rule.when}"
