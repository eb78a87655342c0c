"""What grows with the journal, the states and the tables, and what does not."""

import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial

from benchmarks.harness import (
    Bench,
    Figures,
    in_batches,
    launcher,
    peak_megabytes,
    ratio,
    transitions,
)
from stream_q import open_table, query
from tests.support.processes import STREAM_Q, Process
from tests.support.reference import as_dict, fold
from tests.support.wire import encoded


def _command(*arguments: object) -> Figures:
    """Run stream-q from a cold start."""
    started = time.perf_counter()
    subprocess.run([*STREAM_Q, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return {"seconds": time.perf_counter() - started}


def length(bench: Bench) -> None:
    """One table after 1 and 10 million transitions. The restart follows a kill."""
    rows = transitions(1_000_000)
    payloads = list(map(encoded, in_batches(rows)))
    expected = {times: fold(rows * times, range(4)) for times in (1, 10)}

    def run(times: int) -> Figures:
        count = times * len(rows)
        figures = bench.drain(payloads * times, count)
        assert as_dict(open_table(bench.data)) == expected[times]
        with bench.broker(keep=True) as broker:
            started = time.perf_counter()
            with bench.learner(broker) as learner:
                figures["restart, s"] = time.perf_counter() - started
                learner.stop()
        return figures | {"bytes per transition": query.status(bench.data)["size_bytes"] / count}

    samples = bench.compare({"1 M": partial(run, 1), "10 M": partial(run, 10)})
    for figure in ("per second", "peak MB", "restart, s"):
        ratio(samples, "10 M", "1 M", figure)


def width(bench: Bench) -> None:
    """Many states and many tables, in batches of 1,000 and in single messages."""

    def runner(states: int, tables: int, count: int, size: int) -> partial[Figures]:
        rows = transitions(count, states)
        messages = in_batches(rows, size) if size > 1 else rows
        mine = [
            row for message in messages[::tables] for row in (message if size > 1 else [message])
        ]
        return partial(run, list(map(encoded, messages)), count, tables, fold(mine, range(4)))

    def run(payloads: list[bytes], count: int, tables: int, expected: object) -> Figures:
        figures = bench.drain(
            payloads, count, topic=lambda i: f"stream-q/t{i % tables}/transitions"
        )
        assert as_dict(open_table(bench.data, "t0")) == expected
        return figures

    samples = bench.compare(
        {
            "100 states": runner(100, 1, 10_000_000, 1000),
            "1 M states": runner(1_000_000, 1, 10_000_000, 1000),
            "10,000 tables": runner(100, 10_000, 10_000_000, 1000),
            "1 table, single messages": runner(100, 1, 2_000_000, 1),
            "100 tables, single messages": runner(100, 100, 2_000_000, 1),
            "10,000 tables, single messages": runner(100, 10_000, 2_000_000, 1),
        }
    )
    ratio(samples, "1 M states", "100 states")
    ratio(samples, "10,000 tables", "100 states")
    for tables in ("100", "10,000"):
        ratio(samples, f"{tables} tables, single messages", "1 table, single messages")


def queries(bench: Bench) -> None:
    """Whole commands on a million states with 10 million transitions, after a kill."""
    small = bench.folder / "small"
    bench.drain([transitions(1000)], 1000)
    shutil.copytree(bench.data, small)
    bench.drain(in_batches(transitions(10_000_000, 1_000_000)), 10_000_000)
    kept = [snapshot["applied"] for snapshot in query.snapshots(bench.data)["snapshots"]]
    gap, end = max((b - a, b) for a, b in zip([0, *kept], [*kept, 10_000_001], strict=True))
    print(f"Snapshots at {kept}.\n")
    large = ("--data", bench.data)
    bench.compare(
        {
            "`best` on a small table": partial(_command, "best", 0, "--data", small),
            "`best`": partial(_command, "best", 0, *large),
            "`status`": partial(_command, "status", *large),
            "`best --at` a snapshot": partial(_command, "best", 0, "--at", kept[-1], *large),
            f"`best --at` {gap - 1:,} past one": partial(
                _command, "best", 0, "--at", end - 1, *large
            ),
            "`history`": partial(_command, "history", 0, *large),
        },
        rounds=3 * bench.rounds,
    )


def memory(bench: Bench) -> None:
    """A backlog of 2 M single messages, and `train` on 1 and 10 million rows."""
    rows = transitions(1_000_000)
    text = "".join(f"{','.join(map(str, row))}\n" for row in rows)

    def backlog(protocol: str) -> Figures:
        figures = bench.drain(rows, len(rows), "--protocol", protocol)
        assert as_dict(open_table(bench.data)) == fold(rows, range(4))
        return figures

    def train(times: int) -> Figures:
        shutil.rmtree(bench.data, ignore_errors=True)
        (bench.folder / "log.csv").write_text(text * times)
        command = [*launcher(), "train", bench.folder / "log.csv", "--data", bench.data]
        started, peak = time.perf_counter(), 0.0
        with Process(command, bench.folder / "train.log") as process:
            while process.popen.poll() is None:
                with suppress(StopIteration):  # it has just ended
                    peak = peak_megabytes(process.popen.pid)
                time.sleep(0.02)
        seconds = time.perf_counter() - started
        assert as_dict(open_table(bench.data)) == fold(rows * times, range(4))
        return {"per second": times * len(rows) / seconds, "peak MB": peak}

    runs = {
        f"backlog of 1 M, MQTT {protocol}": partial(backlog, protocol)
        for protocol in ("5", "3.1.1")
    }
    bench.compare(runs | {f"`train`, {n} M rows": partial(train, n) for n in (1, 10)}, rounds=1)
