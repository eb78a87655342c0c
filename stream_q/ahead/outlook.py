"""The influences that no action moves: as they were, and as they are expected to be."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_q.ahead.past import Past, calendar, local
from stream_q.control.arrays import code
from stream_q.control.logic import Values
from stream_q.control.program import Program
from stream_q.core.arrays import Floats, Integers
from stream_q.core.kinds import DAY, HOUR
from stream_q.core.signals import Forecast

_PATTERN_HALF_LIFE = 4 * DAY
_LIKE_DAY = 4.0  # the weight of a weekday for a weekday, and of a weekend for a weekend
_SURPRISE_LASTS, _SWITCH_LASTS = 12 * 3600, 3600


class Outlook(NamedTuple):
    """For steps that begin at these times."""

    times: Floats
    clock: Floats  # see `local`
    numbers: dict[str, Floats]  # by the names that expressions use

    @property
    def hours(self) -> Integers:
        """Of the day."""
        return (self.clock % DAY // HOUR).astype(np.int64)

    def at(self, rows: int | slice) -> dict[str, Floats]:
        return {name: each[rows] for name, each in self.numbers.items()}

    def part(self, rows: slice) -> "Outlook":
        return Outlook(self.times[rows], self.clock[rows], self.at(rows))


def as_it_was(program: Program, past: Past) -> Outlook:
    inputs = {name: _filled(past.before(name)) for name in _outside(program)}
    return _outlook(program, past.times, inputs)


def expected(
    program: Program, past: Past, times: Floats, present: Values, forecasts: Mapping[str, Forecast]
) -> Outlook:
    """`present` holds the readings at the first of the times, which are evenly spaced."""
    step, inputs = times[1] - times[0], {}
    slots = [np.round(local(program, each) / step).astype(np.int64) for each in (past.times, times)]
    for name in _outside(program):
        now, known = code(present.get(name)), past.before(name)
        usual = _pattern(known, past.times, slots[0], slots[1], max(round(DAY / step), 1))
        usual = np.where(np.isnan(usual), now, usual)
        seen = np.unique(known[~np.isnan(known)])
        is_switch = 0 < len(seen) <= 2 or name in program.conditions or program.words_for(name)
        lasts = _SWITCH_LASTS if is_switch else _SURPRISE_LASTS
        told = _told(forecasts.get(name), program.inputs[name].scale or 1.0, times, step)
        told[0] = now if np.isnan(told[0]) else told[0]
        last = int(np.flatnonzero(~np.isnan(told)).max(initial=0))
        surprise = np.nan_to_num(told[last] - usual[last]) * np.exp(
            -abs(times - times[last]) / lasts
        )
        guessed = usual + surprise
        if is_switch and len(seen):
            guessed = seen[np.abs(guessed[:, None] - seen).argmin(axis=1)]
        inputs[name] = (
            np.where(np.isnan(told), guessed, told) if len(seen) else np.full(len(times), now)
        )
    return _outlook(program, times, inputs)


def _outside(program: Program) -> list[str]:
    return [name for name in program.inputs if name not in program.affects]


def _outlook(program: Program, times: Floats, inputs: dict[str, Floats]) -> Outlook:
    clock = local(program, times)
    numbers = calendar(clock) | {f"stale({name})": np.zeros(len(times)) for name in program.inputs}
    for name, values in inputs.items():
        rises = np.diff(values, append=values[-1])
        numbers |= {name: values, f"mean({name})": values, f"delta({name})": rises}
    return Outlook(times, clock, numbers)


def _pattern(
    values: Floats, times: Floats, own: Integers, wanted: Integers, per_day: int
) -> Floats:
    """The recent mean at each wanted slot's time of day."""
    is_known = ~np.isnan(values)
    weights = is_known * 0.5 ** ((times[-1] - times) / _PATTERN_HALF_LIFE)
    weekends = [(each // per_day + 3) % 7 >= 5 for each in (own, wanted)]
    found = np.full(len(wanted), np.nan)
    for is_weekend in (False, True):
        alike = weights * np.where(weekends[0] == is_weekend, _LIKE_DAY, 1)
        totals, sums = (
            np.bincount(own % per_day, alike * each, per_day) for each in (1, np.nan_to_num(values))
        )
        if len(heard := np.flatnonzero(totals)):
            rows = weekends[1] == is_weekend
            found[rows] = np.interp(
                wanted[rows] % per_day, heard, sums[heard] / totals[heard], period=per_day
            )
    return found


def _told(forecast: Forecast | None, scale: float, times: Floats, step: float) -> Floats:
    """The forecast's mean over each step; NaN where it says nothing."""
    if not forecast or not forecast.values:
        return np.full(len(times), np.nan)
    values = np.array([np.nan, *forecast.values, np.nan], float)
    within = times[:, None] + step * np.linspace(1 / 12, 11 / 12, 6)
    means: Floats = scale * values[np.searchsorted(forecast.edges, within, side="right")].mean(
        axis=1
    )
    return means


def _filled(values: Floats) -> Floats:
    """A missing reading is taken to be the last known one."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return values
    latest = np.searchsorted(known, np.arange(len(values)), side="right") - 1
    filled: Floats = values[known[latest.clip(0)]]
    return filled
