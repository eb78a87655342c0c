"""A history of entities: Home Assistant's export, or a time column and a column for each one."""

import csv
import sqlite3
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import NamedTuple

from stream_q.control.payloads import LATEST_SECONDS, value_of
from stream_q.control.program import Program
from stream_q.core.controls import Control, Input
from stream_q.core.labels import Label, brief, listing
from stream_q.core.signals import ActionReport, Gap, Reading, Signal
from stream_q.files import layout
from stream_q.files.numbers import NUMBER
from stream_q.files.text import Text
from stream_q.wire.fields import plain

_EXPORTED = ("entityid", "state", "lastchanged")
_TIMES = ("time", "timestamp", "date", "datetime", "ts", "lastchanged")
_OUTPUT = ""  # in place of an input's name
_THERMOSTATS = ("climate.", "water_heater.")  # whose state is their mode
_CLIMATE_ACTIONS = {"heating": "on", "cooling": "on", "idle": "off"}


class Heading(NamedTuple):
    line: int
    delimiter: str
    names: list[str]

    @property
    def is_export(self) -> bool:
        return set(_EXPORTED) <= set(map(plain, self.names))


def output_entity(control: Control | None) -> str | None:
    if not control:
        return None
    return control.entity or (control.confirm.entity if control.confirm else None)


def heading_of(text: Text, output: str | None) -> Heading | None:
    """If it is a history. One with a column for each entity has that of the `output`."""
    for number, line in enumerate(text.head.split("\n", 20)[:20], 1):
        for delimiter in layout.DELIMITERS:
            found = Heading(number, delimiter, layout.split(line, delimiter))
            has_output = output and output.lower() in map(str.lower, found.names[1:])
            if found.is_export or has_output:
                return found
    return None


