"""`train` on the files that users bring, beside a plain one and beside pandas."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet

from benchmarks.harness import BINS, Bench, Figures, launcher, ratio, readings, transitions
from stream_q.core.settings import FIELDS

PANDAS = """
import sys, numpy, pandas
q, log = numpy.zeros((100, 4)).tolist(), pandas.read_csv(sys.argv[1])
if "x" in log:
    edges = numpy.linspace(0, 1, 11)[1:-1]
    for state, x, y in (("state", "x", "y"), ("next_state", "next_x", "next_y")):
        log[state] = 10 * numpy.digitize(log[x], edges) + numpy.digitize(log[y], edges)
log = log[["state", "action", "reward", "next_state", "done"]]
for s, a, r, n, done in log.itertuples(index=False):
    q[s][a] += 0.1 * (r + (0 if done else 0.9 * max(q[n])) - q[s][a])
"""
FIVE, SPREAD = FIELDS[:5], ("x", "y", "action", "reward", "next_x", "next_y", "done")
REPEATS = 10  # of the rows that are made


def _csv(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    lines = "".join(f"{','.join(map(str, row))}\n" for row in rows)
    path.write_text(f"{','.join(names)}\n{lines * REPEATS}")
    return path


def _of_readings(path: Path, count: int) -> Path:
    return _csv(path, SPREAD, ((*s, a, r, *n, d) for s, a, r, n, d in readings(count // REPEATS)))


def _timed(bench: Bench, rows: int, *command: object, keep: bool = False) -> Figures:
    """A whole process, from its start to its end."""
    if not keep:
        shutil.rmtree(bench.data, ignore_errors=True)
    started = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    return {"per second": rows / (time.perf_counter() - started)}


def beside_pandas(bench: Bench, count: int = 3_000_000) -> None:
    plain = _csv(bench.folder / "plain.csv", FIVE, transitions(count // REPEATS))
    timed = partial(_timed, bench, count)
    for log, options in ((plain, ()), (_of_readings(bench.folder / "readings.csv", count), BINS)):
        train = "train", log, "--data", bench.data, *options
        runs = {
            f"`train {log.name}`": partial(timed, *launcher(), *train),
            f"`train {log.name}`, with `fast`": partial(timed, *launcher(fast=True), *train),
            "pandas and a loop": partial(timed, sys.executable, "-c", PANDAS, log),
        }
        samples = bench.compare(runs)
        for name in list(runs)[:2]:
            ratio(samples, name, "pandas and a loop")


def forms(bench: Bench, count: int = 1_000_000) -> None:
    rows, folder = transitions(count // REPEATS), bench.folder
    named = [(f"room {s}", a, r, f"room {n}", d) for s, a, r, n, d in rows]
    steps = [(number // 50, number % 50, *row[:3]) for number, row in enumerate(rows * REPEATS)]
    (folder / "steps.csv").write_text(
        "".join(f"{','.join(map(str, row))}\n" for row in [("episode", "step", *FIVE[:3]), *steps])
    )
    lines = "".join(f"{json.dumps(dict(zip(FIVE, row, strict=True)))}\n" for row in rows)
    (folder / "log.jsonl").write_text(lines * REPEATS)
    columns = {name: np.tile([row[i] for row in rows], REPEATS) for i, name in enumerate(FIVE)}
    parquet.write_table(pyarrow.table(columns), folder / "log.parquet")
    np.savez(folder / "log.npz", **columns)
    logs = {
        "plain CSV": [_csv(folder / "plain.csv", FIVE, rows)],
        "text labels": [_csv(folder / "named.csv", FIVE, named)],
        "no next state": [folder / "steps.csv"],
        "JSON Lines": [folder / "log.jsonl"],
        "Parquet": [folder / "log.parquet"],
        "npz": [folder / "log.npz"],
        "readings with bins": [_of_readings(folder / "readings.csv", count), *BINS],
    }
    timed, data = partial(_timed, bench, count, *launcher()), ("--data", bench.data)
    runs = {name: partial(timed, "train", *log, *data) for name, log in logs.items()}
    finer = "--into", "finer", "--bin", "x=0..1/20", "--bin", "y=0..1/20"
    runs["`retrain --bin`"] = partial(timed, "retrain", *finer, *data, keep=True)
    samples = bench.compare(runs)
    for name in list(runs)[1:]:
        ratio(samples, name, "plain CSV")
