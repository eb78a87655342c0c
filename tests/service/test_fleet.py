"""Fleets, on real RabbitMQ nodes."""

import asyncio
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
import yaml

from stream_q import Client, open_table, query
from stream_q.brokers import mosquitto
from stream_q.brokers.embedded import free_port
from stream_q.core import limits
from stream_q.core.policy import RandomDraws
from stream_q.engine.envelopes import AnswerSent, Request
from stream_q.jobs import checkpoints, rollback, upkeep
from stream_q.query.verify import verify
from stream_q.service.config import Config
from stream_q.service.notices import Notices
from stream_q.store import database, journal
from stream_q.store.commit import Position
from stream_q.store.errors import WriteFailed
from stream_q.transport.errors import Refused
from stream_q.transport.mqtt.messages import Received
from stream_q.transport.mqtt.topics import Topics
from tests.support import tank
from tests.support.brokers import RabbitMq
from tests.support.cancelling import always_ends_when_cancelled
from tests.support.fleet import FAULTS, Fleet, torment
from tests.support.offline import offline
from tests.support.processes import ROOT, applied, run, wait_for
from tests.support.reference import as_dict, fold, stream
from tests.support.wire import TOPIC, Peer, encoded, send

pytest.importorskip("rstream")
pytestmark = pytest.mark.long
HOME = os.environ.get("RABBITMQ")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    if not HOME:
        yield None
        return
    with RabbitMq(tmp_path_factory.mktemp("rabbit"), HOME, "stream") as node:
        yield node


@pytest.fixture
def home(lacking):
    return HOME or lacking("RABBITMQ does not name a conda environment")


@pytest.fixture
def fleet_with(home, node, stack, tmp_path, broker):
    return lambda *settings, **more: stack.enter_context(
        Fleet(tmp_path, node.url, broker, "--actions", 4, *settings, **more)
    )


@pytest.mark.timeout(400)
def test_nothing_is_lost_or_doubled_through_each_kind_of_fault(home, stack, tmp_path, broker):
    rabbit = stack.enter_context(RabbitMq(tmp_path, home, "stream", nodes=3))
    fleet = stack.enter_context(Fleet(tmp_path, rabbit.url, broker, "--actions", 4, partitions=4))
    assert torment(fleet, rabbit, FAULTS)[:2] == (20_000, 0)


async def test_a_worker_learns_a_model(fleet_with, broker):
    fleet = fleet_with("--actions", tank.SETTINGS["actions"], "--method", "model")
    fleet.bridge(), fleet.worker()
    async with Client(broker.url) as client:
        await client.settings(None)
        for row in tank.log(600):
            await client.record(
                *(row[key] for key in ("state", "action", "reward", "next_state", "terminated"))
            )
        await client.caught_up()
        assert [await client.act([level, 0.5]) for level in (2, 8)] == ["open", "close"]


async def test_the_client_and_changes_through_the_log_work(fleet_with, broker):
    fleet, rows = fleet_with(), stream(300)
    fleet.bridge(), fleet.worker()
    async with Client(broker.url) as client:
        await client.settings(30)
        for row in rows[:100]:
            await client.record(*row)
        await client.flush()
        fleet.run("tag", "good")
        fleet.run("init", "--gamma", 0.5)
        for row in rows[100:200]:
            await client.record(*row)
        await client.flush()
        fleet.run("rollback", "good", "--data", copy := fleet.copy())
        for row in rows[200:]:
            await client.record(*row)
        expected = fold(rows[200:], range(4), gamma=0.5, q=fold(rows[:100], range(4)))
        assert (await client.row(3)).q == tuple(expected[3].values())
    assert as_dict(open_table(fleet.copy())) == expected
    assert verify(copy)[0]["transitions"] == 300
    assert "was created with" in fleet.run("init", "--actions", 2, code=2).stderr
    send(broker.port, [rows], "stream-q/other/transitions")
    wait_for(lambda: fleet.live("other")[1])
    assert query.table_names(fleet.copy("some", "--only", "other")) == ["other"]
    for command in (("drop", "typo", "--yes"), ("tag", "good", "--table", "typo")):
        assert "has no table typo" in fleet.run(*command, code=1).stderr
    fleet.run("drop", "default", "--yes")
    assert (query.table_names(fleet.copy()), fleet.live("default")[1]) == (["other"], 0)


