"""A controller that plans ahead, on a real broker."""

import time

import pytest

from examples.house import live
from stream_q.simulator.house import House
from tests.support.processes import ROOT, run, wait_for
from tests.support.wire import Peer


@pytest.mark.parametrize(
    ("key", "first_hour", "words"),
    [
        ("startsAt", -2.5, "read as 0.23 now"),
        ("startsAt", -30, "all the entries of its list are over"),
        ("from", -2.5, "set field to the list"),
    ],
)
def test_doctor_reads_a_price_list_as_the_learner_does(broker, key, first_hour, words):
    options = "--config", ROOT / "examples/tank.toml", "--broker", broker.url, "--listen", "0.3s"
    entries = [
        {key: time.time() + 3600 * (first_hour + n), "total": total}
        for n, total in enumerate([0.21, 0.22, 0.23, 0.24])
    ]
    with Peer(broker.port) as supplier:
        supplier.say("energy/rates", {"today": entries}, qos=1, retain=True)
        assert words in run("doctor", *options, code=None, env={"COLUMNS": "400"}).stdout


def test_the_plan_and_the_savings_reach_home_assistant(broker, serve, tmp_path):
    text = (ROOT / "examples/house.toml").read_text()
    (config := tmp_path / "house.toml").write_text(f'{text}home_assistant = true\nmode = "auto"')
    with Peer(broker.port, "homeassistant/sensor/+/savings/config") as peer:
        serve(broker, "--config", config, actions=None)
        entity = peer.hear()
    live(House(), 3.1, broker.port)
    with Peer(broker.port, entity["json_attributes_topic"]) as peer:
        control = wait_for(lambda: (c := peer.hear()["control"])["savings"] and c, "savings")
    assert control["savings"]["low"] < control["savings"]["high"]
    assert len(control["plan"]) >= 24
