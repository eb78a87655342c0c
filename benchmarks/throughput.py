"""Rates beside the peers. Every table is checked against an independent fold."""

import json
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import mqtt5
import numpy as np

from benchmarks.harness import (
    BINS,
    Bench,
    Figures,
    Rows,
    Samples,
    cpu_seconds,
    in_batches,
    ratio,
    readings,
    transitions,
)
from stream_q import open_table
from stream_q.core.settings import FIELDS
from stream_q.transport.mqtt.session import RECEIVE_MAXIMUM
from tests.support.processes import Process
from tests.support.reference import as_dict, fold
from tests.support.wire import TOPIC, encoded, send

PEERS = Path(__file__).with_name("peers.py")
OURS, FAST, LOOP = "stream_q", "stream_q with fast", "NumPy loop"


def _matrix(rows: Rows) -> list[list[float]]:
    q = fold(rows, range(4))
    return [list(q[state].values()) for state in range(100)]


def _ours(
    bench: Bench, payloads: Rows, count: int, expected: object, *options: str, fast: bool = False
) -> Figures:
    state = [0, 0] if BINS[0] in options else 0
    figures = bench.drain(payloads, count, *options, fast=fast, last=(state, 0, 0, state, 0))
    assert as_dict(open_table(bench.data)) == expected
    return figures


def drain(bench: Bench) -> None:
    """A backlog of single QoS 1 messages."""
    rows = transitions(200_000)
    payloads, expected, matrix = list(map(encoded, rows)), fold(rows, range(4)), _matrix(rows)

    def peer(name: str) -> Figures:
        with bench.broker() as broker:
            session = f"mosquitto_sub -p {broker.port} -c -i peer -q 1 -t {TOPIC}".split()
            subprocess.run([*session, "-E"], check=True)
            send(broker.port, payloads)
            if name == "mosquitto_sub":
                started = time.perf_counter()
                subprocess.run(
                    [*session, "-C", str(len(rows))], stdout=subprocess.DEVNULL, check=True
                )
                return {"per second": len(rows) / (time.perf_counter() - started)}
            command = [sys.executable, str(PEERS), name, str(broker.port), str(len(rows))]
            seconds, q = json.loads(subprocess.check_output(command, timeout=120))
            assert q == matrix, name
            return {"per second": len(rows) / seconds}

    def faststream(count: int = 50_000) -> Figures:
        with bench.broker() as broker:
            command = [sys.executable, PEERS, "faststream", broker.port, count]
            with Process(command, bench.folder / "peer.log") as process:
                process.expect("ready").popen.send_signal(signal.SIGSTOP)
                send(broker.port, payloads[:count])
                process.popen.send_signal(signal.SIGCONT)
                process.popen.wait(60)
                seconds, q = json.loads(process.log.splitlines()[-1])
        assert q == _matrix(rows[:count])
        return {"per second": count / seconds}

    peers = {name: partial(peer, name) for name in ("mosquitto_sub", "gmqtt", "paho", "aiomqtt")}
    peers["FastStream"] = partial(faststream)
    ours = partial(_ours, bench, payloads, len(rows), expected)
    samples = bench.compare(
        {OURS: ours, "stream_q on MQTT 3.1.1": partial(ours, "--protocol", "3.1.1")} | peers
    )
    for name in peers:
        ratio(samples, OURS, name)
    if bench.charts:
        _draw(samples, bench.charts / "drain.png")


def bound(bench: Bench) -> None:
    """The same backlog, beside a reader that does nothing but acknowledge."""
    rows = transitions(200_000)
    payloads = list(map(encoded, rows))

    def idle_reader() -> Figures:
        with bench.broker() as broker:
            session = f"mosquitto_sub -p {broker.port} -V 5 -c -i peer -q 1 -t {TOPIC} -E"
            subprocess.run(session.split(), check=True)
            send(broker.port, payloads)
            started, filled = time.perf_counter(), cpu_seconds(broker.popen.pid)
            _acknowledge_all(broker.port, len(rows))
            seconds, used = time.perf_counter() - started, cpu_seconds(broker.popen.pid) - filled
        return {"per second": len(rows) / seconds, "broker's core, %": 100 * used / seconds}

    ours = partial(_ours, bench, payloads, len(rows), fold(rows, range(4)))
    ratio(bench.compare({OURS: ours, "idle reader": idle_reader}), OURS, "idle reader")


def _acknowledge_all(port: int, count: int) -> None:
    """It returns when the broker has read every acknowledgement."""
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link:
        link.sendall(mqtt5.ConnectPacket("peer", receive_max=RECEIVE_MAXIMUM).write())
        rest = b""
        while True:
            view, answers = memoryview(rest + link.recv(2**18)), []
            with suppress(IndexError):
                while True:
                    packet, size = mqtt5.read(view)
                    view = view[size:]
                    if isinstance(packet, mqtt5.PingRespPacket):
                        return
                    if isinstance(packet, mqtt5.PublishPacket):
                        answers.append(mqtt5.PubAckPacket(packet.packet_id).write())
            count, rest = count - len(answers), bytes(view)
            link.sendall(b"".join(answers) + (b"" if count else mqtt5.PingReqPacket().write()))


