"""Equipment that obeys and has no effect."""

import numpy as np
import pytest

from stream_q import query
from stream_q.control import faults
from stream_q.control.program import Program
from stream_q.core.kinds import HOUR
from stream_q.core.settings import Settings
from stream_q.simulator.house import PRICE, House
from tests.support.plant import living, meter, planning, plant, temp
from tests.support.processes import applied

NO_EFFECT = "ON has had no effect on temp"


def problems(data):
    return " ".join(query.status(data, "living")["control"]["problems"])


@pytest.mark.parametrize("table", [living, planning])
def test_a_dead_heater_is_named_until_it_heats_again(data, table):
    house = House(0, heater=0, temperature=15, _wall_temperature=15)
    with plant(data, table()) as running:
        running.run(house, 3.5 / 24)
        assert NO_EFFECT in problems(data)
        assert any(NO_EFFECT in text for text in running.notices)
        learned = applied(data, "living")
        running.run(house, 3 / 24)
        if table is living:
            assert applied(data, "living") == learned
        else:
            assert query.evaluate(data, "living")["transitions"] <= 1
        house.heater = 2500
        running.run(house, 1 / 24)
    assert problems(data) == ""


@pytest.mark.parametrize(
    ("first", "last", "action", "hours", "is_fault"),
    [
        (15, 15, "ON", 4, True),
        (15, 19, "ON", 8, False),  # it is on its way
        (20.1, 19.9, "ON", 4, False),  # as a heated floor may do
        (20.1, 19.9, "ON", 7, True),
        (15, 14, "OFF", 8, False),
        (25, 26, "OFF", 8, False),  # in summer
    ],
)
def test_which_hours_are_left_out(first, last, action, hours, is_fault):
    program, steps = Program("living", Settings().updated(planning())), 6 * hours
    shares = np.tile([action == "OFF", action == "ON"], (steps, 1))
    readings = {"temp": np.linspace(first, last, steps)}
    left_out = faults.steps_without_effect(program, np.arange(steps) * HOUR / 6, readings, shares)
    assert left_out.tolist() == [is_fault] * steps


@pytest.mark.parametrize(
    "control",
    [
        {"baseline": "'ON' if temp <= (21 if hour >= 6 else 18) else 'OFF'", "rules": []},
        {"baseline": "'ON' if mean(temp) <= 20 else 'OFF'", "rules": []},
        {"reward": "-delta(energy) * mean(price) - abs(temp - 21)"},
    ],
)
def test_any_way_to_ask_for_heat_is_understood_through_a_sensors_noise(data, control):
    with plant(data, living(clock=None, confirm=None, **control)) as running:
        for step in range(60):
            running.say(temp(15 + step // 5 % 2), meter(100), (PRICE, 0.3))
            running.wait(600)
            assert step < 45 or NO_EFFECT in problems(data)


def test_a_price_is_not_expected_to_move(data):
    table = living(clock=None, confirm=None, rules=[], baseline="'ON' if price < 0.2 else 'OFF'")
    table["control"]["mode"], table["inputs"]["price"]["stale"] = "baseline", "1h"
    with plant(data, table) as running:
        for _ in range(45):
            running.say(temp(21), meter(100), (PRICE, 0.1))
            running.wait(600)
    assert problems(data) == ""
