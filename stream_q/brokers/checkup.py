"""`doctor --config`: listening to a controller's devices, and saying how they would be read."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from stream_q.brokers.doctor import Finding
from stream_q.control import payloads, watch
from stream_q.control.logic import as_number
from stream_q.control.program import Program
from stream_q.control.senses import scaled
from stream_q.control.watch import Watch
from stream_q.control.words import NO_VALUE, meaning
from stream_q.core.controls import Input
from stream_q.core.labels import Label, listing, printable, spell
from stream_q.transport.mqtt import claims
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.link import connect
from stream_q.transport.mqtt.messages import Received
from stream_q.transport.mqtt.topics import Topics
from stream_q.transport.tasks import first_of

_MOST_VALUES = 1000
_NEVER_YEAR = 3000
_FORECAST_FIXES = {
    watch.NO_ENTRIES: "set field to the list, and forecast to the keys of its time and value",
    watch.EXPIRED: "have its publisher send a current list",
    watch.NOT_COVERED: "check the controller's timezone, and that field names today's list too",
    watch.DOES_NOT_FILL_DAY: "check the controller's timezone, or publish entries with times",
    watch.RETAINED_WITHOUT_DATE: "listen until it is sent again, or publish entries with times",
}
_TRUTHS = {True: "true", False: "false", None: "unknown"}


@dataclass
class Traffic:
    """What came for one input."""

    source: Input
    last_time: float
    messages: int = 0
    retained: int = 0
    lacking_field: int = 0
    payload: bytes = b""
    value: Label | None = None
    values: dict[Label | None, None] = field(default_factory=dict)
    longest_silence: float = 0.0

    def add(self, message: Received, now: float) -> None:
        self.messages += 1
        try:
            is_forecast = bool(self.source.forecast)  # whose value only `Watch` can tell
            self.value = None if is_forecast else payloads.value_in(message.payload, self.source)
        except payloads.NotThere:
            self.lacking_field += 1
            self.payload = self.payload if self.values else message.payload
            return
        self.payload, self.retained = message.payload, self.retained + message.retain
        if len(self.values) < _MOST_VALUES:
            self.values[self.value] = None
        if not message.retain:
            self.longest_silence, self.last_time = self.silence(now), now

    def silence(self, now: float) -> float:
        return max(self.longest_silence, now - self.last_time)

    def account(self) -> str:
        count = f"{self.messages:,} {'message' if self.messages == 1 else 'messages'}"
        how = ", only retained" if self.retained == self.messages else ""
        return f"{count}{how}, last {_shown(self.payload)}"

    def absence(self, check: str) -> Finding | None:
        source = self.source
        if not self.messages:
            fix = "check the topic, or listen for longer with --listen"
            return Finding(check, "warning", f"nothing came on {source.topic}", fix)
        if not self.values:
            detail = f"the field {source.field} is absent: {self.account()}"
            return Finding(check, "failed", detail, "set field to its path in that message")
        return None


class Checkup:
    def __init__(self, program: Program, now: float) -> None:
        self._program, self._control = program, program.control
        self._watch = Watch(program, lambda _: None)
        self._traffic = {name: Traffic(source, now) for name, source in program.inputs.items()}
        self._reports = Traffic(self._control.confirm, now) if self._control.confirm else None
        self._availability: dict[str, bytes] = {}
        self._commands: list[bytes] = []
        self._learners: set[str] = set()
        self._clock: float | None = None

    def hear(self, message: Received, now: float) -> None:
        topic, control = message.topic, self._control
        if topic == control.clock:
            self._clock = as_number(payloads.value_in(message.payload, Input("", "")))
        self._watch.hear(topic, message.payload, is_old=message.retain)
        if topic == control.clock or not control.clock:
            self._watch.stamp(self._time(now))
        for traffic in filter(None, [*self._traffic.values(), self._reports]):
            if topic == traffic.source.topic:
                traffic.add(message, now)
        if topic == control.available or any(
            topic == s.available for s in self._program.inputs.values()
        ):
            self._availability[topic] = message.payload
        if topic in control.command_topics and not (
            control.confirm and topic == control.confirm.topic
        ):
            self._commands = [*self._commands[-9:], message.payload]

    def note_claims(self, announcement: claims.Announcement) -> None:
        if announcement.claims.keys() & self._control.command_topics:
            self._learners.add(printable(announcement.host[:60]))

    def findings(self, now: float) -> Iterator[Finding]:
        table, control, time = self._program.table, self._control, self._time(now)
        self._watch.stamp(time)
        if control.clock and self._clock is None:
            detail = f"no time came on {control.clock}, so nothing would be decided"
            yield Finding(f"{table}.clock", "warning", detail, "take out clock for real equipment")
        for name, traffic in self._traffic.items():
            yield from self._input(f"{table}.{name}", traffic, now)
        if self._reports:
            yield self._confirm(f"{table}.confirm", self._reports)
        for topic, payload in self._availability.items():
            yield _availability(f"{table}.available", topic, payload)
        view = self._watch.view(time)
        for number, (rule, truth) in enumerate(zip(control.rules, view.truths, strict=True), 1):
            detail = f"{printable(rule.when)} is {_TRUTHS[truth]}"
            yield Finding(f"{table}.rules[{number}]", "warning" if truth is None else "ok", detail)
        if control.baseline:
            is_known = view.baseline is not None
            detail = f"it gives {spell(view.baseline)}" if view.baseline is not None else "unknown"
            yield Finding(f"{table}.baseline", "ok" if is_known else "warning", detail)
        yield self._output(f"{table}.output")

    def _time(self, now: float) -> float:
        is_simulated = self._clock is not None and 0 <= self._clock < payloads.LATEST_SECONDS
        return self._clock if is_simulated and self._clock is not None else now

    def _input(self, check: str, traffic: Traffic, now: float) -> Iterator[Finding]:
        source, sense = traffic.source, self._watch.senses.inputs[traffic.source.name]
        if absence := traffic.absence(check):
            yield absence
            return
        if source.forecast:
            yield self._forecast(check, traffic)
            return
        if (value := sense.accepted(traffic.value)) is None:
            fix = "check field, scale and valid against that message"
            yield Finding(check, "failed", f"{traffic.account()}, which is no valid reading", fix)
            return
        kind = ", a counter" if sense.counter else ""
        yield Finding(check, "ok", f"{traffic.account()}, read as {listing([value])}{kind}")
        yield from self._words(check, traffic)
        if source.name in self._watch.untimed:
            detail = f"the field {source.time} is absent, is no time, or is ahead of this clock"
            yield Finding(check, "failed", detail, "check time, and the controller's timezone")
        age = self._time(now) - sense.time if source.time and sense.has_spoken else 0
        if (silence := max(traffic.silence(now), age)) > source.lifetime:
            detail = f"silent for {silence:.3g} s, but stale is {source.lifetime:g} s"
            yield Finding(check, "failed", detail, "raise stale above its longest silence")
        every = self._control.every
        if sense.counter and every and traffic.longest_silence > every:
            detail = f"it reports less often than every {every:g} s, so few steps are learned"
            yield Finding(check, "warning", detail, "make it report more often, or raise every")
        yield from self._coarseness(check, source.name, [*map(sense.accepted, traffic.values)])

    def _forecast(self, check: str, traffic: Traffic) -> Finding:
        name = traffic.source.name
        if why := self._watch.why_no_forecast(name):
            return Finding(check, "failed", f"{why}: {traffic.account()}", _FORECAST_FIXES[why])
        if (value := self._watch.senses.inputs[name].value) is None:
            detail = f"{traffic.account()}, whose present entry is no valid reading"
            return Finding(check, "failed", detail, "check scale and valid against that message")
        end = datetime.fromtimestamp(self._watch.forecast(name).edges[-1], self._program.zone)
        reach = f"until {end:%Y-%m-%d %H:%M}" if end.year < _NEVER_YEAR else "with no end"
        return Finding(check, "ok", f"{traffic.account()}, read as {listing([value])} now, {reach}")

    def _words(self, check: str, traffic: Traffic) -> Iterator[Finding]:
        name, words = traffic.source.name, [v for v in traffic.values if isinstance(v, str)]
        odd = [w for w in words if as_number(w) is None and meaning(w) not in NO_VALUE]
        expected = self._program.words_for(name)
        # Of a switch's two words, an expression names only one.
        wanted = expected | ({0, 1} if expected & {0, 1} else set())
        if odd and name in self._program.conditions:
            detail = f"{listing(odd)} is neither on nor off, so a rule that tests it is unknown"
            yield Finding(
                check, "failed", detail, f"compare it, as in {name} == '{listing(odd[:1])}'"
            )
        elif expected and words and not wanted & set(map(meaning, words)):
            compared = [w for each in self._program.expressions for w in each.equated.get(name, ())]
            detail = f"{listing(words)} matches nothing: it is compared with {listing(compared)}"
            yield Finding(check, "warning", detail, "check that it ever says that")

    def _coarseness(self, check: str, name: str, values: list[Label | None]) -> Iterator[Finding]:
        numbers = sorted({each for each in values if isinstance(each, int | float)})
        limits = sorted(
            {t for each in self._program.deciders for t in each.thresholds.get(name, ())}
        )
        if len(numbers) > 1 and len(limits) > 1:
            step = min(high - low for low, high in pairwise(numbers))
            low, high = min(pairwise(limits), key=lambda pair: pair[1] - pair[0])
            if step > (high - low) * (1 + 1e-9):
                detail = (
                    f"too coarse for the rules: it moved in steps of {step:g}, "
                    f"and the limits {low:g} and {high:g} are closer than that"
                )
                fix = "make it report smaller changes, or move the limits apart"
                yield Finding(check, "warning", detail, fix)

    def _confirm(self, check: str, traffic: Traffic) -> Finding:
        if absence := traffic.absence(check):
            return absence
        actions, reported = self._program.settings.action_numbers, self._program.vocabulary.reported
        meant = [
            reported(scaled(each, traffic.source)) for each in (*traffic.values, traffic.value)
        ]
        is_interruption = self._program.vocabulary.is_interruption
        odd = [
            each
            for each in dict.fromkeys(meant)
            if each is not None and each not in actions and not is_interruption(each)
        ]
        if odd or meant[-1] is None:
            detail = f"{traffic.account()}; {listing(odd) or 'that'} matches no action"
            fix = "say what it means: commands.ACTION.reports, or interruptions"
            return Finding(check, "failed", detail, fix)
        return Finding(check, "ok", f"{traffic.account()}, read as {listing([meant[-1]])}")

    def _output(self, check: str) -> Finding:
        fix = "turn that off before you leave shadow mode"
        if self._learners:
            detail = f"a learner on {listing(self._learners)} commands it"
            return Finding(check, "warning", detail, "stop it, unless that is this controller")
        if self._commands:
            detail = f"someone else commands it, last with {_shown(self._commands[-1])}"
            return Finding(check, "warning", detail, fix)
        return Finding(check, "ok", "nobody else was heard to command it")


async def listen(
    broker: Broker, topics: Topics, programs: Sequence[Program], seconds: float
) -> list[Finding]:
    """It publishes nothing."""
    checkups = [Checkup(program, time.time()) for program in programs]

    def hear(message: Received) -> None:
        claimed = claims.announcement(message.payload) if message.topic in topics.claims else None
        for checkup in checkups:
            checkup.hear(message, time.time())
            if claimed:
                checkup.note_claims(claimed)

    heard = {t for p in programs for t in (*p.settings.heard_topics, *p.control.command_topics)}
    async with connect(broker, hear) as link:
        await link.listen(sorted(heard))
        await claims.listen(link, topics)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await first_of(link.lost())
    return [finding for checkup in checkups for finding in checkup.findings(time.time())]


def _availability(check: str, topic: str, payload: bytes) -> Finding:
    is_online, said = payloads.is_online(payload), f"{topic} says {_shown(payload)}"
    if is_online is None:
        detail = f"{said}, which matches neither online nor offline"
        return Finding(check, "failed", detail, "name the topic of the device's last will")
    return Finding(check, "ok" if is_online else "warning", said)


def _shown(payload: bytes) -> str:
    text = printable(payload[:120].decode(errors="replace"))
    return text + "..." if len(payload) > 120 else text
