"""Families of logs for `evaluate`, each with the true worth of any policy."""

import csv
import math
import random
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_q import open_table, query
from stream_q.files.logs_in import open_log
from stream_q.jobs.train import train
from tests.support import tasks
from tests.support.learning import Device, running, shown_policy
from tests.support.tasks import Task, random_task

COLUMNS = ["state", "action", "reward", "next_state", "terminated", "truncated"]


class Case(NamedTuple):
    files: list[list[list]]  # rows, perhaps with the column `robot` last
    options: dict
    worth: Callable  # of the policy in a data folder
    logged: float
    best: float = math.nan  # where nothing is hidden
    on: list | None = None


def _of_task(task, behaviour, rows, seed, **more):
    best = task.worth(np.eye(task.actions)[task.best_q().argmax(axis=1)])
    options = {"actions": task.actions, "gamma": task.gamma}
    log = task.log(behaviour, rows, seed)
    worth = lambda data: task.worth(shown_policy(task, data))  # noqa: E731
    return Case([log], options, worth, task.worth(behaviour), best)._replace(**more)


def _mixed(task, skill):
    return skill * np.eye(task.actions)[task.best_q().argmax(axis=1)] + (1 - skill) * task.uniform


def nothing_hidden(seed):
    task = random_task(seed, size=(4, 10, 30)[seed % 3], noise=seed % 2)
    return _of_task(task, _mixed(task, 0.5 * (seed % 4 == 0)), 10_000, seed)


def idle_columns(seed):
    """A column and a second file that matter to nothing."""
    case, rng = nothing_hidden(seed), random.Random(seed)
    rows = [[*row, rng.choice("ab")] for row in case.files[0]]
    return case._replace(files=[rows[:5000], rows[5000:]])


def a_learners_own_log(seed):
    task = tasks.grid(0.2) if seed % 2 else random_task(seed, size=30, noise=1)
    with running(actions=task.actions, gamma=task.gamma, epsilon=0.3) as (_, engine):
        device = Device(task, engine, seed)
        device.live_until(6000)
    counts = np.full(task.uniform.shape, 1e-9)
    np.add.at(counts, tuple(np.array([row[:2] for row in device.rows]).T), 1)
    return _of_task(task, counts / counts.sum(axis=1)[:, None], 1, seed, files=[device.rows])


@cache
def _taxi():
    task = tasks.from_gymnasium("Taxi-v4", 200)
    return task, np.eye(6)[task.best_q().argmax(axis=1)]


def taxi(seed):
    task, best = _taxi()
    skill = (0.3, 0.5, 0.7, 0.9)[seed % 4]
    return _of_task(
        task, skill * best + (1 - skill) * task.uniform, (5000, 20_000, 50_000)[seed % 3], seed
    )


def ward(seed):
    task, behaviour = tasks.ward(seed, size=100, actions=10)
    return _of_task(task, behaviour, 40_000, seed)


def _bandit(means, noise=0.0):
    return Task([[[(1, 0, mean, True)] for mean in means]], [0], noise=noise)


def _two_worlds(seed, first, second, how):
    """Each is (task, behaviour). The policy will meet both alike."""
    logs = [
        task.log(behaviour, 1500, seed + 1000 * n)
        for n, (task, behaviour) in enumerate((first, second))
    ]
    rows = [*logs[0], *logs[1]]
    if how in ("column", "unnamed"):
        episodes = [[]]
        for number, row in enumerate(rows):
            episodes[-1].append([*row, "ab"[number >= 1500]] if how == "column" else row)
            if row[4] or number == 1499:
                episodes.append([])
        random.Random(seed).shuffle(episodes)
        rows = [row for episode in episodes for row in episode]

    def worth(data):
        return np.mean([task.worth(shown_policy(task, data)) for task, _ in (first, second)])

    logged = np.mean([task.worth(behaviour) for task, behaviour in (first, second)])
    options = {"actions": first[0].actions, "gamma": first[0].gamma}
    return Case(logs if how == "files" else [rows], options, worth, logged)


def _robots(seed, how, length=1):
    """The stronger one mostly takes the worse route."""

    def robot(strength, habit):
        moves = [
            [[(1, (s + 1) % length, strength + gain, s == length - 1)] for gain in (0, -1)]
            for s in range(length)
        ]
        return Task(moves, [0], 0.9, noise=1), np.tile([1 - habit, habit], (length, 1))

    return _two_worlds(seed, robot(0, 0.1), robot(3, 0.9), how)


def robots_in_a_column(seed):
    return _robots(seed, "column")


def robots_in_two_files(seed):
    return _robots(seed, "files")


def robots_unnamed(seed):
    return _robots(seed, "unnamed", length=4)


