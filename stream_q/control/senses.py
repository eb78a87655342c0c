"""What a controller knows of its inputs: each one's latest value, and its course over the step."""

import math
from collections.abc import Collection, Mapping

from stream_q.control.counters import Counter
from stream_q.control.logic import as_number
from stream_q.control.payloads import value_of
from stream_q.control.program import Program
from stream_q.control.words import NO_VALUE, meaning
from stream_q.core.controls import NEVER, Input
from stream_q.core.labels import Label
from stream_q.core.signals import ActionReport, Availability, Gap, Reading, Sensed, Undated


def accepted(
    raw: Label | None, source: Input, *, numeric: bool = False, words: Collection[Label] = ()
) -> Label | None:
    """A reading in the user's units, or None if it is no valid one."""
    if not isinstance(raw, int | float):
        has_none = raw is None or (meaning(raw) in NO_VALUE and meaning(raw) not in words)
        is_number_due = source.valid or source.scale or (numeric and as_number(raw) is None)
        return None if has_none or is_number_due else raw
    number, (low, high) = scaled(raw, source), source.valid or (-math.inf, math.inf)
    return number if isinstance(number, int | float) and low <= number <= high else None


def scaled(raw: Label | None, source: Input) -> Label | None:
    if source.scale and isinstance(raw, int | float):
        return value_of(float(f"{raw * source.scale:.12g}"))  # so that 217 x 0.1 is 21.7
    return raw


class Sense:
    def __init__(self, source: Input, program: Program, listening_since: float) -> None:
        self.source, self._words = source, program.words_for(source.name)
        self._numeric = source.name in program.numeric
        step = None if source.stale == NEVER else program.control.every
        self.counter = Counter(step) if program.is_counter(source) else None
        self.value: Label | None = None
        self.time = listening_since  # of its last reading, if it has had one
        self._heard_at = 0.0
        self.undated: Undated | None = None  # what came since
        self.is_online, self.has_spoken = True, False
        self.begin(0.0)

    def accepted(self, raw: Label | None) -> Label | None:
        return accepted(raw, self.source, numeric=self._numeric, words=self._words)

    def is_fresh(self, now: float) -> bool:
        return self.value is not None and not self.is_stale(now)

    def is_stale(self, now: float) -> bool:
        is_invalid = self.has_spoken and self.value is None
        return is_invalid or not self.is_online or now - self.time > self.source.lifetime

    def begin(self, now: float) -> None:
        self._began = self._since = now
        self._delta = self._area = self._sum = 0.0
        self.was_heard = False
        self._is_sound = self.is_fresh(now)  # whether it has had a value all the while
        if self.counter:
            self.counter.begin()

    def close(self) -> bool:
        """Whether its mean and its delta are true of the whole step."""
        return (not self.counter or self.counter.close()) and self._is_sound

    def miss(self) -> None:
        self._is_sound = False
        if self.counter:
            self.counter.miss()

    def hear(self, reading: Reading) -> None:
        now, value, is_pooled = (
            reading.time,
            self.accepted(reading.value),
            reading.total is not None,
        )
        if value is None or (reading.mean is None if is_pooled else not self.is_fresh(now)):
            self.miss()
        old, new = as_number(self.value), as_number(value)
        self._area += (old or 0) * (now - self._since)
        if reading.mean is not None:
            self._area += (reading.mean - (old or 0)) * (now - self._heard_at)
        self._sum += (reading.total if is_pooled else new) or 0
        # A republished reading is no sign of life.
        is_news = value != self.value or now - reading.age > self.time + 1e-3 or not reading.age
        if self.counter and new is not None and is_news:
            self.counter.hear(new, now)
        elif old is not None and new is not None:
            self._delta += new - old
        self.value, self.time, self.undated = value, now - reading.age, None
        self._since = self._heard_at = now
        self.was_heard = self.has_spoken = True

    def figures(self, now: float) -> dict[str, Label]:
        """By the names that expressions use."""
        name = self.source.name
        found: dict[str, Label] = {f"sum({name})": self._sum, f"stale({name})": self.is_stale(now)}
        if self.value is None or self.is_stale(now):
            return found
        found[name] = self.value
        if (number := as_number(self.value)) is not None:
            length, area = now - self._began, self._area + number * (now - self._since)
            found[f"mean({name})"] = area / length if length > 0 and self._is_sound else number
            found[f"delta({name})"] = self.counter.rise if self.counter else self._delta
        return found


class Senses:
    def __init__(self, program: Program, listening_since: Mapping[str, float]) -> None:
        self._program = program
        self.inputs = {
            name: Sense(source, program, listening_since.get(name, math.inf))
            for name, source in program.inputs.items()
        }
        self._counters = [each.counter for each in self.inputs.values() if each.counter]
        self.actual: Label | None = None  # what the device does, if that is known
        self.last_action: Label = program.control.safe
        self._now = math.inf

    def take(self, signal: Sensed) -> None:
        self.advance(signal.time)
        if isinstance(signal, ActionReport):
            self._note_action(signal.action)
        elif isinstance(signal, Gap):
            self.actual = self.actual if signal.jump else None
            for each in self.inputs.values():
                each.time += signal.jump
                each.miss()
        elif not (sense := self.inputs.get(signal.input)):
            return
        elif isinstance(signal, Reading):
            sense.hear(signal)
        elif isinstance(signal, Availability):
            sense.is_online = signal.is_online or not sense.source.available
            if not sense.is_online:
                sense.miss()
        elif sense.source.needs_age:
            sense.undated = signal

    def advance(self, now: float) -> None:
        if self._now == math.inf:  # those that are unheard have been so since now at least
            for sense in self.inputs.values():
                sense.time = now if sense.time == math.inf else sense.time
        elif now > self._now and self.actual not in (None, self._program.control.safe):
            for counter in self._counters:
                counter.note_running(now - self._now)
        self._now = now

    def begin(self, now: float) -> None:
        for sense in self.inputs.values():
            sense.begin(now)

    def values(self, now: float) -> dict[str, Label]:
        found = self._program.calendar(now) | {"last_action": self.last_action}
        for sense in self.inputs.values():
            found |= sense.figures(now)
        return found

    def undated_values(self, now: float) -> dict[str, Label | None]:
        """The readings of unknown age that may still be true."""
        return {
            name: sense.accepted(sense.undated.value)
            for name, sense in self.inputs.items()
            if sense.undated and now - sense.undated.time <= sense.source.lifetime
        }

    def _note_action(self, report: Label | None) -> None:
        actions = self._program.settings.action_numbers
        self.actual = report if report in actions else self._program.vocabulary.reported(report)
        if self.actual is not None and self.actual in actions:
            self.last_action = self.actual
