"""Bins turn a sensor reading into a state.

The state is the text of its ranges, such as `temperature=21..22,window=open`. It explains
itself wherever it is shown, and binning it again changes nothing.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from stream_q.core import limits, reprs
from stream_q.core.column import Column
from stream_q.core.floats import without_numpy
from stream_q.core.labels import Label, NotALabel, brief, label, spell

Measured: TypeAlias = tuple[float | str, ...]

_NO_READING = ("", "unavailable", "unknown")


@dataclass(frozen=True)
class Bin:
    """One field of a reading, in `count` bins; with no count it is taken as it is.

    They are of equal width, unless `cuts` has the edges between them.
    """

    field: str
    low: float = 0.0
    high: float = 0.0
    count: int = 0
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(cls, field: str, edges: Sequence[float] | None = None, **bounds: Any) -> "Bin":
        """From a user's settings."""
        if edges is None:
            return cls(field, **bounds, cuts=())
        ends = [-math.inf, *edges, math.inf]
        if bounds or not all(a < b for a, b in pairwise(ends)):
            raise ValueError(f"{field} needs finite edges in rising order, and nothing else")
        return cls(field, -math.inf, math.inf, len(edges) + 1, tuple(map(float, edges)))

    @property
    def is_unbinned(self) -> bool:
        """A number that only a model can use, as it has one bin for all."""
        return (self.low, self.high, self.count) == (-math.inf, math.inf, 1)

    @property
    def is_ranged(self) -> bool:
        return bool(self.count) and not self.is_unbinned

    def options(self) -> dict[str, Any]:
        if self.cuts or self.is_unbinned:
            return {"edges": list(self.cuts)}
        return {"low": self.low, "high": self.high, "count": self.count}

    def __post_init__(self) -> None:
        if not self.field or set(self.field) & set(",="):
            raise ValueError(f"the field name {self.field!r} is empty or has a comma or =")
        if (self.low, self.high, self.count) == (0, 0, 0):
            return
        finite = self.cuts or self.is_unbinned or -math.inf < self.low < self.high < math.inf
        if not (finite and type(self.count) is int):
            raise ValueError(f"{self.field} needs finite low < high and a whole count")
        if not 1 <= self.count <= limits.BINS:
            raise ValueError(f"{self.field} needs a count of 1 to {limits.BINS}")

    @cached_property
    def edges(self) -> list[float]:
        if self.cuts or self.is_unbinned:
            return [self.low, *self.cuts, self.high]
        # Decimal arithmetic, so that 0.3 is an edge of 0..1 in ten bins.
        low, high = Fraction(str(self.low)), Fraction(str(self.high))
        return [float(low + (high - low) * i / self.count) for i in range(self.count + 1)]

    @cached_property
    def ranges(self) -> list[str]:
        for digits in (6, 17):
            texts = [f"{edge:.{digits}g}" for edge in self.edges]
            if len(set(texts)) == len(texts):
                break
        return [f"{texts[i]}..{texts[i + 1]}" for i in range(self.count)]

    def place(self, value: float | str) -> str:
        """This field's part of a state. The end bins take everything beyond them."""
        if not isinstance(value, str):
            value = self.ranges[bisect_right(self.edges, value, 1, self.count) - 1]
        return f"{self.field}={value}"

    def places(self, values: Column) -> Column:
        if not values.kind:
            return values.mapped(self.place)
        numbers = np.searchsorted(self.edges[1:-1], values.numbers, side="right")
        return Column(numbers, self.ranges).mapped(self.place)

    def measure_all(self, values: Column) -> Column:
        if self.count and values.kind and np.isfinite(values.numbers).all():
            return Column(values.numbers + 0.0)
        return values.mapped(self.measure)

    def measure(self, value: object) -> float | str:
        """A field's value as a number, or as text if it needs no binning."""
        if value is None or (isinstance(value, str) and value.lower() in _NO_READING):
            raise ValueError(f"{self.field} has no reading ({brief(value)})")
        if not self.count:
            if "," in (text := spell(label(value))):
                raise ValueError(f"{self.field} has a comma in its value {brief(text)}")
            return text
        if isinstance(value, str) and ".." in value and value in self.ranges:
            return value
        value = without_numpy(value) if isinstance(value, np.generic) else reprs.unwrapped(value)
        try:
            number = float(value) if isinstance(value, int | float | str) else math.nan
        except (ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or isinstance(value, bool):
            raise ValueError(f"{self.field} must be a finite number, not {brief(value)}")
        return number + 0.0  # no -0


def state_of(reading: object, bins: Sequence[Bin]) -> Label:
    """The state for a reading: an object, a list in the order of the bins, or one number."""
    return placed(measured(reading, bins), bins)


def placed(valid: Label, bins: Sequence[Bin]) -> Label:
    """The state for what `measured` gave."""
    if not bins:
        return valid
    assert isinstance(valid, tuple)
    return label(",".join([each.place(at) for each, at in zip(bins, valid, strict=True)]))


def measured(reading: object, bins: Sequence[Bin]) -> Label:
    """A reading as a tuple in the order of the bins. With no bins, it is a label."""
    if not bins:
        try:
            return label(reading)
        except NotALabel as error:
            raise ValueError(f"{error}; use the method model, or give the table bins") from None
    reading = parsed(reading)
    if isinstance(reading, Mapping):
        values = [dig(reading, each.field) for each in bins]
    else:
        values = list(reading) if isinstance(reading, list | tuple) else [reading]
    if len(values) != len(bins):
        fields = ", ".join(each.field for each in bins)
        raise ValueError(f"a reading has the fields {fields}, but this is {brief(reading)}")
    return tuple([each.measure(value) for each, value in zip(bins, values, strict=True)])


def parsed(reading: object) -> object:
    """Without NumPy, and with text such as `[1, 2]` or `x=1,y=2` taken apart."""
    reading = without_numpy(reading)
    if isinstance(reading, str) and reprs.OPENING.match(reading):
        reading = reprs.unwrapped(reading) if reading[0] == "{" else label(reading)
    if isinstance(reading, str) and "=" in reading:
        pairs = (part.partition("=") for part in reading.split(","))
        return {name.strip(): value for name, _, value in pairs}
    return reading


def spelled(reading: Measured, bins: Sequence[Bin]) -> str:
    """As text that `measured` reads."""
    return ",".join(f"{b.field}={spell(label(v))}" for b, v in zip(bins, reading, strict=True))


def places_in(state: str) -> list[str]:
    """Each field's range, or its plain value, in a binned state."""
    return [part.partition("=")[2] for part in state.split(",")]


def sort_key(state: str) -> Label:
    """A binned state as a label that sorts by the lower edges of its ranges."""
    lows = (value.partition("..")[0] or value for value in places_in(state))
    return label([-1e300 if low == "-inf" else low for low in lows])


def dig(value: object, path: str) -> object:
    """What a dotted path such as `metrics.score` or `readings.0` leads to, or None."""
    if not isinstance(value, Mapping | list):
        return None
    if isinstance(value, Mapping) and path in value:
        return value[path]
    key, dot, rest = path.partition(".")
    if isinstance(value, list):
        item = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        return dig(item, rest) if dot else item
    while dot:  # a key may hold dots itself
        if (found := dig(value.get(key), rest)) is not None:
            return found
        more, dot, rest = rest.partition(".")
        key += f".{more}"
    return None
