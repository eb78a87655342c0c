"""What queries say of a controller is so, or else they say that it is unknown."""

import pytest

from stream_q import query
from stream_q.simulator.house import START, House
from tests.support.plant import living, meter, planning, plant, temp
from tests.support.processes import run


def connect(running):
    with (db := running.engine._db).transaction():
        db.set("connected", True)


def test_a_past_moment_has_its_own_mode_action_and_problems(data):
    with plant(data, living(mode="baseline")) as running:
        connect(running)
        house = running.run(House(), 0.2)
        then, decision = query.status(data, "living")["applied"], running.decisions[-1]
        running.set_mode("shadow")
        running.run(house, 0.1, by_thermostat=True)
        running.say(("sim/clock", house.time + 9000))
        now, past = (query.status(data, "living", at)["control"] for at in (None, then))
    assert (now["mode"], now["stale"], now["rules"][0]["holds"]) == ("shadow", ["temp"], None)
    assert (past["mode"], past["action"], past["problems"]) == ("baseline", decision.action, [])
    assert past["rules"][0]["holds"] is not None
    assert [each["age"] for each in now["inputs"] if each["name"] == "temp"] == [9300]


def test_nothing_is_drawn_through_an_outage(data):
    table = living(mode="baseline", clock=None)
    with plant(data, table) as running:
        running.say(*House().messages(), temp(20.0), ("stat/heater/POWER", "ON"))
        running.wait(605)
    assert query.status(data, "living")["control"]["action"] is None
    assert query.timeline(data, "living")["did"][-1] == (START + 605, None)
    assert query.overview(data)[0]["trouble"] == ["learner stopped"]
    with plant(data, table, START + 5000) as running:
        running.say(temp(21.6), meter(200), ("stat/heater/POWER", "OFF"))
    found = query.timeline(data, "living")
    assert found["outages"][0] == (START + 605, START + 5000)
    assert (START + 605, None) in found["did"]
    assert (START + 605, None) in found["readings"]["temp"]


def test_a_device_that_never_changes_has_a_line_and_fast_cycling_is_not_aliased(data):
    with plant(data, living(mode="shadow", clock=None)) as running:
        running.say(temp(21), ("stat/heater/POWER", "OFF"))
        for _ in range(12):
            running.wait(600)
        steady = query.timeline(data, "living", hours=1)["did"]
        for number in range(4002):
            running.now += 1
            running.say(("stat/heater/POWER", ["ON", "OFF"][number % 2]))
    assert steady[:2] == [(START + 3600, "OFF"), (START + 7200, None)]
    cycling = [action for time, action in query.timeline(data, "living", hours=1)["did"]]
    assert len(cycling) < 2000
    assert 0.3 < cycling.count("ON") / len(cycling) < 0.7


def test_shadow_mode_is_compared_with_the_device(data):
    with plant(data, planning(mode="shadow")) as running:
        running.run(House(), 2, by_thermostat=True)
        connect(running)
        found, plan = (
            query.timeline(data, "living"),
            query.status(data, "living")["control"]["plan"],
        )
    shadow = found["shadow"]
    assert 0.2 < shadow["agreed"] / shadow["seconds"] < 0.9
    assert all(each["would"] != each["did"] and each["reason"] for each in shadow["differences"])
    assert {each["points"][0][1] for each in found["limits"]} == {20.2, 21.7}
    assert found["predicted"] == {"temp": []}
    assert 0 < plan[0]["doubt"]["temp"] < plan[-1]["doubt"]["temp"] < 1


def test_what_was_predicted_is_near_to_what_happened(data):
    with plant(data, planning()) as running:
        running.run(House(), 2)
    found = query.timeline(data, "living")
    real, predicted = dict(found["readings"]["temp"]), found["predicted"]["temp"]
    errors = [abs(value - real[time]) for time, value in predicted if real.get(time)]
    assert len(errors) >= 20
    assert sum(errors) / len(errors) < 0.5


@pytest.mark.parametrize(("hours", "is_current"), [(1, True), (3, False)])
def test_a_trial_decides_only_while_it_is_recent(hours, is_current, data):
    with plant(data, living(mode="trial", block="2h")) as running:
        house = running.run(House(), 0.7)
        running.set_mode("auto")
        running.run(house, hours / 24)
    found = query.evaluate(data, "living")
    assert (found["trial"]["current"], found["trial"]["pairs"]) == (is_current, 4)
    shown = run("evaluate", "--data", data, "--table", "living").stdout
    assert ("Measured in a trial" in shown, "An earlier trial" in shown) == (
        is_current,
        not is_current,
    )
