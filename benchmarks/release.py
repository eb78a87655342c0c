"""This stream-q beside the released one, each on folders that it wrote itself."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import latency
from benchmarks.harness import Bench, Figures, in_batches, ratio, transitions
from stream_q import query
from tests.support.release import FORMAT_2, Release
from tests.support.wire import encoded


def beside(bench: Bench) -> None:
    released = Release(bench.folder / "old", FORMAT_2)
    benches = {"this": bench, FORMAT_2: replace(bench, root=released.folder)}
    singles = list(map(encoded, transitions(200_000)))
    batches = list(map(encoded, in_batches(transitions(1_000_000)))) * 3
    wide = list(map(encoded, in_batches(transitions(3_000_000, 300_000))))
    works: dict[str, Callable[[Bench], Figures]] = {
        "single messages": lambda each: _rate(each, singles, len(singles)),
        "batches": lambda each: _rate(each, batches, 3_000_000),
        "publish to receipt": latency.to_receipt,
        "observe to action": latency.to_action,
        "200 devices": latency.device_steps,
        "after a kill, with 3 M transitions over 300,000 states": partial(_afterwards, wide),
    }
    for title, work in works.items():
        print(f"{title}\n")
        samples = bench.compare({name: partial(work, each) for name, each in benches.items()})
        for figure in samples["this"]:
            ratio(samples, "this", FORMAT_2, figure)
        print()


def _rate(bench: Bench, payloads: list[bytes], count: int) -> Figures:
    return {"per second": bench.drain(payloads, count)["per second"]}


def _afterwards(payloads: list[bytes], bench: Bench) -> Figures:
    def command(*arguments: object) -> float:
        line = [sys.executable, "-m", "stream_q", *map(str, arguments), "--data", str(bench.data)]
        started, env = time.perf_counter(), os.environ | {"PYTHONPATH": str(bench.root)}
        subprocess.run(line, stdout=subprocess.DEVNULL, check=True, cwd=bench.root, env=env)
        return time.perf_counter() - started

    bench.drain(payloads, 3_000_000)
    assert query.moment(bench.data).applied == 3_000_000
    figures = {
        "`--at`, s": command("best", 0, "--at", 2_000_001),
        "`history`, s": command("history", 0),
    }
    with bench.broker(keep=True) as broker:
        started = time.perf_counter()
        with bench.learner(broker):
            return figures | {"restart, s": time.perf_counter() - started}
