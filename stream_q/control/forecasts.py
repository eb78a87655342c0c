"""What is known of an input's future: adding to it, and what it says of a time."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from stream_q.control.feeds import Slot
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast

_MOST_SLOTS = 2_000
_HORIZON = 10 * DAY
_NO_GAP_SECONDS = 1.0  # some feeds end an entry at 04:30:00, and begin the next at 04:30:01


def merged(known: Forecast, news: list[Slot], now: float) -> Forecast:
    """New slots, in order, replace what was known of their times. What is over is dropped."""
    slots = sorted([*news, *_outside(news, known)])
    current = [slot for slot in slots if slot.end > now and slot.start < now + _HORIZON]
    edges: list[float] = []
    values: list[float | None] = []
    for start, end, value in current[:_MOST_SLOTS]:
        if not edges:
            edges.append(start)
        elif start > edges[-1] + _NO_GAP_SECONDS:
            values.append(None)
            edges.append(start)
        edges.append(end)
        values.append(value)
    return Forecast(now, known.input, tuple(edges), tuple(values))


def _outside(news: list[Slot], known: Forecast) -> Iterator[Slot]:
    """The parts of what is known that the news says nothing of."""
    ends = [slot.end for slot in news]
    for (start, end), value in zip(pairwise(known.edges), known.values, strict=True):
        if value is None:
            continue
        place = bisect_right(ends, start)
        while place < len(news) and news[place].start < end:
            if news[place].start > start + _NO_GAP_SECONDS:
                yield Slot(start, news[place].start, value)
            start = news[place].end
            place += 1
        if start < end:
            yield Slot(start, end, value)


def value_at(forecast: Forecast, time: float) -> float | None:
    place = bisect_right(forecast.edges, time) - 1
    return forecast.values[place] if 0 <= place < len(forecast.values) else None


def next_change(forecast: Forecast, time: float) -> float:
    place = bisect_right(forecast.edges, time)
    return forecast.edges[place] if place < len(forecast.edges) else float("inf")
