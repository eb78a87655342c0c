"""Leader election among learners that hear the same requests: the one that started first answers.

Each announces itself when it connects, and then as a heartbeat. Nothing is retained, so a learner
that has died or is frozen drops out when its heartbeats stop.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from pydantic import BaseModel, ValidationError

_REPLY_SECONDS = 0.2  # for which a newcomer listens for others before its first answer
_BEAT_SECONDS = 1.0
_LONE_BEAT_SECONDS = 5.0  # with no rival known, it only has to find one that was cut off
_GONE_SECONDS = 3.5
_MOST_RIVALS = 1_000


class Answerer(BaseModel):
    name: str  # the same after a restart, and for all bridges of one fleet
    host: str
    started: float
    tables: frozenset[str] | None  # None if it makes any table that is asked for
    subscription: str  # where its transitions arrive
    is_leaving: bool = False

    def is_earlier_than(self, other: "Answerer") -> bool:
        return (self.started, self.name) < (other.started, other.name)

    def has(self, table: str) -> bool:
        return self.tables is None or table in self.tables

    def shares_a_table_with(self, other: "Answerer") -> bool:
        return self.tables is None or any(map(other.has, self.tables))


class _Heard(NamedTuple):
    answerer: Answerer
    at: float


class Rivals:
    """For one connection. `announce` publishes where all learners of this prefix `hear`."""

    def __init__(self, own: Answerer, announce: Callable[[bytes], None]) -> None:
        self._own, self._announce = own, announce
        self._heard: dict[str, _Heard] = {}
        self.all: list[Answerer] = []
        self.earlier: list[Answerer] = []  # those that answer for some of our tables
        self.changed = asyncio.Event()
        self.are_known = asyncio.Event()

    def answering_for(self, table: str) -> Answerer | None:
        """A learner that lacks the table leaves it to any that has it, and sends no error."""
        others = self.earlier if self._own.has(table) else self.all
        return next((each for each in others if each.has(table)), None)

    def hear(self, payload: bytes) -> None:
        with suppress(ValidationError):
            other = Answerer.model_validate_json(payload)
            if other.name != self._own.name:
                self._note(other)

    def _note(self, other: Answerer) -> None:
        known = self._heard.get(other.name)
        if other.is_leaving:
            self._heard.pop(other.name, None)
        elif known or len(self._heard) < _MOST_RIVALS:
            self._heard[other.name] = _Heard(other, time.monotonic())
            # It may have just reconnected, and then knows nothing of us.
            if not known or self._own.is_earlier_than(other):
                self._beat()
        self._elect()

    async def run(self) -> NoReturn:
        self._beat()
        await asyncio.sleep(_REPLY_SECONDS)
        self.are_known.set()
        beat_at = time.monotonic()
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            now = time.monotonic()
            self._heard = {n: h for n, h in self._heard.items() if now - h.at < _GONE_SECONDS}
            self._elect()
            if self._heard or now - beat_at >= _LONE_BEAT_SECONDS:
                beat_at = now
                self._beat()

    def leave(self) -> None:
        self._announce(self._own.model_copy(update={"is_leaving": True}).model_dump_json().encode())

    def _beat(self) -> None:
        self._announce(self._own.model_dump_json().encode())

    def _elect(self) -> None:
        own = self._own
        self.all = [each.answerer for each in self._heard.values()]
        earlier = [e for e in self.all if e.is_earlier_than(own) and e.shares_a_table_with(own)]
        if earlier != self.earlier:
            self.earlier = earlier
            self.changed.set()