def test_a_plans_devices_teach_every_replica_what_they_were_told(fleet_with):
    fleet, rng, told = fleet_with("--method", "plan"), random.Random(0), []
    fleet.bridge()
    worker, state = fleet.worker(), 0
    for step in range(40):
        if step == 20:
            fleet.worker().expect("ready")
            worker.kill()
        action = fleet.ask(
            "default", "observe", {"state": state, "reward": state, "step": step}, 1
        )["action"]
        told.append([state, action, following := rng.randrange(3), following, 0])
        state = following
    lines = run(
        "export", "--transitions", "--format", "csv", "--data", fleet.copy()
    ).stdout.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [
        [str(s), str(a)] for s, a, *_ in told[:-1]
    ]


def test_a_frozen_worker_answers_nothing_late(fleet_with, broker):
    fleet = fleet_with()
    fleet.bridge()
    worker = fleet.worker()
    fleet.ask("default", "act", {"state": 0})
    with Peer(broker.port, "stream-q/default/action/late") as device:
        worker.popen.send_signal(signal.SIGSTOP)
        device.say("stream-q/default/act/late", {"state": 0, "id": "old"})
        wait_for(lambda: all(each["stalled"] for each in fleet.status()))
        worker.popen.send_signal(signal.SIGCONT)
        fleet.ask("default", "act", {"state": 0})
        assert device.ask("stream-q/default/act/late", {"state": 0, "id": "new"})["id"] == "new"


async def test_a_call_to_the_log_that_is_cancelled_at_any_point_ends(fleet_with, node):
    from stream_q.transport.streams import cluster, log

    name = fleet_with().options[-1]
    async with log.connect(cluster.Cluster(node.url)) as connected:
        assert await always_ends_when_cancelled(lambda: connected.partitions(name))


async def test_a_subscription_that_stalls_is_made_anew(fleet_with, node, broker, monkeypatch):
    from stream_q.service.fleet.streams import Address
    from stream_q.service.fleet.worker import Worker
    from stream_q.transport.streams import cluster, line, log

    fleet, rows = fleet_with(partitions=1), stream(50)
    fleet.bridge()
    starved, credit = [], line.NodeConnection.credit

    async def starve_the_first_line(self, *arguments):
        starved.append(self)
        if self is not starved[0]:
            await credit(self, *arguments)

    monkeypatch.setattr(line.NodeConnection, "credit", starve_the_first_line)
    monkeypatch.setattr(log.StreamLog.read.__wrapped__, "__defaults__", (1,))
    address = Address(cluster.Cluster(node.url), fleet.options[-1])
    worker = asyncio.create_task(Worker(address, fleet.folder / "worker").run())
    await asyncio.to_thread(wait_for, lambda: starved)
    send(broker.port, [rows])
    await asyncio.to_thread(wait_for, lambda: fleet.live("default")[1] == len(rows))
    worker.cancel()
    await asyncio.wait([worker])
    assert len(set(starved)) > 1


def test_a_second_bridge_is_refused_and_a_new_one_takes_over_a_lost_ones_queue(fleet_with, broker):
    fleet, rows = fleet_with(), stream(200)
    first = fleet.bridge()
    second = fleet.start("bridge", "second", "--broker", broker.url)
    assert (second.popen.wait(60), "Another bridge" in second.log) == (1, True)
    first.stop()
    shutil.rmtree(first.data)
    send(broker.port, rows)
    fleet.bridge().expect("takes over the session")
    wait_for(lambda: applied(fleet.copy()) >= len(rows))
    assert as_dict(open_table(fleet.copy())) == fold(rows, range(4))


def test_a_gap_stops_its_partition_and_a_checkpoint_bridges_one(fleet_with, broker):
    from stream_q.dashboard import metrics

    fleet, rows = fleet_with("--keep-mb", 0.1, partitions=1), stream(5000)
    fleet.bridge()

    def overflow():
        """Retention deletes whole segments, when it begins a new one."""
        send(broker.port, [rows] * 4)
        return (
            "retention has deleted"
            in fleet.run("follow", "--once", "--data", fleet.folder / "early", code=None).stderr
        )

    fleet.copy("early")
    wait_for(lambda: send(broker.port, [rows] * 30) or overflow())
    stopped = fleet.worker().expect("retention has deleted")
    wait_for(lambda: "--accept-gaps" in (fleet.status()[0]["problem"] or ""))
    stopped.kill()
    going = fleet.worker("--accept-gaps")
    wait_for(
        lambda: (
            send(broker.port, [rows])
            or not fleet.run(
                "follow", "--once", "--data", fleet.folder / "late", code=None
            ).returncode
        )
    )
    wait_for(lambda: fleet.live("default")[1] == applied(fleet.copy("late")))
    going.kill()
    fleet.worker()
    assert fleet.live("default")[0] == as_dict(open_table(fleet.folder / "late"))
    follower = fleet.start("follow", "late")
    wait_for(
        lambda: (
            b'stream_q_fleet_stalled{partition="0"} 0.0' in metrics.render(fleet.folder / "late")
        )
    )
    follower.kill()
    assert query.partitions(fleet.folder / "late")[0]["stalled"]


