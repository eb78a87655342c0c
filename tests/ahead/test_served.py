"""A controller that plans ahead, on a real broker."""

import time

from examples.house import live
from stream_q.simulator.house import House
from tests.support.processes import ROOT, run, wait_for
from tests.support.wire import Peer


def test_doctor_reads_the_tanks_price_list_or_says_what_to_set(broker):
    options = "--config", ROOT / "examples/tank.toml", "--broker", broker.url, "--listen", "0.3s"
    with Peer(broker.port) as supplier:
        for key, words in (("total", "read as 0.21"), ("price", "set field to the list")):
            entry = {"startsAt" if key == "total" else "from": time.time(), key: 0.21}
            supplier.say("energy/rates", {"today": [entry]}, qos=1, retain=True)
            assert words in run("doctor", *options, code=None, env={"COLUMNS": "300"}).stdout


def test_the_plan_and_the_savings_reach_home_assistant(broker, serve, tmp_path):
    text = (ROOT / "examples/house.toml").read_text()
    (config := tmp_path / "house.toml").write_text(f'{text}home_assistant = true\nmode = "auto"')
    with Peer(broker.port, "homeassistant/sensor/+/savings/config") as peer:
        serve(broker, "--config", config, actions=None)
        entity = peer.hear()
    live(House(), 1.1, broker.port)
    with Peer(broker.port, entity["json_attributes_topic"]) as peer:
        control = wait_for(lambda: (c := peer.hear()["control"])["savings"] and c, "savings")
    assert control["savings"]["low"] < control["savings"]["high"]
    assert len(control["plan"]) >= 24
