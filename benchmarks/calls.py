"""The Python calls, on a small table and on one of a million states."""

import subprocess
import sys
from functools import partial
from itertools import count

import numpy as np
import pandas

import stream_q
from benchmarks.harness import Bench, seconds_of
from stream_q.query.export import export

SIZES = {"100 states": (100, 10_000), "a million": (1_000_000, 2_000_000)}
ASKED = 10_000


def _frame(states: int, rows: int) -> pandas.DataFrame:
    rng = np.random.default_rng(0)
    columns = {
        "state": np.arange(rows) % states,
        "action": rng.choice(["up", "down", "left", "right"], rows),
        "reward": rng.normal(size=rows).round(3),
        "next_state": rng.integers(states, size=rows),
        "done": rng.random(rows) < 0.01,
    }
    return pandas.DataFrame(columns)


def python_calls(bench: Bench) -> None:
    found: dict[str, list[str]] = {}
    folders = (bench.folder / str(number) for number in count())
    for states, rows in SIZES.values():
        frame, data, here = _frame(states, rows), next(folders), bench.folder
        frame.to_parquet(here / "log.parquet")
        calls = {
            "`train` from a frame": partial(stream_q.train, data, frame),
            "`train` from Parquet": partial(stream_q.train, next(folders), here / "log.parquet"),
            "`open_table().columns()`": lambda data=data: stream_q.open_table(data).columns(),
        }
        for kind in ("npz", "json"):
            path = here / f"policy.{kind}"
            calls[f"Export as {kind}"] = partial(export, data, "default", None, path, None)
            calls[f"`load_policy` of {kind}"] = partial(stream_q.load_policy, path)
        for kind in ("parquet", "jsonl", "csv"):
            path = here / f"out.{kind}"
            calls[f"Transitions as {kind}"] = partial(
                export, data, "default", None, path, None, transitions=True
            )
        stream_q.train(next(folders), frame)  # the first to need so much memory pays for it
        for name, call in calls.items():
            found.setdefault(name, []).append(f"{seconds_of(call):.3f} s")
        policy, asked = (
            stream_q.load_policy(here / "policy.npz"),
            frame["next_state"].to_numpy()[:ASKED],
        )
        for name, call in {
            "`act`": lambda policy=policy, asked=asked: [*map(policy.act, asked.tolist())],
            "`act` on an array, for each state": partial(policy.act, asked),
        }.items():
            found.setdefault(name, []).append(f"{seconds_of(call) / ASKED * 1e6:.2f} µs")
    print(f"| | {' | '.join(SIZES)} |\n|---|---|---|")
    for name, cells in found.items():
        print(f"| {name} | {' | '.join(cells)} |")
    for name in ("numpy", "stream_q.files.policy"):
        seconds = seconds_of(partial(subprocess.run, [sys.executable, "-c", f"import {name}"]))
        print(f"Starting Python and importing {name}: {seconds:.2f} s")
