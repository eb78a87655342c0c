"""Interleaved rounds, their report, and running a learner on a backlog."""

import os
import re
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stream_q import query
from stream_q.store import database, journal
from tests.support.processes import ROOT, TUNED, Mosquitto, Process
from tests.support.wire import TOPIC, send

Figures = dict[str, float]
Samples = dict[str, dict[str, list[float]]]
Rows = list[Any]
BINS = ("--bin", "x=0..1/10", "--bin", "y=0..1/10")


def launcher(fast: bool = False, root: Path = ROOT) -> list[str]:
    return [sys.executable, str(root / "benchmarks/launch.py"), "fast" if fast else "default"]


def transitions(count: int, states: int = 100, seed: int = 0) -> Rows:
    rng = np.random.default_rng(seed)
    columns = (
        rng.integers(states, size=count),
        rng.integers(4, size=count),
        rng.integers(-100, 100, size=count) / 10,
        rng.integers(states, size=count),
        (rng.random(count) < 0.05).astype(int),
    )
    return list(zip(*(column.tolist() for column in columns), strict=True))


def readings(count: int) -> Rows:
    """As `transitions`, with readings that `BINS` makes a hundred states of."""
    both = np.random.default_rng(1).random((count, 2, 2)).round(3).tolist()
    pairs = zip(transitions(count), both, strict=True)
    return [(state, a, r, following, d) for (_, a, r, _, d), (state, following) in pairs]


def in_batches(rows: Rows, size: int = 1000) -> Rows:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def peak_megabytes(pid: int | str) -> float:
    line = next(x for x in Path(f"/proc/{pid}/status").read_text().splitlines() if "VmHWM" in x)
    return int(line.split()[1]) * 1024 / 1e6


def seconds_of(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def cpu_seconds(*pids: int) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in stats) / os.sysconf("SC_CLK_TCK")


def _spread(values: Sequence[float]) -> str:
    def text(value: float) -> str:
        return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    if len(set(values)) == 1:
        return f"{values[0]:,}" if isinstance(values[0], int) else text(values[0])
    return f"{text(statistics.median(values))} ({text(min(values))} to {text(max(values))})"


@dataclass
class Bench:
    folder: Path
    rounds: int
    charts: Path | None = None
    mushroom: str | None = None
    rlberry: str | None = None
    sb3: str | None = None
    year: Path | None = None  # of real prices and weather
    root: Path = ROOT  # of the stream-q that is measured

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def compare(
        self, runs: Mapping[str, Callable[[], Figures]], rounds: int | None = None
    ) -> Samples:
        """Run each in turn, round after round, and print each figure's median and range."""
        samples: Samples = {name: defaultdict(list) for name in runs}
        for _ in range(rounds or self.rounds):
            for name, run in runs.items():
                for figure, value in run().items():
                    samples[name][figure].append(value)
        heads = list(dict.fromkeys(figure for found in samples.values() for figure in found))
        print(f"| | {' | '.join(heads)} |\n|---|{'---|' * len(heads)}")
        for name, found in samples.items():
            cells = (_spread(found[head]) if head in found else "" for head in heads)
            print(f"| {name} | {' | '.join(cells)} |")
        print(flush=True)
        return samples

    @contextmanager
    def learner(self, broker: Mosquitto, *options: object, fast: bool = False) -> Iterator[Process]:
        command = [*launcher(fast, self.root), "serve", "--data", self.data, "--broker", broker.url]
        log, env = self.folder / "learner.log", {"PYTHONPATH": str(self.root)}
        with Process([*command, "--actions", 4, *options], log, env) as process:
            yield process.expect("ready")

    @contextmanager
    def broker(self, config: str = TUNED, *, keep: bool = False) -> Iterator[Mosquitto]:
        """A new broker, and unless we `keep` it, an empty data folder."""
        if not keep:
            shutil.rmtree(self.data, ignore_errors=True)
        with Mosquitto(self.folder, config) as broker:
            yield broker

    def drain(
        self,
        payloads: Iterable[Any],
        count: int,
        *options: object,
        topic: str | Callable[[int], str] = TOPIC,
        fast: bool = False,
        last: Any = (0, 0, 0, 0, 0),
    ) -> Figures:
        """Time a learner from before it connects to its last journal entry. It is then killed.

        `last` is a valid transition, whose arrival in a table of its own marks the end.
        """
        with self.broker() as broker:
            with self.learner(broker, *options) as first:
                first.stop()
            send(broker.port, payloads, topic)
            send(broker.port, [last], "stream-q/last/transitions")
            filled = cpu_seconds(broker.popen.pid)
            with self.learner(broker, *options, fast=fast) as learner:
                deadline = time.monotonic() + 600
                while not (seconds := self._seconds()):
                    assert time.monotonic() < deadline, learner.log
                    time.sleep(0.2)
                turns = re.findall(r"tended (\S+) (\S+)\n", learner.log)
                ended = query.moment(self.data, "last").time
                tending = sum(float(took) for at, took in turns if float(at) <= ended)
                return {
                    "per second": count / seconds,
                    "broker's core, %": 100 * (cpu_seconds(broker.popen.pid) - filled) / seconds,
                    "peak MB": peak_megabytes(learner.popen.pid),
                    "upkeep, % of the time": 100 * tending / seconds,
                }

    def _seconds(self) -> float | None:
        with database.reading(self.data) as db:
            if not db.find("last"):
                return None
            return float(journal.head(db.table("last")).time - db.get("started"))


def ratio(samples: Samples, ours: str, theirs: str, figure: str = "per second") -> None:
    """Print the ratio of two runs, taken within each round."""
    pairs = zip(samples[ours][figure], samples[theirs][figure], strict=True)
    print(f"- {figure}, {ours} / {theirs}: {_spread([a / b for a, b in pairs])}", flush=True)
