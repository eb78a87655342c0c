"""Trials of how fast and how honestly the product learns; small in tests, large in benchmarks."""

import json
import math
import random
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_q import open_table, query
from stream_q.core.policy import RandomDraws
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import Request, Transitions
from stream_q.store import database
from stream_q.store.commit import Position
from tests.support.tasks import Task, grid, random_task, transitions_needed
from tests.support.wire import encoded

_STEP_SECONDS = 0.001  # as fast as a broker goes, so a plan gets the least time to think


@contextmanager
def running(**options):
    """A data folder, and an engine on it."""
    with tempfile.TemporaryDirectory() as folder, database.writing(Path(folder), create=True) as db:
        config = EngineConfig(TableOptions(options))
        with db.unsynced():
            yield Path(folder), Engine(db, config, 0.0)


class Device:
    """Lives in a task, and does what `observe` answers."""

    def __init__(self, task, engine, seed):
        self.task, self._engine, self._rng = task, engine, random.Random(seed)
        self.count, self.rows, self._time, self._action = 0, [], 1e9, None

    def live_until(self, count):
        while self.count < count:
            if self._action is None:
                self._state, self._step = self.task.start(self._rng), 0
                self._observe()
            taken = self._state, self._action
            self._state, reward, done = self.task.step(*taken, self._rng)
            self.count, self._step = self.count + 1, self._step + 1
            is_cut_off = self._step == self.task.limit
            self.rows.append([*taken, reward, self._state, done, is_cut_off])
            self._observe(reward=reward, done=done, truncated=is_cut_off)

    def _observe(self, **outcome):
        self._time += _STEP_SECONDS
        seen = encoded({"state": self._state, "step": self._step} | outcome)
        draws = RandomDraws(self._rng.random(), self._rng.random())
        request = Request(self._time, "default", "d", seen, "observe", "d", draws)
        self._action = self._engine.process([request], Position()).answers[0].body.action


def shown_policy(task, data):
    table = open_table(data)
    return task.policy(dict(zip(table.states, table.policy.tolist(), strict=True)))


def plan_needs(task, seed, most):
    with running(actions=task.actions, gamma=task.gamma, method="plan") as (data, engine):
        device = Device(task, engine, seed)

        def policy_after(count):
            device.live_until(count)
            return shown_policy(task, data)

        return transitions_needed(task, policy_after, most)


def teach(engine, rows):
    """Rows of `Task.log`, as messages."""
    keys = ("state", "action", "reward", "next_state", "done", "truncated")
    items = [dict(zip(keys, row, strict=True)) if row[5] else row[:5] for row in rows]
    for start in range(0, len(items), 2000):
        payload = json.dumps({"transitions": items[start : start + 2000]}).encode()
        engine.process([Transitions(1e9, "default", "log", [payload])], Position())


def evaluated(seed, sizes=(100, 300, 1000, 3000, 10_000, 30_000)):
    """A generated log's size, what `evaluate` says, and the true values of policy and behaviour."""
    rng = random.Random(seed)
    ending, count = rng.choice([0, 0.05, 0.2]), sizes[seed % len(sizes)]
    shape = {"size": rng.choice([4, 10, 30]), "actions": rng.choice([2, 4])}
    task = random_task(seed, **shape, ending=ending, noise=rng.choice([0, 1, 4]))
    best = np.eye(task.actions)[task.best_q().argmax(axis=1)]
    skill = rng.choice([0, 0, 0.5, 0.9])
    behaviour = skill * best + (1 - skill) * task.uniform
    method = rng.choice(["plan", "plan", "q-learning"])
    with running(actions=task.actions, gamma=task.gamma, method=method) as (data, engine):
        teach(engine, task.log(behaviour, count, seed))
        found, policy = query.evaluate(data), shown_policy(task, data)
    gamma, scale = (None, 1) if found["measure"] == "discounted return" else (1 - 1e-7, 1e-7)
    truth, logged, random_one, top = (
        scale * task.worth(each, gamma) for each in (policy, behaviour, task.uniform, best)
    )
    clearly = count >= 10_000 and truth - logged > 0.3 * (top - random_one)
    return found | {"truth": truth, "true_logged": logged, "clearly_better": clearly, "rows": count}


class Change(NamedTuple):
    gain: float  # the policy's share of it, 6,000 transitions after the change
    reported_after: float
    false_alarms: int


def after_a_change(seed, **options):
    """A device lives 8,000 steps in a slippery grid world, whose controls are then turned round."""
    before = grid(0.2)
    after = Task([state[::-1] for state in before.moves], [0], before.gamma, before.limit)
    with running(actions=4, **options) as (data, engine):
        device, alarms = Device(before, engine, seed), []
        for count in [*range(500, 8001, 500), *range(8050, 8500, 50), 14_000]:
            device.task = before if count <= 8000 else after
            device.live_until(count)
            alarms += [count - 8000] * query.status(data)["drift"]
        gain = after.gain()(shown_policy(after, data))
    late = [count for count in alarms if count > 0]
    return Change(gain, min(late, default=math.inf), len(alarms) - len(late))
