"""What a controller heard, decided and did in the hours up to a moment."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import TypeAlias, TypedDict, TypeVar

from stream_q.control.program import Program
from stream_q.control.senses import accepted
from stream_q.core.controls import ACTING, Input
from stream_q.core.errors import UsageError
from stream_q.core.kinds import HOUR
from stream_q.core.labels import Label
from stream_q.core.signals import (
    POLICY,
    ActionReport,
    Availability,
    Command,
    Gap,
    ModeChange,
    Prediction,
    Reading,
    Signal,
    Step,
)
from stream_q.query import standing
from stream_q.query.standing import Present
from stream_q.store import database, journal, moments, signals
from stream_q.store.database import Stored
from stream_q.store.moments import When

_MOST_SIGNALS, _MOST_HOURS = 150_000, 100_000
_MOST_POINTS, _COLUMNS = 2_000, 500  # of a line; and those that a longer one is thinned in
_MOST_DIFFERENCES, _LIMIT_SAMPLES = 20, 300

Point: TypeAlias = tuple[float, Label | None]  # it lasts until the next; None is unknown
T = TypeVar("T")


class Decided(TypedDict):
    time: float
    action: Label | None
    by: str


class Difference(TypedDict):
    start: float
    end: float
    would: Label
    did: Label
    by: str
    reason: str


class Comparison(TypedDict):
    """Of the time in which it sent nothing, and both sides are known."""

    would: list[Point]
    seconds: float
    agreed: float
    count: int
    differences: list[Difference]  # the latest


class Limit(TypedDict):
    input: str
    rule: str
    points: list[Point]  # None at the hours in which the rule cannot hold


class Timeline(TypedDict):
    """Times are Unix seconds by the controller's clock."""

    readings: dict[str, list[Point]]
    did: list[Point]
    decisions: list[Decided]
    outages: list[tuple[float, float]]
    predicted: dict[str, list[Point]]  # by the plans that were in force
    limits: list[Limit]
    shadow: Comparison | None
    end: float
    since: float | None  # if there was too much to reach back as far as was asked


def timeline(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None, hours: float = 24
) -> Timeline:
    if not 0 < hours <= _MOST_HOURS:
        raise UsageError(f"The hours must be above 0, and at most {_MOST_HOURS:,}.")
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        settings = journal.settings_at(stored, moment)
        now = standing.present(
            stored, moment, settings, is_live=moments.is_now(at), why_down=standing.outage(db)
        )
        inputs = {each.name: each for each in settings.inputs}
        heard, since = _heard(stored, now, hours, list(inputs)) if now else ([], None)
        plan = (
            found.plan
            if now and now.is_live and not now.outage and (found := signals.standing(stored))
            else ()
        )
    outages = [
        (a.time, b.time) for a, b in pairwise(heard) if isinstance(b, Gap) and b.time > a.time
    ]
    if now and now.outage:
        now = now._replace(time=min(now.time, now.last_signal + hours * HOUR))
        outages.append((now.last_signal, now.time))
        heard.append(Gap(now.time, "outage"))
    start, end = (heard[0].time, now.time) if now and heard else (0.0, 0.0)
    did = _line(heard, end, ActionReport, lambda each: each.action)
    program = standing.program_of(table, settings)
    return Timeline(
        readings={name: _thinned(_readings(heard, each, end)) for name, each in inputs.items()},
        did=_thinned(did),
        decisions=_decisions(heard),
        outages=outages[-_MOST_POINTS:],
        predicted=_predicted(heard, end),
        limits=_limits(program, start, plan[-1]["time"] if plan else end)
        if program and heard
        else [],
        shadow=_compared(heard, did, end),
        end=end,
        since=since,
    )


