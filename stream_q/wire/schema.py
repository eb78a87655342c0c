"""One transition, in any of its forms, to a validated row."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Annotated, Any, NamedTuple, cast

from pydantic import PlainValidator, TypeAdapter, ValidationError

from stream_q.core import discovery, limits
from stream_q.core.bins import Bin, dig, measured, placed, spelled
from stream_q.core.labels import Label, brief, label
from stream_q.core.settings import FIELDS, NO_COLUMN, Settings
from stream_q.core.transitions import Transition, make_transition, refuse_mask
from stream_q.wire import models
from stream_q.wire.fields import Path, Paths, columns_of, recognise

_validate = models.Transition.__pydantic_validator__.validate_python
# Most rows have just the five fields, and are several times faster without the model.
_Label = Annotated[Any, PlainValidator(label)]
_validate_plain = TypeAdapter(
    tuple[_Label, _Label, models.Reward, _Label, bool]
).validator.validate_python
_ALWAYS_THERE = ("state", "action", "reward", "done", "terminated")
_TIME_LIMIT = re.compile(r"""TimeLimit\.truncated['"]:\s*(np\.)?[Tt]rue""")


class Bad(NamedTuple):
    """Stands in for a row that could not be read."""

    reason: str
    text: str = ""  # the row, where nothing else holds it


class Keys(NamedTuple):
    """What the keys of an object, or the columns of a file, are taken for."""

    paths: Paths
    unused: tuple[str, ...]
    five: "itemgetter[Any] | None"  # if the object says no more than an array would


def as_json(row: Transition) -> Any:
    """A row as it goes into a message: an array, or an object where it needs more fields."""
    return row if len(row) == 5 else dict(zip(FIELDS, row, strict=True))


def under_paths(values: dict[str, Any], fields: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    """A transition's fields, under the keys that a table reads them from."""
    paths = {field: path for field, path in fields if path != NO_COLUMN}
    item: dict[str, Any] = {}
    if "terminated" in paths:
        values = values | {"terminated": values["done"]}
    for field, value in values.items():
        keys = paths.get(field, field).split(",")
        spread = len(keys) > 1 and isinstance(value, tuple)
        item |= (
            dict(zip(map(str.strip, keys), value, strict=False))
            if spread
            else {",".join(keys): value}
        )
    return item


def excerpt(item: object) -> str:
    """The start of a bad row, validated or as it came, for its reject."""
    item = as_json(item) if isinstance(item, tuple) and len(item) in (5, 7) else item
    return json.dumps(item, default=str)[: limits.REJECT_BYTES]


class RowSchema(NamedTuple):
    """The settings that decide how a table's transitions are read."""

    fields: tuple[tuple[str, str], ...] = ()
    bins: tuple[Bin, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "RowSchema":
        return cls(settings.fields, settings.bins)

    def row(self, item: object) -> Transition:
        """From an array or an object. Raises ValueError; `models.reason` words it."""
        if not self.bins and (five := self._five(item)):
            try:
                row: Transition = _validate_plain(five)
                if row[3] != "nan":  # which may stand for no state
                    return row
            except ValidationError:
                pass
        return self.validated(self.values(item))

    def fields_in(self, item: object) -> tuple[Bin, ...]:
        """Those of the reading in a transition or a request. Raises ValueError."""
        path = self.keys(tuple(item)).paths.get("state") if isinstance(item, dict) else None
        if (state := self.values(item).get("state")) is None:
            raise ValueError("state is missing")
        return discovery.fields_in(state, path if isinstance(path, tuple) else ())

    def _five(self, item: object) -> object:
        """An item as an array, if that holds all it says."""
        if type(item) is not dict:
            return item if type(item) is list else None
        return five(item) if (five := self.keys(tuple(item)).five) else None

    def values(self, item: object, paths: Paths | None = None) -> dict[str, Any]:
        """An array's or an object's values, under the fields' own names."""
        if isinstance(item, dict):
            return self._named(item, self.keys(tuple(item)).paths if paths is None else paths)
        if not isinstance(item, list | tuple):
            raise ValueError(f"a transition is an array or an object, not {brief(item)}")
        if len(item) != 5:
            raise ValueError(
                f"expected 5 items [state, action, reward, next_state, done], not {len(item)}"
            )
        return dict(zip(FIELDS, item, strict=False))

    def validated(self, values: dict[str, Any]) -> Transition:
        if "next_actions" in values:
            values["next_actions"] = legal_actions(values["next_actions"])
        given: models.Transition = _validate(values)
        following = given.next_state
        blank = is_blank(following)
        done, truncated = given.ending(can_go_on=not blank)
        return make_transition(
            self.measured("state", given.state),
            given.action,
            given.reward,
            None
            if following is None or (done and blank)
            else self.measured("next_state", following),
            done,
            truncated,
            given.next_actions,
        )

    def state(self, field: str, value: object) -> Label:
        return placed(self.measured(field, value), self.bins)

    def measured(self, field: str, value: object) -> Label:
        try:
            return measured(value, self.bins)
        except ValueError as error:
            raise ValueError(f"{field}: {error}") from None

    def labelled(self, row: Transition) -> Transition:
        """With states in place of its readings."""
        if not self.bins:
            return row
        state, following = placed(row[0], self.bins), row[3] and placed(row[3], self.bins)
        return make_transition(state, row[1], row[2], following, *row[4:])

    def shown(self, row: Transition) -> Transition:
        """As `labelled`, but with the numbers that have no bins."""
        if not any(each.is_unbinned for each in self.bins):
            return self.labelled(row)
        state, following = (r and spelled(r, self.bins) for r in cast(Any, (row[0], row[3])))
        return make_transition(state, row[1], row[2], following, *row[4:])

    def _named(self, item: Mapping[str, Any], paths: Paths) -> dict[str, Any]:
        values = {
            f: item[p] if isinstance(p, str) and p in item else _at(item, p)
            for f, p in paths.items()
        }
        for field, _ in self.fields:
            if field in values and values[field] is None:
                if field in _ALWAYS_THERE:
                    raise ValueError(f"there is no {paths[field]!r}, which --field {field}= names")
                del values[field]
        return with_time_limit(values) if "info" in values else values

    def keys(self, names: tuple[str, ...]) -> Keys:
        small = len(names) <= 64 and sum(map(len, names)) <= 2048
        return (_cached_keys if small else _keys)(names, self)


def with_time_limit(values: dict[str, Any]) -> dict[str, Any]:
    """Old Gym told of a time limit in `info`, which is otherwise of no use."""
    return values | {"truncated": True} if is_time_limit(values.pop("info", None)) else values


def is_time_limit(info: object) -> bool:
    if isinstance(info, dict):
        return bool(info.get("TimeLimit.truncated"))
    return bool(_TIME_LIMIT.search(str(info)))


def is_blank(state: object) -> bool:
    return state is None or (isinstance(state, str | float) and str(state) in ("", "nan"))


def _at(item: Mapping[str, Any], path: Path) -> object:
    if isinstance(path, str):
        return dig(item, path)
    parts = [dig(item, each) for each in path]
    return None if parts.count(None) == len(parts) else parts


def root_of(path: str, names: Sequence[str]) -> str | None:
    """The name that a dotted path starts from."""
    return path if path in names else next((n for n in names if path.startswith(f"{n}.")), None)


def _keys(names: tuple[str, ...], schema: RowSchema) -> Keys:
    binned = tuple(each.field for each in schema.bins)
    paths = recognise(names, dict(schema.fields), binned)
    if "state" not in paths:  # a reading's fields may be nested, or partly missing
        for field, path in {
            "state": binned,
            "next_state": tuple(f"next_{b}" for b in binned),
        }.items():
            if any(root_of(each, names) for each in path):
                paths.setdefault(field, path)
    used = {root_of(each, names) for path in paths.values() for each in columns_of(path)}
    five = [
        paths.get(field) for field in (*FIELDS[:4], "done" if "done" in paths else "terminated")
    ]
    simple = len(paths) == 5 and all(path in names for path in five)
    return Keys(
        paths, tuple(n for n in names if n not in used), itemgetter(*five) if simple else None
    )


_cached_keys = lru_cache(maxsize=256)(_keys)


def legal_actions(value: object) -> object:
    """Legal actions as a cell holds them: `[0, 2]`, `up,down` or one action."""
    refuse_mask(value)
    if not isinstance(value, str):
        return value
    if value.strip() in ("", "[]", "()"):
        return [] if value.strip() else None
    parsed = label(value)
    if isinstance(parsed, tuple):
        return parsed
    return [
        name.strip()
        for name in value.strip("[]() ").split("," if "," in value or "[" not in value else None)
    ]
