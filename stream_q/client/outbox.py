"""Numbered transitions that wait for their receipt, and what to send next. No I/O."""

import secrets
from collections import deque
from itertools import islice
from typing import Any

from pydantic_core import to_json

from stream_q.formats.models import Receipt

MESSAGE_BYTES = 200_000
_MESSAGE_ROWS = 2_000
_MOST_ROWS = 50_000
_MOST_BYTES = 8 * 2**20
# Well below the 1,000 that a stock Mosquitto queues, as other publishers share that queue.
_MESSAGES_IN_FLIGHT = 16


def new_source() -> str:
    return f"run-{secrets.token_hex(8)}"


class Outbox:
    """Go-back-N: after a gap or a silence, everything unconfirmed is sent again, in order.

    `recorded` and `confirmed` count from this outbox's start, whatever the source's numbers are.
    """

    def __init__(self, source: str | None) -> None:
        self.source = source or new_source()
        self.recorded = self.confirmed = self.rejected = 0
        self.first: int | None = None if source else 0  # our first number; a named source asks
        self._rows: deque[bytes] = deque()
        self._bytes = 0
        self._in_flight: deque[int] = deque()  # where each unconfirmed message ends
        self._probing = source is not None
        self._question = secrets.token_hex(8)
        self._rewound_at: int | None = None
        self._rejected_before = 0

    @property
    def full(self) -> bool:
        return len(self._rows) >= _MOST_ROWS or self._bytes >= _MOST_BYTES

    @property
    def waiting(self) -> bool:
        """Whether a receipt is due."""
        return bool(self._in_flight)

    def add(self, row: bytes) -> None:
        self._rows.append(row)
        self._bytes += len(row)
        self.recorded += 1

    def next_message(self, extras: dict[str, Any]) -> bytes | None:
        """The next message to publish, if there is one and room for it."""
        sent = self._in_flight[-1] if self._in_flight else self.confirmed
        room = len(self._in_flight) < (1 if self._probing else _MESSAGES_IN_FLIGHT)
        if not room or (sent == self.recorded and self.first is not None):
            return None
        rows: list[bytes] = []
        if self.first is not None:
            size, start = 0, sent - self.confirmed
            for row in islice(self._rows, start, start + _MESSAGE_ROWS):
                size += len(row) + 1
                if rows and size > MESSAGE_BYTES:
                    break
                rows.append(row)
        self._in_flight.append(sent + len(rows))
        head = {"source": self.source, "seq": (self.first or 0) + sent, "ordered": True} | extras
        if self.first is None:
            head["id"] = self._question
        return b'%s,"transitions":[%s]}' % (to_json(head)[:-1], b",".join(rows))

    def rewind(self) -> None:
        """Start again with one message, so that an absent learner's queue is not flooded."""
        self._in_flight.clear()
        self._probing = True

    def hear(self, receipt: Receipt) -> bool:
        """Take a receipt. Returns whether it was progress."""
        if self.first is None:
            if receipt.id != self._question:
                return False  # for what an earlier run left in the broker's queue
            self.first, self._rejected_before = receipt.next, -receipt.rejected
        upto = receipt.next - self.first
        if upto < self.confirmed and receipt.gap:
            # The learner has forgotten us, and asks for what we no longer have.
            self.source, self.first = new_source(), -self.confirmed
            self._rejected_before = self.rejected
            self.rewind()
            return False
        if not self.confirmed <= upto <= self.recorded:
            return False
        progress = upto > self.confirmed or bool(self._in_flight and self._in_flight[0] <= upto)
        for _ in range(upto - self.confirmed):
            self._bytes -= len(self._rows.popleft())
        self.confirmed, self.rejected = upto, self._rejected_before + receipt.rejected
        while self._in_flight and self._in_flight[0] <= upto:
            self._in_flight.popleft()
        self._probing = self._probing and not progress
        if receipt.gap and self._rewound_at != upto:  # each held message reports the same gap
            self._rewound_at = upto
            self.rewind()
        return progress
