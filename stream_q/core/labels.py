"""Labels name states and actions.

A label is the same whether it came from JSON, a CSV cell or the command line. So text that
spells a number or a list as programs print them (`3`, `3.0`, `(2, 3)`, `[2 3]`, `np.int64(3)`) is
that number or list, and all other text (`0010`, `1e3`, `1.10`) stays text.
"""

import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

from stream_q.core import limits, reprs
from stream_q.core.errors import UsageError
from stream_q.core.floats import as_printed, without_numpy

Scalar: TypeAlias = int | float | str
Label: TypeAlias = Scalar | tuple[Scalar, ...]

NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*|-0(?=\.))(\.0+)?")
_FRACTION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?")
_RESET_PAIR = re.compile(r"""[\[(].*,\s*\{(['"][^'"]*['"]:.*)?\}[\])]""", re.DOTALL)
_RESET = "this looks like the pair that `env.reset()` returns; write `state, info = env.reset()`"
_TOO_LONG = f"a label is limited to {limits.LABEL_BYTES} bytes"


class NotALabel(ValueError):
    """An object. What helps depends on whether it is a state or an action."""


def label(value: object) -> Label:
    """The one form of a label. Raises ValueError for a value that cannot be one."""
    if type(value) is int and value.bit_length() <= 64:
        return value
    if isinstance(value, str):
        if len(value) > limits.LABEL_BYTES:
            raise ValueError(_TOO_LONG)
        return _from_text(value)
    value = without_numpy(value)
    if not isinstance(value, list | tuple):
        return _scalar(value)
    if not 0 < len(value) <= limits.LABEL_ITEMS:
        raise ValueError(f"a list label has 1 to {limits.LABEL_ITEMS} items, not {len(value)}")
    if len(value) == 2 and isinstance(value[1], dict):
        raise ValueError(_RESET)
    items = tuple(map(_scalar, value))
    # Spelling is slow, and takes at most six bytes for a character.
    may_be_long = 6 * len(repr(items)) > limits.LABEL_BYTES
    if may_be_long and len(spell(items).encode()) > limits.LABEL_BYTES:
        raise ValueError(_TOO_LONG)
    return items


@lru_cache(maxsize=16_384)
def _from_text(text: str) -> Label:
    scalar = _scalar(text)
    if not reprs.OPENING.match(text):
        return scalar
    if _RESET_PAIR.fullmatch(text):
        raise ValueError(_RESET)
    wrapped = reprs.WRAPPED.search(text)
    with suppress(ValueError):
        value = _literal(text)
        if isinstance(value, list | tuple) or (wrapped and not isinstance(value, dict)):
            with suppress(ValueError):
                return label(value)
        if wrapped:  # what is nested stays text, but the same with NumPy as without
            return _scalar(repr(value))
    return scalar


def _literal(text: str) -> object:
    try:
        return json.loads(text)  # whose escapes differ from Python's
    except (ValueError, RecursionError):
        return reprs.parse(text)


def respelled(stored: Label) -> Label:
    """Earlier formats kept `[0 1]` as text, and no-break spaces. This is what those give now."""
    try:
        return label(stored)
    except ValueError:
        return stored


def may_be_respelled(stored: object) -> bool:
    if isinstance(stored, tuple):
        return any(isinstance(item, str) and NO_BREAK_SPACE.search(item) for item in stored)
    return type(stored) is str and bool(
        reprs.OPENING.match(stored) or NO_BREAK_SPACE.search(stored)
    )


def distinct_labels(values: Iterable[object]) -> list[Label]:
    """Labels that may have been stored. Text stays text if it would merge with another of them."""
    given: list[Any] = [v if may_be_respelled(v) else label(v) for v in values]
    taken, found = set(given), []
    for each in given:
        new = respelled(each)
        found.append(each if new in taken else new)
        taken.add(new)
    return found


def _scalar(value: object) -> Scalar:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        if value.bit_length() > 64 and abs(value) >= 10**limits.LABEL_BYTES:
            raise ValueError(_TOO_LONG)
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, str) and value:
        # Systems differ in how they spell an accent, and a space.
        value = NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", value))
        if len(value.encode()) > limits.LABEL_BYTES:
            raise ValueError(_TOO_LONG)
        if whole := _WHOLE.fullmatch(value):
            return int(whole[1])
        if _FRACTION.fullmatch(value) and repr(float(value)) == value:
            return float(value)
        return value.lower() if value.lower() in ("true", "false") else str(value)
    if hasattr(value, "item"):
        return _scalar(as_printed(value).item())
    if value is None or value == "":
        raise ValueError("the label is empty")
    if isinstance(value, dict):
        raise NotALabel("an object is not a label")
    raise ValueError(f"{brief(value)} is not a label (a number, text or a short list of them)")


def spell(value: Label) -> str:
    """A label as text, such that `label` reads it back."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, tuple) else str(value)


def order(value: Label) -> tuple[object, ...]:
    """A sort key for mixed labels: numbers, then text, then lists."""
    if isinstance(value, tuple):
        return (2, tuple(map(order, value)))
    return (int(isinstance(value, str)), value)


def brief(value: object) -> str:
    """Any value, short enough for an error message."""
    return "null" if value is None else reprlib.repr(value)[:80]


def listing(values: Iterable[Label], most: int = 10) -> str:
    """The first few labels, for a message."""
    every = list(values)
    more = f", ... ({len(every)} in all)" if len(every) > most else ""
    return ", ".join(printable(spell(value))[:40] for value in every[:most]) + more


def printable(text: str) -> str:
    """Text with control characters escaped, so that it cannot steer a terminal or forge a log."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def check_name(name: str, kind: str = "table") -> str:
    """A table or device name, which must fit in one level of a topic."""
    fits = name.isprintable() and 0 < len(name.encode()) <= limits.NAME_BYTES
    if not fits or "/" in name or "+" in name or "#" in name:
        raise UsageError(
            f"{brief(name)} is no {kind} name: use 1 to {limits.NAME_BYTES} bytes of printable "
            "text without / + or #"
        )
    return name
