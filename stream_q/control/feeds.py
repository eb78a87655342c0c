"""The shapes in which services publish prices and weather, read as slots of time.

`docs/controllers.md` lists them.
"""

import json
import statistics
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import NamedTuple

from stream_q.control import payloads, printed
from stream_q.core.bins import dig
from stream_q.core.controls import ForecastKeys, Input
from stream_q.core.kinds import DAY, HOUR

_LONGEST_PAYLOAD = 2**20
_MOST_ENTRIES = 20_000  # reading more would hold up the guard
_END_KEYS = ("end", "valid_to", "end_timestamp", "end_time", "period_end", "endsAt")
_OPEN_END = payloads.LATEST_SECONDS - 1  # for an end that is given as null
_HOLE = 1.5  # times the usual slot, or in an irregular list the longest other one
_REGULAR = 2 / 3  # of the slots have one length
_QUARTER_HOUR = HOUR // 4
# Half hours are left out, as 48 numbers may as well be two days of hours.
_PLAIN_SLOT_SECONDS = (HOUR, _QUARTER_HOUR)


class Slot(NamedTuple):
    start: float
    end: float
    value: float


class Entry(NamedTuple):
    """As it came. Its start or its end is None if it has none."""

    start: object
    end: object
    value: object


class PlainDay(NamedTuple):
    """Numbers that fill a local day, and carry no date."""

    days_ahead: int
    values: list[float | None]


class Feed(NamedTuple):
    """What one message holds."""

    slots: list[Slot]
    plain_days: list[PlainDay]

    def dated(self, now: float, zone: tzinfo | None) -> list[Slot]:
        """All its slots in order, for a message that was sent at that time."""
        plain = (slot for day in self.plain_days for slot in _slots_of_day(day, now, zone))
        return _without_overlaps([*self.slots, *plain])


def read(payload: bytes, source: Input, zone: tzinfo | None) -> Feed:
    """An empty feed if the message is no forecast. Entries with no value are left out."""
    assert source.forecast
    message = _parsed(payload)
    if isinstance(offset := dig(message, "utc_offset_seconds"), int) and abs(offset) < DAY:
        zone = timezone(timedelta(seconds=offset))  # Open-Meteo's times have no zone of their own
    paths = source.field.split(",") if source.field else [""]
    parts = [dig(message, path) if path else message for path in paths]
    plain_days = [
        PlainDay(_days_ahead(path, position), list(map(_number, part)))
        for position, (path, part) in enumerate(zip(paths, parts, strict=True))
        if isinstance(part, list) and part and not isinstance(part[0], list | dict)
    ]
    entries = [entry for part in parts for entry in _entries(part, source.forecast)]
    slots = _slots(entries, zone) if len(entries) <= _MOST_ENTRIES else []
    if all(isinstance(part, dict) for part in parts) and _is_daylight_only(slots):
        slots = _with_dark_nights(slots, zone)
    return Feed(slots, plain_days)


def _days_ahead(path: str, position: int) -> int:
    """Of a plain list: by its name, or else by its place among the fields."""
    named = [days for word, days in (("tomorrow", 1), ("today", 0)) if word in path.lower()]
    return named[0] if named else position


def _parsed(payload: bytes) -> object:
    if len(payload) > _LONGEST_PAYLOAD:
        return None
    try:
        text = payload.decode()
        try:
            return json.loads(text, object_pairs_hook=_with_repeated_keys)
        except ValueError:
            return printed.parsed(text)
    except (ValueError, RecursionError):
        return None


def _with_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An object from local times to values has autumn's repeated hour twice."""
    kept: dict[str, object] = {}
    for key, value in pairs:
        kept[f"{key} " if key in kept else key] = value
    return kept


def _entries(part: object, keys: ForecastKeys) -> list[Entry]:
    if isinstance(part, list):
        return [_entry(each, keys) for each in part if isinstance(each, list | tuple | dict)]
    if not isinstance(part, dict):
        return []
    times, values = dig(part, keys.time) or part.get("time"), dig(part, keys.value)
    if isinstance(times, list) and isinstance(values, list):
        return [Entry(time, None, value) for time, value in zip(times, values, strict=False)]
    return [Entry(time, None, value) for time, value in part.items()]


def _entry(item: Sequence[object] | dict[str, object], keys: ForecastKeys) -> Entry:
    if isinstance(item, dict):
        end_key = keys.end or next((key for key in _END_KEYS if key in item), None)
        start, end = dig(item, keys.time), end_key and dig(item, end_key)
        if keys.time == end_key:
            start = None
        if end is None and end_key in item and start is not None:
            end = _OPEN_END
        return Entry(start, end, dig(item, keys.value))
    row = list(item)
    if keys.value.isdecimal():
        return Entry(dig(row, keys.time), keys.end and dig(row, keys.end), dig(row, keys.value))
    match row:
        case [start, value]:
            return Entry(start, None, value)
        case [start, end, value]:
            return Entry(start, end, value)
    return Entry(None, None, None)


