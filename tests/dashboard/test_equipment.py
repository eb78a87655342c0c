"""The page tells the truth about equipment, and about time."""

import re
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from stream_q import query
from stream_q.jobs.rollback import rollback
from stream_q.simulator.house import House
from tests.dashboard.test_page import shows, traces
from tests.support.offline import offline
from tests.support.plant import living, plant
from tests.support.processes import wait_for
from tests.support.reference import stream
from tests.support.wire import Peer

pytestmark = pytest.mark.long

FAN = """
[tables.fan]
actions = ["OFF", "ON"]
bins.air = { edges = [10] }
inputs.air = { topic = "air", stale = "1h" }
{others}

[tables.fan.control]
every = "{every}"
output = "fan/set"
reward = "-air"
baseline = "'ON' if air > 10 else 'OFF'"
safe = "OFF"
mode = "{mode}"
rules = [{ when = "air > 15", do = "ON" }, { when = "i5 > 1", do = "ON" }]
"""


@pytest.fixture
def fan(broker, serve, tmp_path):
    def fan(mode, every):
        others = "\n".join(f'inputs.i{n} = {{ topic = "i{n}", stale = "1h" }}' for n in range(6))
        text = FAN.replace("{others}", others).replace("{every}", every).replace("{mode}", mode)
        (tmp_path / "fan.toml").write_text(text)
        return serve(broker, "--config", tmp_path / "fan.toml", actions=None)

    return fan


@pytest.mark.parametrize(
    ("ending", "cause"), [(signal.SIGKILL, "stopped"), (signal.SIGSTOP, "not responding")]
)
def test_a_dead_or_frozen_learner_leaves_the_device_unknown(
    ending, cause, page, visit, fan, broker
):
    learner = fan("baseline", "10m")
    with Peer(broker.port) as peer:
        peer.say("air", 20)
        visit("#table=fan")
        shows(page, "#standing", "now ON")
    assert [line.split("\t")[-1] for line in page.inner_text("#rules").splitlines()[1:]] == [
        "holds",
        "unknown",
    ]
    assert re.search(r"air\t20\t\d+ s ago\tfresh", page.inner_text("#inputs"))
    learner.popen.send_signal(ending)
    shows(page, "#standing", f"unknown: learner {cause}")
    shows(page, "#timeline-note", "grey spans")
    device = next(each for each in traces(page, "timeline") if each["name"] == "the device")
    assert device["y"][-2:] == ["ON", None]
    learner.kill()


def test_shadow_mode_shows_where_and_why_it_differs_and_every_input(page, visit, fan, broker):
    fan("shadow", "0.5s")
    with Peer(broker.port) as peer:
        for topic, payload in (("fan/set", b"OFF"), ("air", 20), *((f"i{n}", 0) for n in range(6))):
            peer.say(topic, payload)
        visit("#table=fan")
        shows(page, "#differences", "rule: air > 15")
    shows(page, "#standing", "now it would choose ON")
    assert {"what it would do", "i5"} <= {each["name"] for each in traces(page, "timeline")}


def test_a_typed_time_is_the_browsers_and_an_age_is_fixed_in_the_address(
    browser, visit, page, data
):
    with offline(data, actions=4) as learner:
        learner.commit(stream(5))
        between = datetime.now(UTC) + timedelta(milliseconds=5)
        wait_for(lambda: time.time() > between.timestamp() + 0.005)
        learner.commit(stream(5))
    visit("#table=default&at=0.001s")
    page.wait_for_url("**at=10")
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        (tokyo := context.new_page()).goto(page.url)
        tokyo.fill("#at", f"{between + timedelta(hours=9):%Y-%m-%d %H:%M:%S.%f}"[:-3])
        tokyo.press("#at", "Enter")
        shows(tokyo, "#moment", "5 of 10")
        assert tokyo.url.endswith("at=5")


def test_a_past_moment_shows_its_own_mode_and_each_day_has_one_label(page, visit, data):
    with plant(data, living(mode="baseline")) as running:
        house = running.run(House(), 1.5)
        running.set_mode("shadow")
        running.run(house, 0.2, by_thermostat=True)
    visit("#table=living&at=200")
    shows(page, "#standing", "then ")
    assert page.inner_text("#mode") == "baseline"
    labels = [" ".join(each.split()) for each in page.locator("#days .xtick").all_text_contents()]
    assert labels == ["Jan 5", "Jan 6"]
    page.fill("#slider", "100")
    page.wait_for_function("() => document.getElementById('days').data[0].x.length === 1")
    assert page.locator("#days .point path").bounding_box()["width"] > 100


def test_a_verdict_that_failed_is_tried_again(page, visit, data):
    with offline(data, actions=4) as learner:
        learner.commit(stream(50))
    page.route("**/api/evaluate*", lambda route: route.abort(), times=1)
    visit()
    shows(page, "#verdict", "does not answer")
    shows(page, "#verdict", "As of transition 50")


def test_on_a_phone_a_chosen_state_comes_into_view_with_all_its_outcomes(page, visit, data):
    with offline(data, actions=1, method="plan") as learner:
        learner.commit([["a", 0, 1, f"to {n}", 0] for n in range(30)])
    page.set_viewport_size({"width": 390, "height": 500})
    visit()
    page.click("#states [data-state='a']")
    shows(page, "#expectation", "other outcomes")
    assert -1 <= page.locator("#evidence").bounding_box()["y"] < 500


def test_the_slider_explains_a_rollback_and_ends_in_the_present(page, visit, data):
    with offline(data, actions=4) as learner:
        learner.commit(stream(50))
    rollback(data, "default", 20)
    visit("#table=default&at=30")
    shows(page, "#advice", "This moment was undone later")
    page.fill("#slider", "50")
    shows(page, "#advice", "The count went on from 50")
    assert "at=" not in page.url


def test_a_flood_of_rejects_leaves_another_table_its_reasons(data):
    with offline(data, actions=2) as learner:
        learner.commit([0, 0, 1, 0, 1], b"own junk")
        for number in range(12):
            topic = f"stream-q/t{number}/transitions"
            learner.commit([0, 0, 1, 0, 1], *[b"junk"] * 1000, topic=topic)
        learner.commit(*[b"junk"] * 30, topic="stream-q/unborn/transitions")
    assert "own junk" in [each["payload"] for each in query.rejects(data, limit=8)]
    assert 800 < len(query.rejects(data, "t0", limit=1000)) < 1000
