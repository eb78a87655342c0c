"""Requests or readings that wait, each with the time after which it is too late to act on it."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from stream_q.transport.mqtt.messages import Message

REPLY_SECONDS = 2
_MOST_REQUESTS, _MOST_BYTES = 5_000, 4 * 2**20
_TICK = 0.25
_IN_USE_SECONDS = 60


class Waiting(NamedTuple):
    deadline: float
    message: Message

    @property
    def late(self) -> bool:
        return time.monotonic() >= self.deadline


class Inbox:
    def __init__(self) -> None:
        self._waiting: list[Waiting] = []
        self._bytes, self._overflowed = 0, False
        self._arrived, self._has_stood_still = asyncio.Event(), False
        self._tick, self._deaf_until = time.monotonic(), 0.0
        self._in_use_until = 0.0

    @property
    def is_in_use(self) -> bool:
        return time.monotonic() < self._in_use_until

    def put(self, message: Message) -> None:
        # Dropped rather than left unread, as a request would look new when it was read at last.
        if len(self._waiting) >= _MOST_REQUESTS or self._bytes >= _MOST_BYTES:
            self._overflowed = True
            return
        deadline = 0.0 if self._stood_still() else time.monotonic() + REPLY_SECONDS
        self._waiting.append(Waiting(deadline, message))
        self._bytes += len(message.payload)
        self._arrived.set()

    def wake(self) -> None:
        self._arrived.set()

    async def take(self, timeout: float | None = None) -> tuple[list[Waiting], bool]:
        """All that waits, and whether more was dropped."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        self._arrived.clear()
        self._in_use_until = time.monotonic() + _IN_USE_SECONDS
        taken = self._waiting, self._overflowed
        self._waiting, self._bytes, self._overflowed = [], 0, False
        return taken

    async def watch_clock(self) -> NoReturn:
        while True:
            self._tick = time.monotonic()
            await asyncio.sleep(_TICK)
            self._stood_still()

    def has_stood_still(self) -> bool:
        """Whether this process was frozen since this was last asked."""
        self._stood_still()
        found, self._has_stood_still = self._has_stood_still, False
        return found

    def _stood_still(self) -> bool:
        """Whether this process was just frozen, so that what it reads now may be old."""
        now = time.monotonic()
        if now - self._tick > REPLY_SECONDS / 2 or now < self._deaf_until:
            self._has_stood_still = True
            self._deaf_until, self._tick = now + 0.02, now
            return True
        return False
