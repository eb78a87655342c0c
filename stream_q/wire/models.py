"""The messages, as pydantic models. `docs/asyncapi.json` takes its schemas from here."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema

from stream_q.core import limits, reprs
from stream_q.core.labels import NotALabel, brief, label

SOURCE_PATTERN = r"^[A-Za-z0-9_.-]{1,64}$"
MOST_ROWS = 1000

_ZERO_DECIMALS = re.compile(r"[.,]0+(e[-+]?0+)?$")
_SCALAR = ["number", "string", "boolean"]
_LABEL = {"type": [*_SCALAR, "array"], "items": {"type": _SCALAR}}


def _flag(value: object) -> object:
    if type(value) in (bool, int):
        return value
    value = reprs.unwrapped(value)
    return _ZERO_DECIMALS.sub("", value.strip()) if isinstance(value, str) else value


def _not_flag(value: object) -> object:
    if type(value) is float:
        return value
    if isinstance(value := reprs.unwrapped(value), bool):
        raise ValueError(f"should be a number, not {value}")
    return value


Flag = Annotated[bool, BeforeValidator(_flag)]
Reward = Annotated[
    float,
    Field(allow_inf_nan=False, ge=-limits.REWARD, le=limits.REWARD),
    BeforeValidator(_not_flag),
]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Label = Annotated[Any, BeforeValidator(label, json_schema_input_type=Any), WithJsonSchema(_LABEL)]
# What a state may be depends on its table's bins, so the decoder checks it.
State = Annotated[Any, WithJsonSchema(_LABEL | {"type": [*_SCALAR, "array", "object", "null"]})]
Id = Annotated[Any, Field(description="Any JSON value, echoed in the reply.")]


class Ending(BaseModel):
    """Whether, and how, an episode ends here."""

    done: Flag = Field(default=False, description="Beside `truncated`, it is that time limit.")
    terminated: Flag | None = Field(default=None, description="Nothing follows. It beats `done`.")
    truncated: Flag = False

    def ending(self, *, can_go_on: bool) -> tuple[bool, bool]:
        """Whether it is done, and whether it is cut off by a time limit."""
        if self.terminated is None:
            return self.done and not (self.truncated and can_go_on), self.truncated
        return self.terminated, self.truncated or (self.done and not self.terminated)


class Transition(Ending):
    """One step. Also accepted as [state, action, reward, next_state, done]."""

    state: State
    action: Label
    reward: Reward
    next_state: State = None
    next_actions: list[Label] | None = None


class Numbered(BaseModel):
    """Transitions numbered from `seq`, so that each is applied once and confirmed."""

    source: Annotated[str, Field(pattern=SOURCE_PATTERN, coerce_numbers_to_str=True)]
    seq: Count
    transitions: list[Any]
    ordered: Flag = Field(default=False, description="The publisher will resend from a gap.")
    rows: Flag = Field(default=False, description="Put the updated rows in the receipt.")
    id: Annotated[str | None, Field(max_length=64, description="Echoed in the receipt.")] = None
    run: Annotated[
        str | None,
        Field(max_length=64, description="With no transitions, it takes the source over."),
    ] = None
    grid: str | None = Field(default=None, description="The table's layout, for drawing it.")


class StateRow(BaseModel):
    """A state's values and visit counts, in the order of the table's actions."""

    state: State
    q: list[float]
    visits: list[int]


class Receipt(BaseModel):
    """All of a source's transitions below `next` are on disk and applied."""

    next: int
    rejected: int = Field(
        default=0, description="How many of those were stored as rejects instead."
    )
    gap: bool = Field(
        default=False, description="A later message was held back: resend from `next`."
    )
    id: str | None = None
    run: str | None = Field(
        default=None, description="Who has the source. Others' rows are not applied."
    )
    rows: list[StateRow] = []
    error: str | None = Field(
        default=None, description="Why the learner has no table for this source."
    )


class Read(BaseModel):
    """Asks for live rows, or with no states for the table's settings."""

    id: Id = None
    states: list[State] = Field(default=[], max_length=MOST_ROWS)


