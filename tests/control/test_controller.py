"""A controller by the wall clock, with an engine and no network."""

import pytest

from stream_q import StreamQError, open_table, query
from stream_q.jobs.backup import backup, restore
from stream_q.jobs.rollback import rollback
from stream_q.simulator.house import CLOCK, CONFIRM, PRICE, SENSOR, START
from tests.support.plant import living, meter, plant, temp
from tests.support.processes import applied

WINDOW = {"topic": "window", "stale": "never"}


def last(running):
    return running.decisions[-1][:2]


def inputs(**more):
    return {"inputs": living()["inputs"] | more}


def control(data):
    return query.status(data, "living")["control"]


def test_a_rule_acts_on_the_reading_and_beats_a_pause_and_hold(start):
    with start(hold="1h") as running:
        assert running.say(temp(21.8)) == ["OFF"]
        running.say((CONFIRM, "OFF"), temp(21))
        running.wait(60)
        running.say((CONFIRM, "ON"))
        assert last(running) == ("ON", "manual")
        assert (running.say(temp(21.8)), last(running)) == (["OFF"], ("OFF", "rule"))


@pytest.mark.parametrize(
    ("word", "by"),
    [
        *((word, "rule") for word in ("ON", "on", "true", "1")),
        *((word, "baseline") for word in ("OFF", "off", "false", "0")),
        ("tilted", "safe"),
    ],
)
@pytest.mark.parametrize("when", ["window", "not not window"])
def test_a_switchs_word_is_a_condition_in_any_spelling(start, when, word, by):
    with start(inputs(window=WINDOW), [("window", word)], rules=[{"when": when, "do": "OFF"}]) as r:
        assert last(r) == ("ON" if by == "baseline" else "OFF", by)
        assert any("neither on nor off" in each for each in r.problems) == (by == "safe")


@pytest.mark.parametrize(("word", "when"), [("true", "== 'on'"), ("Offline", "== 'offline'")])
def test_a_word_equals_its_other_spellings(start, word, when):
    rules = [{"when": f"window {when}", "do": "OFF"}]
    with start(inputs(window=WINDOW), [("window", word)], rules=rules) as running:
        assert last(running) == ("OFF", "rule")


def test_a_rule_that_is_true_needs_no_other_input(start):
    rules = [{"when": "temp >= 25 or smoke == 1", "do": "ON"}]
    with start(inputs(smoke=WINDOW), degrees=30, rules=rules) as running:
        assert last(running) == ("ON", "rule")


def test_a_reading_beyond_valid_does_not_cancel_its_limit(start):
    floor = {"topic": "floor", "valid": [0, 60], "stale": "1h"}
    with start(
        inputs(floor=floor), [("floor", 25)], rules=[{"when": "floor > 29", "do": "OFF"}]
    ) as r:
        assert r.say(("floor", 61)) + r.wait(1800) == ["OFF", "OFF"]


@pytest.mark.parametrize("bad", [-127, "nan", "unavailable", None, "warm"])
def test_a_reading_that_is_none_triggers_no_rule(start, bad):
    with start(degrees=21) as running:
        running.say(temp(bad))
        assert ("ON" in running.commands, last(running)) == (False, ("OFF", "safe"))
        assert running.say(temp(20.4)) == ["ON"]


def test_a_flapping_sensor_switches_the_relay_twice_a_step(start):
    with start(degrees=19, confirm=None) as running:
        commands = []
        for flap in range(100):
            commands += running.say(temp(19 if flap % 2 else "nan")) + running.wait(0.1)
        assert commands == ["OFF"]


def test_each_input_has_its_own_clock(start, data):
    with start(inputs(price={"topic": PRICE, "stale": "15m"}), confirm=None) as running:
        running.wait(901)
        assert running.decisions[-1][1:3] == ("baseline", "no fresh reading of price")
        for _ in range(6):
            running.wait(600)
            running.say((PRICE, 0.3), meter(100))
        assert (running.commands[-1], last(running)) == ("OFF", ("OFF", "safe"))
        assert control(data)["stale"] == ["temp"]
        assert running.say(temp(20.4)) + running.wait(600) == ["OFF", "ON"]


