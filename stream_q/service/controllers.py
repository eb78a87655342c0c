"""A learner's controllers before they are connected: checking them, and what they remember."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from stream_q.control import modes
from stream_q.control.controller import Controller
from stream_q.control.memory import Memory
from stream_q.control.program import Program
from stream_q.core.controls import ACTING, SHADOW
from stream_q.core.errors import UsageError
from stream_q.core.settings import Settings, TableOptions
from stream_q.jobs.carry_over import stored_settings
from stream_q.store import guards, journal, signals
from stream_q.store.database import Database
from stream_q.store.errors import WriteFailed


def programs(options: TableOptions, data: Path | None) -> list[Program]:
    """Raises UsageError for a mistake in the config."""
    found, owners = [], dict[str, str]()
    for table in options.controllers:
        stored = stored_settings(data, table) if data else None
        program = Program(table, (stored or Settings()).updated(options.of(table)))
        program.demand_time_limits()
        found.append(program)
        for topic in program.control.command_topics:
            if (owner := owners.setdefault(topic, table)) != table:
                raise UsageError(
                    f"Tables {owner!r} and {table!r} have the same output. Keep one of them."
                )
    return found


class Controllers(dict[str, Controller]):
    """By table. It only reads the database."""

    def __init__(self, db: Database, programs: Sequence[Program]) -> None:
        self._folder, self._guards = db.folder, guards.load(db.folder)
        self._saved = b""
        self.secret = self._guards.secret or secrets.token_hex(16)
        guarded = db.get(guards.GUARDED, [])
        for program in programs:
            table, control = program.table, program.control
            stored = db.find(table)
            latest = signals.latest(stored) if stored else []
            if memory := self._guards.memories.get(table):
                memory = modes.resumed(memory, control)
            elif table in guarded:
                memory = modes.lost(control)
            else:
                earlier = stored and journal.latest_settings(stored).control
                memory = modes.first(control, earlier or None, latest)
            self._guards.memories[table] = memory
            self[table] = Controller(program, memory, latest)
        with suppress(WriteFailed):  # which the first turn finds too
            self.save(guards.encode(guards.Guards(self.secret, self._guards.memories)))

    def unsaved(self, *, is_sure: bool) -> bytes | None:
        """A folder that cannot write is not sure that it will have stored a word to stop."""
        memories = self._guards.memories
        if not is_sure:
            memories = memories | {table: _unsure(memories[table]) for table in self}
        encoded = guards.encode(guards.Guards(self.secret, memories))
        return None if encoded == self._saved else encoded

    def save(self, encoded: bytes) -> None:
        """Raises WriteFailed."""
        self._saved = b""
        guards.save(self._folder, encoded)
        self._saved = encoded


def _unsure(memory: Memory) -> Memory:
    unsure = copy(memory)
    if memory.mode in ACTING:
        unsure.mode, unsure.why_shadow = SHADOW, modes.UNSURE
    return unsure