def _heard(
    stored: Stored, now: Present, hours: float, inputs: list[str]
) -> tuple[list[Signal], float | None]:
    """The window's signals, after those that were still in force when it began."""
    found: list[Signal] = []
    start, since, has_earlier = now.last_signal - hours * HOUR, None, False
    for signal in islice(signals.backwards(stored, now.applied), _MOST_SIGNALS):
        if has_earlier := signal.time < start or bool(found and signal.time > found[-1].time + 1):
            break  # the second is a clock that was set back
        if signal.time <= now.last_signal:
            found.append(signal)
    if found and len(found) == _MOST_SIGNALS:
        start = since = found[-1].time
    if not (has_earlier or since):
        return found[::-1], since
    kinds: list[type[Signal]] = [ModeChange, Command, ActionReport, Gap]
    earlier = [signals.last_of(stored, kind, now.applied, start) for kind in kinds]
    earlier += [signals.last_of(stored, Reading, now.applied, start, name) for name in inputs]
    standing_then: list[Signal] = []
    for signal in sorted(
        filter(None, earlier), key=lambda each: (each.time, not isinstance(each, Gap))
    ):
        if isinstance(signal, Reading):
            signal = signal._replace(age=signal.age + start - signal.time)
        standing_then.append(signal._replace(time=start))
    return standing_then + found[::-1], since


def _line(
    heard: Sequence[Signal], end: float, kind: type[T], value: Callable[[T], Label | None]
) -> list[Point]:
    """A gap is noticed when it ends. It may have begun just after the signal before it."""
    points: list[Point] = []
    for number, signal in enumerate(heard):
        time = signal.time
        if isinstance(signal, kind):
            points.append((time, value(signal)))
        elif isinstance(signal, Gap) and not signal.jump and points and points[-1][1] is not None:
            points.append((heard[number - 1].time, None))
    return _drawn_to(end, points)


def _readings(heard: Sequence[Signal], source: Input, end: float) -> list[Point]:
    points: list[Point] = []
    stale_at = math.inf

    def lapse(time: float) -> None:
        if points and points[-1][1] is not None:
            points.append((max(time, points[-1][0]), None))

    for number, signal in enumerate(heard):
        if (heard[number - 1] if isinstance(signal, Gap) else signal).time > stale_at:
            lapse(stale_at)
        if isinstance(signal, Reading) and signal.input == source.name:
            points.append((signal.time, accepted(signal.value, source)))
            stale_at = signal.time - signal.age + source.lifetime
        elif (
            isinstance(signal, Availability)
            and signal.input == source.name
            and not signal.is_online
        ):
            lapse(signal.time)
        elif isinstance(signal, Gap) and points and (last := points[-1][1]) is not None:
            lapse(heard[number - 1].time)
            if number < len(heard) - 1 and signal.time <= stale_at:
                points.append((signal.time, last))
    if end > stale_at:
        lapse(stale_at)
    return _drawn_to(end, points)


def _drawn_to(end: float, points: list[Point]) -> list[Point]:
    return [*points, (end, points[-1][1])] if points and points[-1][1] is not None else points


