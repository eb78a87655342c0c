"""Home Assistant's history export: the columns `entity_id`, `state` and `last_changed`."""

import csv
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from stream_q.control.payloads import value_of
from stream_q.control.program import Program
from stream_q.core.labels import brief, listing
from stream_q.core.signals import Did, Gap, Reading, Signal
from stream_q.files import layout
from stream_q.files.text import Text
from stream_q.wire.fields import plain

_COLUMNS = ("entityid", "state", "lastchanged")
_OUTPUT = ""  # in place of an input's name


def header_of(text: Text) -> tuple[int, str, list[int]] | None:
    """The header's line, the delimiter and the places of the columns, if it is such an export."""
    for number, line in enumerate(text.head.split("\n", 20)[:20], 1):
        for delimiter in layout.DELIMITERS:
            names = list(map(plain, layout.split(line, delimiter)))
            if set(_COLUMNS) <= set(names):
                return number, delimiter, list(map(names.index, _COLUMNS))
    return None


class History:
    """The rows of the entities that a controller has, sorted by time in a temporary database."""

    def __init__(self, program: Program) -> None:
        self._program, self._db = program, sqlite3.connect("")
        self._db.execute("CREATE TABLE rows (time, rank, name, state)")
        control = program.control
        output = control.entity or (control.confirm and control.confirm.entity)
        self._wanted = {_OUTPUT: output} | {
            name: each.entity for name, each in program.inputs.items()
        }
        self._found: dict[str, None] = {}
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
                raise ValueError(f"{cause}. Its entities are {listing(self._found, 20)}")

    def signals(self) -> Iterator[Signal]:
        """Where nothing at all was recorded for long, Home Assistant is taken to have been down."""
        settings, last, did = self._program.settings, None, None
        limits = (each.lifetime for each in settings.inputs if each.needs_age)
        silence = max(0, settings.max_silence, *limits)
        for time, name, state in self._db.execute(
            "SELECT time, name, state FROM rows ORDER BY time, rank, rowid"
        ):
            if last is None or time - last > silence:
                yield Gap(time, "history")
                if did:
                    yield did._replace(time=time)
            last, value = time, value_of(state)
            if name == _OUTPUT:
                yield (did := Did(time, "history", self._program.vocabulary.reported(value)))
            else:
                yield Reading(time, name, value)

    def _rows(self, text: Text | None, skip_bad: bool) -> Iterator[tuple[float, int, str, str]]:
        if not text or not (header := header_of(text)):
            raise ValueError("it lacks the columns entity_id, state and last_changed")
        skip, delimiter, places = header
        reader = csv.reader(
            islice(text.lines(), skip, None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for row in reader:
                entity, state, stamp = ((row[p].strip() if p < len(row) else "") for p in places)
                if entity and len(self._found) < 1000:
                    self._found[entity.lower()] = None
                for name in (
                    n for n, e in self._wanted.items() if e and e.lower() == entity.lower()
                ):
                    self._found[entity.lower()] = None
                    if (time := _seconds(stamp)) is not None:
                        rank = 2 if name == _OUTPUT else int(name == self._program.control.on)
                        yield time, rank, name, state if delimiter == "," else _with_point(state)
                    elif not skip_bad:
                        raise ValueError(
                            f"line {skip + reader.line_num}: {brief(stamp)} is not a time "
                            "such as 2026-01-31T08:00:00Z"
                        )
                    else:
                        self.skipped += 1
        except csv.Error as error:
            raise ValueError(f"line {skip + reader.line_num}: {error}") from None


def _with_point(state: str) -> str:
    return state.replace(",", ".") if state.lstrip("-").replace(",", "", 1).isdecimal() else state


def _seconds(stamp: str) -> float | None:
    """Home Assistant writes UTC."""
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