def test_an_input_with_no_limit_goes_stale_after_a_day(start):
    with start(
        inputs(temp={"topic": SENSOR, "field": "temperature"}), rules=[], baseline=None
    ) as r:
        r.wait(24 * 3600)
        assert r.problems == []
        r.wait(3601)
        assert last(r) == ("OFF", "safe")


def test_an_input_that_a_rule_reads_has_to_state_stale(data):
    table = living(rules=[{"when": "price > 1", "do": "OFF"}])
    advice = 'Write price = { topic = "energy/price", stale = "70m" }'
    with pytest.raises(StreamQError, match=advice), plant(data, table):
        pass


def test_a_reading_of_unknown_age_switches_nothing_on(data):
    with plant(data, living(clock=None)) as running:
        running.say(temp(15), (PRICE, 0.3), meter(1), old=True)
        assert (running.commands, control(data)["stale"]) == (["OFF"], ["temp"])


@pytest.mark.parametrize(("degrees", "commands"), [(30, ["OFF"]), ("nan", ["OFF"]), (19.1, [])])
def test_a_reading_of_unknown_age_ends_the_older_ones_rule(start, degrees, commands):
    with start(degrees=19) as running:
        assert running.say(temp(degrees), old=True) == commands


def test_a_readings_own_time_tells_a_dead_sensor_from_a_retained_one(data):
    source = living()["inputs"]["temp"] | {"time": "seen"}
    with plant(data, living(inputs(temp=source), clock=None, confirm=None)) as running:
        cached = SENSOR, {"temperature": 19, "seen": 1000 * (START - 3600)}
        assert running.say(cached, old=True) == ["ON"]
        running.wait(590)
        assert running.say(cached) + running.wait(11) == ["OFF"]
        running.say((SENSOR, {"temperature": 19}))
        assert "the time field of temp" in running.problems[-1]


def test_a_reading_that_is_older_than_the_last_changes_nothing(data):
    source = living()["inputs"]["temp"] | {"time": "seen"}
    with plant(data, living(inputs(temp=source), clock=None, confirm=None)) as running:
        running.say((SENSOR, {"temperature": 30, "seen": START}))
        assert running.say((SENSOR, {"temperature": 19, "seen": START - 30})) == []


def test_a_stop_whose_echo_was_not_heard_hides_no_person_afterwards(start, data):
    with start() as running:
        running.controller.stop(running.now)
    with plant(data, living(clock=None), START + 1202) as running:
        assert running.say(temp(20.4), (PRICE, 0.3)) == ["ON"]
        running.say((CONFIRM, "ON"))
        running.wait(60)
        assert (running.say((CONFIRM, "OFF")), last(running)) == ([], ("OFF", "manual"))


def test_a_sensor_that_is_offline_has_no_value(start):
    source = living()["inputs"]["temp"] | {"available": "alive"}
    with start(inputs(temp=source), degrees=19) as running:
        assert running.say(("alive", {"state": "offline"}), temp(19)) == ["OFF"]


def test_a_persons_setpoint_is_never_sent_and_no_comfort_rule_turns_it_down(start):
    rules = [{"when": "temp > 20", "do": 18, "comfort": True}]
    with start({"actions": [18, 21]}, safe=18, baseline="21", rules=rules, degrees=21) as running:
        running.wait(60)
        assert running.say((CONFIRM, 23)) + running.wait(1200) == []
        assert last(running) == (23, "manual")
        assert "reports 23, which is none of the actions" in running.problems[0]
        assert running.wait(2400) == ["18"]


def test_a_late_echo_of_the_last_command_but_one_is_no_person(start):
    with start(degrees=21) as running:
        assert running.say(temp(19)) + running.say(temp(22)) == ["ON", "OFF"]
        running.say((CONFIRM, "OFF"))  # as it still is
        running.wait(300)
        assert "ON" not in running.say((CONFIRM, "ON"), (CONFIRM, "OFF"))
        assert "manual" not in [each.by for each in running.decisions]


