"""Lists of prices or weather: reading them, and what they say of a time."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple

from stream_q.control import payloads
from stream_q.core.bins import dig
from stream_q.core.controls import Input
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast

_LONGEST_PAYLOAD, _MOST_SLOTS = 2**20, 2_000
_HORIZON = 10 * DAY
_LONE_SLOT = 3600.0
_HOLE = 1.5  # times the longest other slot


class Slot(NamedTuple):
    start: float
    end: float
    value: float | None


def slots_in(payload: bytes, source: Input, zone: tzinfo | None) -> list[Slot]:
    """None at all if it is no forecast. The last entry lasts as long as the one before it."""
    try:
        message = json.loads(payload) if len(payload) <= _LONGEST_PAYLOAD else None
    except (ValueError, RecursionError):
        return []
    parts = [dig(message, path) for path in source.field.split(",")] if source.field else [message]
    values = {}
    for time, value in (entry for part in parts for entry in _entries(part, source)):
        if (start := payloads.time_of(time, zone)) is not None:
            number = payloads.value_of(value)
            values[start] = number if isinstance(number, int | float) else None
    starts = sorted(values)
    lengths = [later - start for start, later in pairwise(starts)]
    # A gap far longer than the others is a missing entry, and no long one.
    longest = _HOLE * max(sorted(lengths)[-2:][0], _LONE_SLOT) if len(lengths) > 3 else _HORIZON
    usual = sorted(lengths)[len(lengths) // 2] if lengths else _LONE_SLOT
    lengths = [length if length <= longest else usual for length in lengths]
    lengths += lengths[-1:] or [_LONE_SLOT]
    return [Slot(s, s + n, values[s]) for s, n in zip(starts, lengths, strict=False)]


def _entries(part: object, source: Input) -> Iterator[tuple[object, object]]:
    assert source.forecast
    if isinstance(part, dict):
        yield from part.items()
    elif isinstance(part, list):
        yield from ((dig(e, source.forecast.time), dig(e, source.forecast.value)) for e in part)


def merged(known: Forecast, news: list[Slot], now: float) -> Forecast:
    """New entries replace those of the same times, and what is over is dropped."""
    earlier = [Slot(*ends, v) for ends, v in zip(pairwise(known.edges), known.values, strict=True)]
    first, last = news[0].start, news[-1].end
    slots = [
        *(slot._replace(end=min(slot.end, first)) for slot in earlier if slot.start < first),
        *news,
        *(slot._replace(start=max(slot.start, last)) for slot in earlier if slot.end > last),
    ]
    edges, values = list[float](), list[float | None]()
    for start, end, value in [s for s in slots if s.end > now and s.start < now + _HORIZON][
        :_MOST_SLOTS
    ]:
        if not edges or start > edges[-1]:
            values += [None] * bool(edges)
            edges.append(start)
        edges.append(end)
        values.append(value)
    return Forecast(now, known.input, tuple(edges), tuple(values))


def value_at(forecast: Forecast, time: float) -> float | None:
    place = bisect_right(forecast.edges, time) - 1
    return forecast.values[place] if 0 <= place < len(forecast.values) else None


def next_change(forecast: Forecast, time: float) -> float:
    place = bisect_right(forecast.edges, time)
    return forecast.edges[place] if place < len(forecast.edges) else float("inf")
