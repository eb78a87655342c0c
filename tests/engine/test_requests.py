import asyncio
import json
import queue
import random
import signal
import time
from contextlib import suppress

import pytest

from stream_q import Learner, open_table, query
from stream_q.engine.steps import CommitStep
from stream_q.transport.mqtt.messages import Received
from tests.support.offline import offline
from tests.support.processes import applied, wait_for
from tests.support.reference import as_dict, fold, stream
from tests.support.wire import Peer, send

OBSERVE, ACT, ACTION = (f"stream-q/default/{kind}/d" for kind in ("observe", "act", "action"))


@pytest.fixture
def learner(data):
    with offline(data, actions="a,b", alpha=1, gamma=1) as learner:
        yield learner


def test_act_gives_the_best_tried_legal_action_and_learns_nothing(learner, data):
    assert learner.ask("act", {"state": 0, "id": "x"}) == {"action": None, "id": "x"}
    learner.commit([0, "b", -1, 1, 1])
    assert learner.ask("act", {"state": "0"}) == {"action": "b"}
    assert learner.ask("act", {"state": 0, "actions": ["a"]}) == {"action": "a"}
    assert learner.ask("act", {"state": 9}, table="other") == {"action": None}
    assert (open_table(data).states, query.table_names(data)) == ([0, 1], ["default"])


def test_act_falls_back_where_there_is_no_evidence(data):
    with offline(data, actions="a,b", fallback="b") as learner:
        assert learner.ask("act", {"state": 0}) == {"action": "b"}


def test_the_reported_action_and_legal_actions_are_used(learner, data):
    learner.commit([1, "a", -5, 9, 1])
    assert learner.ask("observe", {"state": 0, "actions": ["b"]})["action"] == "b"
    learner.ask("observe", {"state": 1, "reward": 1, "action": "a", "actions": ["a"]})
    assert as_dict(open_table(data))[0] == {"a": -4, "b": 0}


@pytest.mark.parametrize(("end", "value"), [("done", 1), ("truncated", 8)])
def test_the_end_of_an_episode_is_answered_and_starts_nothing(learner, data, end, value):
    learner.commit([1, "a", 7, 9, 1])
    learner.ask("observe", {"state": 0, "step": 0, "actions": ["a"]})
    assert learner.ask("observe", {"state": 1, "reward": 1, end: True, "step": 1}) == {
        "action": None,
        "step": 1,
    }
    learner.ask("observe", {"state": 5, "reward": 1, "step": 2})
    assert (applied(data), open_table(data).best(0)["value"]) == (2, value)


def test_a_repeated_step_gets_the_same_reply_across_a_restart(data):
    steps = [{"state": i, "reward": 1 if i else None, "step": i} for i in range(4)]
    with offline(data, actions=1000, epsilon=1) as learner:
        first = learner.ask("observe", *steps, steps[3])
    with offline(data) as learner:
        assert learner.ask("observe", steps[2], steps[3], steps[3]) == first[2:]
        assert applied(data) == 3
        learner.ask("observe", {"state": 4, "reward": 1, "step": 4})
    assert applied(data) == 4


@pytest.mark.parametrize(
    "after",
    [{"reward": 1, "step": 7}, {"reward": 1, "step": 0}, {"step": 6}, {"step": 5}, {"reward": 1}],
    ids=["skipped step", "reboot", "new episode", "reboot on the same step", "no step"],
)
def test_no_transition_is_invented(learner, data, after):
    learner.ask("observe", {"state": 0, "step": 5})
    assert learner.ask("observe", {"state": 1} | after)["action"] in ("a", "b")
    assert applied(data) == 0


def test_a_long_silence_breaks_the_chain(learner, data, monkeypatch):
    learner.ask("observe", {"state": 0, "step": 0})
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    learner.ask("observe", {"state": 1, "reward": 1, "step": 1})
    assert applied(data) == 0


def test_without_steps_a_reject_or_a_restart_breaks_the_chain(data):
    with offline(data, actions=2, bins={"t": {"low": 0, "high": 9, "count": 3}}) as learner:
        learner.ask("observe", {"t": 1})
        refusal = learner.ask("observe", {"t": "unavailable", "reward": 0})
        learner.ask("observe", {"t": 2, "reward": 0})
    with offline(data) as learner:
        learner.ask("observe", {"t": 4, "reward": 0})
        assert applied(data) == 0
        learner.ask("observe", {"state": {"t": 7}, "reward": 1})
    assert "no reading" in refusal["error"]
    assert open_table(data).best(5.9)["state"] == "t=3..6"
    assert applied(data) == query.status(data)["rejected"] == 1


