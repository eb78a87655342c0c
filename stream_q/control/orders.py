"""What passes between a controller, its advisor and the broker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from typing_extensions import TypedDict  # the only one that pydantic takes on Python 3.11

from stream_q.core.labels import Label
from stream_q.core.signals import Signal

BY_POLICY, BY_EXPLORING, BY_BASELINE = "policy", "exploring", "baseline"
BY_RULE, BY_SAFE, BY_HAND = "rule", "safe", "manual"


class Planned(TypedDict):
    """From this time on."""

    time: float
    action: Label
    readings: dict[str, float]  # that are expected then
    doubt: dict[str, float]  # half the width of the affected ones' 90% intervals


class Savings(TypedDict):
    """Against the baseline, in the reward's units, with a 90% interval."""

    days: float
    amount: float
    low: float
    high: float
    baseline: float  # its reward over those days


class Proposal(NamedTuple):
    actions: tuple[Label, ...]  # the best first
    by: str
    reason: str
    plan: Sequence[Planned] = ()


class Verdict(NamedTuple):
    action: Label | None
    by: str | None
    reason: str


class StepEnd(NamedTuple):
    """It asks the advisor for a proposal."""

    time: float
    number: int
    was_advised: bool  # whether the step that ends counts for the policy's or the baseline's turn
    baseline: Label | None
    has_state: bool
    has_choice: bool  # or else the guard would override any proposal


class Advice(NamedTuple):
    number: int  # of the StepEnd
    proposal: Proposal | None
    ends_episode: bool = False
    pinned: str | None = None


class Decision(NamedTuple):
    action: Label | None
    by: str | None
    reason: str
    sent: bool
    state: Label | None
    mode: str
    time: float
    plan: Sequence[Planned] = ()
    pinned: str | None = None


class Order(NamedTuple):
    """A command to send, or a decision to tell of."""

    command: Label | None = None
    decision: Decision | None = None


class Standing(NamedTuple):
    mode: str
    action: Label | None
    by: str | None
    reason: str
    reward_per_day: float | None
    stale: list[str]
    problems: list[str]
    plan: Sequence[Planned] = ()
    savings: Savings | None = None
    why_no_savings: str | None = None


Record: TypeAlias = Signal | StepEnd


@dataclass
class Effects:
    records: list[Record] = field(default_factory=list)  # for the advisor and the journal
    orders: list[Order] = field(default_factory=list)
