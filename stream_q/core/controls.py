"""A controller's settings: its inputs, and how it drives its output. See `docs/equipment.md`."""

import json
import keyword
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo

from stream_q.core.labels import Label, brief, label, spell

SHADOW, TRIAL, AUTO, BASELINE, OFF = MODES = ("shadow", "trial", "auto", "baseline", "off")
ACTING = (TRIAL, AUTO, BASELINE)  # the modes that send commands
BUILT_IN = ("hour", "weekday", "last_action")  # an input may be named `minute`, and then wins
DAY = 86_400
NEVER = math.inf  # as an input's `stale`

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|min|h|d|w)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_SHORTEST_STEP = 0.05
_USUAL_STALE = 25 * 3600.0  # a daily reading is in time, also when the clocks change


@dataclass(frozen=True)
class Input:
    name: str
    topic: str
    field: str | None = None  # of a JSON payload
    column: int | None = None  # of a CSV line, from 1
    valid: tuple[float, float] | None = None
    stale: float | None = None
    counter: bool | None = None  # None leaves it to `Program`
    entity: str | None = None
    time: str | None = None  # the field with the reading's own time
    available: str | None = None  # the topic of the sensor's last will
    scale: float | None = None

    @property
    def lifetime(self) -> float:
        return _USUAL_STALE if self.stale is None else self.stale

    @property
    def needs_age(self) -> bool:
        """Whether a reading of unknown age must not be relied on."""
        return self.stale not in (None, NEVER)

    def options(self) -> dict[str, Any]:
        stale = "never" if self.stale == NEVER else self.stale
        return _given(asdict(self) | {"name": None, "stale": stale})


@dataclass(frozen=True)
class Rule:
    when: str
    action: Label
    forbids: bool = False
    delay: float = 0.0  # the key `for`
    after: float = 0.0
    comfort: bool = False

    def options(self) -> dict[str, Any]:
        extras = {"for": self.delay, "after": self.after, "comfort": self.comfort}
        stated = {name: value for name, value in extras.items() if value}
        return {"when": self.when, "forbid" if self.forbids else "do": self.action} | stated


@dataclass(frozen=True)
class Wording:
    """How a device is told an action, and how it reports it."""

    action: Label
    send: str | None = None
    reports: tuple[Label, ...] | None = None
    topic: str | None = None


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


@dataclass(frozen=True)
class Control:
    output: str
    reward: str
    safe: Label
    mode: str | None = None  # as the config states it
    every: float | None = None
    on: str | None = None  # the input whose messages are the decisions
    done: str | None = None
    baseline: str | None = None
    rules: tuple[Rule, ...] = ()
    commands: tuple[Wording, ...] = ()
    confirm: Input | None = None
    confirm_within: float = 10.0
    available: str | None = None
    repeat: float | None = None
    hold: Durations = Durations(0.0)
    longest: Durations = Durations()
    pause: float = 3600.0
    block: float | None = None
    entity: str | None = None
    home_assistant: bool = False
    clock: str | None = None
    timezone: str | None = None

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
        commands = {spell(c.action): _given(asdict(c) | {"action": None}) for c in self.commands}
        nested = {
            "confirm": self.confirm and self.confirm.options(),
            "rules": [rule.options() for rule in self.rules],
            "commands": commands or None,
            "hold": self.hold.options(),
            "longest": self.longest.options(),
        }
        return _given(asdict(self) | nested)


def parse_inputs(value: Any) -> tuple[Input, ...]:
    for name in _table(value):
        if not name.isidentifier() or keyword.iskeyword(name) or name in BUILT_IN:
            raise ValueError(f"{name!r} cannot be used in an expression; name the input otherwise")
    return tuple(
        _within(name, lambda given, name=name: _input(name, given), value[name]) for name in value
    )


def parse_control(value: Any) -> Control:
    given = dict(_table(value))
    if isinstance(output := given.get("output"), Mapping):
        found = _within(
            "output",
            lambda each: _parsed(each, {"topic": _topic, "entity": _text}, "topic"),
            output,
        )
        given |= {"output": found.pop("topic")} | found
    control = Control(**_parsed(given, _CONTROL, "output", "reward", "safe"))
    if (control.every is None) == (control.on is None):
        raise ValueError('say when to decide, with either every = "10m" or on = "INPUT"')
    for name, seconds in (("every", control.every), ("repeat", control.repeat)):
        if seconds is not None and seconds < _SHORTEST_STEP:
            raise ValueError(f"{name} is at least {_SHORTEST_STEP} s")
    control.check_mode(control.mode)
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


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _within(name: str, parse: Callable[..., Any], value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _parsed(
    value: Any, parsers: Mapping[str, Callable[[Any], Any]], *required: str
) -> dict[str, Any]:
    for name in _table(value).keys() - parsers.keys():
        near = "".join(f"; did you mean {each}?" for each in get_close_matches(name, parsers, 1))
        raise ValueError(f"{name!r} is not one of {', '.join(parsers)}{near}")
    if lacking := [name for name in required if name not in value]:
        raise ValueError(f"{lacking[0]} is required")
    return {name: _within(name, parsers[name], each) for name, each in value.items()}


def _input(name: str, value: Any) -> Input:
    found = Input(
        name, **_parsed({"topic": value} if isinstance(value, str) else value, _INPUT, "topic")
    )
    if found.field and found.column:
        raise ValueError("give a field or a column, not both")
    if found.time and not found.field:
        raise ValueError("time names a field of a JSON payload, so the reading needs a field too")
    return found


def _table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"write it as {{ name = value, ... }}, not {brief(value)}")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"must be text, not {brief(value)}")
    return str(value).strip()


