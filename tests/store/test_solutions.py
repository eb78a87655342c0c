"""A large plan starts from its last solution, and ends where it would have without."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from stream_q import open_table, train
from stream_q.methods import plan
from stream_q.store.database import FILE
from tests.support.offline import offline


def log(seed, count=80_000):
    rng = np.random.default_rng(seed)
    states = rng.integers(2000, size=(2, count))
    return {
        "s": states[0],
        "a": rng.integers(3, size=count),
        "r": rng.normal(size=count),
        "s2": states[1],
    }


@pytest.mark.parametrize("loss", ["DELETE FROM solutions", "UPDATE solutions SET data = x'00'"])
def test_a_kept_solution_spares_the_work_and_changes_no_value(loss, data, monkeypatch):
    train(data, log(0), method="plan")
    with offline(data) as learner:
        assert learner.ask("act", {"state": 5})["action"] == open_table(data).best(5)["action"]
    work, think = [], plan.Plan.think
    monkeypatch.setattr(plan.Plan, "think", lambda *given: work.append(think(*given)))
    quick = open_table(data).q
    with closing(sqlite3.connect(data / FILE)) as db, db:
        db.execute(loss)
    assert np.allclose(open_table(data).q, quick, rtol=1e-6, atol=1e-7)
    assert work[0] < work[1] / 2
