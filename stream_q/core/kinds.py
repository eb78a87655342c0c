"""The kinds of value that settings have, for `declared.py` to read."""

import math
import re
import sys
from numbers import Real
from typing import Annotated, Any

from msgspec import Meta

from stream_q.core.labels import Label, brief, label

HOUR, DAY = 3600, 86_400

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|min|h|d|w)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
_FINITE = sys.float_info.max


def parse_duration(value: Any) -> float:
    if isinstance(value, str) and (found := _DURATION.fullmatch(value.strip().lower())):
        return float(found[1]) * _SECONDS[found[2]]
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError(f'write a time such as "30s", "10m", "2h" or "1d", not {brief(value)}')
    return float(value)


def one_of(*names: str) -> Meta:
    return Meta(
        pattern=rf"\A({'|'.join(names)})\Z", description=f"choose one of {', '.join(names)}"
    )


def word(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return str(value).strip() if isinstance(value, str | int | float) else value


def _plain(value: Any) -> Any:
    """NumPy's numbers are not Python's."""
    return float(value) if isinstance(value, Real) and not isinstance(value, int) else value


def _must(what: str, **constraints: Any) -> Meta:
    return Meta(description=f"must be {what}", **constraints)


Action = Annotated[Label, label]
Count = Annotated[int, _must("a whole number of at least 1", ge=1)]
Duration = Annotated[float, parse_duration]
Flag = Annotated[bool, _must("true or false")]
Text = Annotated[str, _text, _must("text", min_length=1)]
Topic = Annotated[
    str, _text, _must("one topic, with no + or #", pattern=r"\A[^+#\0-\x1f\x7f-\x9f]{1,1000}\Z")
]
Amount = Annotated[float, _plain, _must("a number at least 0", ge=0, le=_FINITE)]
Positive = Annotated[float, _plain, _must("a number above 0", gt=0, le=_FINITE)]
Share = Annotated[float, _plain, _must("a number at least 0 and at most 1", ge=0, le=1)]
Rate = Annotated[float, _plain, _must("a number above 0 and at most 1", gt=0, le=1)]
Decay = Annotated[float, _plain, _must("a number at least 0 and at most 1e+06", ge=0, le=1e6)]
Factor = Annotated[float, _must("a number", ge=-_FINITE, le=_FINITE)]
