"""The fields of a model's readings, as its first reading shows them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from stream_q.core import limits
from stream_q.core.bins import Bin, parsed
from stream_q.core.labels import brief

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")


def fields_in(reading: object, names: Sequence[str] = ()) -> tuple[Bin, ...]:
    """The items of a list have these `names`, or else x0, x1 and so on. Raises ValueError."""
    if isinstance(reading := parsed(reading), Mapping):
        # As a label, a time would make every reading a new one.
        values = {name: v for name, v in _flat(reading) if not _TIME.fullmatch(str(v))}
    else:
        items = reading if isinstance(reading, list | tuple) else [reading]
        values = dict(zip(names or [f"x{n}" for n in range(len(items))], items, strict=True))
    if len(values) > limits.MODEL_FIELDS:
        raise ValueError(
            f"the method model takes at most {limits.MODEL_FIELDS} fields, and this reading has "
            f"{len(values)}; name those that matter with --bin"
        )
    if not any(map(_is_number, values.values())):
        raise ValueError(f"the method model needs a number in a reading, not {brief(reading)}")
    return tuple(Bin.of(name, ()) if _is_number(v) else Bin(name) for name, v in values.items())


def _flat(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if not isinstance(value, Mapping | list):
        yield path, value
        return
    for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _flat(each, f"{path}.{key}" if path else str(key))


def _is_number(value: object) -> bool:
    try:
        float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return False
    return not isinstance(value, bool)