def test_a_change_by_hand_pauses_it_also_across_a_restart(start, data):
    with start(pause="30m") as running:
        running.wait(60)
        assert running.say((CONFIRM, "off")) + running.wait(600) == []
    with plant(data, living(clock=None, pause="30m"), running.now) as running:
        assert (running.wait(1100), last(running)) == ([], ("OFF", "manual"))
        assert running.wait(700) == ["ON"]


@pytest.mark.parametrize("while_away", [False, True])
def test_a_heater_that_is_on_by_hand_is_known_as_that_after_a_restart(start, data, while_away):
    with start(degrees=21) as running:
        running.wait(60)
        running.say(*[] if while_away else [(CONFIRM, "ON")])
    with plant(data, living(clock=None), running.now + 60) as running:
        assert (running.say((CONFIRM, "ON"), old=True), last(running)) == ([], ("ON", "manual"))


@pytest.mark.parametrize(("reading", "commands"), [(21, ["ON"]), (-127, [])])
def test_a_persons_choice_returns_after_a_rule_but_not_blindly(start, reading, commands):
    with start(degrees=21) as running:
        running.wait(60)
        assert running.say((CONFIRM, "ON"), temp(23), (CONFIRM, "OFF")) == ["OFF"]
        assert [c for c in running.say(temp(reading)) + running.wait(600) if c == "ON"] == commands


@pytest.mark.parametrize("between", ["nothing", "an edit", "a rollback"])
def test_hold_survives_a_restart(start, data, between):
    with start(hold="1h", confirm=None) as running:
        running.say(meter(100.1))
        running.wait(600)
        assert running.say(temp(22)) == ["OFF"]
    if between == "a rollback":
        rollback(data, "living", 0)
    edit = {"reward": "-price"} if between == "an edit" else {}
    table = living(clock=None, hold="1h", confirm=None, mode="baseline", **edit)
    with plant(data, table, running.now + 1200) as running:
        assert "ON" not in running.say(temp(20.4)) + running.wait(1800)
        assert running.wait(600) == ["ON"]


def test_a_command_is_repeated_and_then_reported_and_not_taken_for_done(start, data):
    with start(degrees=21) as running:
        assert running.say(temp(20)) == ["ON"]
        assert [running.wait(10) for _ in range(4)] == [["ON"], ["ON"], [], []]
        assert "has not confirmed ON" in running.problems[0]
        running.say((CONFIRM, "OFF"))  # which is no change
        assert running.wait(560) == ["ON"]
        assert open_table(data, "living").visits[0].tolist() == [1, 0]
        running.say((CONFIRM, "ON"))
    assert control(data)["problems"] == []


def test_a_device_that_ignores_frequent_commands_is_reported(start):
    with start(every="1s", degrees=21) as running:
        running.say(temp(19))
        for _ in range(31):
            running.wait(1)
        assert "has not confirmed ON" in running.problems[0]


def test_a_device_that_reports_only_changes_is_learned_from_after_a_restart(start, data):
    with start(degrees=21.6):
        pass
    with plant(data, living(clock=None), START + 602) as running:
        running.say(temp(21.6), meter(100))
        running.wait(600)
        assert (applied(data, "living"), running.problems) == (1, [])


def test_decisions_fall_on_the_local_clock(data):
    table = living(clock=None, every="1h", timezone="Asia/Kolkata", confirm=None)
    with plant(data, table, START + 123) as running:
        running.say(temp(21), (PRICE, 0.3))
        for _ in range(90):
            running.say(temp(21))
            running.wait(60 if running.now % 60 == 3 else 3)
    assert [each.time - START for each in running.decisions] == [123, 1803, 5403]