def _columns(items: list[T], time: Callable[[T], float]) -> list[list[T]]:
    width = (time(items[-1]) - time(items[0])) / _COLUMNS or 1.0
    return [list(own) for _, own in groupby(items, lambda each: time(each) // width)]


def _firsts(items: list[T], kind: Callable[[T], Hashable]) -> list[T]:
    return list({kind(each): each for each in reversed(items)}.values())


def _thinned(points: list[Point]) -> list[Point]:
    """Each column keeps its extremes or its different values, so fast cycling shows as a band."""
    if len(points) <= _MOST_POINTS:
        return points
    kept: list[Point] = []
    for own in _columns(points, lambda point: point[0]):
        numbers = sorted((value, time) for time, value in own if isinstance(value, int | float))
        words = _firsts(
            [each for each in own if not isinstance(each[1], int | float)], lambda point: point[1]
        )
        chosen = {
            own[0],
            own[-1],
            *words[:8],
            *((time, value) for value, time in numbers[:1] + numbers[-1:]),
        }
        kept += [each for each in own if each in chosen]
    return kept


def _decisions(heard: Sequence[Signal]) -> list[Decided]:
    found, command = dict[float, Decided](), None
    for signal in heard:
        command = signal if isinstance(signal, Command) else command
        if command and isinstance(signal, Command | Step):
            found[signal.time] = Decided(time=signal.time, action=command.action, by=command.by)
    if len(found) <= _MOST_POINTS:
        return list(found.values())
    columns = _columns(list(found.values()), lambda each: each["time"])
    kept = (each for own in columns for each in _firsts(own, lambda d: (d["action"], d["by"])))
    return sorted(kept, key=lambda each: each["time"])


def _with_steps(heard: Sequence[Signal]) -> Iterator[tuple[Step, Prediction]]:
    step = None
    for signal in heard:
        if isinstance(signal, Step):
            step = signal
        elif step and isinstance(signal, Prediction):
            yield step, signal


def _predicted(heard: Sequence[Signal], end: float) -> dict[str, list[Point]]:
    found: dict[str, list[Point]] = {}
    for step, made in _with_steps(heard):
        points = found.setdefault(made.input, [])
        while points and points[-1][0] > made.time:
            points.pop()
        if step.turn == POLICY:  # or else it was never carried out
            points += [p for p in zip(made.times, made.values, strict=True) if p[0] <= end]
    return {name: _thinned(points) for name, points in found.items()}


def _limits(program: Program, start: float, end: float) -> list[Limit]:
    times = [start + (end - start) * n / _LIMIT_SAMPLES for n in range(_LIMIT_SAMPLES + 1)]
    calendars, found = list(map(program.calendar, times)), []
    for rule in program.rules:
        may_hold = [rule.truth(each) is not False for each in calendars]
        changes = [
            n
            for n in range(len(times))
            if n in (0, _LIMIT_SAMPLES) or may_hold[n] != may_hold[n - 1]
        ]
        found += [
            Limit(
                input=name,
                rule=rule.text,
                points=[(times[n], mark if may_hold[n] else None) for n in changes],
            )
            for name, marks in rule.thresholds.items()
            if name in program.inputs
            for mark in sorted(marks)
        ]
    return found


def _goes_on(earlier: Difference, time: float, would: Label, did: Label) -> bool:
    return (earlier["end"], earlier["would"], earlier["did"]) == (time, would, did)


def _compared(heard: Sequence[Signal], did: list[Point], end: float) -> Comparison | None:
    events: list[tuple[float, Command | ModeChange | Label | None]] = [*did]
    events += [(each.time, each) for each in heard if isinstance(each, Command | ModeChange)]
    events.sort(key=lambda event: event[0])
    found = Comparison(would=[], seconds=0.0, agreed=0.0, count=0, differences=[])
    command, done, is_sending, differences = None, None, False, found["differences"]
    for (time, event), (until, _) in pairwise([*events, (end, None)]):
        if isinstance(event, Command):
            command = event
        elif isinstance(event, ModeChange):
            is_sending = event.mode in ACTING
        else:
            done = event
        would = None if is_sending or done is None or not command else command.action
        if until <= time:
            continue
        found["would"].append((time, would))
        if would is None or done is None or not command:
            continue
        found["seconds"] += until - time
        if would == done:
            found["agreed"] += until - time
        elif differences and _goes_on(differences[-1], time, would, done):
            differences[-1]["end"] = until
        else:
            differences.append(
                Difference(
                    start=time,
                    end=until,
                    would=would,
                    did=done,
                    by=command.by,
                    reason=command.reason,
                )
            )
    if not found["seconds"]:
        return None
    found["would"] = _thinned([*found["would"], (end, found["would"][-1][1])])
    found["count"], found["differences"] = len(differences), differences[-_MOST_DIFFERENCES:]
    return found
