"""Controllers on a real broker."""

import asyncio
import json
import resource
import signal
import subprocess
import sys
import threading
import time
import tomllib

import pytest

from examples import stock_devices
from stream_q import Learner, query
from stream_q.brokers.embedded import free_port
from stream_q.control.advisor import Advisor
from stream_q.service import learner as service
from stream_q.store import guards
from tests.support.processes import ROOT, STREAM_Q, applied, listening, run, run_json, wait_for
from tests.support.wire import Peer, Relay

CONFIG = """
[tables.fan]
actions = ["OFF", "ON"]
bins.air = { edges = [10] }
inputs.air = { topic = "air", stale = "1m" }

[tables.fan.control]
every = "0.2s"
output = "fan/set"
reward = "-air"
baseline = "'ON' if air > 10 else 'OFF'"
safe = "OFF"
home_assistant = true
"""
MODE, DECISION = "stream-q/fan/mode", "stream-q/fan/decision"


@pytest.fixture
def config(tmp_path):
    def config(mode, more="", every="0.2s"):
        text = CONFIG.replace("0.2s", every)
        (tmp_path / "fan.toml").write_text(f'{text}mode = "{mode}"\n{more}\n')
        return "--config", tmp_path / "fan.toml"

    return config


def until(peer, payload):
    """The payloads before that one."""
    return list(iter(lambda: peer.heard.get(timeout=30).payload, payload))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_safe_is_sent_when_the_learner_stops_or_dies(broker, serve, config, end):
    learner = serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
        getattr(learner, end)()
        assert set(until(fan, b"OFF")) <= {b"ON"}
    with Peer(broker.port, "fan/set") as late:
        late.say("fan/set", b"mark")
        assert until(late, b"mark") == []  # nothing was retained


def test_shadow_leaves_no_will_and_the_mode_changes_over_mqtt(broker, serve, config, data):
    with Peer(broker.port, "fan/set") as fan, Peer(broker.port, DECISION) as watcher:
        fan.say(MODE, b"auto", retain=True)  # from who knows when
        learner = serve(broker, *config("shadow"), actions=None)
        fan.say("air", 20)
        assert (
            wait_for(lambda: (told := watcher.hear())["action"] == "ON" and told)["sent"] is False
        )
        learner.kill()
        learner = serve(broker, *config("shadow"), actions=None)
        fan.say(MODE, b"baseline")
        assert until(fan, b"ON") == []
        fan.say(MODE, b"off")
        until(fan, b"OFF")
        wait_for(lambda: watcher.hear()["mode"] == "off")
    assert query.status(data, "fan")["control"]["mode"] == "off"


def test_a_retained_reading_or_a_backlog_moves_nothing(broker, serve, config):
    with Peer(broker.port, "fan/set") as fan, Peer(broker.port, DECISION) as watcher:
        fan.say("air", 20, retain=True)
        learner = serve(broker, *config("baseline"), actions=None)
        assert watcher.hear()["by"] == "safe"
        learner.popen.send_signal(signal.SIGSTOP)
        fan.say("air", 20, qos=1)
        time.sleep(1.5)  # for how long it is frozen
        woken = time.time()
        learner.popen.send_signal(signal.SIGCONT)
        assert (
            wait_for(lambda: (told := watcher.hear())["time"] > woken + 0.3 and told)["by"]
            == "safe"
        )
        fan.say("fan/set", b"mark")
        assert set(until(fan, b"mark")) == {b"OFF"}


def test_control_resumes_after_the_broker_is_killed(broker, serve, config, data):
    learner = serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        wait_for(lambda: applied(data, "fan") > 1)
    broker.kill()
    broker.start()
    wait_for(lambda: learner.log.count("ready") == 2)
    with Peer(broker.port, "fan/set") as fan:
        until(fan, b"ON")
        learner.kill()
        until(fan, b"OFF")


