"""Answers from an earlier moment, while learning goes on."""

import json
import random

import pytest

from stream_q import StreamQError, SyncClient, open_table, query
from stream_q.jobs.pin import pin
from stream_q.simulator.house import DAY, START, House
from stream_q.store import database
from tests.support import tank
from tests.support.offline import offline
from tests.support.plant import living, planning, plant
from tests.support.processes import run, run_json, wait_for
from tests.support.wire import Peer

GOOD, BAD = (
    [["s", 1, 5, None, 1], ["s", 0, 1, None, 1]],
    [["s", 1, -90, None, 1], ["new", 1, 1, None, 1]],
)


@pytest.mark.parametrize("method", ["q-learning", "plan"])
def test_a_pin_binds_every_answer_and_survives_a_restart(method, data):
    with offline(data, actions=2, method=method, explore="none") as learner:
        learner.commit(GOOD)
        run("tag", "good", "--data", data)
        learner.commit(BAD)
        assert learner.ask("act", {"state": "s"})["action"] == 0
        run("pin", "good", "--data", data)
        assert learner.ask("act", {"state": "s"})["action"] == 1
        learner.commit([[f"state {n}", 0, 1, None, 1] for n in range(200)])
    with offline(data) as learner:
        assert learner.ask("observe", {"state": "s"})["action"] == 1
        assert [
            each["action"] for each in learner.ask("act", {"state": "new"}, {"state": "state 199"})
        ] == [None, None]
        assert open_table(data).best("state 199")["action"] == 0
        assert (query.status(data)["pinned"], query.status(data, at=3)["pinned"]) == ("good", None)
        run("pin", "none", "--data", data)
        assert learner.ask("act", {"state": "s"})["action"] == 0
    assert [each["name"] for each in query.snapshots(data)["pins"]] == ["good", None]


def test_a_running_learner_follows_a_pin_and_says_so(broker, serve, data):
    serve(broker, actions=2)
    with SyncClient(broker.url) as client, Peer(broker.port, "stream-q/default/status") as peer:
        for row in GOOD + BAD:
            client.record(*row)
        assert client.act("s") == 0
        run("pin", 2, "--data", data)
        wait_for(lambda: client.act("s") == 1)
        wait_for(lambda: json.loads(peer.heard.get(timeout=10).payload).get("pinned") == "2")
    assert "answers come from 2" in run("status", "--data", data).stdout


def test_a_pinned_moment_is_not_pruned(data):
    with offline(data, actions=2) as learner:
        learner.commit(GOOD + BAD)
    pin(data, "default", 2)
    assert "pinned at 2" in run("prune", 3, "--yes", "--data", data, code=1).stderr
    run("prune", "pinned", "--yes", "--data", data)
    with offline(data) as learner:
        assert learner.ask("act", {"state": "s"})["action"] == 1


@pytest.mark.parametrize("is_misled", [False, True])
def test_evaluate_and_diff_tell_whether_the_pin_is_overtaken(is_misled, data):
    rng = random.Random(0)
    with offline(data, actions=2, method="plan") as learner:
        learner.commit([["s", 0, 2 * is_misled, None, 1], ["s", 1, 1, None, 1]])
        pin(data, "default", "now")
        learner.commit([["s", n % 2, n % 2 + rng.gauss(0, 1), None, 1] for n in range(600)])
    assert query.evaluate(data)["pinned"]["overtaken"] == is_misled
    assert ("has overtaken" in run("evaluate", "--data", data).stdout) == is_misled
    found = run_json("diff", "--data", data)
    assert (found["a"]["pinned"], found["policy_changed"]) == (True, is_misled)


def test_a_model_answers_as_it_did(data):
    states = [{"state": [level, 0.5]} for level in range(1, 10)]
    with offline(data, **tank.SETTINGS) as learner:
        learner.commit({"transitions": tank.log(400)})
        then = [open_table(data).best(each["state"])["action"] for each in states]
        pin(data, "default", "now")
        learner.commit({"transitions": [row | {"reward": -row["reward"]} for row in tank.log(900)]})
        assert [each["action"] for each in learner.ask("act", *states)] == then
    assert [open_table(data).best(each["state"])["action"] for each in states] != then
    assert query.evaluate(data)["pinned"]["value"] is not None


@pytest.mark.parametrize("table", [living, planning])
def test_a_controller_keeps_its_pin_through_an_edit_and_shows_it(table, data):
    with plant(data, table()) as running:
        house = running.run(House(0), 2)
        pin(data, "living", 200)
        running.run(house, 1.1)
    assert {each.pinned for each in running.decisions[-280:]} == {"200"}
    assert any(each.reason.endswith("(pinned at 200)") for each in running.decisions[-280:])
    assert query.evaluate(data, "living")["pinned"]["name"] == "200"
    with plant(data, table(reward="-2 * delta(energy) * mean(price)"), house.time) as running:
        running.run(house, 0.1)
    assert running.decisions[-1].pinned == "200"


def test_a_fleets_folder_is_refused(data):
    with offline(data, actions=2) as learner:
        learner.commit(GOOD)
    with database.writing(data) as db, db.transaction():
        db.set("fleet/place/0", {})
    with pytest.raises(StreamQError, match="fleet rollback"):
        pin(data, "default", 1)


def pinned_steps(data):
    with plant(data, planning(), START + 3 * DAY) as running:
        running.run(House(0, time=running.now), 0.05)
    assert query.status(data, "living")["control"]["problems"] == []
    return query.evaluate(data, "living", "pinned")["transitions"]


@pytest.mark.parametrize("then", ["prune", "an edit that is undone"])
def test_a_planning_controllers_pin_keeps_the_steps_that_its_model_needs(data, then):
    with plant(data, planning()) as running:
        house = running.run(House(0), 1.3)
    pin(data, "living", 160)
    if then == "prune":
        assert (
            "a pin" in run("prune", "pinned", "--yes", "--data", data, "--table", "living").stdout
        )
    else:
        edited = planning(reward="-delta(other)")
        edited["inputs"]["other"] = {"topic": "never/heard"}
        with plant(data, edited, house.time) as running:
            running.run(house, 0.02)
        assert "less than a day" in query.status(data, "living")["control"]["problems"][-1]
    assert pinned_steps(data) == 160