def test_a_copy_that_is_ahead_of_the_log_says_so(fleet_with):
    fleet = fleet_with(partitions=1)
    with database.writing(fleet.copy()) as db, db.transaction():
        db.set("fleet/place/0", {"position": 8})
    done = fleet.run("follow", "--once", "--data", fleet.folder / "copy", code=1)
    assert "the log has lost its last 7 records" in done.stderr


def test_the_spool_is_bounded_and_empties_when_the_log_is_back(home, stack, tmp_path, broker):
    rabbit = stack.enter_context(RabbitMq(tmp_path, home, "stream"))
    fleet = stack.enter_context(Fleet(tmp_path, rabbit.url, broker, "--actions", 4))
    rows = stream(5000)
    fleet.bridge().kill()
    rabbit.stop(0)
    bridge = fleet.bridge("--spool-mb", 0.05)
    send(broker.port, [rows] * 30)
    bridge.expect("spool is full")
    rabbit.start(0)
    fleet.worker()
    wait_for(lambda: fleet.live("default")[1] >= 150_000)
    assert fleet.live("default")[0] == fold(rows * 30, range(4))


def test_a_login_and_tls_work_and_no_password_is_shown(home, need, stack, tmp_path):
    need("openssl"), need("mosquitto_passwd")
    mosquitto.init(keys := tmp_path / "keys", lan=True, tls_hosts=["localhost"])
    port = free_port()
    more = (
        "default_user = pump\ndefault_pass = hush-hush\n"
        f"stream.listeners.ssl.1 = 127.0.0.1:{port}\n"
        f"stream.advertised_tls_host = localhost\nstream.advertised_tls_port = {port}\n"
        f"ssl_options.certfile = {keys}/server.crt\nssl_options.keyfile = {keys}/server.key\n"
        f"ssl_options.cacertfile = {keys}/ca.crt\nssl_options.verify = verify_none\n"
    )
    stack.enter_context(RabbitMq(tmp_path, home, "stream", more=more))

    def init(login, *more, **options):
        done = run(
            "fleet",
            "init",
            "--actions",
            2,
            "--partitions",
            1,
            "--fleet",
            f"rabbitmq-stream+tls://{login}localhost:{port}",
            *more,
            **options,
        )
        assert "hush" not in done.stdout + done.stderr
        return done.stderr

    trust = "--fleet-ca-file", keys / "ca.crt"
    assert "not trusted" in init("pump:hush-hush@", code=1)
    assert "refused the user 'pump'" in init("pump:hush@", *trust, code=1)
    init("", *trust, "--fleet-username", "pump", env={"STREAM_Q_FLEET_PASSWORD": "hush-hush"})

    async def log_in_while_busy():
        """RabbitMQ refuses after 3 s, so here its refusal and its hang-up are read together."""
        from stream_q.transport.streams import cluster, log

        asyncio.get_running_loop().call_later(1.5, time.sleep, 3)
        url = f"rabbitmq-stream+tls://localhost:{port}"
        async with log.connect(cluster.Cluster(url, "pump", "wrong", keys / "ca.crt")):
            pass

    with pytest.raises(Refused):
        asyncio.run(log_in_while_busy())


