"""A controller's inputs, live: messages in; signals for the journal, and a view of the rules out.

A reading of unknown age may make things safer, and never less safe. So everything is worked out
with it and without it, and only what comes out alike is known.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from stream_q.control import feeds, forecasts, payloads
from stream_q.control.feeds import Feed
from stream_q.control.guard import is_protective
from stream_q.control.logic import Truth, as_number
from stream_q.control.program import Program
from stream_q.control.senses import Senses
from stream_q.control.thinning import Pool
from stream_q.core.controls import Input
from stream_q.core.labels import Label, listing
from stream_q.core.signals import (
    Availability,
    Forecast,
    Gap,
    Reading,
    Sensed,
    Signal,
    Undated,
)

_MOST_UNSTAMPED, _MOST_FORECASTS = 10_000, 100
_CLOCK_TOLERANCE = 120.0  # seconds by which a sensor's clock may be ahead

NO_ENTRIES = "no forecast is found in its message"
EXPIRED = "all the entries of its list are over"
NOT_COVERED = "no entry of its list covers the present"
DOES_NOT_FILL_DAY = "its numbers do not fill the local day in hours or quarter hours"
RETAINED_WITHOUT_DATE = "its list is retained and has no date, so it may be yesterday's"


class InputView(NamedTuple):
    truths: list[Truth]
    state: Label | None
    baseline: Label | None


class UnstampedReading(NamedTuple):
    """A reading that has yet to get its time."""

    source: Input
    value: Label | None
    measured_at: float | None
    is_old: bool


class Watch:
    def __init__(self, program: Program, record: Callable[[Signal], None]) -> None:
        self._program, self._record = program, record
        self._pools = {name: Pool(program.control) for name in program.inputs}
        self._arrivals: list[UnstampedReading | Availability] = []
        self._forecasts = {
            name: Forecast(0.0, name, (), ())
            for name, each in program.inputs.items()
            if each.forecast
        }
        self._feeds: list[tuple[str, Feed]] = []  # that have yet to be merged
        self._why_unread: dict[str, str] = {}  # by forecast input, of its last message
        self._stamped_at = 0.0
        self.untimed: set[str] = set()  # inputs whose last message had no usable `time`
        self.senses = Senses(program, {})

    def restore(self, listening_since: Mapping[str, float], latest: Sequence[Signal]) -> None:
        self.senses = Senses(self._program, listening_since)
        for signal in latest:
            if isinstance(signal, Sensed):
                self.senses.take(signal)
            elif isinstance(signal, Forecast) and signal.input in self._forecasts:
                self._forecasts[signal.input] = signal

    def hear(self, topic: str, payload: bytes, *, is_old: bool) -> bool:
        """Returns whether the message is a decision's trigger."""
        program, is_trigger = self._program, False
        for source in sorted(program.inputs.values(), key=lambda s: s.name == program.control.on):
            if topic == source.available and (is_online := payloads.is_online(payload)) is not None:
                self._arrivals.append(Availability(0.0, source.name, is_online))
            triggers = source.name == program.control.on
            if topic == source.topic and source.forecast:
                self._hear_forecast(source, payload, is_old=is_old)
            elif topic == source.topic and not (is_old and triggers):
                with suppress(payloads.NotThere):
                    value = payloads.value_in(payload, source)
                    time = (
                        payloads.time_in(payload, source.time, program.zone)
                        if source.time
                        else None
                    )
                    self._arrivals.append(UnstampedReading(source, value, time, is_old))
                    is_trigger |= triggers
        del self._arrivals[:-_MOST_UNSTAMPED]
        return is_trigger

    def _hear_forecast(self, source: Input, payload: bytes, *, is_old: bool) -> None:
        feed = feeds.read(payload, source, self._program.zone)
        if is_old and feed.plain_days and not feed.slots:
            self._why_unread[source.name] = RETAINED_WITHOUT_DATE
            return
        if is_old:
            feed = feed._replace(plain_days=[])
        self._feeds = [*self._feeds[-_MOST_FORECASTS:], (source.name, feed)]

    def forecast(self, name: str) -> Forecast:
        return self._forecasts[name]

    def why_no_forecast(self, name: str) -> str | None:
        """If messages have come for this input, and none covers the present."""
        if forecasts.value_at(self._forecasts[name], self._stamped_at) is not None:
            return None
        return self._why_unread.get(name)

    def stamp(self, now: float) -> None:
        for arrival in self._arrivals:
            if isinstance(arrival, UnstampedReading):
                self._take(self._dated(arrival, now))
            elif arrival.is_online != self.senses.inputs[arrival.input].is_online:
                self.note(arrival._replace(time=now))
        self._arrivals.clear()
        self._follow_forecasts(now)
        for pool in self._pools.values():
            if now >= pool.due_at and (pooled := pool.empty(now)):
                self._record(pooled)

    def _follow_forecasts(self, now: float) -> None:
        """Each entry becomes a reading when its time comes."""
        for name, feed in self._feeds:
            slots = feed.dated(now, self._program.zone)
            if not slots:
                self._why_unread[name] = DOES_NOT_FILL_DAY if feed.plain_days else NO_ENTRIES
                continue
            self._why_unread[name] = EXPIRED if slots[-1].end <= now else NOT_COVERED
            known = self._forecasts[name]
            self._forecasts[name] = new = forecasts.merged(known, slots, now)
            if (new.edges, new.values) != (
                known.edges[-len(new.edges) :],
                known.values[-len(new.values) :],
            ):
                self._record(new)
        self._feeds, self._stamped_at = [], now
        for name, forecast in self._forecasts.items():
            sense, value = self.senses.inputs[name], forecasts.value_at(forecast, now)
            if sense.accepted(value) != sense.value:
                self.note(Reading(now, name, value))

    def note(self, signal: Sensed) -> None:
        self.empty_pools(signal.time - (signal.jump if isinstance(signal, Gap) else 0))
        self.senses.take(signal)
        self._record(signal)

    def empty_pools(self, now: float) -> None:
        for pool in self._pools.values():
            if pooled := pool.empty(now):
                self._record(pooled)

    def view(self, now: float) -> InputView:
        program, values = self._program, self.senses.values(now)
        undated = self.senses.undated_values(now)
        for arrival in self._arrivals:  # under a clock, which has yet to tell their time
            if isinstance(arrival, UnstampedReading):
                name = arrival.source.name
                value = self.senses.inputs[name].accepted(arrival.value)
                if arrival.source.needs_age and (arrival.is_old or arrival.source.time):
                    undated[name] = value
                elif self.senses.inputs[name].is_online:
                    undated.pop(name, None)
                    values = _overlaid(values, {name: value, f"stale({name})": value is None})
        trusted = InputView(program.truths(values), program.state(values), program.baseline(values))
        if not undated:
            return trusted
        values = _overlaid(values, undated)
        pairs = zip(program.control.rules, trusted.truths, program.truths(values), strict=True)
        return InputView(
            [
                (True if (one or other) and is_protective(rule, program.control.safe) else None)
                if one != other
                else one
                for rule, one, other in pairs
            ],
            trusted.state if trusted.state == program.state(values) else None,
            trusted.baseline if trusted.baseline == program.baseline(values) else None,
        )

    def deadlines(self) -> Iterator[float]:
        """The times at which a reading goes stale, or pooled ones are to be journalled."""
        for forecast in self._forecasts.values():
            yield forecasts.next_change(forecast, self._stamped_at)
        for name, sense in self.senses.inputs.items():
            yield sense.time + sense.source.lifetime
            yield self._pools[name].due_at
            if sense.undated:
                yield sense.undated.time + sense.source.lifetime

    def stale(self, now: float) -> list[str]:
        return [name for name in self._program.needed if not self.senses.inputs[name].is_fresh(now)]

    def why_blind(self, now: float) -> str:
        if stale := self.stale(now):
            return f"no fresh reading of {listing(stale)}"
        if undated := self.senses.undated_values(now):
            return f"the last reading of {listing(undated)} is of unknown age"
        return "the readings give no state or no baseline action"

    def problems(self, now: float) -> Iterator[str]:
        if self.stale(now):
            yield self.why_blind(now)
        for name in sorted(self._program.conditions):
            value = self.senses.inputs[name].value
            if value is not None and as_number(value) is None:
                word = listing([value])
                yield f"{name} reads {word}, which is neither on nor off: compare it with =="
        for name in self._forecasts:
            if why := self.why_no_forecast(name):
                yield f"{name} has no value, as {why}"
        for name in sorted(self.untimed):
            yield f"the time field of {name} is absent, unreadable or ahead of the clock"

    def _dated(self, arrival: UnstampedReading, now: float) -> Reading | Undated:
        source, value, measured_at, is_old = arrival
        if measured_at is not None and measured_at <= now + _CLOCK_TOLERANCE:
            self.untimed.discard(source.name)
            return Reading(now, source.name, value, max(now - measured_at, 0.0))
        if source.time and value is not None:
            self.untimed.add(source.name)
        is_undated = source.needs_age and (is_old or source.name in self.untimed)
        return (Undated if is_undated else Reading)(now, source.name, value)

    def _take(self, signal: Reading | Undated) -> None:
        sense = self.senses.inputs[signal.input]
        if isinstance(signal, Undated):
            if sense.undated and signal.time - sense.undated.time < 1:
                self.senses.take(signal._replace(time=sense.undated.time))
            else:
                self.note(signal)
            return
        was_fresh = sense.is_fresh(signal.time)
        if sense.source.time and was_fresh and signal.time - signal.age < sense.time - 1e-3:
            return  # a later one has come before it
        self.senses.take(signal)
        if signal.input == self._program.control.on:
            self.empty_pools(signal.time)
            self._record(signal)
        elif alone := self._pools[signal.input].add(signal, sense, follows_on=was_fresh):
            self._record(alone)


def _overlaid(values: Mapping[str, Label], news: Mapping[str, Label | None]) -> dict[str, Label]:
    return {name: value for name, value in {**values, **news}.items() if value is not None}
