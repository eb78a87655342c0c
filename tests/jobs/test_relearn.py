"""Other bins, another reward, or Home Assistant's history."""

import re
from datetime import UTC, datetime

import pytest

from examples.house import write_history
from stream_q import StreamQError, open_table, query, train
from stream_q.jobs.prune import prune
from stream_q.jobs.retrain import retrain
from stream_q.jobs.rollback import rollback
from stream_q.query.verify import verify
from stream_q.simulator.house import DAY, START, House
from tests.support.offline import offline
from tests.support.plant import living, plant
from tests.support.processes import ROOT, applied, run, run_json

FINER = {"bins": {"temp": {"edges": [20.5, 21, 21.5]}, "hour": {"edges": [6, 22]}}}
CONFIG = ("--config", ROOT / "examples/house_bins.toml")


def transitions(data, table):
    """Without the times at which they were learned."""
    lines = run("export", "--transitions", "--data", data, "--table", table).stdout
    return re.sub('"time":"[^"]*",', "", lines)


def watch(data, table):
    with plant(data, table | {"control": table["control"] | {"mode": "shadow"}}) as running:
        running.run(House(), 1, by_thermostat=True)


def test_a_controllers_journal_gives_the_same_transitions_again(data):
    with plant(data, living(hold="15m")) as running:
        running.run(House(), 1)
    retrain(data, "living", "again", {})
    assert transitions(data, "again") == transitions(data, "living")
    assert query.days(data, "again") == query.days(data, "living")
    assert applied(data, "again") == 143


def test_an_edited_controller_is_as_if_it_had_always_been_so(data, tmp_path):
    edited = living(FINER, reward="-abs(mean(temp) - 21)", mode="shadow")
    watch(data, living())
    watch(tmp_path / "direct", edited)
    with plant(data, edited):
        pass
    assert transitions(data, "living") == transitions(tmp_path / "direct", "living")
    assert [each["transitions"] for each in verify(data)] == [143, 143]
    assert query.table_names(data) == ["living", "living.1"]


def test_other_steps_and_a_rollback_are_followed(data):
    watch(data, living())
    rollback(data, "living", 72)
    retrain(data, "living", "slow", living(every="20m"))
    assert applied(data, "slow") == 36


def test_an_edited_rule_keeps_what_the_pruned_history_taught(data):
    watch(data, living())
    prune(data, "living", 100, lambda _: True)
    before = open_table(data, "living")
    for limit in (21.8, 21.9):
        with plant(data, living(mode="shadow", rules=[{"when": f"temp >= {limit}", "do": "OFF"}])):
            pass
        after = open_table(data, "living")
        assert after.states == before.states
        assert 0 <= before.visits.sum() - after.visits.sum() <= 1


def test_a_binned_table_is_retrained_with_other_bins_and_another_reward(data):
    with offline(data, actions=2, bins={"t": {"low": 0, "high": 30, "count": 1}}) as learner:
        learner.commit([18, 0, 1, 22, 0], [22, 1, 1, 19, 0])
    options = ("--bin", "t=20,", "--reward", "reward + delta(t)", "--alpha", 1, "--gamma", 0)
    run("retrain", "--into", "new", "--data", data, *options)
    table = open_table(data, "new")
    assert (table.states, table.q.tolist()) == (["t=-inf..20", "t=20..inf"], [[5, 0], [0, -2]])
    assert [row["state"] for row in table.show()["rows"]] == table.states
    with pytest.raises(StreamQError, match="no readings of humidity"):
        retrain(data, "default", "other", {"bins": {"humidity": {}}})


def test_home_assistants_history_teaches_what_watching_would_have(data, tmp_path):
    write_history(House(), 1, history := tmp_path / "history.csv")
    assert run_json("train", history, *CONFIG, "--data", data)["applied"] == 143
    watch(tmp_path / "watched", living())
    assert transitions(data, "living") == transitions(tmp_path / "watched", "living")
    assert "no new transition" in run("train", history, *CONFIG, "--data", data, code=1).stderr
    write_history(House(time=START - 2 * DAY), 1, history)
    assert run_json("train", history, *CONFIG, "--data", data)["applied"] == 2 * 143


def test_hourly_statistics_before_the_switchs_first_row_teach_nothing(data, tmp_path):
    """An export has only those, and no switch, for what is older than the recorder keeps."""
    write_history(House(time=START - DAY), 2, history := tmp_path / "history.csv")
    head, *rows = history.read_text().splitlines()
    start = datetime.fromtimestamp(START, UTC).isoformat()[:10]
    kept = [row for row in rows if row.split(",")[2] >= start or not row.startswith("switch.")]
    history.write_text("\n".join([head, *kept]))
    assert 130 < run_json("train", history, *CONFIG, "--data", data)["applied"] <= 144


def test_a_history_that_lacks_an_entity_names_it(data, tmp_path):
    (history := tmp_path / "h.csv").write_text(
        "entity_id,state,last_changed\nswitch.heater,on,2026-01-01T00:00:00Z\n"
    )
    assert (
        "no sensor.heater_energy for the input energy"
        in run("train", history, *CONFIG, "--data", data, code=1).stderr
    )
    assert "--config" in run("train", history, "--data", data, code=1).stderr


def test_retrain_keeps_the_bins_that_it_is_not_given(data):
    bins = {name: {"low": 0, "high": 10, "count": 2} for name in "xy"}
    train(data, [[[1, 9], 0, 1, [2, 8], 0]], bins=bins)

    def retrained(into, text, **options):
        return run("retrain", "--data", data, "--into", into, "--bin", text, **options)

    retrained("finer", "y=0..10/5")
    assert open_table(data, "finer").states == ["x=0..5,y=8..10"]
    retrained("fewer", "x=-")
    assert open_table(data, "fewer").states == ["y=5..10"]
    assert "the fields are x, y" in retrained("typo", "z=-", code=2).stderr
    refusal = retrained("smooth", "x=number", code=2).stderr
    assert "--method model" in refusal
    assert "retrain" not in refusal
