"""Recognising messages that a broker sends again because it missed our acknowledgement.

Identical transitions are legitimate, so content alone proves nothing. But a resumed session
starts with its unacknowledged messages, in their old order, under their old packet ids and with
DUP set. So the ones that we already stored come first, and in the order of our own record. There
can be gaps, as the broker leaves out any that have expired.

Packet ids wrap at 65,535, so the record must be shorter than that, and yet cover every
acknowledgement that the broker has not read. `AckWindow` keeps both true.
"""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from operator import attrgetter
from zlib import crc32

from stream_q.core import limits
from stream_q.transport.mqtt.messages import Message

log = logging.getLogger(__name__)

_RESEND_WINDOW = 45_000  # as many as the broker may send before it hears from us
_MARK_EVERY = 5_000
_PATIENCE = 10.0
_BACKLOG_PAUSE = 0.3  # seconds; a restored queue comes at once
_IDS = 65_535
_duplicate = attrgetter("duplicate")


def fingerprints(messages: Sequence[Message]) -> list[int]:
    """Packet id and checksum of each QoS 1 message."""
    return [i << 32 | crc32(m.payload) for m in messages if (i := m.packet_id)]


class Redelivery:
    """Sorts the messages of one connection, given the fingerprints stored before it."""

    def __init__(self, tail: list[int], *, went_back: bool = False) -> None:
        self._places = {fingerprint: place for place, fingerprint in enumerate(tail)}
        self._last = -1  # the place of the latest message that came again
        # A broker that returns from an older save sends its queue of then, without DUP. If its
        # packet ids count up, no new message has one of the record's, so that can be told too.
        steps = [((b >> 32) - (a >> 32)) % _IDS for a, b in pairwise(tail)]
        count_up = all(steps) and sum(steps) < _IDS - 1 and 2 * steps.count(1) > len(steps)
        self._knows_unflagged = went_back and count_up
        self._waiting_since = time.monotonic()

    def begin_waiting(self) -> None:
        self._waiting_since = time.monotonic()

    def end_waiting(self) -> None:
        """What comes after a pause was published anew, under ids that the broker uses again."""
        self._knows_unflagged &= time.monotonic() - self._waiting_since < _BACKLOG_PAUSE

    def split(self, messages: Sequence[Message]) -> tuple[Sequence[Message], Sequence[Message]]:
        """The messages that are new, and those that are already stored."""
        new: list[Message] = []
        again: list[Message] = []
        for index, message in enumerate(messages):
            if not self._places:
                return [*new, *messages[index:]], again
            (again if message.packet_id and self._continues(message) else new).append(message)
        return new, again

    def _continues(self, message: Message) -> bool:
        (fingerprint,) = fingerprints([message])
        place = self._places.get(fingerprint, -1)
        if (message.duplicate or self._knows_unflagged) and place > self._last:
            self._last = place
            return True
        self._places = {}
        return False


class Resends:
    """Drops what a broker sends again on a live connection, when we are slow to acknowledge.

    Here nothing is lost on the way, so a flagged message that we have just had is that message.
    Our acknowledgement of the first answers both.
    """

    def __init__(self) -> None:
        self._batches: deque[list[int]] = deque()
        self._count = 0

    def split(self, messages: Sequence[Message]) -> tuple[Sequence[Message], Sequence[Message]]:
        """The messages that come for the first time on this connection, and the others."""
        first = messages
        again: list[Message] = []
        if any(map(_duplicate, messages)):
            first, known = [], set(chain.from_iterable(self._batches))
            for message in messages:
                prints = fingerprints([message])
                resent = message.duplicate and not known.isdisjoint(prints)
                (again if resent else first).append(message)
                known.update(prints)
        self._batches.append(fingerprints(first))
        self._count += len(self._batches[-1])
        while self._count - len(self._batches[0]) > _RESEND_WINDOW:
            self._count -= len(self._batches.popleft())
        return first, again


class AckWindow:
    """Keeps the acknowledgements that the broker may not have read within the tail.

    Mosquitto before 2.0.13 ignores Receive Maximum, and writes a backlog faster than it reads
    our acknowledgements. Its replies queue behind that backlog, so we send a marker after the
    acknowledgements and hear it on another connection: then it has read them.
    """

    def __init__(self) -> None:
        self._nonce = secrets.token_hex(4).encode()
        self._sent = self._marked = self._read = 0
        self._heard = asyncio.Event()
        self._usable = True

    def hear(self, payload: bytes) -> None:
        nonce, _, count = payload.partition(b" ")
        if nonce == self._nonce and count.isdigit():
            self._read = max(self._read, int(count))
            self._heard.set()

    async def admit(self, count: int, mark: Callable[[bytes], None]) -> None:
        """Wait until `count` more messages may be stored. All before must be acknowledged."""
        if self._sent - self._marked >= _MARK_EVERY:
            self._mark(mark)
        while self._usable and self._sent + count - self._read > limits.DELIVERIES:
            self._heard.clear()
            try:
                async with asyncio.timeout(_PATIENCE):
                    await self._heard.wait()
            except TimeoutError:
                self._mark(mark)
                if not self._read:
                    self._usable = False
                    log.warning(
                        "The broker does not pass this learner's own markers. Let its user read "
                        "and write PREFIX/_learners/#, or a crash under a large backlog may "
                        "double plain messages on Mosquitto before 2.0.13."
                    )
        self._sent += count

    def _mark(self, mark: Callable[[bytes], None]) -> None:
        self._marked = self._sent
        mark(b"%s %d" % (self._nonce, self._sent))
