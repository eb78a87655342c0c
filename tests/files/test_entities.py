"""Which column of Home Assistant's history an input reads, and in which units."""

import pytest

from stream_q import query
from tests.support.processes import run

CONFIG = """
[tables.loft]
actions = ["OFF", "ON"]
bins.temp = {{ edges = [18] }}
inputs.temp = {{ topic = "t", field = "temperature", stale = "2h", entity = "climate.loft"{temp} }}
inputs.energy = {{ topic = "e", field = "total", scale = 0.001, entity = "sensor.kwh"{energy} }}
control = {{ every = "10m", output = "o", entity = "switch.loft", reward = "-delta(energy)", safe = "OFF" }}
"""  # noqa: E501


@pytest.fixture
def train(data, tmp_path):
    rows = ["entity_id,state,last_changed,current_temperature,temperature"]
    rows.append("switch.loft,on,2027-01-05T00:00:00Z,,")
    for step in range(6):
        time = f"2027-01-05T00:{step}0:00Z"
        rows.append(f"climate.loft,heat,{time},{17 + step / 2},22")
        rows.append(f"sensor.kwh,{70 + step / 4},{time},,")
    (tmp_path / "history.csv").write_text("\n".join(rows))

    def train(temp="", energy=", entity_scale = 1", **options):
        (config := tmp_path / "loft.toml").write_text(CONFIG.format(temp=temp, energy=energy))
        return run("train", tmp_path / "history.csv", "--config", config, "--data", data, **options)

    return train


def temperatures(data):
    readings = query.timeline(data, "loft")["readings"]["temp"]
    return [value for _, value in readings if value is not None]


@pytest.mark.parametrize("factor", [1, 100])
def test_the_room_is_the_measured_temperature_and_energy_has_the_entitys_units(train, data, factor):
    train(energy=f", entity_scale = {factor}")
    assert temperatures(data)[:3] == [17, 17.5, 18]
    assert query.status(data, "loft")["avg_step_reward"] == pytest.approx(-0.25 * factor)


def test_attribute_picks_another_column(train, data):
    train(temp=', attribute = "temperature"')
    assert set(temperatures(data)) == {22}


def test_what_cannot_be_known_is_asked_for(train):
    asked = train(energy="", code=1).stderr
    assert "entity_scale" in asked
    assert "71.25" in asked
    assert "no column 'humidity'" in train(temp=', attribute = "humidity"', code=1).stderr
