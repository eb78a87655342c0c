"""What a table learns under. Settings are stored with the table and journalled when they change."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias, TypeVar

from stream_q.core import limits
from stream_q.core.bins import Bin
from stream_q.core.controls import Control, Input, parse_control, parse_inputs
from stream_q.core.errors import UsageError
from stream_q.core.grid import Grid
from stream_q.core.labels import Label, brief, check_name, distinct_labels, label, listing

FIELDS = ("state", "action", "reward", "next_state", "done", "truncated", "next_actions")
# Logs may have these too. `terminated` is a `done` that never stands for a time limit.
_FURTHER_FIELDS = ("terminated", "episode", "device", "step", "time", "task")
NO_COLUMN = "-"  # as a field's path, so that none is taken for it

Q_LEARNING, PLAN, OPTIMISTIC = "q-learning", "plan", "optimistic"
_EXPLORATION = {Q_LEARNING: "epsilon", PLAN: OPTIMISTIC}  # each method's own
_RETRAIN = " `stream-q retrain` learns its history with new bins."
METHODS = tuple(_EXPLORATION)

T = TypeVar("T")
Options: TypeAlias = Mapping[str, Any]  # settings by name, as users write them


def _actions(value: Any) -> tuple[Label, ...]:
    if isinstance(value, str):
        if value.strip().lstrip("-").isdecimal():
            value = int(value)
        elif value.startswith("["):
            parsed = json.loads(f"[{value}]")  # a JSON list, or a comma list of list labels
            value = parsed[0] if len(parsed) == 1 else parsed
        else:
            value = [name.strip() for name in value.split(",")]
    if type(value) is int:
        value = range(value)
    if not isinstance(value, list | tuple | range) or not 0 < len(value[: 2**17]) <= limits.ACTIONS:
        raise ValueError(f"give a count of 1 to {limits.ACTIONS:,}, or a comma list of names")
    actions = tuple(distinct_labels(value))
    if len(set(actions)) < len(actions):
        raise ValueError(f"an action appears twice in {listing(actions)}")
    return actions


def _states(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"must be a whole number of at least 1, not {brief(value)}")
    return value


def _bins(value: Any) -> tuple[Bin, ...]:
    try:
        return tuple(Bin.of(name, **bounds) for name, bounds in value.items())
    except (TypeError, AttributeError):
        raise ValueError(
            "write each as temperature = {low = 15, high = 25, count = 10}, or {edges = [18, 21]}"
        ) from None


def _one_of(*names: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (name := value.lower().replace("_", "-")) not in names:
            raise ValueError(f"choose one of {', '.join(names)}, not {brief(value)}")
        return str(name)

    return parse


def _fields(value: Any) -> tuple[tuple[str, str], ...]:
    pairs = value.items() if isinstance(value, Mapping) else (v.partition("=")[::2] for v in value)
    found, known = {name.strip().lower(): p.strip() for name, p in pairs}, FIELDS + _FURTHER_FIELDS
    for name, path in found.items():
        if name not in known or not path:
            raise ValueError(f"write NAME=PATH with a NAME of {', '.join(known)}; got {name!r}")
    return tuple(sorted(found.items()))


def for_messages(fields: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Without those that only said how to read one file."""
    return tuple(
        (f, path) for f, path in fields if path != NO_COLUMN and f not in _FURTHER_FIELDS[1:]
    )


def _number(high: float = math.inf, *, zero: bool = True) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        real = isinstance(value, Real) and not isinstance(value, bool)
        number = float(value) if real else math.nan
        if not (0 <= number <= high and math.isfinite(number) and (zero or number)):
            ceiling = f" and at most {high:g}" if high < math.inf else ""
            floor = "at least 0" if zero else "above 0"
            raise ValueError(f"must be a number {floor}{ceiling}, not {brief(value)}")
        return number

    return parse