def _topic(value: Any) -> str:
    if not (topic := _text(value)).isprintable() or set(topic) & set("+#") or len(topic) > 1000:
        raise ValueError(f"{brief(topic)} must be one topic, with no + or #")
    return topic


def parse_duration(value: Any) -> float:
    if isinstance(value, str) and (found := _DURATION.fullmatch(value.strip().lower())):
        return float(found[1]) * _SECONDS[found[2]]
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError(f'write a time such as "30s", "10m", "2h" or "1d", not {brief(value)}')
    return float(value)


def _stale(value: Any) -> float:
    return NEVER if str(value).strip().lower() == "never" else parse_duration(value)


def _durations(value: Any) -> Durations:
    if not isinstance(value, Mapping):
        return Durations(parse_duration(value))
    return Durations(
        named=tuple((label(key), _within(key, parse_duration, value[key])) for key in value)
    )


def _scale(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < abs(value) < math.inf:
        raise ValueError(f"must be a number other than 0, not {brief(value)}")
    return float(value)


def _payload(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, allow_nan=False)


def _reports(value: Any) -> tuple[Label, ...]:
    return tuple(map(label, value if isinstance(value, list | tuple) else [value]))


def _commands(value: Any) -> tuple[Wording, ...]:
    parsers = {"send": _payload, "reports": _reports, "topic": _topic}
    return tuple(
        Wording(label(key), **_within(key, lambda each: _parsed(each, parsers), value[key]))
        for key in _table(value)
    )


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {brief(value)}")
    return value


def _column(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"columns count from 1, not {brief(value)}")
    return value


def _valid(value: Any) -> tuple[float, float]:
    match value:
        case [int(low) | float(low), int(high) | float(high)] if low <= high:
            return float(low), float(high)
    raise ValueError(f"write [lowest, highest], not {brief(value)}")


def parse_mode(value: Any) -> str:
    if (mode := _text(value).lower()) not in MODES:
        raise ValueError(f"choose one of {', '.join(MODES)}, not {brief(value)}")
    return mode


def _rules(value: Any) -> tuple[Rule, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError('write [{ when = "temp >= 22", do = "OFF" }, ...]')
    return tuple(map(_rule, value))


def _rule(value: Any) -> Rule:
    given = _parsed(value, _RULE, "when")
    forbids = "forbid" in given
    if forbids == ("do" in given):
        raise ValueError(f"the rule {given['when']!r} needs either do or forbid")
    if forbids and given.get("comfort"):
        raise ValueError(
            f"the rule {given['when']!r} forbids, which binds a person too: drop comfort"
        )
    return Rule(
        given["when"],
        given["forbid" if forbids else "do"],
        forbids,
        delay=given.get("for", 0.0),
        after=given.get("after", 0.0),
        comfort=given.get("comfort", False),
    )


def _timezone(value: Any) -> str:
    try:
        return ZoneInfo(_text(value)).key
    except (KeyError, OSError):
        raise ValueError(f"write a name such as Europe/Paris, not {brief(value)}") from None


_INPUT: dict[str, Callable[[Any], Any]] = {
    "topic": _topic,
    "field": _text,
    "column": _column,
    "valid": _valid,
    "stale": _stale,
    "counter": _flag,
    "entity": _text,
    "time": _text,
    "available": _topic,
    "scale": _scale,
}
_RULE: dict[str, Callable[[Any], Any]] = {
    "when": _text,
    "do": label,
    "forbid": label,
    "for": parse_duration,
    "after": parse_duration,
    "comfort": _flag,
}
_CONTROL: dict[str, Callable[[Any], Any]] = {
    "mode": parse_mode,
    "safe": label,
    "rules": _rules,
    "commands": _commands,
    "confirm": lambda value: _input("confirm", value),
    "home_assistant": _flag,
    "timezone": _timezone,
    **dict.fromkeys(("output", "clock", "available"), _topic),
    **dict.fromkeys(("on", "reward", "done", "baseline", "entity"), _text),
    **dict.fromkeys(("every", "pause", "confirm_within", "block", "repeat"), parse_duration),
    **dict.fromkeys(("hold", "longest"), _durations),
}
