"""Each method through each interface, on a small log, a usual one, and one ten times that."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas

import stream_q
from benchmarks import greenhouse
from benchmarks.harness import Bench, in_batches, peak_megabytes, seconds_of
from benchmarks.latency import series
from stream_q import query
from stream_q.query.export import export
from tests.support.processes import STREAM_Q, Process, environment, run
from tests.support.wire import encoded

SIZES = (2_000, 300_000, 3_000_000)
METHODS = ("q-learning", "plan", "model")
READING = "22.5,0.6,sunny"
QUERIES = {
    "status": (),
    "best": (READING,),
    "history": (READING,),
    "diff": ("1000",),
    "export": (),
    "evaluate": (),
    "verify": (),
}
ROUTES = ("status", "best", "states", "bins", "curves", "history", "evaluate")
_CALLS = 1000
# In a small process, as a child's peak starts at its parent's size.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(f"{time.perf_counter() - began:.1f} ({peak:.0f})")
"""

Cells = dict[str, str]


class Case(NamedTuple):
    method: str
    rows: int
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / f"{self.rows}.csv"

    @property
    def data(self) -> Path:
        return self.folder / f"{self.method}{self.rows}"

    @property
    def options(self) -> list[str]:
        bins = () if self.method == "model" else greenhouse.FLAGS
        return ["--method", self.method, "--actions", ",".join(greenhouse.ACTIONS), *bins]

    def train(self) -> None:
        run("train", self.log, *self.options, "--data", self.data)


def _cases(bench: Bench) -> Iterator[Case]:
    for rows in SIZES:
        greenhouse.log(rows).to_csv(bench.folder / f"{rows}.csv", index=False)
    return (Case(method, rows, bench.folder) for method, rows in product(METHODS, SIZES))


def _report(bench: Bench, measure: Callable[[Case], Cells]) -> None:
    for number, case in enumerate(_cases(bench)):
        cells = measure(case)
        if not number:
            print(f"| Method | Rows | {' | '.join(cells)} |\n|---|---|{'---|' * len(cells)}")
        print(f"| `{case.method}` | {case.rows:,} | {' | '.join(cells.values())} |", flush=True)


def command_line(bench: Bench) -> None:
    def cost(*arguments: object) -> str:
        command = [sys.executable, "-c", _MEASURE, *STREAM_Q, *map(str, arguments)]
        return subprocess.check_output(command, env=environment(), text=True).strip()

    def measure(case: Case) -> Cells:
        where = "--data", case.data
        cells = {"train": cost("train", case.log, *case.options, *where)}
        return cells | {name: cost(name, *more, *where) for name, more in QUERIES.items()}

    print("Seconds (peak MB)\n")
    _report(bench, measure)


def mqtt(bench: Bench) -> None:
    """A backlog in batches of 1,000. Then the learner restarts on that table, and is asked."""

    def measure(case: Case) -> Cells:
        rows = greenhouse.transitions(pandas.read_csv(case.log))
        drained = bench.drain(
            map(encoded, in_batches(rows)), case.rows, *case.options, last=rows[0]
        )
        bodies: dict[str, Callable[[int], object]] = {
            "act": lambda n: {"state": rows[n][0]},
            "observe": lambda n: {"state": rows[n][0], "reward": rows[n - 1][2], "step": n},
        }
        with bench.broker(keep=True) as broker:
            began = time.perf_counter()
            with bench.learner(broker, *case.options) as learner:
                cells = {
                    "Backlog, s": f"{case.rows / drained['per second']:.2f}",
                    "Restart, s": f"{time.perf_counter() - began:.1f}",
                }
                for kind, body in bodies.items():
                    topics = f"stream-q/default/{kind}/a", "stream-q/default/action/a"
                    found = asyncio.run(series(broker.port, *topics, body))
                    cells[f"`{kind}`, ms"] = f"{found['p50, ms']:.2f} ({found['p99, ms']:.1f})"
                peak = max(drained["peak MB"], peak_megabytes(learner.popen.pid))
        return cells | {"Peak MB": f"{peak:.0f}"}

    print("Replies are p50 (p99)\n")
    _report(bench, measure)


def http(bench: Bench) -> None:
    """Each route's first answer, from a new dashboard."""

    def get(url: str) -> None:
        with urlopen(url) as reply:
            json.load(reply)

    def measure(case: Case) -> Cells:
        case.train()
        command = [*STREAM_Q, "dashboard", "--port", 0, "--data", case.data]
        with Process(command, bench.folder / "dashboard.log") as server:
            (root,) = re.findall(r"http://\S+/", server.expect("http://").log)
            get(f"{root}api/tables")
            cells = {}
            for route in ROUTES:
                asked = urlencode({"state": READING} if route in ("best", "history") else {})
                cells[route] = f"{seconds_of(partial(get, f'{root}api/{route}?{asked}')):.2f}"
            return cells | {"Peak MB": f"{peak_megabytes(server.popen.pid):.0f}"}

    print("Seconds\n")
    _report(bench, measure)


def python(bench: Bench) -> None:
    def measure(case: Case) -> Cells:
        with ProcessPoolExecutor(1, get_context("spawn")) as new_process:
            cells = new_process.submit(_offline_calls, case).result()
        with (
            bench.broker() as broker,
            bench.learner(broker, "--data", case.data, *case.options),
            stream_q.SyncClient(broker.url) as client,
        ):
            rows = greenhouse.transitions(greenhouse.log(_CALLS))
            began = time.perf_counter()
            for state, _, reward, next_state, done in rows:
                client.record(state, client.choose(state), reward, next_state, done)
            step = (time.perf_counter() - began) / _CALLS
        return cells | {"`choose` and `record`, ms": f"{1000 * step:.1f}"}

    _report(bench, measure)


def _offline_calls(case: Case) -> Cells:
    frame, path = pandas.read_csv(case.log), case.folder / "policy.npz"
    settings = {"method": case.method, "actions": greenhouse.ACTIONS}
    if case.method != "model":
        settings["bins"] = greenhouse.BINS
    calls = {
        "`train`": partial(stream_q.train, case.data, frame, **settings),
        "`columns`": lambda: stream_q.open_table(case.data).columns(),
        "`evaluate`": partial(query.evaluate, case.data),
    }
    cells = {f"{name}, s": f"{seconds_of(call):.2f}" for name, call in calls.items()}
    export(case.data, "default", None, path, None)
    policy = stream_q.load_policy(path)
    readings = [row[0] for row in greenhouse.transitions(frame[:_CALLS])]
    asking = {
        "`act`": lambda: [*map(policy.act, readings)],
        "`act_many`": partial(policy.act_many, np.array(readings, object)),
    }
    cells |= {
        f"{name}, µs": f"{seconds_of(ask) / _CALLS * 1e6:.1f}" for name, ask in asking.items()
    }
    return cells | {"Peak MB": f"{peak_megabytes('self'):.0f}"}