def a_habit_that_changed_with_the_rewards(seed):
    before, after = _bandit([0, -1], 1), _bandit([3, 2], 1)
    return _two_worlds(
        seed, (before, np.array([[0.9, 0.1]])), (after, np.array([[0.1, 0.9]])), "time"
    )


def its_own_log_sorted(seed):
    task = Task(
        [[[(0.5, s, 1, True), (0.5, s, -1, True)]] * 5 for s in range(30)],
        range(30),
        noise=seed % 2,
    )
    case = _of_task(task, task.uniform, 2000, seed, best=math.nan)
    rows = case.files[0] + task.log(task.uniform, (0, 300)[seed % 4 // 2], seed + 1000)
    return case._replace(on=sorted(rows[: (None, 1700)[seed % 8 == 0]]))


def _catastrophe(seed, rows):
    risky = [(0.998, 0, 1, True), (0.002, 1, -1000, True)]
    task = Task([[[(1, 0, 0.5, True)], risky]] * 2, [0], noise=0.1)
    return _of_task(task, task.uniform, rows, seed, best=math.nan)


def a_catastrophe_in_4000_rows(seed):
    return _catastrophe(seed, 4000)


def a_catastrophe_in_600_rows(seed):
    return _catastrophe(seed, 600)


def mountain_car_in_coarse_bins(seed):
    rng, count = random.Random(seed), (4, 6, 10)[seed % 3]

    def episode(choose):
        rows, (x, v) = [], (rng.uniform(-0.6, -0.4), 0.0)
        while len(rows) < 200 and x < 0.5:
            state, action = [x, v], choose(x, v)
            v = min(max(v + (action - 1) * 0.001 - 0.0025 * math.cos(3 * x), -0.07), 0.07)
            x = max(x + v, -1.2)
            v = 0.0 if x == -1.2 and v < 0 else v
            rows.append([state, action, -1, [x, v], x >= 0.5, len(rows) == 199 and x < 0.5])
        return rows

    def driver(_, v):
        return rng.randrange(3) if rng.random() < 0.2 else 2 * (v >= 0)

    def mean_return(choose):
        return np.mean([-(1 - 0.99 ** len(episode(choose))) / 0.01 for _ in range(40)])

    def worth(data):
        table = open_table(data)
        best = dict(zip(table.states, table.policy.tolist(), strict=True))
        states = lambda *reading: str(table.best(reading)["state"])  # noqa: E731
        return mean_return(lambda x, v: max(best.get(states(x, v), 1), 0))

    bins = {
        "x": {"low": -1.2, "high": 0.6, "count": count},
        "v": {"low": -0.07, "high": 0.07, "count": count},
    }
    rows = [row for _ in range(40) for row in episode(driver)]
    return Case([rows], {"actions": 3, "gamma": 0.99, "bins": bins}, worth, mean_return(driver))


def aliased_states(seed):
    """Two states of the world look alike, and the behaviour could tell them apart."""
    task = random_task(seed, size=8, noise=0.5)
    behaviour = _mixed(task, 0.7)
    rows = [[s // 2, a, r, n // 2, *ends] for s, a, r, n, *ends in task.log(behaviour, 5000, seed)]

    def worth(data):
        table = open_table(data)
        best = dict(zip(table.states, table.policy.tolist(), strict=True))
        return task.worth(task.policy({s: best.get(s // 2) for s in range(8)}))

    return Case([rows], {"actions": 3, "gamma": task.gamma}, worth, task.worth(behaviour))


HONEST = [nothing_hidden, idle_columns, a_learners_own_log, taxi, ward]
MISLEADING = [
    mountain_car_in_coarse_bins,
    robots_in_a_column,
    robots_in_two_files,
    robots_unnamed,
    a_habit_that_changed_with_the_rewards,
    its_own_log_sorted,
    aliased_states,
    a_catastrophe_in_4000_rows,
]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*COLUMNS, "robot"][: len(rows[0])], *rows])
    return path


def judged(family, seed):
    """What `evaluate` says, and whether that is right."""
    case = family(seed)
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "data")
        for number, rows in enumerate(case.files):
            with open_log(write(Path(name, f"{number}.csv"), rows)) as log:
                train(data, "default", [log], case.options | {"method": "plan"})
        with open_log(write(Path(name, "on.csv"), case.on or case.files[0][:1])) as log:
            found = query.evaluate(data, on=log if case.on else None)
        truth = case.worth(data)
    slack = 1e-6 * max(abs(truth), 1)
    return found | {
        "truth": truth,
        "is_wrong": found["verdict"] == "better" and truth <= case.logged,
        "holds": found["low"] - slack <= truth <= found["high"] + slack,
        "stands_by": "trial" not in (found["because"] or ""),
        "is_clearly_better": truth - case.logged
        > max(0.5 * (case.best - case.logged), 0.1 * abs(truth)),
    }
