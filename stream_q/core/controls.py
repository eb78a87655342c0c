"""A controller's settings: its inputs, and how it drives its output. See `docs/equipment.md`."""

import json
import keyword
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from msgspec import Meta

from stream_q.core.declared import as_table, read, read_value, stated, within
from stream_q.core.kinds import (
    DAY,
    Action,
    Duration,
    Factor,
    Flag,
    Text,
    Topic,
    one_of,
    parse_duration,
    word,
)
from stream_q.core.labels import Label, brief, label, spell

SHADOW, TRIAL, AUTO, BASELINE, OFF = MODES = ("shadow", "trial", "auto", "baseline", "off")
ACTING = (TRIAL, AUTO, BASELINE)  # the modes that send commands
BUILT_IN = ("hour", "weekday", "last_action")  # an input may be named `minute`, and then wins
NEVER = math.inf  # as an input's `stale`

MOST_AFFECTED = 2
_SHORTEST_STEP = 0.05
_USUAL_STALE = 25 * 3600.0  # a daily reading is in time, also when the clocks change

Mode = Annotated[str, word, one_of(*MODES)]


def parse_mode(value: Any) -> str:
    return str(read_value(Mode, value))


def _stale(value: Any) -> float:
    return NEVER if word(value) == "never" else parse_duration(value)


def _paths(value: Any) -> str:
    paths = value if isinstance(value, list | tuple) else [value]
    return ",".join(read_value(Text, each) for each in paths)


@dataclass(frozen=True)
class ForecastKeys:
    """In each object of a list. Rows, and an object from times to values, need none."""

    time: Text = "start"
    value: Text = "value"
    end: Text | None = None  # None for any of the usual names


def _forecast(value: Any) -> ForecastKeys | None:
    return None if value is False else read(ForecastKeys, {} if value is True else value)


@dataclass(frozen=True)
class Input:
    name: str
    topic: Topic
    field: Annotated[str, _paths] | None = None  # of a JSON payload
    column: Annotated[int, Meta(ge=1, description="columns count from 1")] | None = None
    valid: Annotated[tuple[float, float], Meta(description="write [lowest, highest]")] | None = None
    stale: Annotated[float, _stale] | None = None
    counter: Flag | None = None  # None leaves it to `Program`
    entity: Text | None = None  # in a history, as are the next two
    attribute: Text | None = None
    entity_scale: Factor | None = None
    time: Text | None = None  # the field with the reading's own time
    available: Topic | None = None  # the topic of the sensor's last will
    scale: Factor | None = None
    forecast: Annotated[ForecastKeys, _forecast] | None = None

    def __post_init__(self) -> None:
        if self.field and self.column:
            raise ValueError("give a field or a column, not both")
        if self.time and not self.field:
            raise ValueError(
                "time names a field of a JSON payload, so the reading needs a field too"
            )
        if self.valid and not self.valid[0] <= self.valid[1]:
            raise ValueError(f"valid: write [lowest, highest], not {brief(list(self.valid))}")
        if self.forecast and (self.column or self.time or self.counter or self.needs_age):
            raise ValueError("a forecast takes no column, time, counter or stale")
        for key, factor in (("scale", self.scale), ("entity_scale", self.entity_scale)):
            if factor == 0:
                raise ValueError(f"{key}: must be a number other than 0")

    @property
    def lifetime(self) -> float:
        if self.forecast:  # it is fresh for as long as an entry covers the present
            return NEVER
        return _USUAL_STALE if self.stale is None else self.stale

    @property
    def needs_age(self) -> bool:
        """Whether a reading of unknown age must not be relied on."""
        return self.stale not in (None, NEVER)

    def options(self) -> dict[str, Any]:
        found = stated(self) | ({"stale": "never"} if self.stale == NEVER else {})
        return found | ({"forecast": stated(self.forecast)} if self.forecast else {})


def _input(value: Any, name: str = "confirm") -> Input:
    return read(Input, {"topic": value} if isinstance(value, str) else value, name=name)


def parse_inputs(value: Any) -> tuple[Input, ...]:
    for name in as_table(value):
        if not name.isidentifier() or keyword.iskeyword(name) or name in BUILT_IN:
            raise ValueError(f"{name!r} cannot be used in an expression; name the input otherwise")
    return tuple(within(name, _input, value[name], name) for name in value)


@dataclass(frozen=True)
class Rule:
    when: Text
    do: Action | None = None
    forbid: Action | None = None
    delay: Duration = field(default=0.0, metadata={"key": "for"})
    after: Duration = 0.0
    comfort: Flag = False

    def __post_init__(self) -> None:
        if self.forbids == (self.do is not None):
            raise ValueError(f"the rule {self.when!r} needs either do or forbid")
        if self.forbids and self.comfort:
            raise ValueError(
                f"the rule {self.when!r} forbids, which binds a person too: drop comfort"
            )

    @property
    def forbids(self) -> bool:
        return self.forbid is not None

    @property
    def action(self) -> Label:
        action = self.forbid if self.do is None else self.do
        assert action is not None
        return action

    def options(self) -> dict[str, Any]:
        return {key: v for key, v in stated(self).items() if v or key in ("do", "forbid")}


