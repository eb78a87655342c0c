"""Controllers that plan ahead, in the simulated house."""

import math
from itertools import groupby, pairwise

import pytest

from examples.house import write_history
from stream_q import query
from stream_q.ahead import outlook
from stream_q.engine.envelopes import ThinkingTime
from stream_q.simulator.house import DAY, START, TICK, House, under_thermostat
from stream_q.store.commit import Position
from tests.support.plant import living, planning, plant
from tests.support.processes import ROOT, run, run_json

CONFIG = ("--config", ROOT / "examples/house.toml")


@pytest.fixture
def trained(data, tmp_path):
    write_history(House(1, time=START - 4 * DAY), 4, tmp_path / "history.csv")
    run("train", tmp_path / "history.csv", *CONFIG, "--data", data)
    return data


def test_from_a_cold_start_it_saves_within_the_band_and_says_why(data):
    with plant(data, planning()) as running:
        house = running.run(House(0), 5)
    assert house.cost < 0.92 * under_thermostat(House(0), 5).cost
    assert house.share_in_band > 0.99
    assert {each.by for each in running.decisions[:280]} <= {"baseline", "rule"}
    own = [each for each in running.decisions if each.by == "policy"]
    assert any("because price is 0.35 from 06:00" in each.reason for each in own)
    assert all(each.plan[0]["action"] == each.action for each in own if each.plan)
    savings = query.status(data, "living")["control"]["savings"]
    assert 0 < savings["low"] < savings["amount"] < savings["high"]
    shown = run("status", *CONFIG, "--data", data).stdout
    assert "plans ahead" in shown
    assert "in the next day" in shown


@pytest.mark.parametrize("command", ["best 21", "show", "export", "diff 1 2"])
def test_a_question_about_values_is_sent_to_the_plan(trained, command):
    assert "shows its plan" in run(*command.split(), *CONFIG, "--data", trained, code=2).stderr


def test_a_warm_start_plans_from_its_first_hour_and_runs_repeat(trained, tmp_path):
    run("backup", tmp_path / "copy", "--data", trained)
    found = []
    for folder in (trained, tmp_path / "copy"):
        with plant(folder, planning()) as running:
            running.set_mode("auto")
            running.run(House(0), 0.3)
        found.append([(each.action, each.reason) for each in running.decisions[1:]])
    assert "policy" in {each.by for each in running.decisions[:12]}
    assert found[0] == found[1]


def test_by_the_wall_clock_the_baseline_decides_until_spare_time_has_made_a_plan(trained):
    with plant(trained, planning(clock=None), START + 2) as running:
        running.say(*House().messages())
        assert running.decisions[-1].reason == "the plan is not ready"
        for _ in range(500):
            running.engine.process([ThinkingTime(running.now, "living")], Position())
        running.wait(600)
        assert running.decisions[-1].plan


def test_a_limit_that_comes_with_the_hour_is_met_in_time(trained):
    rules = [
        {"when": "temp >= 22", "do": "OFF"},
        {"when": "temp <= 18", "do": "ON"},
        {"when": "17 <= hour < 21 and temp < 21", "do": "ON", "comfort": True},
    ]
    with plant(trained, planning(rules=rules)) as running:
        house = running.run(House(0), 1 + 14 / 24)
        earlier = house.reading
        assert earlier < 20.7 < running.run(house, 3 / 24).reading


def test_the_plan_keeps_holds_and_longest_runs(trained):
    with plant(trained, planning(hold="40m", longest={"ON": "1h"})) as running:
        running.run(House(0), 0.3)
    plan = next(each.plan for each in reversed(running.decisions) if each.by == "policy")
    starts = [next(run) for _, run in groupby(plan, lambda entry: entry["action"])]
    spells = [(a["action"], b["time"] - a["time"]) for a, b in pairwise(starts)]
    assert max(seconds for action, seconds in spells if action == "ON") <= 3600
    assert sorted(seconds for _, seconds in spells)[len(spells) // 4] >= 2400


def test_a_history_tells_what_it_would_have_saved(trained):
    found = run_json("evaluate", *CONFIG, "--data", trained)
    ahead, (prediction,) = found["ahead"], found["ahead"]["predictions"]
    assert found["verdict"] == "better"
    assert 0 < ahead["share_low"] < 0.16 < ahead["share_high"] < 0.35
    assert prediction["error"] < prediction["error_of_no_change"] / 2
    assert "It would have saved" in run("evaluate", *CONFIG, "--data", trained).stdout


def test_a_short_history_gives_no_verdict(data):
    with plant(data, planning(mode="shadow")) as running:
        running.run(House(0), 0.5, by_thermostat=True)
    assert "3 days" in query.evaluate(data, "living")["because"]


@pytest.mark.long
def test_a_trial_measures_the_saving(data):
    with plant(data, planning(mode="trial")) as running:
        running.run(House(0), 13)
    trial = query.evaluate(data, "living")["trial"]
    assert trial["low"] < 0.17 * under_thermostat(House(0), 13).cost / 13 < trial["high"]


def test_bins_give_way_to_affects_and_return_with_all_the_history(data):
    house = House(0)
    for days, table in enumerate((living(), planning(), living()), 1):
        with plant(data, table, house.time) as running:
            running.run(house, 0.6)
        status = query.status(data, "living")
        assert status["plans_ahead"] == (days == 2)
        assert math.isclose(status["applied"], days * 0.6 * DAY / TICK / 2, abs_tol=2 * days)


def test_after_a_summer_with_no_steps_it_learns_anew_under_the_baseline(trained):
    house = House(0, time=START + 120 * DAY)
    with plant(trained, planning(), house.time) as running:
        running.run(house, 0.3)
        assert running.decisions[-1].plan == ()
        running.run(house, 0.9)
    assert running.decisions[-1].plan
    assert query.status(trained, "living")["control"]["problems"] == []


def test_a_failure_of_planning_is_named_and_the_baseline_runs(trained, monkeypatch):
    with plant(trained, planning()) as running:
        with monkeypatch.context() as broken:
            broken.setattr(outlook, "expected", lambda *_: [][0])
            house = running.run(House(0), 0.1)
        assert {each.by for each in running.decisions} <= {"baseline", "rule"}
        assert "IndexError" in query.status(trained, "living")["control"]["problems"][0]
        running.run(house, 0.1)
    assert query.status(trained, "living")["control"]["problems"] == []


def test_savings_wait_for_the_models_check(data):
    with plant(data, planning()) as running:
        running.run(House(0), 2.2)
    assert "policy" in {each.by for each in running.decisions}
    assert query.status(data, "living")["control"]["savings"] is None
    assert "no figure: the model cannot be" in run("status", *CONFIG, "--data", data).stdout
