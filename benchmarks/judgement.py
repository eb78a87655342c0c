"""Policies from logs, how often `evaluate` is right, and following a world that changes."""

import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Figures
from stream_q import query
from tests.support.drift import WORLDS
from tests.support.learning import after_a_change, evaluated, running, shown_policy, teach
from tests.support.logs import HONEST, MISLEADING, a_catastrophe_in_600_rows, judged
from tests.support.processes import run_json
from tests.support.tasks import EIGHT, ward

SEEDS, LOGS, FAMILY = 7, 300, 40


def logs(bench: Bench) -> None:
    """LAKE_LOG may name a log of the 8x8 lake."""

    def noisy(method: str, rows: int, seeds: list[int]) -> Figures:
        task, behaviour = ward(seed := seeds.pop())
        with running(actions=task.actions, gamma=task.gamma, method=method) as (data, engine):
            teach(engine, task.log(behaviour, rows, seed))
            value, found = task.worth(shown_policy(task, data)), query.evaluate(data)
        return {
            "behaviour": task.worth(behaviour),
            "policy": value,
            "estimate": found["value"] or 0.0,
            "best": float(task.starts @ task.best_q().max(axis=1)),
        }

    runs = {
        f"{method}, {rows:,} rows": partial(noisy, method, rows, list(range(SEEDS)))
        for method, rows in (("q-learning", 160_000), ("plan", 160_000), ("plan", 20_000))
    }
    bench.compare(runs, rounds=SEEDS)
    if log := os.environ.get("LAKE_LOG"):
        methods = ("q-learning", "plan")
        bench.compare({m: partial(_lake, bench.folder / m, Path(log), m) for m in methods}, 1)


def _lake(data: Path, log: Path, method: str) -> Figures:
    """Exact, within Gymnasium's time limit."""
    run_json("train", log, "--gamma", 0.99, "--data", data, "--method", method)
    task = EIGHT["FrozenLake 8x8"]()
    return {"reaches the goal, %": 100 * task.within_limit(shown_policy(task, data))}


def evaluation(_: Bench) -> None:
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(evaluated, range(LOGS), chunksize=10))
    groups = {f"{n:,} rows": [f for f in found if f["rows"] == n] for n in _sizes(found)}
    for measure in ("discounted return", "reward per step"):
        groups[measure] = [each for each in found if each["measure"] == measure]
    print(
        "| Logs | The interval holds the truth | `better` | Wrongly | Clearly better, called so |"
    )
    print("|---|---|---|---|---|")
    for name, group in (groups | {"all": found}).items():
        held = sum(each["low"] - 1e-9 <= each["truth"] <= each["high"] + 1e-9 for each in group)
        better = [each for each in group if each["verdict"] == "better"]
        wrong = sum(each["truth"] <= each["true_logged"] for each in better)
        clear = [each["verdict"] == "better" for each in group if each["clearly_better"]]
        cells = f"{held} of {len(group)} | {len(better)} | {wrong} | {sum(clear)} of {len(clear)}"
        print(f"| {name} | {cells} |")


def families(_: Bench) -> None:
    print(
        "| Logs | `better` | Wrongly | An assumption fails | The other intervals hold the truth "
        "| Clearly better, called so |\n|---|---|---|---|---|---|"
    )
    for family in (*HONEST, *MISLEADING, a_catastrophe_in_600_rows):
        with ProcessPoolExecutor() as pool:
            found = list(pool.map(partial(judged, family), range(FAMILY)))
        held = [each["holds"] for each in found if each["stands_by"]]
        clear = [each["verdict"] == "better" for each in found if each["is_clearly_better"]]
        cells = (
            family.__name__.replace("_", " "),
            sum(each["verdict"] == "better" for each in found),
            sum(each["is_wrong"] for each in found),
            FAMILY - len(held),
            f"{sum(held)} of {len(held)}",
            f"{sum(clear)} of {len(clear)}" if family in HONEST else "",
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _sizes(found: list[dict[str, int]]) -> list[int]:
    return sorted({each["rows"] for each in found})


def drift(_: Bench) -> None:
    print("| World | Reported with no change | Reported after a change |\n|---|---|---|")
    for world in WORLDS:
        with ProcessPoolExecutor() as pool:
            steady = list(pool.map(partial(world, changes=False), range(20)))
            changed = list(pool.map(partial(world, changes=True), range(20, 30)))
        found = sum(any(each[15:]) for each in changed)
        name = world.__name__.replace("_", " ")
        print(f"| {name} | {sum(map(any, steady))} of 20 | {found} of 10 |", flush=True)


def change(_: Bench) -> None:
    print("| Table | Share of the gain | Reported after | False reports |\n|---|---|---|---|")
    for options in ({"method": "plan", "half_life": 2000}, {"method": "plan"}, {}):
        with ProcessPoolExecutor() as pool:
            found = list(pool.map(partial(after_a_change, **options), range(SEEDS)))
        gain = statistics.median(each.gain for each in found)
        delay = statistics.median(each.reported_after for each in found)
        print(f"| {options} | {gain:.2f} | {delay} | {sum(each.false_alarms for each in found)} |")
