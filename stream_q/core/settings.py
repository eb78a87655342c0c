"""What a table learns under. Settings are stored with the table and journalled when they change."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, TypeAlias

from stream_q.core import limits, recorded, rooms
from stream_q.core.bins import Bin, placed
from stream_q.core.controls import Control, Input, parse_control, parse_inputs
from stream_q.core.declared import keys_of, read_value
from stream_q.core.errors import UsageError
from stream_q.core.grid import Grid
from stream_q.core.kinds import Action, Amount, Count, Decay, Positive, Rate, Share, one_of, word
from stream_q.core.labels import Label, check_name, distinct_labels, listing, printable

FIELDS = ("state", "action", "reward", "next_state", "done", "truncated", "next_actions")
# Logs may have these too. `terminated` is a `done` that never stands for a time limit.
_FURTHER_FIELDS = ("terminated", "episode", "device", "step", "time", "task")
NO_COLUMN = "-"  # as a field's path, so that none is taken for it

Q_LEARNING, PLAN, MODEL, OPTIMISTIC = "q-learning", "plan", "model", "optimistic"
_EXPLORATION = {Q_LEARNING: "epsilon", PLAN: OPTIMISTIC, MODEL: OPTIMISTIC}  # each method's own
_CONTROLLERS_EPSILON = 0.05
_RETRAIN = " `stream-q retrain` learns its history with new bins."
METHODS = tuple(_EXPLORATION)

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


def _bins(value: Any) -> tuple[Bin, ...]:
    try:
        return tuple(Bin.of(name, **bounds) for name, bounds in value.items())
    except (TypeError, AttributeError):
        raise ValueError(
            "write each as temperature = {low = 15, high = 25, count = 10}, or {edges = [18, 21]}"
        ) from None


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


@dataclass(frozen=True)
class Settings:
    """One table's settings, each with its default and its check. `docs/settings.md` has more."""

    # What the cells mean. These cannot change.
    actions: Annotated[tuple[Label, ...], _actions] = ()
    states: Count | None = None
    bins: Annotated[tuple[Bin, ...], _bins] = ()
    # Learning.
    named_fields: Annotated[tuple[str, ...], tuple] = ()  # of `bins`, unless a reading gave those
    method: Annotated[str, word, one_of(*METHODS)] = Q_LEARNING
    half_life: Amount = 0.0
    alpha: Rate = 0.1
    gamma: Share = 0.9
    alpha_decay: Decay = 0.0
    alpha_min: Rate = 0.001
    # Answering devices.
    explore: Annotated[str, word, one_of("epsilon", "ucb", "none", OPTIMISTIC)] = "epsilon"
    epsilon: Share = 0.1
    epsilon_decay: Rate = 1.0
    epsilon_min: Share = 0.01
    ucb: Amount = 1.0
    fallback: Action | None = None
    max_silence: Positive = 3600.0
    # Running equipment.
    inputs: Annotated[tuple[Input, ...], parse_inputs] = ()
    control: Annotated[Control, parse_control] | None = None
    # Reading and drawing.
    fields: Annotated[tuple[tuple[str, str], ...], _fields] = ()
    grid: Annotated[Grid, Grid.parse] | None = None

    @cached_property
    def action_numbers(self) -> dict[Label, int]:
        return {action: number for number, action in enumerate(self.actions)}

    @property
    def plans(self) -> bool:
        """Whether values are solved for. Then any transition can move any, and none has a rate."""
        return self.method != Q_LEARNING

    @property
    def interpolates(self) -> bool:
        """Whether values are by reading, and not by state."""
        return self.method == MODEL

    @property
    def plans_ahead(self) -> bool:
        return self.interpolates and self.control is not None

    @property
    def awaits_fields(self) -> bool:
        """Whether the first reading is still to tell what a reading's fields are."""
        return self.interpolates and not self.bins

    @property
    def kept_fields(self) -> set[str]:
        """Those that the user chose, which a model uses whether or not they seem to matter."""
        columns = dict(self.fields).get("state", "").split(",")
        chosen = {*self.named_fields, *(column.strip() for column in columns)}
        lowered = {name.lower() for name in chosen}
        return {each.field for each in self.bins if each.is_ranged or each.field.lower() in lowered}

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
            if name not in _KEYS:
                raise UsageError(f"{name!r} is not a table setting: use {', '.join(_KEYS)}.")
            try:
                if value is not None:
                    changes[name] = read_value(_KEYS[name].type, value)
            except (ValueError, TypeError, AttributeError) as error:
                raise UsageError(f"Bad {name}: {error}.") from None
        if "control" in changes and not self.control:
            changes = {"method": PLAN, "epsilon": _CONTROLLERS_EPSILON} | changes
        if "bins" in changes and not (self.control or "control" in changes):
            unranged = (each for each in changes["bins"] if not each.is_ranged)
            changes.setdefault("named_fields", tuple(each.field for each in unranged))
        changes |= self._for_planning_ahead(changes)
        if "method" in changes and self.explore == _EXPLORATION[self.method]:
            changes.setdefault("explore", _EXPLORATION[changes["method"]])
        new = replace(self, **changes)
        if new.actions and new.fallback is not None and new.fallback not in new.actions:
            raise UsageError(f"The fallback must be one of the actions: {listing(new.actions)}.")
        if new.states and new.bins:
            raise UsageError("A table has either declared states or bins: drop one of the two.")
        return new

    def _for_planning_ahead(self, changes: dict[str, Any]) -> dict[str, Any]:
        """A controller with `affects` and no bins has the method model, and fields of its own."""
        new = replace(self, **changes)
        if not new.control:
            return {}
        given = changes.get("bins", () if "control" in changes else self.bins)
        if new.control.affects and all(each.is_unbinned for each in given):
            fields = recorded.fields(new.inputs, new.control, len(new.actions))
            return {"method": MODEL, "bins": fields}
        return {"method": PLAN} if self.plans_ahead and "method" not in changes else {}

    def with_fields(self, found: tuple[Bin, ...]) -> "Settings":
        return replace(self, bins=found).checked()

    def key_of(self, valid: Label) -> Label:
        """What its values depend on, of a state as `measured` gives it."""
        return valid if self.interpolates else placed(valid, self.bins)

    def describe_method(self) -> str:
        if self.plans_ahead:
            return "plans ahead"
        how = self.method if self.plans else f"alpha {self.alpha:g}"
        return f"{how}, gamma {self.gamma:g}"

    def checked(self) -> "Settings":
        """For a table's final settings, which may have been given in several places."""
        if self.inputs and not self.control:
            raise UsageError("A table with inputs also needs a control section.")
        if self.explore == OPTIMISTIC and not self.plans:
            raise UsageError("Optimistic exploring needs the method plan or model. Set that too.")
        if self.plans_ahead:
            if not (
                self.control and self.control.affects and all(b.is_unbinned for b in self.bins)
            ):
                raise UsageError("A controller with the method model needs affects, and no bins.")
        elif self.interpolates:
            self._check_model()
        elif unbinned := [each.field for each in self.bins if each.is_unbinned]:
            raise UsageError(
                f"The method {self.method} needs ranges for {listing(unbinned)}. Give them, as in "
                f"--bin {printable(unbinned[0])}=0..10/5, or use --method model."
            )
        return self

    def _check_model(self) -> None:
        sizes = (
            (self.bins, limits.MODEL_FIELDS, "fields"),
            (self.actions, limits.MODEL_ACTIONS, "actions"),
        )
        for given, most, what in sizes:
            if len(given) > most:
                raise UsageError(f"The method model takes at most {most} {what}, not {len(given)}.")
        if self.states or (self.bins and not any(each.count for each in self.bins)):
            raise UsageError("The method model needs readings with a number. For labels, use plan.")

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
        if not new.interpolates and (unbinned := [b.field for b in new.bins if b.is_unbinned]):
            raise UsageError(
                f"The method {new.method} needs bins for {listing(unbinned)}.{_RETRAIN}"
            )
        if new.awaits_fields and not self.interpolates:
            raise UsageError(
                f"Table {table!r} has labels for states, so it cannot switch to a model. Use "
                "another table. If they are numbers, `stream-q retrain --method model` makes one."
            )
        return new.checked()

    def _describe(self, name: str) -> str:
        if name == "actions":
            return f"the actions {listing(self.actions)}"
        return f"{name} {value}" if (value := self.options()[name]) else f"no declared {name}"

    def options(self) -> dict[str, Any]:
        """The plain form that `updated` reads."""
        plain = {name: getattr(self, name) for name in _KEYS if name not in ("inputs", "control")}
        if not self.named_fields:
            del plain["named_fields"]
        if self.control:
            plain["inputs"] = {each.name: each.options() for each in self.inputs}
            plain["control"] = self.control.options()
        return plain | {
            "actions": list(self.actions),
            "bins": {each.field: each.options() for each in self.bins},
            "fields": dict(self.fields),
            "grid": self.grid and str(self.grid),
        }


_KEYS = keys_of(Settings)


@dataclass(frozen=True)
class TableOptions:
    """Settings as users gave them. A table's own section beats those for every table."""

    general: Options = field(default_factory=dict)
    sections: Mapping[str, Options] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sections", rooms.expanded(self.sections))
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