def test_shadow_sends_nothing_and_learns_from_the_present_controller(start, data):
    with start(mode=None, degrees=19, first=[(CONFIRM, "OFF")]) as running:
        running.wait(600)
        assert running.commands == []
        assert running.decisions[-1][:4] == ("ON", "rule", "temp <= 20.2", False)
    assert open_table(data, "living").visits[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("before", "asked", "after", "mode"),
    [
        ("auto", "shadow", "auto", "shadow"),
        ("auto", "shadow", "trial", "trial"),
        (None, "auto", None, "auto"),
        (None, "auto", "shadow", "shadow"),
        ("auto", "trial", None, "shadow"),
    ],
)
def test_a_mode_stays_until_the_configs_own_is_edited(start, before, asked, after, mode):
    with start(mode=before) as running:
        running.set_mode(asked)
    with start(mode=after) as running:
        assert running.decisions[-1].mode == mode


def test_a_rollback_and_an_edit_bring_back_no_control(start, data):
    with start() as running:
        for value in (100.1, 100.2):
            running.say(meter(value))
            running.wait(600)
        assert running.set_mode("off") == ["OFF"]
    rollback(data, "living", 1)
    with start(reward="-price") as running:
        assert (running.commands, running.decisions[-1].mode) == ([], "off")


def test_a_restored_folder_waits_in_shadow_for_a_person(start, data, tmp_path):
    with start():
        pass
    backup(data, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "restored")
    for _ in range(2):
        with plant(tmp_path / "restored", living(clock=None)) as running:
            assert running.say(temp(19)) == []
            assert "was restored" in running.problems[0]
            assert "may still be on" in running.problems[1]
    with plant(tmp_path / "restored", living(clock=None)) as running:
        assert running.say(temp(19)) + running.set_mode("auto") == ["ON"]


def test_hold_counts_across_changes_of_mode(start):
    with start(mode=None, hold="30m", degrees=21.6) as running:
        running.say((CONFIRM, "ON"))
        assert running.set_mode("baseline") + running.wait(1) == ["ON"]
        assert running.set_mode("shadow") == ["OFF"]
        assert "ON" not in running.set_mode("baseline") + running.say(temp(20.4), (CONFIRM, "OFF"))


def test_the_baseline_decides_while_the_table_does_not_answer(start):
    with start(degrees=21, confirm=None) as running:
        running.say(temp(20.4))
        for seconds in (600, 59):
            running.controller.tick(running.now + seconds + (seconds == 59) * 600)
        assert running.controller.effects.orders == []
        running.controller.tick(running.now + 660)
        assert running.controller.effects.orders[0].command == "ON"


def test_each_tick_of_a_clock_has_one_answer_and_rules_do_not_wait_for_it(data):
    with plant(data, living()) as running:
        running.say((CLOCK, "soon"), temp(21), (PRICE, 0.3), meter(1), (CLOCK, 1000))
        assert running.say(temp(19)) == ["ON"]
        running.say((CLOCK, 1005))
        told = [each[:2] for each in running.decisions]
        assert told == [(None, None), ("OFF", "baseline"), ("ON", "rule")]


def test_under_a_clock_a_hold_begins_at_the_tick_that_its_reading_belongs_to(data):
    with plant(data, living(hold={"OFF": "10m"}, confirm=None)) as running:
        running.say(temp(19), (CLOCK, 0))
        assert running.say(temp(22), (CLOCK, 300)) == ["OFF"]
        assert "ON" not in running.say(temp(19), (CLOCK, 600))
        assert running.say((CLOCK, 900)) == ["ON"]


def test_an_input_that_dies_between_episodes_gives_safe(start):
    with start(every=None, on="energy", done="energy == 0") as running:
        assert running.say(meter(1), (CONFIRM, "ON"), meter(0)) == ["ON"]
        assert running.wait(5000) == ["OFF"]


def test_settings_for_all_tables_bind_a_controller_from_its_first_start(data):
    with plant(data, living(), epsilon=0, method="q-learning"):
        pass
    settings = open_table(data, "living").settings
    assert (settings.epsilon, settings.method) == (0, "q-learning")


