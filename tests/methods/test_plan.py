"""A plan's values, against worlds whose true ones are known."""

import numpy as np
import pytest

from stream_q import open_table, query
from stream_q.core import limits
from tests.support.learning import (
    Device,
    after_a_change,
    plan_needs,
    running,
    shown_policy,
    teach,
)
from tests.support.offline import offline
from tests.support.tasks import Task, deep_sea, grid, random_task, river, ward


def planned(rows, actions=2, **options):
    with running(actions=actions, method="plan", **options) as (data, engine):
        teach(engine, [[*row, False][:6] for row in rows])
        return open_table(data)


@pytest.mark.parametrize("task", [grid(), deep_sea(4)])
def test_where_nothing_is_left_to_chance_the_values_are_the_true_ones(task):
    table = planned(task.log(task.uniform, 20_000, 0), task.actions, gamma=task.gamma)
    tried = table.visits > 0
    assert table.q[tried] == pytest.approx(task.best_q()[table.states][tried], abs=1e-5)


@pytest.mark.parametrize("size", [10, 400])  # solved at once, and by sweeps
def test_with_ample_data_the_policy_is_the_best(size):
    task = random_task(1, size=size, ending=0, noise=0.1, gamma=0.99)
    table = planned(task.log(task.uniform, 300 * size, 0), 3, gamma=0.99)
    assert task.gain()(task.policy(dict(zip(table.states, table.policy, strict=True)))) > 0.98


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e9, 0), (1, -1000), (1, 1000)])
def test_the_scale_and_sign_of_rewards_do_not_matter(scale, shift):
    task = random_task(2, ending=0, noise=1)
    rows = task.log(task.uniform, 300, 0)
    moved = [[s, a, r * scale + shift, *rest] for s, a, r, *rest in rows]
    assert planned(moved, 3).policy.tolist() == planned(rows, 3).policy.tolist()


def test_with_costs_alone_the_unknown_is_not_taken_for_free():
    rows = [["a", 0, -1, "a", False], ["a", 1, -1, "b", False], ["c", 0, -5, "a", False]]
    assert planned(rows).best("a")["action"] == 0


def test_it_honours_legal_actions_and_time_limits(data):
    with offline(data, actions=2, method="plan") as learner:
        learner.commit(
            ["b", 0, 1, None, 1],
            ["b", 1, 10, None, 1],
            {"s": "a", "a": 0, "r": 0, "s2": "b", "next_actions": [0]},
            {"s": "a", "a": 1, "r": 0, "s2": "b", "truncated": True},
        )
    assert open_table(data).best("a")["q"] == pytest.approx([0.9, 9])


def test_one_lucky_outcome_does_not_beat_a_well_known_one():
    rows = [["s", 0, reward, None, True] for reward in [0, 2] * 50] + [["s", 1, 1.5, None, True]]
    found = planned(rows).best("s")
    assert (found["action"], found["q"][0]) == (0, 1)
    assert found["confidence"] < 0.6


def test_best_says_what_it_expects_and_how_sure_it_is():
    rows = [["s", 0, 1, "t", False]] * 300 + [["s", 0, 5, None, True]] * 100
    found = planned([*rows, *[["s", 1, -9, None, True]] * 50, ["t", 0, 0, None, True]]).best("s")
    assert found["next"] == [
        {"state": "t", "done": False, "probability": 0.75, "reward": 1},
        {"state": None, "done": True, "probability": 0.25, "reward": 5},
    ]
    assert found["confidence"] > 0.99


def test_it_beats_a_narrow_behaviour_on_a_noisy_problem():
    task, behaviour = ward(size=40)
    with running(actions=task.actions, gamma=task.gamma, method="plan") as (data, engine):
        teach(engine, task.log(behaviour, 30_000, 0))
        assert task.worth(shown_policy(task, data)) > task.worth(behaviour) + 0.04


@pytest.mark.parametrize(("task", "most"), [(grid(), 400), (river(), 1000), (deep_sea(10), 1000)])
def test_optimism_finds_a_good_policy_in_few_transitions(task, most):
    assert plan_needs(task, 0, most)


def test_early_bad_luck_is_not_final():
    arms = Task([[[(1, 0, 0.3, True)], [(0.6, 0, 1, True), (0.4, 0, 0, True)]]], [0], 0.9)
    with running(actions=2, method="plan") as (data, engine):
        teach(engine, [[0, 1, 0, 0, True, False]] * 12)
        Device(arms, engine, 0).live_until(1500)
        assert open_table(data).best(0)["action"] == 1


@pytest.mark.long
def test_a_half_life_follows_a_change_and_the_change_is_reported():
    following = after_a_change(0, method="plan", half_life=2000)
    assert following.gain > 0.9
    assert (following.false_alarms, following.reported_after <= 300) == (0, True)


@pytest.mark.parametrize("method", ["plan", "q-learning"])
def test_drift_reaches_the_log_and_a_steady_world_stays_quiet(data, caplog, method):
    task = random_task(3, noise=1)
    rows = [row[:5] for row in task.log(task.uniform, 5300, 0)]
    with offline(data, actions=3, method=method) as learner:
        learner.commit(rows[:5000])
        learner.dispatcher.run_upkeep()
        assert not query.status(data)["drift"]
        assert "no longer match" not in caplog.text
    with offline(data) as learner:
        learner.commit([[s, a, r + 2, *rest] for s, a, r, *rest in rows[5000:]])
        learner.dispatcher.run_upkeep()
    assert "rewards" in query.status(data)["drift_note"]
    assert "no longer match the past" in caplog.text


def test_a_full_plan_refuses_only_new_outcomes(data, monkeypatch):
    monkeypatch.setattr(limits, "OUTCOMES", 2)
    with offline(data, actions=2, method="plan") as learner:
        learner.commit([0, 0, 1, 1, 0], [1, 0, 1, 0, 0])
        learner.ask("read", {"states": [0]})
        learner.commit([0, 0, 3, 1, 0], [0, 1, 1, 0, 0])
    assert np.array_equal(open_table(data).visits, [[2, 0], [1, 0]])
    assert "different outcomes" in query.rejects(data)[0]["reason"]


def test_the_same_envelopes_give_the_same_replies():
    def lived():
        with running(actions=4, method="plan") as (_, engine):
            device = Device(grid(0.2), engine, 0)
            device.live_until(600)
            return device.rows

    assert lived() == lived()