def test_the_services_of_the_compose_file_work_together(home, node, broker, spawn, tmp_path):
    services = yaml.safe_load((ROOT / "deploy/fleet.yml").read_text())["services"]
    assert [name for name in services if name.startswith("rabbit")] == [
        "rabbit1",
        "rabbit2",
        "rabbit3",
    ]
    assert {port.split(":")[0] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    for name in ("init", "bridge", "worker", "follower"):
        env = {
            "STREAM_Q_FLEET": node.url,
            "STREAM_Q_BROKER": broker.url,
            "STREAM_Q_DATA": str(tmp_path / name),
        }
        assert env.keys() < services[name]["environment"].keys()
        process = spawn(
            Path(sys.executable).with_name("stream-q"), *services[name]["command"][1:], env=env
        )
        assert process.popen.wait(60) == 0 if name == "init" else process.expect("ready")
    assert "to the goal" in run("simulate", "--episodes", 200, "--broker", broker.url).stdout
    wait_for(lambda: query.status(tmp_path / "follower")["episodes"] == 200)


def test_a_checkpoint_follows_the_tables_and_not_their_history(data, tmp_path):
    rows, sizes = stream(20_000), []
    with offline(data, actions=4):
        pass
    for times in (1, 9):
        with offline(data) as learner:
            learner.commit(*[rows] * times)
        with database.writing(data) as db:
            checkpoints.trim(db, checkpoints.untrimmed(db))
            sizes.append(len(packed := checkpoints.pack(db)))
    with database.writing(tmp_path / "new", create=True) as db:
        checkpoints.unpack(db, packed, lambda _: True, [])
    assert as_dict(open_table(tmp_path / "new")) == fold(rows * 10, range(4))
    assert sizes[1] < 1.5 * sizes[0]


def test_a_follower_remembers_the_devices_of_all_its_partitions(data, monkeypatch):
    from stream_q.service.fleet import records
    from stream_q.service.fleet.replica import Replica
    from stream_q.transport.streams.line import Entry

    monkeypatch.setattr(limits, "SOURCES", 2)
    monkeypatch.setattr(upkeep, "_TIDY_AFTER", 1)
    monkeypatch.setattr(upkeep, "_CACHED_SENDERS", 0)
    settings = records.Configure(time=1, general={"actions": 2}, sections={})
    with database.writing(data, create=True) as db:
        replica = Replica(db, 1, Notices(), keeps_history=True)
        replica.apply(0, [Entry(0, 1, records.encode(settings))], {})
        for step in (0, 1):
            seen = encoded({"state": 0, "action": 1, "reward": 1, "step": step})
            asked = [
                Request(2, "t", "", seen, "observe", f"d{n}", RandomDraws(0, 0)) for n in range(9)
            ]
            parcel = records.encode(records.Parcel("bridge", "run", 0, asked))
            replica.apply(0, [Entry(1 + step, 2, parcel)], {})
            replica.upkeep.finish()
    assert open_table(data, "t").visits.sum() == 9


def test_a_late_copy_of_an_observation_costs_no_step(data):
    def seen(step):
        payload = encoded({"state": step, "reward": 1, "step": step})
        return Request(
            2, "default", "", payload, "observe", "d", RandomDraws(0, 0), is_relayed=True
        )

    def told(step):
        return AnswerSent(2, "default", "d", step, 1, False)

    with offline(data, actions=2) as learner:
        steps = [seen(1), told(1), seen(2), told(2), seen(1), told(1), seen(3), seen(4)]
        learner.dispatcher.engine.process(steps, Position())
    assert open_table(data).visits[:, 1].tolist() == [1, 1, 0]


@pytest.mark.parametrize("method", ["q-learning", "plan"])
def test_a_rollbacks_values_reach_their_states_whatever_their_numbers(tmp_path, method):
    rows = stream(300)
    for name, own in (("ours", rows), ("theirs", rows[:-9:-1])):
        with offline(tmp_path / name, actions=4, method=method) as learner:
            learner.commit(own)
    with database.reading(tmp_path / "ours") as db:
        values = rollback.values_at(stored := db.table("default"), journal.head(stored))
    with database.writing(tmp_path / "theirs") as db, db.transaction():
        rollback.to_values(db.table("default"), values, 300, 1.0, 2.0)
    ours, theirs = (as_dict(open_table(tmp_path / name)) for name in ("ours", "theirs"))
    assert theirs == {state: pytest.approx(row, abs=1e-4) for state, row in ours.items()}


def test_a_full_spool_empties_though_a_loss_waits_to_be_recorded(data):
    from stream_q.service.fleet.records import Configure
    from stream_q.service.fleet.spool import Spool
    from stream_q.service.fleet.streams import FleetConfig

    fleet_config = FleetConfig(
        id="a", partitions=1, settings=Configure(time=0, general={}, sections={})
    )
    message = Received(TOPIC, encoded(stream(500)), 1, False, False)
    with database.writing(data, create=True) as db:
        spool = Spool(db, Config(data, Topics()), Notices(), fleet_config, 999, lambda _: None)
        spool.begin_session(False, ["a"])
        spool.note_subscribed(["a"])
        spool.commit([message])
        spool.begin_session(False, ["a"])  # so the broker has lost the session
        with pytest.raises(WriteFailed):
            spool.commit([message])
        spool.waiting(0, after=1)
        spool.run_upkeep()
        assert [number for number, _ in spool.waiting(0, after=1)] == [2]
