"""What a controller's config and its devices' messages may hold."""

import json

import pytest

from stream_q import Learner, StreamQError
from stream_q.control.expressions import Expression
from stream_q.control.payloads import NotThere, value_in
from stream_q.control.program import Program
from stream_q.core.controls import Input
from stream_q.core.settings import Settings
from tests.support.plant import living
from tests.support.processes import ROOT


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        ({"reward": "-delta(enrgy)"}, r"control.reward = .* character 8: 'enrgy' .* mean energy"),
        ({"reward": "price *"}, "character 7: invalid syntax"),
        ({"reward": "detla(energy)"}, "mean delta"),
        ({"reward": "price.real"}, "only arithmetic"),
        ({"reward": "__import__('os')"}, "not known"),
        ({"baseline": "'Hot' if temp < 20 else 'OFF'"}, "character 1: 'Hot' is not one of"),
        ({"baseline": "OFF"}, "quotes"),
        ({"rules": [{"when": "last_action == 'of'", "do": "ON"}]}, r"rules\[1\].when"),
        ({"rules": [{"when": "temp > 1", "do": "HOT"}]}, "'HOT'"),
        ({"rules": [{"when": "temp >= '25'", "do": "OFF"}]}, "without quotes"),
        ({"rules": [{"when": "temp > 1", "forbid": "OFF"}]}, "cannot be forbidden"),
        ({"rules": [{"when": "temp > 1"}]}, "either do or forbid"),
        ({"longest": "4h"}, "OFF is the safe action"),
        ({"hold": {"HOT": "1m"}}, "'HOT'"),
        ({"commands": {"ON": {"reports": False}}}, "would mean both OFF and ON"),
        ({"commands": {"ON": {"sned": "on"}}}, "did you mean send"),
        ({"reward": "-" * 150 + "price"}, "nested too deeply"),
        ({"safe": None}, "safe is required"),
        ({"evry": "1m"}, "did you mean every"),
        ({"every": "10 minutes"}, "every: write a time"),
        ({"every": None, "on": "tmp"}, "not one of the inputs"),
        ({"output": "cmnd/#"}, "one topic"),
        ({"mode": "trial", "baseline": None}, "needs a baseline"),
    ],
)
def test_a_mistake_is_refused_with_its_place(control, cause):
    with pytest.raises(StreamQError, match=cause):
        Program("living", Settings().updated(living(**control)))


def test_settings_are_stored_whole():
    settings = Settings().updated(
        living(
            {"inputs": {"temp": {"topic": "t", "stale": "never", "scale": 2}}},
            output={"topic": "a", "entity": "switch.a"},
            hold={"ON": "5m"},
            longest={"ON": "1h"},
            commands={"ON": {"send": {"value": 1}, "reports": [1, 2]}, "OFF": {"topic": "b"}},
            rules=[{"when": "temp", "forbid": "ON", "for": "1m", "after": "2m"}],
        )
    )
    assert Settings().updated(json.loads(json.dumps(settings.options()))) == settings
    assert (settings.method, settings.control.entity) == ("plan", "switch.a")


@pytest.mark.parametrize(
    ("payload", "how", "value"),
    [
        (b" 21.50\n", {}, 21.5),
        (b"heat", {}, "heat"),
        (b'"7"', {}, 7),
        (b"NaN", {}, "NaN"),
        (b"1e999", {}, None),
        (b"1e308", {}, None),
        (b"\xff", {}, None),
        (b'{"a": {"b": "3"}}', {"field": "a.b"}, 3),
        (b'{"a": false}', {"field": "a"}, "false"),
        (b'{"a": NaN}', {"field": "a"}, None),
        (b"unavailable", {"field": "a"}, None),
        (b"7, 21.5,ok", {"column": 2}, 21.5),
        (b"7;21,5", {"column": 2}, 21.5),
        (b"7", {"column": 2}, None),
    ],
)
def test_a_payload_gives_its_value_or_none(payload, how, value):
    assert value_in(payload, Input("x", "t", **how)) == value


def test_a_message_without_the_field_is_no_reading():
    with pytest.raises(NotThere):
        value_in(b'{"battery": 9}', Input("x", "t", field="temperature"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("yes or gone", True),
        ("gone or yes", True),
        ("gone or no", None),
        ("gone and no", False),
        ("gone and yes", None),
        ("not gone", None),
        ("gone > 1 if no else 3 < 4", True),
        ("1 if gone else 2", True),
        ("5 < 4 < gone", False),
        ("max(gone, 1)", None),
        ("1 / no", None),
        ("9 ** 9 ** 9", None),
        ("word", None),
        ("word == 'Heat'", True),
        ("yes == true and no == 0 and yes + yes == 2", True),
        ("(yes and 'OFF' or 'ON') == 'OFF'", True),
    ],
)
def test_a_condition_is_unknown_only_if_it_depends_on_what_is_unknown(text, value):
    values = {"yes": "ON", "no": "false", "word": "heat"}
    assert Expression("when", text, [*values, "gone"], ()).truth(values) is value


def test_the_demo_runs_the_examples_config():
    texts = {
        (ROOT / folder / "house.toml").read_text() for folder in ("examples", "stream_q/simulator")
    }
    assert len(texts) == 1


async def test_two_controllers_cannot_share_an_output(data):
    with pytest.raises(StreamQError, match="same output"):
        await Learner(data, tables={"a": living(), "b": living()}).run()
