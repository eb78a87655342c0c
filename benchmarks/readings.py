"""The method `model`: how well it learns, how fast it answers, and how true `evaluate` is."""

import asyncio
import json
import random
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks import tasks
from benchmarks.harness import Bench, Figures, in_batches, peak_megabytes, ratio
from benchmarks.latency import series
from stream_q import Client, open_table, query
from tests.support import tank
from tests.support.offline import offline
from tests.support.processes import applied, run_json, wait_for
from tests.support.wire import send

TUNED_ON = {  # actions, and transitions
    "MountainCar-v0": (3, 5000),
    "Pendulum-v1": (3, 2500),
    "CartPole-v1": (2, 5000),
    "Acrobot-v1": (3, 10_000),
}
UNSEEN = {"Ferry-v0": tasks.Ferry, "Beam-v0": tasks.Beam}
MODEL = ("--method", "model", "--gamma", 0.99)


def _simulation(bench: Bench, task: str, actions: int, transitions: int) -> Callable[[], Figures]:
    seeds = count()

    def once() -> Figures:
        with bench.broker() as broker, bench.learner(broker, "--actions", actions, *MODEL):
            started, course = (
                time.perf_counter(),
                ("--transitions", transitions, "--seed", next(seeds)),
            )
            run = run_json("simulate", "--broker", broker.url, "--env", task, *course)
            return {
                "return": run["greedy_return"],
                "s, with scoring": time.perf_counter() - started,
            }

    return once


def learning(bench: Bench) -> None:
    bench.compare({task: _simulation(bench, task, *size) for task, size in TUNED_ON.items()}, 5)
    for task, (_, transitions) in TUNED_ON.items() if bench.sb3 else ():
        command = [str(bench.sb3), str(Path(__file__).with_name("dqn.py")), task, str(transitions)]
        print(f"- DQN on {task}: {json.loads(subprocess.check_output(command))}")


def unseen(bench: Bench) -> None:
    bench.compare({t: _simulation(bench, f"benchmarks.tasks:{t}", 3, 5000) for t in UNSEEN}, 5)
    for task, kind in UNSEEN.items():
        print(f"- {task}: its rule {_played(task, kind.rule):.1f}, at random", end=" ")
        print(f"{_played(task, lambda _: random.randrange(3)):.1f}")


def _played(task: str, choose: Callable[[Any], int]) -> float:
    env, total = gymnasium.make(task), 0.0
    for seed in range(100):
        reading, over = env.reset(seed=seed)[0], False
        while not over:
            reading, reward, done, cut, _ = env.step(choose(reading))
            total, over = total + float(reward), done or cut
    return total / 100


def answers(bench: Bench) -> None:
    """A device steps at full speed on the same readings; the plan has 1,024 states of them."""
    walk = np.sin(np.random.default_rng(0).normal(0, 0.1, (2000, 2)).cumsum(axis=0)).tolist()

    def observe(*options: object) -> Figures:
        with bench.broker() as broker, bench.learner(broker, *options):
            topics, started = (
                ("stream-q/default/observe/a", "stream-q/default/action/a"),
                time.perf_counter(),
            )
            seen = [{"state": s, "reward": s[0], "step": n} for n, s in enumerate(walk)]
            figures = asyncio.run(series(broker.port, *topics, seen.__getitem__))
            return figures | {"mean, ms": 1000 * (time.perf_counter() - started) / len(walk)}

    bins = ("--bin", "x=-1..1/32", "--bin", "y=-1..1/32")
    runs = {"model": MODEL, "plan": ("--method", "plan", "--gamma", 0.99, *bins)}
    samples = bench.compare({name: partial(observe, *options) for name, options in runs.items()})
    for figure in ("p50, ms", "p99, ms", "mean, ms"):
        ratio(samples, "model", "plan", figure)


def growth(bench: Bench) -> None:
    async def caught_up(url: str) -> None:
        async with Client(url) as client:
            await client.caught_up()

    def once(batches: list[Any]) -> Figures:
        options = ("--actions", tank.SETTINGS["actions"], *MODEL)
        with bench.broker() as broker, bench.learner(broker, *options) as learner:
            send(broker.port, batches)
            wait_for(lambda: applied(bench.data) == 1000 * len(batches))
            started = time.perf_counter()
            asyncio.run(caught_up(broker.url))
            figures = {"catching up, s": time.perf_counter() - started}
            started, peak = time.perf_counter(), peak_megabytes(learner.popen.pid)
            run_json("best", "[5, 0.5]", "--data", bench.data)
            return figures | {"peak MB": peak, "`best`, s": time.perf_counter() - started}

    batches = in_batches(tank.log(1_000_000))
    bench.compare(
        {f"{1000 * n:,} transitions": partial(once, batches[:n]) for n in (20, 200, 1000)}, 1
    )


def evaluation(bench: Bench, logs: int = 20) -> None:
    """On logs of a tank. The truth is the policy's return from 300 starts."""
    rng = np.random.default_rng(0)

    def mostly_good(state: list[float], rng: np.random.Generator) -> str:
        return tank.good(state) if rng.random() < 0.9 else tank.ACTIONS[rng.integers(3)]

    def noisy(state: list[float]) -> list[float]:
        return list(state + rng.normal(0, [0.3, 0.1]))

    def level(state: list[float]) -> list[float]:
        return state[:1]

    families: dict[str, dict[str, Any]] = {
        "random actions": {},
        "a good rule, mostly": {"policy": mostly_good},
        "noisy sensors": {"read": noisy},
        "a field is missing": {"read": level, "policy": mostly_good},
    }
    for name, family in families.items():
        behaviour = family.get("policy") or (lambda _, rng: tank.ACTIONS[rng.integers(3)])
        logged, found = tank.worth(partial(behaviour, rng=rng), 2000), []
        for seed in range(logs):
            shutil.rmtree(bench.data, ignore_errors=True)
            with offline(bench.data, **tank.SETTINGS) as learner:
                learner.commit(tank.log((600, 2000, 6000)[seed % 3], seed, **family))
            result, table = query.evaluate(bench.data), open_table(bench.data)
            read = family.get("read", list)
            truth = tank.worth(lambda s, table=table, read=read: _action(table, read(s)), 300)
            verdict = {"better": 1, "worse": -1}.get(result["verdict"], 0)
            holds = result["low"] is not None and result["low"] <= truth <= result["high"]
            found.append((holds, bool(verdict), verdict * (truth - logged) < 0))
        holding, verdicts, wrong = np.sum(found, axis=0).tolist()
        print(f"- {name}: of {logs}, {holding} hold the truth; {verdicts} verdicts, {wrong} wrong")


def _action(table: query.TableAt, reading: list[float]) -> str | None:
    q, visits = table.at_state(reading)
    return max(
        filter(lambda each: each[1], zip(q, visits, tank.ACTIONS, strict=True)), default=[None]
    )[-1]
