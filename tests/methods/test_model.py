"""The method `model`, from readings to answers."""

import json
import random

import numpy as np
import pytest

import stream_q
from stream_q import open_table, query
from stream_q.core.errors import StreamQError, UsageError
from stream_q.files.logs_in import open_log
from stream_q.jobs.prune import prune
from stream_q.jobs.retrain import retrain
from stream_q.jobs.rollback import rollback
from stream_q.jobs.train import train
from stream_q.query.export import export
from stream_q.query.verify import verify
from tests.support import tank
from tests.support.offline import offline

GOOD = tank.worth(tank.good)


def trained(data, rows, table="default", **options):
    data.mkdir(exist_ok=True)
    (path := data / "log.json").write_text(json.dumps(rows))
    with open_log(path) as log:
        return train(data, table, [log], tank.SETTINGS | options)


def worth(table, read=list, **world):
    return tank.worth(lambda state: table.best(read(state))["action"], **world)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    trained(data := tmp_path_factory.mktemp("tank"), tank.log(1024))
    return data


def test_random_steps_teach_a_policy_as_good_as_a_rule_and_its_worth(learned):
    table = open_table(learned)
    assert worth(table) > GOOD - 0.3
    rng = np.random.default_rng(99)
    promised = np.mean([table.best(tank.start(rng))["value"] for _ in range(30)])
    assert promised == pytest.approx(worth(table), abs=1)


def test_it_says_what_it_expects_and_when_it_is_far_from_the_data(learned):
    table = open_table(learned)
    near, far = table.best([2, 0.5]), table.best([40, 0.5])
    following, reward, _ = tank.step([2, 0.5], "open")
    assert (near["known"], near["action"], near["distance"] < 0.3) == (True, "open", True)
    assert list(near["expects"]["reading"].values()) == pytest.approx(following, abs=0.05)
    assert near["expects"]["reward"] == pytest.approx(reward, abs=0.1)
    assert (far["known"], far["action"], far["distance"] > 5) == (False, None, True)


def test_its_grid_is_a_table_that_can_be_searched_and_compared(learned):
    table = open_table(learned)
    row = table.show(search="2, 0.5", limit=1)["rows"][0]
    assert table.best(row["state"])["q"] == pytest.approx(row["q"], abs=1e-4)
    assert float(row["state"].split(",")[0].removeprefix("x0=")) == pytest.approx(2, abs=0.5)
    changed = query.diff(open_table(learned, at=100), table)
    assert 0 < changed["policy_changed"] < changed["states"] / 2
    cells = query.bin_map(table)["cells"]
    assert [cells[10][place]["action"] for place in (3, -4)] == ["open", "close"]
    assert (
        query.history(learned, "default", [2, 0.5])["values"][-1]["q"] == table.best([2, 0.5])["q"]
    )


def test_odd_scales_noise_glitches_and_idle_fields_do_no_harm(data):
    rng, clock = np.random.default_rng(0), iter(range(10**9))

    def read(state):
        level, valve = state + rng.normal(0, [0.03, 0.01])
        useless = {"volts": 230, "hum": rng.normal(), "n": next(clock), "by": "ab"[rng.integers(2)]}
        return {
            "tank": {"mm": 1e9 + 1e6 * level},
            "valve": 1e-9 * valve,
            "at": "2027-01-01T10:00",
        } | useless

    rows = tank.log(1536, read=read)
    rows[700]["state"] = rows[700]["state"] | {"valve": 1e300}
    trained(data, rows)
    assert worth(open_table(data), read) > GOOD - 0.5
    used = [each["field"] for each in query.status(data)["predictions"] if each["used"]]
    assert used == ["tank.mm", "valve", "the reward"]


def test_a_label_that_matters_stays_exact(data):
    usual, reversed_ = (
        tank.log(768, seed, read=lambda state, kind=kind: [*state, kind], flow=flow)
        for seed, (kind, flow) in enumerate([("usual", 1), ("reversed", -1)])
    )
    trained(data, usual + reversed_)
    table = open_table(data)
    assert [table.best([2, 0.5, kind])["action"] for kind in ("usual", "reversed", "new")] == [
        "open",
        "close",
        None,
    ]


def test_a_half_life_follows_a_change(data):
    rows = tank.log(2048) + tank.log(2048, 1, flow=-1)
    trained(data, rows, half_life=300)
    assert worth(open_table(data), flow=-1) > GOOD - 1


