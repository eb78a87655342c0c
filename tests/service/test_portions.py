"""How a backlog is cut into commits."""

import asyncio

from stream_q.service.portions import Portions
from stream_q.transport.mqtt.messages import Received
from stream_q.wire.pieces import LARGE_BYTES


def backlog(count, tables, payload=b"[]"):
    return [Received(f"t{n % tables}", payload, 1, False, False) for n in range(count)]


class Reads:
    def __init__(self, messages):
        self._left = messages

    async def receive(self):
        if not self._left:
            await asyncio.Future()
        taken, self._left = self._left[:1000], self._left[1000:]
        return taken


async def test_a_backlog_over_many_tables_is_gathered_as_far_as_time_allows():
    portions, messages = Portions(), backlog(100_000, 5000)
    portions.note(messages[:1000], seconds=1 / 32)
    assert await portions.receive(Reads(messages), has_requests=False) == messages[:25_000]
    assert await portions.receive(Reads(messages), has_requests=True) == messages[:3000]
    assert await portions.receive(Reads(messages[:1500]), has_requests=False) == messages[:1500]
    assert len(await portions.receive(Reads(backlog(9000, 3)), has_requests=False)) == 1000


def test_a_large_message_goes_alone_and_the_order_stays():
    messages = backlog(6000, 5000) + backlog(2, 1, b" " * (LARGE_BYTES + 1)) + backlog(6000, 3)
    parts = list(Portions().cut(messages))
    assert list(map(len, parts)) == [2000, 2000, 2000, 1, 1, 6000]
    assert [each for part in parts for each in part] == messages