class Rows(BaseModel):
    """The reply to a read."""

    id: Id = None
    rows: list[StateRow] = []
    settings: dict[str, Any] | None = None
    behind: bool = Field(default=False, description="Its values do not yet follow from all it has.")
    error: str | None = None


class Act(BaseModel):
    """Asks for the best action in a state. Nothing is learned."""

    state: State
    id: Id = None
    actions: list[Label] | None = Field(
        default=None, min_length=1, description="The legal actions."
    )
    explore: Flag = Field(default=False, description="Choose as for `observe`, exploring too.")


class Observe(Ending):
    """Reports the outcome of the last action, and asks for the next."""

    state: State = None
    reward: Reward | None = Field(default=None, description="Left out to start an episode.")
    step: Count | None = Field(
        default=None, description="One more than the last; the same for a retry."
    )
    action: Label | None = Field(default=None, description="The action that was really taken.")
    actions: list[Label] | None = Field(default=None, description="The legal actions in `state`.")


class Action(BaseModel):
    """The reply to `act` or `observe`."""

    action: Label | None
    exploring: bool = Field(default=False, description="Chosen to learn from, and not as the best.")
    id: Id = None
    step: Id = None
    error: str | None = None


class Planned(BaseModel):
    """An action from a time on, and the readings that are expected then."""

    time: float
    action: Label
    readings: dict[str, float]
    doubt: dict[str, float] = Field(default={}, description="Half of a rough 90% interval.")


class Savings(BaseModel):
    """Against the baseline, in the reward's units, with a 90% interval."""

    days: float
    amount: float
    low: float
    high: float
    baseline: float = Field(description="The baseline's reward over those days.")


class Decision(BaseModel):
    """What a controller has decided, and why."""

    action: Label | None
    by: Literal["policy", "exploring", "baseline", "rule", "safe", "manual"] | None
    reason: str
    sent: bool = Field(description="Whether a command went to the output.")
    state: State
    mode: str
    time: float = Field(description="Unix seconds, by the controller's clock.")
    plan: list[Planned] = Field(default=[], description="The next day, if it plans ahead.")
    pinned: str | None = Field(default=None, description="The moment whose policy it uses.")


class Standing(BaseModel):
    """How a controller stands."""

    mode: str
    action: Label | None
    by: str | None
    reason: str
    reward_per_day: float | None
    stale: list[str] = Field(description="The inputs that have no fresh reading.")
    problems: list[str]
    plan: list[Planned] = []
    savings: Savings | None = None
    why_no_savings: str | None = Field(default=None, description="If it plans ahead.")


class Status(BaseModel):
    """A table's counters and figures; `docs/results.md` explains each."""

    table: str
    applied: int
    rejected: int
    duplicates: int
    missing: int
    restarts: int
    qos0: int
    unlearned: int
    drift: bool
    episodes: int
    states: int
    broker_dropped: int
    broker_went_back: int
    sessions_lost: int
    sessions_shared: int
    maybe_doubled: int
    unrouted: int
    method: str
    avg_reward: float | None
    avg_steps: float | None
    avg_step_reward: float | None
    td_error: float | None
    policy_change: float | None
    coverage: float | None
    control: Standing | None = None
    pinned: str | None = Field(default=None, description="The moment that answers come from.")


def reason(error: Exception) -> str:
    """One short line on what is wrong, naming the field and its value."""
    if not isinstance(error, ValidationError):
        return str(error) if isinstance(error, ValueError) else f"cannot be read: {error!r}"
    found = error.errors(include_url=False)[0]
    field = found["loc"][0] if found["loc"] else "the message"
    if found["type"] == "missing":
        return f"{field} is missing"
    if field == "action" and isinstance(found.get("ctx", {}).get("error"), NotALabel):
        keys = ",".join(f"action.{key}" for key in list(found["input"])[:8])
        return f"action: an object is not a label; take its values with --field action={keys[:200]}"
    if found["type"] == "value_error":
        return f"{field}: {found['ctx']['error']}"
    if field == "reward":
        return f"reward should be a finite number within 1e100, not {brief(found['input'])}"
    return f"{field}: {found['msg']}; got {brief(found['input'])}"