def test_status_warns_of_a_missing_field(learned, data):
    assert query.status(learned)["prediction_note"] is None
    report = trained(data, tank.log(600, read=lambda state: [state[0]]))
    assert "predicts x0" in query.status(data)["prediction_note"]
    assert query.statuses(data)[0]["prediction_note"] in report["notes"]


def test_only_legal_actions_count(data):
    """The jackpot is only ever legal on the left."""
    rng, rows = np.random.default_rng(0), []
    for x in rng.uniform(-1, 1, 600).tolist():
        move = rng.choice(["left", "right", *["cash"] * (x < -0.5)]).item()
        after = {"left": -0.8, "right": 0.8, "cash": x}[move]
        legal = ["left", "right", *["cash"] * (after < -0.5)]
        rows.append(
            {
                "state": x,
                "action": move,
                "reward": 10 * (move == "cash"),
                "next_state": after,
                "done": move == "cash",
                "next_actions": legal,
            }
        )
    trained(data, rows, actions="left,right,cash")
    assert open_table(data).best(0.8)["q"][:2] == pytest.approx([9, 8.1], abs=0.3)


def test_a_bandit_learns_the_reward_of_each_action(data):
    rng = np.random.default_rng(0)
    draws = zip(rng.uniform(-1, 1, 800).tolist(), rng.integers(2, size=800).tolist(), strict=True)
    trained(
        data, [[x, a, x * (2 * a - 1) + rng.normal(0, 0.3), None, 1] for x, a in draws], actions=2
    )
    assert open_table(data).best(0.5)["q"] == pytest.approx([-0.5, 0.5], abs=0.15)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 61])
@pytest.mark.parametrize("read", [list, lambda state: [1.5]])
def test_a_few_transitions_give_finite_values(data, count, read):
    trained(data, rows := tank.log(count, read=read))
    found = open_table(data).best(rows[0]["state"])
    assert found["known"]
    assert np.isfinite(found["q"]).all()


def test_every_way_to_the_same_transitions_gives_the_same_answers(learned, data):
    rows, expected = tank.log(1024), open_table(learned).q
    with offline(data, **tank.SETTINGS) as learner:
        for start in range(0, 1024, 100):
            learner.commit(rows[start : start + 100])
        learner.commit(tank.log(300, 1))
    assert (open_table(data, at=1024).q == expected).all()
    rollback(data, "default", 1024)
    prune(data, "default", "now", lambda loss: True)
    assert (open_table(data).q == expected).all()
    assert verify(data)


@pytest.mark.parametrize("bins", [None, {"x0": {"edges": [5]}, "x1": {"edges": [0.5]}}])
def test_a_table_with_bins_or_with_floats_for_labels_is_retrained_as_a_model(learned, data, bins):
    report = trained(data, tank.log(1024), method="q-learning", bins=bins)
    assert any("--method model" in note for note in report["notes"]) == (not bins)
    retrain(data, "default", "model", {"method": "model"})
    assert (open_table(data, "model").q == open_table(learned).q).all()


def test_a_model_is_retrained_with_bins_and_exports_its_readings(learned, tmp_path):
    export(learned, "default", None, path := tmp_path / "rows.csv", None, transitions=True)
    with open_log(path) as log:
        train(tmp_path / "data", "default", [log], tank.SETTINGS)
    assert (open_table(tmp_path / "data").q == open_table(learned).q).all()
    with pytest.raises(UsageError, match="needs bins for x0, x1"):
        retrain(tmp_path / "data", "default", "plan", {"method": "plan"})
    bins = {"x0": {"edges": [4, 6]}, "x1": {"edges": [0.5]}}
    retrain(tmp_path / "data", "default", "plan", {"method": "plan", "bins": bins})
    assert open_table(tmp_path / "data", "plan").best([2, 0.2])["action"] == "open"


def test_a_log_with_decimal_commas_has_fields_of_numbers(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "x;v;action;reward;next_x;next_v;done\n0,1;2;1;1;0,2;3;0\n"
    )
    with open_log(path) as log:
        assert train(tmp_path / "data", "default", [log], {"method": "model"})["fields"] == [
            "x",
            "v",
        ]
    assert open_table(tmp_path / "data").best({"x": 0.1, "v": 2})["distance"] == 0


