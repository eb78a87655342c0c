"""Reading users' settings into dataclasses whose fields declare what they take.

A field's type is `Annotated` with any of: functions that read users' spelling of a value, and
msgspec's constraints, whose description words the refusal. msgspec loads ten times faster than
pydantic, and every query reads settings.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from stream_q.core.labels import brief

T = TypeVar("T")


def keys_of(kind: Any) -> dict[str, Field[Any]]:
    """The fields that users set, by the key that they write."""
    return {each.metadata.get("key", each.name): each for each in fields(kind) if _notes(each.type)}


def _notes(kind: Any) -> tuple[Any, ...]:
    declared = (each for each in (kind, *get_args(kind)) if get_origin(each) is Annotated)
    return get_args(next(declared, None))


def read_value(kind: Any, value: Any) -> Any:
    """Raises ValueError."""
    base, *notes = _notes(kind)
    for note in notes:
        if not isinstance(note, msgspec.Meta):
            value = note(value)
            continue
        try:
            value = msgspec.convert(value, Annotated[base, note])
        except msgspec.ValidationError:
            raise ValueError(f"{note.description}, not {brief(value)}") from None
    return value


def read(kind: type[T], table: Any, **known: Any) -> T:
    """A whole dataclass from a user's table. Raises ValueError, which names the key."""
    keys = keys_of(kind)
    for key in as_table(table).keys() - keys.keys():
        near = "".join(f"; did you mean {each}?" for each in get_close_matches(key, keys, 1))
        raise ValueError(f"{key!r} is not one of {', '.join(keys)}{near}")
    for key, declared in keys.items():
        if key not in table and declared.default is MISSING:
            raise ValueError(f"{key} is required")
    for key, value in table.items():
        known[keys[key].name] = within(key, read_value, keys[key].type, value)
    return kind(**known)


def stated(value: Any) -> dict[str, Any]:
    """The keys that `read` would need to give this value again, if they are plain."""
    found = {key: getattr(value, each.name) for key, each in keys_of(type(value)).items()}
    return {key: each for key, each in found.items() if each is not None}


def within(key: str, call: Callable[..., T], *args: Any, **named: Any) -> T:
    try:
        return call(*args, **named)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def as_table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"write it as {{ name = value, ... }}, not {brief(value)}")
    return value
