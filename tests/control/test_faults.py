"""Equipment that obeys and has no effect."""

import numpy as np
import pytest

from stream_q import query
from stream_q.control import faults
from stream_q.control.program import Program
from stream_q.core.kinds import HOUR
from stream_q.core.settings import Settings
from stream_q.simulator.house import House
from tests.support.plant import living, planning, plant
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
        (15, 17, "ON", 8, False),  # it is on its way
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