def test_floats_for_labels_are_noticed_early(data):
    with offline(data, actions="close,hold,open") as learner:
        learner.commit(tank.log(30))
    assert "--method model" in query.status(data)["hint"]


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        (list(range(17)), "at most 16 fields, and this reading has 17"),
        ("hall", "needs a number"),
        ([1, None], "no reading"),
    ],
)
def test_what_is_no_reading_is_refused_and_decides_nothing(data, reading, reason):
    with pytest.raises(StreamQError, match=reason):
        trained(data, [[reading, "hold", 0, reading, 0]])
    with offline(data, **tank.SETTINGS) as learner:
        learner.commit([reading, "hold", 0, reading, 0], [{"t": 1}, "hold", 0, {"t": 2}, 0])
    assert reason in query.rejects(data)[0]["reason"]
    assert open_table(data).best({"t": 1})["action"] == "hold"


def test_evaluate_brackets_the_truth_and_calls_a_better_policy_better(learned):
    found = query.evaluate(learned)
    assert found["verdict"] == "better"
    assert found["low"] < worth(open_table(learned), episodes=400) < found["high"]


def test_evaluate_gives_no_verdict_where_the_reading_hides_something(data):
    trained(data, tank.log(1500, read=lambda state: [state[0]]))
    found = query.evaluate(data)
    assert found["verdict"] == "not enough evidence"
    assert "hides something" in found["because"]


def test_evaluate_leaves_out_the_rows_of_a_log_that_taught_the_model(learned, tmp_path):
    (path := tmp_path / "log.json").write_text(json.dumps(tank.log(990) + tank.log(900, 1)))
    with open_log(path) as log:
        found = query.evaluate(learned, on=log)
    assert (found["transitions"], found["verdict"]) == (pytest.approx(900, abs=20), "better")


def one_steps(count, reading, best, seed=0):
    """A bandit's log with no noise. `best` gives the rewarded one of two actions."""
    rng = random.Random(seed)
    steps = [(reading(rng, number), rng.randrange(2)) for number in range(count)]
    return [[state, action, float(action == best(state)), None, True] for state, action in steps]


def machines(count):
    return lambda rng, _: {"x": rng.random(), "machine": f"m{rng.randrange(count)}"}


def parity(state):
    return int(state["machine"][1:]) * 7 % 11 % 2


def used_fields(data):
    predictions = query.status(data)["predictions"]
    return [each["field"] for each in predictions if each["used"] and " " not in each["field"]]


def test_many_labels_are_kept_apart_and_an_unseen_one_gets_no_action(data):
    stream_q.train(data, one_steps(1600, machines(80), parity), method="model")
    table = open_table(data)
    states = [{"x": x, "machine": f"m{n}"} for n in range(80) for x in (0.2, 0.8)]
    assert [table.best(each)["action"] for each in states] == list(map(parity, states))
    assert table.best({"x": 0.5, "machine": "new"})["action"] is None


def test_too_many_labels_are_named(data):
    stream_q.train(data, one_steps(3000, machines(250), parity), method="model")
    assert "labels of machine have over 200 values" in query.status(data)["prediction_note"]


@pytest.mark.parametrize("is_named", [False, True])
def test_fields_that_decide_the_reward_together_stay_and_a_clock_goes_unless_named(data, is_named):
    def reading(rng, number):
        lanes = {"ball": rng.randrange(2), "paddle": rng.randrange(2)}
        return lanes | {"noise": rng.random(), "time": 1.8e9 + 60 * number}

    rows = one_steps(600, reading, lambda state: state["ball"] == state["paddle"])
    bins = {name: {"edges": []} for name in rows[0][0]} if is_named else None
    stream_q.train(data, rows, method="model", bins=bins)
    assert used_fields(data) == ["ball", "paddle", "noise", "time"][: 4 if is_named else 2]
    tomorrow = {"ball": 1, "paddle": 1, "noise": 0.5, "time": 1.9e9}
    assert open_table(data).best(tomorrow)["action"] == (None if is_named else 1)


def test_a_unix_time_is_left_out_though_the_reward_has_a_trend(data):
    rows = tank.log(600)
    for number, row in enumerate(rows):
        row["reward"] += number / 100
        row["state"] = [*row["state"], 1.8e9 + number]
        row["next_state"] = [*row["next_state"], 1.8e9 + number + 1]
    stream_q.train(data, rows, **tank.SETTINGS)
    assert used_fields(data) == ["x0", "x1"]