def _rules(value: Any) -> tuple[Rule, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError('write [{ when = "temp >= 22", do = "OFF" }, ...]')
    return tuple(read(Rule, each) for each in value)


def _payload(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, allow_nan=False)


def _reports(value: Any) -> tuple[Label, ...]:
    return tuple(map(label, value if isinstance(value, list | tuple) else [value]))


@dataclass(frozen=True)
class Wording:
    """How a device is told an action, and how it reports it."""

    action: Label
    send: Annotated[str, _payload] | None = None
    reports: Annotated[tuple[Label, ...], _reports] | None = None
    topic: Topic | None = None


def _commands(value: Any) -> tuple[Wording, ...]:
    return tuple(
        within(key, read, Wording, value[key], action=label(key)) for key in as_table(value)
    )


@dataclass(frozen=True)
class Durations:
    """One time for all actions, or a time for some."""

    usual: float | None = None
    named: tuple[tuple[Label, float], ...] = ()

    def of(self, action: Label | None) -> float | None:
        return next((seconds for name, seconds in self.named if name == action), self.usual)

    def names(self, action: Label | None) -> bool:
        return any(name == action for name, _ in self.named)

    def options(self) -> float | dict[str, float] | None:
        return {spell(action): seconds for action, seconds in self.named} or self.usual


def _durations(value: Any) -> Durations:
    if not isinstance(value, Mapping):
        return Durations(parse_duration(value))
    return Durations(
        named=tuple((label(key), within(key, parse_duration, value[key])) for key in value)
    )


def _names(value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if not 0 < len(set(map(str, names))) == len(names) <= MOST_AFFECTED:
        raise ValueError(f'name 1 to {MOST_AFFECTED} inputs, as in ["temp"], not {brief(value)}')
    return tuple(read_value(Text, name) for name in names)


def _timezone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except (KeyError, OSError):
        raise ValueError(f"write a name such as Europe/Paris, not {brief(value)}") from None


@dataclass(frozen=True)
class Control:
    output: Topic
    reward: Text
    safe: Action
    mode: Mode | None = None  # as the config states it
    every: Duration | None = None
    on: Text | None = None  # the input whose messages are the decisions
    done: Text | None = None
    baseline: Text | None = None
    rules: Annotated[tuple[Rule, ...], _rules] = ()
    affects: Annotated[tuple[str, ...], _names] | None = None  # the inputs that actions move
    commands: Annotated[tuple[Wording, ...], _commands] = ()
    confirm: Annotated[Input, _input] | None = None
    confirm_within: Duration = 10.0
    interruptions: Annotated[tuple[Label, ...], _reports] = ()  # reports of the device's own doing
    available: Topic | None = None
    repeat: Duration | None = None
    hold: Annotated[Durations, _durations] = Durations(0.0)
    longest: Annotated[Durations, _durations] = Durations()
    pause: Duration = 3600.0
    block: Duration | None = None
    entity: Text | None = None
    home_assistant: Flag = False
    clock: Topic | None = None
    timezone: Annotated[Text, _timezone] | None = None

    @property
    def block_steps(self) -> int:
        """A day where steps are slow, so that a block holds every hour of it."""
        if self.block:
            return max(round(self.block / (self.every or 1)), 1)
        return max(round(DAY / self.every), 1) if self.every and self.every >= 60 else 144

    @property
    def command_topics(self) -> list[str]:
        return sorted({self.output, *(each.topic for each in self.commands if each.topic)})

    def check_mode(self, mode: str | None) -> None:
        if mode in (TRIAL, BASELINE) and not self.baseline:
            raise ValueError(f"the mode {mode} needs a baseline")

    def options(self) -> dict[str, Any]:
        nested = {
            "confirm": self.confirm and self.confirm.options(),
            "rules": [rule.options() for rule in self.rules],
            "commands": {spell(each.action): stated(each) for each in self.commands} or None,
            "interruptions": list(self.interruptions) or None,
            "hold": self.hold.options(),
            "longest": self.longest.options(),
        }
        return {key: each for key, each in (stated(self) | nested).items() if each is not None}


@dataclass(frozen=True)
class _Output:
    topic: Topic
    entity: Text | None = None


def parse_control(value: Any) -> Control:
    given = dict(as_table(value))
    if isinstance(given.get("output"), Mapping):
        output = stated(within("output", read, _Output, given["output"]))
        given |= {"output": output.pop("topic")} | output
    control = read(Control, given)
    if (control.every is None) == (control.on is None):
        raise ValueError('say when to decide, with either every = "10m" or on = "INPUT"')
    for name, seconds in (("every", control.every), ("repeat", control.repeat)):
        if seconds is not None and seconds < _SHORTEST_STEP:
            raise ValueError(f"{name} is at least {_SHORTEST_STEP} s")
    control.check_mode(control.mode)
    if control.interruptions and not control.confirm:
        raise ValueError("interruptions are reports, so they need confirm")
    if control.longest.of(control.safe) is not None:
        raise ValueError(
            f"longest: {spell(control.safe)} is the safe action, which may last for ever. "
            'Name the others, as in longest = { ON = "4h" }'
        )
    if any(rule.forbids and rule.action == control.safe for rule in control.rules):
        raise ValueError(
            f"rules: {spell(control.safe)} is the safe action, and cannot be forbidden"
        )
    return control
