"""Each command with each method, on a small log, a usual one, and one ten times that."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench
from tests.support.processes import STREAM_Q, environment

SIZES = (2_000, 300_000, 3_000_000)
BINS = ("--bin", "x=-3..3/60", "--bin", "speed=-2..2/40")
METHODS = {"q-learning": BINS, "plan": BINS, "model": ()}
QUERIES = {
    "status": (),
    "best": ("0.5,0.1",),
    "history": ("0.5,0.1",),
    "diff": ("1000",),
    "export": (),
    "evaluate": (),
    "verify": (),
}
# In a small process, as a child's peak starts at its parent's size.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(f"{time.perf_counter() - began:.1f} ({peak:.0f})")
"""


def _write_log(path: Path, rows: int) -> None:
    """A weight on a spring, pushed at random in episodes of 50 steps."""
    rng, steps = np.random.default_rng(rows), []
    x, speed = rng.normal(size=(2, rows // 50))
    for step in range(50):
        action = rng.integers(3, size=len(x))
        new_speed = 0.95 * speed - 0.1 * np.sin(x) + 0.1 * (action - 1)
        new_x, is_last = x + 0.2 * new_speed, np.full(len(x), step == 49)
        steps.append(np.column_stack((x, speed, action, -abs(new_x), new_x, new_speed, is_last)))
        x, speed = new_x, new_speed
    header = "x,speed,action,reward,next_x,next_speed,truncated"
    np.savetxt(path, np.stack(steps, 1).reshape(rows, -1), "%.4g", ",", header=header, comments="")


def _cost(*arguments: object) -> str:
    command = [sys.executable, "-c", _MEASURE, *STREAM_Q, *map(str, arguments)]
    return subprocess.check_output(command, env=environment(), text=True).strip()


def every_method(bench: Bench) -> None:
    print(f"| Seconds (peak MB) | Rows | train | {' | '.join(QUERIES)} |")
    print(f"|---|---|---|{'---|' * len(QUERIES)}")
    for rows in SIZES:
        _write_log(bench.folder / f"{rows}.csv", rows)
    for method, options in METHODS.items():
        for rows in SIZES:
            where = "--data", bench.folder / f"{method}{rows}"
            log = bench.folder / f"{rows}.csv"
            cells = [_cost("train", log, "--method", method, *options, *where)]
            cells += [_cost(name, *more, *where) for name, more in QUERIES.items()]
            print(f"| `{method}` | {rows:,} | {' | '.join(cells)} |", flush=True)