def after_a_broker_restart(running):
    running.controller.resume()
    return running.wait(1)


def test_a_plug_that_reconnects_late_gets_safe_until_it_confirms(start):
    with start(degrees=21, first=[(CONFIRM, "OFF")]) as running:
        running.say(temp(20), (CONFIRM, "ON"), temp(21))
        assert set(after_a_broker_restart(running)) == {"OFF"}
        assert [running.wait(10) for _ in range(6)] == [["OFF"]] * 6
        assert "has not confirmed OFF" in running.problems[0]
        assert running.say((CONFIRM, "OFF")) + running.wait(60) == []
        assert running.problems == []


@pytest.mark.parametrize("says", [[], [(CONFIRM, "ON")]])
def test_no_new_run_begins_while_the_last_may_be_outlasting_its_longest(start, says):
    with start(degrees=19, every="2s", longest={"ON": "1h"}) as running:
        commands = after_a_broker_restart(running)
        for _ in range(8):
            commands += running.wait(1)
        assert set(commands + running.say(*says) + running.wait(10)) == {"OFF"}
        assert running.say((CONFIRM, "OFF")) + running.wait(1) == ["ON"]


def test_a_rest_that_the_device_has_missed_is_no_rest(start):
    with start(degrees=19, longest={"ON": "5m"}) as running:
        assert {command for _ in range(50) for command in running.wait(30)} == {"OFF"}
        assert running.say((CONFIRM, "OFF")) == ["ON"]


def test_an_interruption_that_never_ends_is_a_problem(start):
    with start(interruptions=["defrost"]) as running:
        running.say((CONFIRM, "defrost"), temp(25))
        running.wait(2 * 3600 + 1)
        assert "the device has reported defrost for hours" in running.problems
        assert running.wait(10) == ["OFF"]


def test_a_device_that_obeyed_unheard_is_not_kept_off_for_ever(start):
    with start(degrees=19, longest={"ON": "1h"}) as running:
        after_a_broker_restart(running)
        assert running.wait(601)[-1] == "ON"


def test_a_command_that_was_never_confirmed_teaches_nothing(data):
    with plant(data, living(clock=None), START + 2) as running:
        assert running.say(meter(100), (PRICE, 0.3), temp(19)) == ["ON"]
        running.say(meter(100))
        running.wait(600)
    assert applied(data, "living") == 0


@pytest.mark.parametrize(("reports", "commands"), [([], ["OFF"]), (["ON"], ["OFF"]), (["OFF"], [])])
def test_a_start_in_shadow_switches_off_what_was_left_on(start, data, reports, commands):
    with start(degrees=19):
        pass
    for expected in (commands, []):
        with plant(data, living(clock=None, mode="shadow"), START + 60) as running:
            assert running.say(*[(CONFIRM, each) for each in reports], old=True) == expected
            assert running.wait(600) == []
            assert any("may still be on" in each for each in running.problems) == bool(commands)
    with plant(data, living(clock=None, mode="shadow"), START + 900) as running:
        running.say((CONFIRM, "OFF"), temp(20), meter(100), (PRICE, 0.3))
        assert running.problems == []


def test_an_interruption_is_no_person_and_no_failure_to_obey(start, data):
    with start(interruptions=["defrost", "Hot water"]) as running:
        running.wait(60)
        assert running.say((CONFIRM, "hot water"), meter(101)) == []
        assert running.say(temp(22)) + running.wait(100) == ["OFF"]
        running.wait(440)
        assert (running.problems, applied(data, "living")) == ([], 0)
        assert running.say((CONFIRM, "ON")) + running.wait(10) == ["OFF"]
        assert "manual" not in [each.by for each in running.decisions]


def test_a_report_cannot_be_both_an_action_and_an_interruption(data):
    table = living(interruptions=["off"])
    with pytest.raises(StreamQError, match="both OFF and an interruption"), plant(data, table):
        pass