def _slots(entries: list[Entry], zone: tzinfo | None) -> list[Slot]:
    has_starts = any(entry.start is not None for entry in entries)
    times = _times([entry.start if has_starts else entry.end for entry in entries], zone)
    by_time = {
        time: entry
        for time, entry in zip(times, entries, strict=True)
        if time is not None and 0 <= time < payloads.LATEST_SECONDS
    }
    if not by_time:
        return []
    ordered = sorted(by_time)
    if has_starts:
        starts = ordered
        ends = [
            _stated_end(by_time[start], start, zone) or start + length
            for start, length in zip(starts, _implied_lengths(starts), strict=True)
        ]
    else:
        ends = ordered
        lengths = _implied_lengths([-end for end in reversed(ends)])[::-1]
        starts = [end - length for end, length in zip(ends, lengths, strict=True)]
    values = [_number(by_time[time].value) for time in ordered]
    return [
        Slot(start, end, value)
        for start, end, value in zip(starts, ends, values, strict=True)
        if value is not None and start < end
    ]


def _times(given: list[object], zone: tzinfo | None) -> list[float | None]:
    """A local time in autumn's repeated hour is in its second pass if the first is behind us."""
    first_passes = [payloads.time_of(each, zone) for each in given]
    known = [time for time in first_passes if time is not None]
    is_newest_first = bool(known) and known[0] > known[-1]
    times = list(first_passes)
    latest = -1.0
    for place in range(len(given))[:: -1 if is_newest_first else 1]:
        time = first_passes[place]
        if time is not None and time <= latest:
            time = payloads.time_of(given[place], zone, fold=1)
        if time is not None:
            times[place] = latest = time
    return times


def _stated_end(entry: Entry, start: float, zone: tzinfo | None) -> float | None:
    end = payloads.time_of(entry.end, zone)
    if end is not None and end <= start:
        return payloads.time_of(entry.end, zone, fold=1)
    return end


def _implied_lengths(starts: list[float]) -> list[float]:
    """Each entry lasts until the next, and the last as long as the one before it."""
    lengths = [later - start for start, later in pairwise(starts)]
    if len(lengths) > 3:  # then a gap far longer than the others is a missing entry
        usual = statistics.median_high(lengths)
        is_regular = lengths.count(usual) > _REGULAR * len(lengths)
        longest = _HOLE * max(usual if is_regular else sorted(lengths)[-2], HOUR)
        lengths = [length if length <= longest else usual for length in lengths]
    return [*lengths, lengths[-1] if lengths else HOUR]


def _without_overlaps(slots: list[Slot]) -> list[Slot]:
    slots = sorted(slots)
    cut = [slot._replace(end=min(slot.end, later.start)) for slot, later in pairwise(slots)]
    return [slot for slot in (*cut, *slots[-1:]) if slot.start < slot.end]


def _is_daylight_only(slots: list[Slot]) -> bool:
    """As solar power is. Unlike prices, it begins and ends at the sun's own odd times."""
    values = [slot.value for slot in slots]
    if not (values and values[0] == values[-1] == min(values) == 0):
        return False
    return any(slot.start % _QUARTER_HOUR for slot in slots if slot.value == 0)


def _with_dark_nights(slots: list[Slot], zone: tzinfo | None) -> list[Slot]:
    """From the midnight before it to the one after it, the zeros last until the next entry."""
    filled = [
        slot._replace(end=later.start) if slot.value == later.value == 0 else slot
        for slot, later in pairwise(slots)
    ]
    first, last = slots[0], slots[-1]
    morning = Slot(_midnight(first.start, 0, zone), first.start, 0.0)
    return [morning, *filled, last._replace(end=_midnight(last.start, 1, zone))]


def _slots_of_day(day: PlainDay, now: float, zone: tzinfo | None) -> list[Slot]:
    """None if their count does not fit that day."""
    start = _midnight(now, day.days_ahead, zone)
    length = (_midnight(now, day.days_ahead + 1, zone) - start) / len(day.values)
    if length not in _PLAIN_SLOT_SECONDS:
        return []
    return [
        Slot(start + place * length, start + (place + 1) * length, value)
        for place, value in enumerate(day.values)
        if value is not None
    ]


def _midnight(time: float, days_ahead: int, zone: tzinfo | None) -> float:
    day = datetime.fromtimestamp(time, zone).date() + timedelta(days_ahead)
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def _number(given: object) -> float | None:
    value = payloads.value_of(given)
    return value if isinstance(value, int | float) else None
