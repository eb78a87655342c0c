"""How many messages go into one commit. Requests wait for a commit, so it has to be short.

But each table in a commit has a cost of its own. So a backlog that is spread over thousands of
tables is gathered into commits as large as time allows.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from stream_q.service.routing import is_large
from stream_q.transport.mqtt.intake import Intake
from stream_q.transport.mqtt.messages import Message
from stream_q.wire.pieces import LARGE_BYTES

_LEAST, _MOST = 2_000, 40_000  # messages of a spread commit; the broker holds back from 45,000 on
_GATHERED_BYTES = 4 * 2**20
_SECONDS, _SECONDS_WITH_REQUESTS = 0.8, 0.1
_PAUSE = 0.01  # seconds of silence that end a backlog
_GLANCE = 500  # messages
_payload, _topic = attrgetter("payload"), attrgetter("topic")


class Portions:
    def __init__(self) -> None:
        self._per_second = 0.0  # in the last spread commit
        self._size = _LEAST

    async def receive(self, intake: Intake, *, has_requests: bool) -> Sequence[Message]:
        seconds = _SECONDS_WITH_REQUESTS if has_requests else _SECONDS
        self._size = min(max(int(seconds * self._per_second), _LEAST), _MOST)
        gathered = list(latest := await intake.receive())
        size = 0
        with suppress(TimeoutError):
            while len(gathered) + len(latest) <= self._size and _is_spread(gathered):
                if (size := size + sum(map(len, map(_payload, latest)))) > _GATHERED_BYTES:
                    break
                async with asyncio.timeout(_PAUSE):
                    gathered += (latest := await intake.receive())
        return gathered

    def cut(self, messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
        """A large message goes alone."""
        runs = [(False, messages)]
        if max(map(len, map(_payload, messages))) > LARGE_BYTES:
            runs = [(large, list(run)) for large, run in groupby(messages, is_large)]
        for large, run in runs:
            parts = len(run) if large else round(len(run) / self._size) if _is_spread(run) else 1
            size = -(-len(run) // max(parts, 1))
            yield from (run[at : at + size] for at in range(0, len(run), size))

    def note(self, portion: Sequence[Message], seconds: float) -> None:
        if _is_spread(portion):
            self._per_second = len(portion) / seconds


def _is_spread(messages: Sequence[Message]) -> bool:
    return len(set(map(_topic, messages[-_GLANCE:]))) > _GLANCE // 2
