"""What a controller learns from its readings, and what it refuses to."""

import pytest

from stream_q import StreamQError, open_table, query
from stream_q.control.choice import Chooser, Pick, StateValues
from stream_q.core.settings import Settings
from stream_q.jobs.retrain import retrain
from stream_q.query.verify import verify
from stream_q.simulator.house import PRICE, SENSOR
from stream_q.store import database
from tests.support.plant import living, meter, temp
from tests.support.processes import applied


def rewards(data, table="living"):
    return query.rewards(data, table).reward.round(6).tolist()


def test_a_step_joins_the_readings_and_what_the_device_did(start, data):
    with start() as running:
        assert running.decisions[-1][:2] == ("ON", "baseline")
        running.wait(300)
        running.say(meter(100.25))
        running.say(temp(20.9), meter(100.5), (PRICE, "0.1"), (SENSOR, {"battery": 9}))
        running.wait(300)
    table = open_table(data, "living")
    assert table.states == [
        "temp=20.25..20.5,price=0.25..inf,last_action=OFF",
        "temp=20.75..21,price=-inf..0.25,last_action=ON",
    ]
    assert (table.visits[0].tolist(), rewards(data)) == ([0, 1], [-0.1])


@pytest.mark.parametrize(
    ("steps", "learned"),
    [
        pytest.param([[102, 1927, 104], [105, 106]], [2, 2], id="a spike"),
        pytest.param([[103, 0, 104], [105, 106]], [2, 2], id="a zero at a reboot"),
        pytest.param([[103, 1927], [105, 106], [107, 108]], [2], id="a spike at a step's end"),
        pytest.param([[103, 0], [1, 2], [3, 4]], [2, 2], id="midnight"),
        pytest.param([[103, 150], [151, 152]], [2], id="a jump that stays"),
        pytest.param([[], [], [107, 108], [109, 110]], [2], id="an outage"),
        pytest.param([[], [105, 106], [107, 108]], [2], id="a short outage"),
        pytest.param([["unavailable"], [105, 106], [107, 108]], [2], id="unavailable"),
        pytest.param([[]] * 20, [], id="a dead meter"),
    ],
)
def test_a_counter_teaches_only_what_was_used_in_a_step(start, data, steps, learned):
    with start(degrees=19, reward="delta(energy)") as running:
        for readings in [[101, 102], *steps]:
            for value in readings:
                running.wait(180)
                running.say(meter(value), temp(19))
            running.say(temp(19))
            running.wait(600 - 180 * len(readings))
    assert rewards(data) == [2, *learned]
    retrain(data, "living", "again", {})
    assert rewards(data, "again") == rewards(data)


@pytest.mark.parametrize("readings", [[648, 648.5, 649], [100, 700, 100, 900, 100], [0, 100, 100]])
def test_a_glitch_before_a_meters_first_rise_is_not_learned(start, data, readings):
    with start(degrees=19, reward="delta(energy)") as running:
        for value in readings:
            running.wait(300)
            running.say(meter(value), temp(19))
            running.wait(300)
    assert set(rewards(data)) <= {0, 0.5}


def test_a_pooled_mean_is_exact_across_steps_and_under_a_short_stale(start, data):
    inputs = living()["inputs"] | {"power": {"topic": "power", "stale": "3s"}}
    with start({"inputs": inputs}, [("power", 0)], reward="mean(power)") as running:
        for second in range(2, 1202, 2):
            running.wait(2)
            running.say(("power", int(590 <= second < 630)))
    assert rewards(data) == [pytest.approx(10 / 600, abs=1e-6), pytest.approx(30 / 600)]


def test_a_meter_that_reports_only_changes_may_be_silent_while_the_device_rests(start, data):
    with start(degrees=22) as running:
        for _ in range(3):
            running.wait(600)
    assert rewards(data) == [0, 0, 0]


def test_an_input_of_the_state_is_no_counter_and_may_fall(start, data):
    with start(reward="delta(temp)") as running:
        running.say(temp(20.3))
        running.wait(600)
    assert rewards(data) == [-0.1]


def test_scale_gives_a_reading_its_unit_before_anything_reads_it(start, data):
    inputs = living()["inputs"]
    inputs["temp"]["scale"] = 0.1
    with start({"inputs": inputs}, degrees=204) as running:
        assert running.say(temp(217)) == ["OFF"]
    inputs["temp"]["scale"] = 1e300
    with start({"inputs": inputs}, degrees=1e18) as running:
        assert running.problems == ["no fresh reading of temp"]


@pytest.mark.parametrize("jump", [-3600, 3600, 0])
def test_no_step_is_joined_across_a_clock_change_or_an_outage(start, data, jump):
    with start(reward="-price") as running:
        running.wait(300)
        if not jump:
            running.interrupt()
        assert "ON" in running.wait(jump) + running.wait(300)
        assert applied(data, "living") == 0
        running.say(temp(20.4))
        for _ in range(2):
            running.wait(600)
        assert applied(data, "living") > 0


def test_a_fast_sensor_is_thinned_and_its_mean_and_sum_stay_exact(start, data):
    inputs = living()["inputs"] | {"power": "power"}
    with start({"inputs": inputs}, [("power", 0)], reward="mean(power) + sum(power)") as running:
        for tick in range(6000):
            running.controller.hear("power", b"%d" % (tick % 4), running.now + tick / 10)
        running.wait(600)
    assert rewards(data) == [pytest.approx(1.5 + 9000)]
    with database.reading(data) as db:
        assert db.sql.execute("SELECT count(*) FROM signals").fetchone()[0] < 40
    retrain(data, "living", "again", {})
    assert rewards(data, "again") == rewards(data)


def test_a_state_keeps_one_spelling_of_a_switch(start, data):
    table = {"bins": {"door": {}}, "inputs": living()["inputs"] | {"door": "door"}}
    with start(table, [("door", "ON")], reward="-price") as running:
        for word in ("on", "true", "1"):
            running.say(("door", word))
            running.wait(600)
    assert open_table(data, "living").states == ["door=ON"]


@pytest.mark.parametrize("column", ["time = time + 1", "value = '[99]'", "name = 'price'"])
def test_verify_finds_a_damaged_signal(start, data, column):
    with start():
        pass
    assert verify(data)
    with database.writing(data) as db, db.transaction():
        db.sql.execute(f"UPDATE signals SET {column} WHERE name = 'temp'")
    with pytest.raises(StreamQError, match="signal of table 'living' is damaged"):
        verify(data)


def test_the_policy_keeps_to_the_baseline_until_it_has_seen_it():
    chooser = Chooser(Settings(epsilon=0))
    unseen, seen = StateValues([0, 5], [0, 3], 1), StateValues([1, 5], [1, 3], 1)
    picks = [chooser.pick(each, 0, may_explore=True, has_choice=True) for each in (unseen, seen)]
    assert picks == [Pick(None), Pick(1)]


@pytest.mark.parametrize(("may_explore", "share"), [(True, 0.25), (False, 0)])
def test_the_policy_explores_within_its_share(may_explore, share):
    chooser, evidence = Chooser(Settings(epsilon=0.25)), StateValues([1, 0], [9, 0], 1)
    picks = [
        chooser.pick(evidence, 0, may_explore=may_explore, has_choice=True) for _ in range(100)
    ]
    assert sum(pick.exploring for pick in picks) == 100 * share
