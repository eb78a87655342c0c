"""All that a guard has to know after a restart. It is saved before any command leaves."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from stream_q.core.labels import Label

# Finite, so that JSON can hold them.
LONG_AGO, FAR_AHEAD = -1e18, 1e18


class Tier(IntEnum):
    LONGEST, FORBID, RULE, PERSON, COMFORT, POLICY = range(6)


class Rank(NamedTuple):
    """The lower is the stronger."""

    tier: Tier
    order: int = 0  # among the rules


WEAKEST = Rank(Tier.POLICY)


@dataclass
class RuleTimer:
    true_since: float | None = None
    acts_until: float = LONG_AGO


@dataclass
class GuardState:
    action: Label  # in force. A person may have chosen what is none of the actions
    since: float = LONG_AGO
    changed_by: Rank = WEAKEST
    rest_until: float = LONG_AGO  # after a fall to safe
    recovery_until: float = LONG_AGO  # after `longest`
    by_hand: Label | None = None
    paused_until: float = LONG_AGO
    timers: dict[str, RuleTimer] = field(default_factory=dict)

    def shift(self, jump: float) -> None:
        self.since += jump
        self.rest_until += jump
        self.recovery_until += jump
        self.paused_until += jump
        for timer in self.timers.values():
            timer.true_since = None if timer.true_since is None else timer.true_since + jump
            timer.acts_until += jump

    def redate(self, earlier: "GuardState", delay: float) -> None:
        """What has changed since an earlier state happened so much later."""
        self.timers = earlier.timers  # they follow from the readings again
        if (self.action, self.since) != (earlier.action, earlier.since):
            self.since += delay
            self.rest_until += delay
        for name in ("recovery_until", "paused_until"):
            if getattr(self, name) != getattr(earlier, name):
                setattr(self, name, getattr(self, name) + delay)


class Debt(NamedTuple):
    """A command that is owed its echo."""

    action: Label
    time: float


@dataclass
class DeviceState:
    reported: Label | None = None
    debts: list[Debt] = field(default_factory=list)


@dataclass
class Memory:
    mode: str
    configured_mode: str | None  # to notice an edit by
    guard: GuardState
    device: DeviceState = field(default_factory=DeviceState)
    has_will: bool = False  # whether the broker sends `safe` if we vanish
    alive_at: float = 0.0  # its last decision away from `safe`, by which a will can be dated
    listening_since: dict[str, float] = field(default_factory=dict)
    why_shadow: str | None = None  # if nobody asked for that mode
    may_be_running: bool = False  # control has ended, and the device has not reported `safe` since