class EntityHistory:
    """The rows of the entities that a controller has, sorted by time in a temporary database."""

    def __init__(self, program: Program) -> None:
        self._program, self._db = program, sqlite3.connect("")
        self._db.execute("CREATE TABLE rows (time, rank, name, state)")
        inputs = {name: each.entity for name, each in program.inputs.items()}
        self._wanted = {_OUTPUT: output_entity(program.control)} | inputs
        self._found: dict[str, None] = {}
        self._columns: dict[str, str] = {}  # of the file in hand, by their plain names
        self.skipped = 0

    def close(self) -> None:
        self._db.close()

    def add(self, text: Text | None, *, skip_bad: bool) -> None:
        """Raises ValueError."""
        self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", self._rows(text, skip_bad))

    def check(self) -> None:
        """That all is there which a transition is made from."""
        for name in (_OUTPUT, *sorted(self._program.state_inputs | self._program.reward.inputs)):
            what, entity = f"the input {name}" if name else "the output", self._wanted[name]
            if not entity or entity.lower() not in self._found:
                cause = f"it has no {entity} for {what}" if entity else f"{what} has no `entity`"
                if not self._found:
                    raise ValueError("it has no rows")
                raise ValueError(f"{cause}. Its entities are {listing(self._found, 20)}")
        for source in self._program.inputs.values():
            if source.scale and not source.entity_scale:
                self._ask_for_scale(source)

    def _ask_for_scale(self, source: Input) -> None:
        query = "SELECT state FROM rows WHERE name = ? ORDER BY time DESC"
        states = (state for (state,) in self._db.execute(query, (source.name,)))
        if example := next(filter(NUMBER.fullmatch, states), None):
            raise ValueError(
                f"the input {source.name} has a scale, which is for its topic, and {source.entity} "
                f"may have other units: it reads {brief(example)}. Give the input entity_scale = 1 "
                "if that is in the units of your expressions, or else its factor"
            )

    def last_values(self) -> str:
        rows = self._db.execute("SELECT name, state, max(time) FROM rows GROUP BY name")
        return ", ".join(f"{name or 'the output'} = {brief(state)}" for name, state, _ in rows)

    def signals(self) -> Iterator[Signal]:
        """Where nothing at all was recorded for long, the recorder is taken to have been down."""
        settings, last, did = self._program.settings, None, None
        limits = [each.lifetime for each in settings.inputs if each.needs_age]
        silence = max([settings.max_silence, *limits])
        for time, name, state in self._db.execute(
            "SELECT time, name, state FROM rows ORDER BY time, rank, rowid"
        ):
            if last is None or time - last > silence:
                yield Gap(time, "history")
                if did:
                    yield did._replace(time=time)
            last, value = time, value_of(state)
            if name == _OUTPUT:
                did = ActionReport(time, "history", self._program.vocabulary.reported(value))
                yield did
            else:
                yield Reading(time, name, _as_on_its_topic(value, self._program.inputs[name]))

    def _rows(self, text: Text | None, skip_bad: bool) -> Iterator[tuple[float, int, str, str]]:
        if not text or not (heading := heading_of(text, self._wanted[_OUTPUT])):
            raise ValueError("it lacks the columns entity_id, state and last_changed")
        line, delimiter, names = heading
        keys = list(map(plain if heading.is_export else str.lower, names))
        plains = list(map(plain, names))
        self._columns = dict(zip(plains, names, strict=True))
        when = next((keys[plains.index(n)] for n in _TIMES[::-1] if n in plains), keys[0])
        zone = UTC if heading.is_export else self._program.zone
        read = self._exported if heading.is_export else self._in_columns
        lines = islice(text.lines(), line, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                row = dict(zip(keys, map(str.strip, cells), strict=False))
                states = [] if [*row.values()] == names else list(read(row))
                time = _seconds(row.get(when, ""), zone) if states else None
                if states and time is None and not skip_bad:
                    raise ValueError(
                        f"line {line + reader.line_num}: {brief(row.get(when))} is not a time "
                        "such as 2026-01-31T08:00:00Z"
                    )
                self.skipped += len(states) if time is None else 0
                for name, state in states if time is not None else ():
                    rank = 2 if name == _OUTPUT else int(name == self._program.control.on)
                    yield time or 0.0, rank, name, _with_point(state)
        except csv.Error as error:
            raise ValueError(f"line {line + reader.line_num}: {error}") from None

    def _in_columns(self, row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """An empty cell is no reading."""
        if not self._found:
            self._found = dict.fromkeys(row)
        for name, entity in self._wanted.items():
            if entity and (state := row.get(entity.lower())):
                self._found[entity.lower()] = None
                yield name, state

    def _exported(self, row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        entity = row.get("entityid", "").lower()
        if entity and len(self._found) < 1000:
            self._found[entity] = None
        for name in (
            n for n, wanted in self._wanted.items() if wanted and wanted.lower() == entity
        ):
            self._found[entity] = None
            if name == _OUTPUT:
                yield name, self._what_it_did(row)
            else:
                yield name, self._reading(self._program.inputs[name], row)

    def _reading(self, source: Input, row: Mapping[str, str]) -> str:
        attribute = source.attribute or self._usual_attribute(source)
        if plain(attribute) not in self._columns:
            raise ValueError(
                f"it has no column {attribute!r} for the input {source.name}, only "
                f"{listing(self._columns.values(), 20)}. Name one as the input's `attribute`"
            )
        return row.get(plain(attribute), "")

    def _usual_attribute(self, source: Input) -> str:
        is_thermostat = (source.entity or "").lower().startswith(_THERMOSTATS)
        is_compared_with_words = bool(self._program.words_for(source.name))
        return "current_temperature" if is_thermostat and not is_compared_with_words else "state"

    def _what_it_did(self, row: Mapping[str, str]) -> str:
        """A climate entity's state is only its mode. The first that is an action counts."""
        program, doing, state = self._program, row.get("hvacaction", ""), row.get("state", "")
        confirm = program.control.confirm
        named = row.get(plain(confirm.attribute), "") if confirm and confirm.attribute else ""
        actions, switched = program.settings.action_numbers, _CLIMATE_ACTIONS.get(doing)
        others = [state, row.get("temperature")]
        if program.vocabulary.named("on") is None:
            switched = None
        elif doing:
            others, state = [], doing
        for each in (named, doing, switched, *others):
            meant = program.vocabulary.reported(value_of(_with_point(each or "")))
            if each and meant in actions:
                return each
        return state


def _as_on_its_topic(value: Label | None, source: Input) -> Label | None:
    """Readings are stored as they come, and get their `scale` when they are learned."""
    if not (source.entity_scale and isinstance(value, int | float)):
        return value
    return value_of(value * source.entity_scale / (source.scale or 1))


def _with_point(state: str) -> str:
    return state.replace(",", ".") if NUMBER.fullmatch(state) else state


def _seconds(stamp: str, zone: tzinfo | None) -> float | None:
    """From ISO 8601, or Unix time in seconds or a thousandth, millionth or billionth of one."""
    if len(stamp) > 8 and NUMBER.fullmatch(stamp):
        seconds = float(stamp.replace(",", ".").replace("\u2212", "-"))
        return next(
            (s for p in range(0, 12, 3) if 0 <= (s := seconds / 10**p) < LATEST_SECONDS), None
        )
    try:
        time = datetime.fromisoformat(stamp)
        return time.replace(tzinfo=time.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        return None