def _draw(samples: Samples, path: Path) -> None:
    from matplotlib.figure import Figure

    rates = sorted(
        (statistics.median(s["per second"]), s["per second"], n) for n, s in samples.items()
    )
    figure = Figure((8, 3), dpi=110, layout="constrained")
    axes = figure.subplots()
    for middle, values, name in rates:
        spread = [[middle - min(values)], [max(values) - middle]]
        bar = axes.barh(name, middle, xerr=spread, color="#1f6fb2" if OURS in name else "#aab4be")
        axes.bar_label(bar, [f"{middle / 1000:.3g} k"], padding=4)
    axes.set(xlabel="single QoS 1 messages per second (median and range)", xticks=[])
    axes.set_title("Draining a backlog. Blue: on disk before it is acknowledged", size=11)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.margins(x=0.1)
    figure.savefig(path)


def _numpy_loop(rows: Rows) -> Figures:
    rows = rows[:500_000]
    q, started = np.zeros((100, 4)), time.perf_counter()
    for state, action, reward, following, done in rows:
        target = reward if done else reward + 0.9 * np.max(q[following])
        q[state, action] += 0.1 * (target - q[state, action])
    seconds = time.perf_counter() - started
    assert q.tolist() == _matrix(rows)
    return {"per second": len(rows) / seconds}


def batches(bench: Bench) -> None:
    """A backlog of JSON batches of 1,000. The time of `fast` includes loading numba."""
    rows = transitions(1_000_000) * 10
    payloads = list(map(encoded, in_batches(rows[:1_000_000]))) * 10
    ours = partial(_ours, bench, payloads, len(rows), fold(rows, range(4)))
    samples = bench.compare(
        {OURS: ours, FAST: partial(ours, fast=True), LOOP: partial(_numpy_loop, rows)}
    )
    ratio(samples, OURS, LOOP)
    ratio(samples, FAST, LOOP)


def forms(bench: Bench) -> None:
    """The other forms of a message, singly and in batches of 1,000."""
    rows, sensed = transitions(1_000_000), readings(1_000_000)
    named = [(f"room {s}", a, r, f"room {n}", d) for s, a, r, n, d in rows]
    objects = [dict(zip(FIELDS, row, strict=False)) for row in rows]
    keys = "obs", "action", "reward", "next_obs", "terminated", "truncated"
    gym = [dict(zip(keys, (*row[:4], bool(row[4]), False), strict=True)) for row in rows]
    state = cache(lambda x, y: f"x={x / 10:g}..{(x + 1) / 10:g},y={y / 10:g}..{(y + 1) / 10:g}")
    binned = [(state(*map(_tenth, s)), a, r, state(*map(_tenth, n)), d) for s, a, r, n, d in sensed]

    def run(meant: Rows, messages: Rows, size: int, *options: str) -> partial[Figures]:
        count, payloads = len(messages) * size, list(map(encoded, messages))
        return partial(_ours, bench, payloads, count, fold(meant[:count], range(4)), *options)

    runs = {}
    for size in (1, 1000):
        cut = (lambda items: items[:200_000]) if size == 1 else in_batches
        parts = enumerate(in_batches(rows[:200_000] if size == 1 else rows, size))
        numbered = [{"source": "a", "seq": i * size, "transitions": m} for i, m in parts]
        runs[f"numbers, {size}"] = run(rows, cut(rows), size)
        runs[f"text labels, {size}"] = run(named, cut(named), size)
        runs[f"objects, {size}"] = run(rows, cut(objects), size)
        runs[f"Gymnasium's objects, {size}"] = run(rows, cut(gym), size)
        runs[f"numbered, {size}"] = run(rows, numbered, size)
        runs[f"readings with bins, {size}"] = run(binned, cut(sensed), size, *BINS)
    lines = [",".join(map(str, row)).encode() for row in rows[:200_000]]
    runs["CSV lines, 1"] = run(rows, lines, 1)
    samples = bench.compare(runs)
    for name in runs:
        if not name.startswith("numbers"):
            ratio(samples, name, f"numbers, {name.rpartition(' ')[2]}")


def _tenth(reading: float) -> int:
    return min(round(1000 * reading) // 100, 9)


def replay(bench: Bench) -> None:
    """Going through a journal of 5 million transitions again."""
    rows = transitions(1_000_000) * 5
    expected, copy = fold(rows, range(4)), bench.folder / "copy"
    _ours(bench, in_batches(rows), len(rows), expected)
    ways = ("recovery", "passes", "retrain")

    def ours(mode: str) -> Figures:
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(bench.data, copy)
        subprocess.run(["sync"], check=True)
        output = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.replays", str(copy), mode]
        )
        assert as_dict(open_table(copy, "again")) == expected
        return dict(json.loads(output))

    def mushroom(python: str) -> Figures:
        (bench.folder / "rows.json").write_text(json.dumps(rows[:100_000]))
        command = [python, str(PEERS), "mushroom", str(bench.folder / "rows.json")]
        seconds, q = json.loads(subprocess.check_output(command).splitlines()[-1])
        assert q == _matrix(rows[:100_000])
        return dict.fromkeys(ways, 100_000 / seconds)

    samples = bench.compare(
        {OURS: partial(ours, "default"), FAST: partial(ours, "fast")}
        | {LOOP: lambda: dict.fromkeys(ways, _numpy_loop(rows)["per second"])}
        | ({"MushroomRL": partial(mushroom, bench.mushroom)} if bench.mushroom else {})
    )
    for name in (OURS, FAST):
        for way in ways:
            ratio(samples, name, LOOP, way)
