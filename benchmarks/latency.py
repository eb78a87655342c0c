"""How long a publisher waits for its receipt, and a device for its action."""

import asyncio
import json
import random
import selectors
import socket
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mqtt5
import numpy as np

from benchmarks.harness import Bench, Figures, cpu_seconds, ratio
from stream_q import open_table
from tests.support.processes import Process, applied
from tests.support.wire import TOPIC, encoded

_STEPS = 40_000


class Device:
    """A minimal MQTT client."""

    async def connect(self, port: int, replies: str) -> None:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._buffer = b""
        self._writer.write(mqtt5.ConnectPacket("", clean_start=True).write())
        wanted = mqtt5.TopicFilter(replies, max_qos=mqtt5.QoS.AT_MOST_ONCE)
        self._writer.write(mqtt5.SubscribePacket(1, [wanted]).write())
        await self._until(mqtt5.SubAckPacket)

    async def _until(self, kind: type) -> Any:
        while True:
            try:
                packet, size = mqtt5.read(memoryview(self._buffer))
            except IndexError:
                data = await self._reader.read(4096)
                assert data, "The broker hung up"
                self._buffer += data
                continue
            self._buffer = self._buffer[size:]
            if isinstance(packet, kind):
                return packet

    async def ask(self, topic: str, body: object) -> tuple[float, Any]:
        packet = mqtt5.PublishPacket(topic, encoded(body), qos=mqtt5.QoS.AT_LEAST_ONCE, packet_id=1)
        started = time.perf_counter()
        self._writer.write(packet.write())
        async with asyncio.timeout(10):
            reply = await self._until(mqtt5.PublishPacket)
        return time.perf_counter() - started, json.loads(reply.payload)

    def close(self) -> None:
        self._writer.close()


def _percentiles(seconds: list[float], shares: Sequence[int] = (50, 99)) -> Figures:
    return {f"p{share}, ms": 1000 * float(np.percentile(seconds, share)) for share in shares}


async def series(port: int, topic: str, replies: str, body: Callable[[int], object]) -> Figures:
    device = Device()
    await device.connect(port, replies)
    seconds = [(await device.ask(topic, body(n)))[0] for n in range(2000)]
    device.close()
    return _percentiles(seconds, (50, 99, 100))


def numbered(n: int) -> object:
    return {"source": "a", "seq": n, "transitions": [[n % 50, 1, 1, (n + 1) % 50, 0]]}


def observed(n: int) -> object:
    return {"state": n % 50, "reward": 1, "step": n}


def _ours(
    bench: Bench, topic: str, replies: str, body: Callable[[int], object], count: int
) -> Figures:
    with bench.broker() as broker, bench.learner(broker):
        figures = asyncio.run(series(broker.port, topic, replies, body))
        assert applied(bench.data) == count
        return figures


def to_receipt(bench: Bench) -> Figures:
    return _ours(bench, TOPIC, "stream-q/default/receipts/a", numbered, 2000)


def to_action(bench: Bench) -> Figures:
    return _ours(bench, "stream-q/default/observe/a", "stream-q/default/action/a", observed, 1999)


def round_trips(bench: Bench) -> None:
    """2,000 requests, one at a time."""

    def echo() -> Figures:
        with bench.broker() as broker:
            command = [sys.executable, "-m", "benchmarks.echo", broker.port, bench.folder / "echo"]
            with Process(command, bench.folder / "echo.log") as process:
                process.expect("ready")
                return asyncio.run(series(broker.port, "ping", "pong", numbered))

    runs = {
        "publish to receipt": partial(to_receipt, bench),
        "observe to action": partial(to_action, bench),
    }
    samples = bench.compare(runs | {"echo with one fsync": echo})
    for name in runs:
        ratio(samples, name, "echo with one fsync", "p50, ms")


class _Member:
    """A device of a crowd. It has a bare socket, so that it takes little from the learner."""

    def __init__(self, port: int, table: str, number: int) -> None:
        self.table, self._topic = table, f"stream-q/{table}/observe/d{number}"
        self._rng, self.step = random.Random(number), -1
        self.link = socket.create_connection(("127.0.0.1", port), timeout=10)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wanted = mqtt5.TopicFilter(f"stream-q/{table}/action/d{number}", max_qos=mqtt5.QoS(0))
        for packet in (
            mqtt5.ConnectPacket("", clean_start=True),
            mqtt5.SubscribePacket(1, [wanted]),
        ):
            self.link.sendall(packet.write())
            self.link.recv(1024)

    def observe(self) -> None:
        self.step, self.state = self.step + 1, self._rng.randrange(10)
        seen = b'{"state":%d,"reward":%r,"step":%d}' % (self.state, self._rng.random(), self.step)
        self.asked = time.perf_counter()
        self.link.sendall(mqtt5.PublishPacket(self._topic, seen).write())

    def action(self) -> int:
        reply: Any = mqtt5.read(memoryview(self.link.recv(1024)))[0]
        return int(json.loads(reply.payload)["action"])


def crowd(port: int, tables: list[str], steps: int) -> tuple[Figures, dict[str, Any]]:
    """A device for each name, which sends its next observation as soon as it has its action."""
    seconds: list[float] = []
    visits = {table: np.zeros((10, 4), int) for table in tables}
    members = [_Member(port, table, number) for number, table in enumerate(tables)]
    started = time.perf_counter()
    with selectors.DefaultSelector() as waiting:
        for member in members:
            waiting.register(member.link, selectors.EVENT_READ, member)
            member.observe()
        while waiting.get_map():
            ready = waiting.select(10)
            assert ready, "A device got no answer"
            for member in (key.data for key, _ in ready):
                action = member.action()
                seconds.append(time.perf_counter() - member.asked)
                if member.step < steps:
                    visits[member.table][member.state, action] += 1
                    member.observe()
                else:
                    waiting.unregister(member.link)
                    member.link.close()
    rate = len(seconds) / (time.perf_counter() - started)
    return {"steps per second": rate} | _percentiles(seconds), visits


def device_steps(bench: Bench, count: int = 200, shared: bool = True) -> Figures:
    tables = ["default" if shared else f"t{number}" for number in range(count)]
    with bench.broker() as broker, bench.learner(broker, "--states", 10) as learner:
        before = cpu_seconds(learner.popen.pid)
        figures, visits = crowd(broker.port, tables, _STEPS // count)
        figures["steps per CPU-second"] = _STEPS / (cpu_seconds(learner.popen.pid) - before)
        for table, expected in visits.items():
            assert (open_table(bench.data, table).visits == expected).all()
        return figures


def devices(bench: Bench) -> None:
    kinds = {"one table": True, "a table each": False}
    bench.compare(
        {
            f"{count} devices, {kind}": partial(device_steps, bench, count, shared)
            for count in (200, 800)
            for kind, shared in kinds.items()
        }
    )