def test_a_plug_that_comes_back_after_the_learner_still_gets_safe(broker, serve, config, data):
    more = 'confirm = "fan/state"\nconfirm_within = "0.3s"\nlongest = { ON = "1h" }'
    learner = serve(broker, *config("baseline", more, every="1h"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
        fan.say("fan/state", b"ON")
        wait_for(lambda: guards.load(data).memories["fan"].device.reported == "ON")
    broker.kill()
    broker.start()
    learner.expect("has not confirmed OFF")
    with Peer(broker.port, "fan/set") as fan:
        assert until(fan, b"OFF") == []


def test_safe_is_sent_once_in_shadow_after_broker_and_learner_died_together(broker, serve, config):
    learner = serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
    broker.kill()
    learner.kill()
    broker.start()
    with Peer(broker.port, "fan/set") as fan:
        for _ in range(2):
            serve(broker, *config("shadow"), actions=None).stop()
        fan.say("fan/set", b"mark")
        assert until(fan, b"mark") == [b"OFF"]


async def test_the_guard_outlives_a_failure_of_learning(broker, data, monkeypatch):
    end_step, is_broken = Advisor.end_step, threading.Event()
    monkeypatch.setattr(
        Advisor, "end_step", lambda *args: [][0] if is_broken.is_set() else end_step(*args)
    )
    with Peer(broker.port, "fan/set") as fan:
        async with Learner(data, broker.url, tables=tables("baseline")):
            is_broken.set()
            for air, command in [(20, b"ON"), (5, b"OFF")] * 3:
                await asyncio.to_thread(fan.say, "air", air)
                await asyncio.to_thread(until, fan, command)
            is_broken.clear()
            learned = applied(data, "fan")
            await asyncio.to_thread(wait_for, lambda: applied(data, "fan") > learned)
            assert "IndexError" in query.status(data, "fan")["control"]["problems"][0]


@pytest.mark.parametrize("outage", ["kill", "stop", "cut"])
def test_hold_outlasts_a_restart_and_a_network_cut(broker, serve, config, stack, outage):
    relay = stack.enter_context(Relay(broker.port))
    options = config("baseline", 'hold = { OFF = "4s" }')
    learner = serve(relay, *options, actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
        relay.cut() if outage == "cut" else getattr(learner, outage)()
        until(fan, b"OFF")
        off = time.monotonic()
        if outage != "cut":
            serve(relay, *options, actions=None)
        until(fan, b"ON")
        assert time.monotonic() - off > 3.5


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("room", [0, 4096])
@pytest.mark.parametrize("then", ["space returns", "it is told to stop", "it is killed"])
def test_a_full_disk_gives_safe_and_no_control_after_a_kill(broker, serve, config, room, then):
    learner = serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan, Peer(broker.port, DECISION) as watcher:
        fan.say("air", 20)
        until(fan, b"ON")
        resource.prlimit(learner.popen.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        until(fan, b"OFF")
        assert [fan.heard.get(timeout=30).payload for _ in range(4)] == [b"OFF"] * 4
        if then == "it is told to stop":
            fan.say(MODE, b"shadow")
            wait_for(lambda: watcher.hear()["mode"] == "shadow")
        if then == "it is killed":
            learner.kill()
            serve(broker, *config("baseline"), actions=None).expect("cannot know")
        else:
            resource.prlimit(
                learner.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2
            )
        since = time.time()
        told = wait_for(lambda: (d := watcher.hear())["time"] > since and d["action"] == "ON" and d)
        assert told["sent"] == (then == "space returns")


def tables(mode):
    return tomllib.loads(f'{CONFIG}mode = "{mode}"')["tables"]


async def test_a_command_that_is_late_is_dropped(broker, data, monkeypatch):
    save, stalls = guards.save, []

    def slow_disk(folder, encoded):
        if b'"action":"ON"' in encoded and not stalls:
            time.sleep(2.1)
            stalls.append(time.time())
        save(folder, encoded)

    monkeypatch.setattr(guards, "save", slow_disk)
    with Peer(broker.port, "fan/set") as fan:
        async with Learner(data, broker.url, tables=tables("baseline")):
            await asyncio.to_thread(fan.say, "air", 20)
            await asyncio.to_thread(until, fan, b"ON")
            assert time.time() - stalls[0] > 0.15  # not that one, but a step after its fall


async def test_the_guard_runs_and_obeys_a_stop_while_the_table_is_relearned(
    broker, data, monkeypatch
):
    relearned = threading.Event()
    monkeypatch.setattr(service, "follow_edits", lambda *_: not relearned.wait(60) and None)
    learner = Learner(data, broker.url, tables=tables("auto"))
    with Peer(broker.port, "fan/set") as fan:
        running = asyncio.create_task(learner.run())
        try:
            for topic, payload, command in (("air", 20, b"ON"), (MODE, b"off", b"OFF")):
                await asyncio.to_thread(until, fan, b"OFF" if topic == "air" else b"ON")
                await asyncio.to_thread(fan.say, topic, payload)
                await asyncio.to_thread(until, fan, command)
            assert guards.load(data).memories["fan"].mode == "off"
        finally:
            relearned.set()
            learner.stop()
            await running
    assert query.status(data, "fan")["control"]["mode"] == "off"
    assert query.timeline(data, "fan")["readings"]["air"][0][1] == 20


@pytest.mark.parametrize("prefix", ["stream-q", "other"])
def test_a_second_learner_refuses_to_command_the_same_output(
    broker, serve, config, tmp_path, prefix
):
    serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
        options = "--data", tmp_path / "second", "--prefix", prefix
        second = serve(broker, *config("baseline"), *options, actions=None)
        second.expect("commands fan/set, so this one sends nothing").kill()
        fan.say("fan/set", b"mark")
        assert set(until(fan, b"mark")) <= {b"ON"}


def test_a_mode_that_is_none_is_rejected(broker, serve, config, data):
    serve(broker, *config("shadow"), actions=None)
    with Peer(broker.port) as operator:
        operator.say(MODE, b"turbo")
    assert "choose one of" in wait_for(lambda: query.rejects(data, "fan"))[0]["reason"]


def test_doctor_says_how_the_devices_are_read_and_sends_nothing(broker, spawn, tmp_path):
    (config := tmp_path / "room.toml").write_text("""
        [tables.room]
        actions = ["OFF", "ON"]
        bins.temp = { edges = [20] }
        [tables.room.inputs]
        temp = { topic = "temp", stale = "1h" }
        floor = { topic = "floor", field = "t", stale = "1h" }
        door = { topic = "door", stale = "0.1s" }
        [tables.room.control]
        every = "10m"
        output = "set"
        confirm = "state"
        reward = "-temp"
        safe = "OFF"
        rules = [
          { when = "temp >= 21.7", do = "OFF" },
          { when = "temp <= 21.2 and not door", do = "ON" },
          { when = "floor > 29", do = "OFF" },
        ]""")
    said = [("temp", 21), ("temp", 22), ("floor", {"T": 3}), ("door", b"open"), ("state", b"heat")]
    with Peer(broker.port, "#") as house:
        options = "--config", config, "--broker", broker.url, "--listen", "1.5s"
        doctor = spawn(*STREAM_Q, "doctor", *options, env={"COLUMNS": "300"}).expect("Listening")
        while doctor.popen.poll() is None:
            for message in (*said, ("set", b"ON")):
                house.say(*message, qos=1)
            time.sleep(0.3)  # the sensors' silence
        assert {m.topic for m in house.heard.queue} == {"temp", "floor", "door", "state", "set"}
    assert doctor.popen.returncode == 1
    for text in (
        "last 22, read as 22",
        "steps of 1, and the limits 21.2 and 21.7",
        "the field t is absent",
        "open is neither on nor off",
        "but stale is 0.1 s",
        "heat matches no action",
        "temp >= 21.7 is true",
        "not door is false",
        "floor > 29 is unknown",
        "someone else commands it, last with ON",
    ):
        assert text in doctor.log


@pytest.mark.long
def test_stock_devices_are_learned_from_and_never_taken_for_a_person(broker, serve, data):
    learner = serve(broker, "--config", ROOT / "examples/stock_devices.toml", actions=None)
    names = [kind.table for kind in stock_devices.Device.__subclasses__()]
    with Peer(broker.port) as operator:
        for table in names:
            operator.say(f"stream-q/{table}/mode", b"auto")
            learner.expect(f"{table!r} is now in mode auto")
    deciders = stock_devices.run(broker.port, hours=12)
    learner.stop()
    for table in names:
        assert (deciders[table]["manual"], deciders[table]["policy"] > 0) == (0, True)
        assert applied(data, table) >= 0.95 * 72, table
        assert query.status(data, table)["control"]["problems"] == []


def test_a_controller_that_was_removed_leaves_home_assistant(broker, serve, config):
    entities = "homeassistant/+/+/+/config"
    with Peer(broker.port, entities) as home:
        home.say("homeassistant/sensor/x/y/config", {"availability_topic": "other"}, retain=True)
        serve(broker, *config("shadow"), actions=None).stop()
        serve(broker)
        heard = [home.heard.get(timeout=30) for _ in range(11)]
    assert {m.topic for m in heard if not m.payload} == {m.topic for m in heard[1:6]}


def test_a_controller_that_the_config_lacks_is_not_shown_as_running(broker, serve, config, data):
    learner = serve(broker, *config("baseline"), actions=None)
    with Peer(broker.port, "fan/set") as fan:
        fan.say("air", 20)
        until(fan, b"ON")
    learner.stop()
    assert "These controllers do not run" in serve(broker).log
    assert query.status(data, "fan")["control"]["outage"] == "controller not running"
    assert query.overview(data)[0]["trouble"] == ["controller not running"]


def test_home_assistant_gets_one_device_and_again_after_its_restart(broker, serve, config):
    serve(broker, *config("shadow"), actions=None)
    with Peer(broker.port, "homeassistant/+/+/+/config") as home:
        first = [home.hear() for _ in range(5)]
        home.say("homeassistant/status", b"online")
        assert [home.hear() for _ in range(5)].count(first[0]) == 1
    assert len({json.dumps(each["device"]) for each in first}) == 1
    with Peer(broker.port, first[0]["state_topic"]) as home:
        assert wait_for(lambda: home.hear().get("control"))["stale"] == ["air"]
    with Peer(broker.port, first[0]["availability_topic"]) as home:
        assert home.hear()["online"]


def test_on_a_lan_only_the_operator_changes_the_mode(need, spawn, serve, config, data, tmp_path):
    port, folder = free_port(), tmp_path / "lan"
    run("broker", "init", folder, "--lan", "--port", port, *config("shadow"))
    text = (
        (folder / "mosquitto.conf")
        .read_text()
        .replace(f"listener {port}", f"listener {port} 127.0.0.1")
    )
    (folder / "mosquitto.conf").write_text(f"user root\n{text}")
    spawn(need("mosquitto"), "-c", folder / "mosquitto.conf")
    wait_for(lambda: listening(port))
    login = "--username", "learner", "--password-file", folder / "learner.password"
    serve(f"mqtt://127.0.0.1:{port}", *config("shadow"), *login, actions=None)

    def peer(role, *topics):
        return Peer(port, *topics, login=(role, (folder / f"{role}.password").read_text().strip()))

    with (
        peer("device", "fan/set") as fan,
        peer("reader") as reader,
        peer("operator", DECISION) as operator,
    ):
        for other in (fan, reader):
            other.say(MODE, b"off", qos=1)
        fan.say("air", 20, qos=1)
        assert wait_for(lambda: (told := operator.hear())["state"] and told)["mode"] == "shadow"
        operator.say(MODE, b"baseline")
        assert until(fan, b"ON") == []


@pytest.mark.long
def test_a_robot_with_three_topics_learns_by_config_alone(broker, serve, data):
    serve(broker, "--config", ROOT / "examples/corridor.toml", actions=None)
    script = [sys.executable, ROOT / "examples/corridor.py", str(broker.port)]
    assert "5 lately" in subprocess.check_output(script, text=True, timeout=30)
    wait_for(lambda: query.status(data, "robot")["episodes"] == 15)
    assert query.open_table(data, "robot").best(4)["value"] == pytest.approx(10)


def test_the_house_demo_keeps_to_its_own_topics(broker):
    with Peer(broker.port, "cmnd/#") as heater:
        assert run_json("demo", "--house", "--days", 1, "--broker", broker.url)["in_band"] > 0.99
        assert heater.heard.empty()