def test_an_error_fits_a_small_device(learner):
    reply = learner.ask("observe", {"state": 0, "step": 10**9, "action": "é" * 300})
    assert "unknown action" in reply["error"]
    assert len(json.dumps(reply, separators=(",", ":"), ensure_ascii=False).encode()) <= 128


def test_a_device_that_only_observes_and_retries_learns_a_corridor(broker, serve, data):
    serve(broker, "--epsilon", 0.3, "--alpha", 0.5, actions="left,right")
    rng, steps, number = random.Random(0), [], 0
    with Peer(broker.port, ACTION) as device:
        for _ in range(60):
            state, reward, done = 0, None, False
            while True:
                seen = {
                    "state": state,
                    "reward": reward,
                    "done": done,
                    "step": (number := number + 1),
                }
                reply = device.ask(OBSERVE, seen)
                if rng.random() < 0.2:
                    assert device.ask(OBSERVE, seen) == reply
                if done:
                    break
                following = max(state + (1 if reply["action"] == "right" else -1), 0)
                reward, done = (1.0, True) if following == 5 else (-0.01, False)
                steps.append((state, reply["action"], reward, following, done))
                state = following
        assert {device.ask(ACT, {"state": state})["action"] for state in range(5)} == {"right"}
    assert as_dict(open_table(data)) == fold(steps, ["left", "right"], 0.5)


async def test_a_request_is_answered_before_the_backlog_is_done(broker, data):
    async with Learner(data, broker.url, actions=4):
        pass
    send(broker.port, [stream(2000)] * 300)
    asked, applied_then = [], []

    def watcher(step):
        """The request goes out during the first commit. Each later one is slow until it is back."""
        if step is CommitStep.SYNCED and not applied_then:
            asked.append(asked or device.say(ACT, {"state": 0, "id": 1}))
            with suppress(queue.Empty):
                device.heard.get(timeout=0.2)
                applied_then.append(applied(data))

    with Peer(broker.port, ACTION) as device:
        async with Learner(data, broker.url, watcher=watcher):
            await asyncio.to_thread(wait_for, lambda: applied_then)
    assert applied_then[0] < 300_000


def test_a_request_to_a_learner_that_is_down_or_frozen_is_never_answered(broker, serve):
    serve(broker).stop()
    with Peer(broker.port, ACTION) as device:
        device.say(ACT, {"state": 0, "id": "down"}, qos=1)
        device.say(ACT, {"state": 0, "id": "retained"}, qos=1, retain=True)
        learner = serve(broker)
        learner.popen.send_signal(signal.SIGSTOP)
        device.say(ACT, {"state": 0, "id": "frozen"}, qos=1)
        time.sleep(2.5)  # the freeze itself
        learner.popen.send_signal(signal.SIGCONT)
        learner.expect("too late")
        wait_for(
            lambda: (
                device.say(ACT, {"state": 0, "id": "now"})
                or time.sleep(0.1)
                or device.heard.qsize()
            )
        )
        assert device.hear()["id"] == "now"


def test_an_action_that_was_never_sent_is_not_learned_from(learner, data):
    def withheld(step):
        seen = {"state": step, "reward": 1, "step": step}
        learner.ask("observe", seen)
        learner.dispatcher.withhold([Received(OBSERVE, b"", None, False, False)])
        return seen

    withheld(0)
    retry = withheld(1)
    assert applied(data) == 0
    learner.ask("observe", retry, {"state": 2, "reward": 1, "step": 2})
    assert applied(data) == 1


def test_keys_that_are_ignored_are_named_while_they_may_matter(data, caplog):
    step = {"s": 0, "a": 0, "r": 1, "s2": 1}
    with offline(data, actions=2) as learner:
        learner.commit(step | {"game_over": False}, step | {"game_over": True})
        learner.commit(step | {"game_over": True})
        assert caplog.text.count("ignored: game_over") == 1
        learner.ask("observe", {"state": 0, "step": 0, "legal_actions": [1]})
        assert query.status(data)["ignored_keys"] == ["game_over", "legal_actions"]
        learner.commit(step | {"done": True})
        assert query.status(data)["ignored_keys"] == ["legal_actions"]


def test_messages_take_the_forms_that_files_do(data):
    with offline(data, actions=2, alpha=1) as learner:
        learner.commit(
            b"{'state': array([0, 1]), 'action': 1, 'reward': 10.0, 's2': None, 'done': True}",
            b"('a', np.int64(0), 0, (0, 1), False)",
            {"obs": ["b", "c"], "actions": [0, 0], "rewards": [0, 0], "new_obs": ["a", "b"]},
        )
        learner.ask("observe", {"state": "d", "actions": [0]})
        learner.ask("observe", {"state": "a", "reward": 0, "done": True, "truncated": True})
    assert open_table(data).values.tolist() == pytest.approx([10, 9, 8.1, 7.29, 8.1])