def _setting(default: T, parse: Callable[[Any], T]) -> T:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True)
class Settings:
    """One table's settings, each with its default and its check. `docs/settings.md` has more.

    The checks are by hand because every query reads settings, and importing pydantic would take
    longer than most queries do.
    """

    # What the cells mean. These cannot change.
    actions: tuple[Label, ...] = _setting((), _actions)
    states: int | None = _setting(None, _states)
    bins: tuple[Bin, ...] = _setting((), _bins)
    # Learning.
    method: str = _setting(Q_LEARNING, _one_of(*METHODS))
    half_life: float = _setting(0.0, _number())
    alpha: float = _setting(0.1, _number(1, zero=False))
    gamma: float = _setting(0.9, _number(1))
    alpha_decay: float = _setting(0.0, _number(1e6))
    alpha_min: float = _setting(0.001, _number(1, zero=False))
    # Answering devices.
    explore: str = _setting("epsilon", _one_of("epsilon", "ucb", "none", OPTIMISTIC))
    epsilon: float = _setting(0.1, _number(1))
    epsilon_decay: float = _setting(1.0, _number(1, zero=False))
    epsilon_min: float = _setting(0.01, _number(1))
    ucb: float = _setting(1.0, _number())
    fallback: Label | None = _setting(None, label)
    max_silence: float = _setting(3600.0, _number(zero=False))
    # Running equipment.
    inputs: tuple[Input, ...] = _setting((), parse_inputs)
    control: Control | None = _setting(None, parse_control)
    # Reading and drawing.
    fields: tuple[tuple[str, str], ...] = _setting((), _fields)
    grid: Grid | None = _setting(None, Grid.parse)

    @cached_property
    def action_numbers(self) -> dict[Label, int]:
        return {action: number for number, action in enumerate(self.actions)}

    @property
    def plans(self) -> bool:
        """Whether values are solved for. Then any transition can move any, and none has a rate."""
        return self.method != Q_LEARNING

    @property
    def heard_topics(self) -> list[str]:
        """Those that its controller listens to."""
        if not (control := self.control):
            return []
        watched = [control.confirm.topic] if control.confirm else control.command_topics
        sensed = (topic for each in self.inputs for topic in (each.topic, each.available))
        return sorted(filter(None, {*sensed, *watched, control.available, control.clock}))

    def updated(self, options: Mapping[str, Any]) -> "Settings":
        """These settings with some replaced by users' values. None leaves one as it is."""
        changes = {}
        for name, value in options.items():
            if name not in _PARSERS:
                raise UsageError(f"{name!r} is not a table setting: use {', '.join(_PARSERS)}.")
            try:
                if value is not None:
                    changes[name] = _PARSERS[name](value)
            except (ValueError, TypeError, AttributeError) as error:
                raise UsageError(f"Bad {name}: {error}.") from None
        if "control" in changes and not self.control:
            changes = {"method": PLAN, "epsilon": 0.2} | changes
        if "method" in changes and self.explore == _EXPLORATION[self.method]:
            changes.setdefault("explore", _EXPLORATION[changes["method"]])
        new = replace(self, **changes)
        if new.actions and new.fallback is not None and new.fallback not in new.actions:
            raise UsageError(f"The fallback must be one of the actions: {listing(new.actions)}.")
        if new.states and new.bins:
            raise UsageError("A table has either declared states or bins: drop one of the two.")
        return new

    def describe_method(self) -> str:
        how = self.method if self.plans else f"alpha {self.alpha:g}"
        return f"{how}, gamma {self.gamma:g}"

    def checked(self) -> "Settings":
        """For a table's final settings, which may have been given in several places."""
        if self.inputs and not self.control:
            raise UsageError("A table with inputs also needs a control section.")
        if self.explore == OPTIMISTIC and not self.plans:
            raise UsageError("Optimistic exploring needs the method plan. Set that too.")
        return self

    def continued(self, options: Mapping[str, Any], table: str) -> "Settings":
        """`updated`, for a table that exists: what gives its cells their meaning cannot change."""
        new = self.updated(options)
        if set(new.actions) == set(self.actions):
            new = replace(new, actions=self.actions)
        for name in ("actions", "states", "bins"):
            if getattr(new, name) != getattr(self, name):
                raise UsageError(
                    f"Table {table!r} was created with {self._describe(name)}, not "
                    f"{new._describe(name)}. Use another table or data folder, or if you gave "
                    f"that setting, leave it out.{_RETRAIN if name == 'bins' else ''}"
                )
        return new.checked()

    def _describe(self, name: str) -> str:
        if name == "actions":
            return f"the actions {listing(self.actions)}"
        return f"{name} {value}" if (value := self.options()[name]) else f"no declared {name}"

    def options(self) -> dict[str, Any]:
        """The plain form that `updated` reads."""
        plain = {
            name: getattr(self, name) for name in _PARSERS if name not in ("inputs", "control")
        }
        if self.control:
            plain["inputs"] = {each.name: each.options() for each in self.inputs}
            plain["control"] = self.control.options()
        return plain | {
            "actions": list(self.actions),
            "bins": {each.field: each.options() for each in self.bins},
            "fields": dict(self.fields),
            "grid": self.grid and str(self.grid),
        }


_PARSERS = {each.name: each.metadata["parse"] for each in fields(Settings)}


@dataclass(frozen=True)
class TableOptions:
    """Settings as users gave them. A table's own section beats those for every table."""

    general: Options = field(default_factory=dict)
    sections: Mapping[str, Options] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("default", *self.sections):
            try:
                Settings().updated(self.of(check_name(name)))
            except UsageError as error:
                place = f"[tables.{name}] " if name in self.controllers else ""
                raise UsageError(f"{place}{error}") from None

    @property
    def controllers(self) -> list[str]:
        """The tables whose own section has `control`. Stored settings alone run no equipment."""
        return [name for name, section in self.sections.items() if "control" in section]

    def of(self, table: str) -> Options:
        return {**self.general, **self.sections.get(table, {})}
