import json
import subprocess
from pathlib import Path

import pytest

from stream_q.brokers.embedded import free_port
from tests.support.processes import (
    STREAM_Q,
    WEBSOCKETS,
    applied,
    listening,
    run,
    run_json,
    wait_for,
)
from tests.support.wire import TOPIC, Peer, send


@pytest.fixture
def files(tmp_path, need):
    """What `broker init` writes for a LAN with TLS."""
    need("mosquitto_passwd"), need("openssl")
    run("broker", "init", tmp_path / "lan", "--lan", "--tls-host", "pi.example")
    return tmp_path / "lan"


@pytest.fixture
def lan(files, start_broker):
    """That configuration, on loopback: TLS, then TLS over WebSockets, after a plain listener."""
    config, tls = (files / "mosquitto.conf").read_text().split("listener 8883\n")
    port = free_port()
    config = config.replace("allow_anonymous false\n", "")
    broker = start_broker(
        f"{config}listener {port} 127.0.0.1\n{tls}{WEBSOCKETS}{tls}", anonymous=False
    )
    broker.urls = {"mqtts": f"mqtts://127.0.0.1:{port}", "wss": f"wss://127.0.0.1:{broker.ws_port}"}
    return broker


def login(files, role):
    return (
        "--username",
        role,
        "--password-file",
        files / f"{role}.password",
        "--ca-file",
        files / "ca.crt",
    )


def test_a_lan_broker_can_be_bound_to_one_address(tmp_path, need):
    need("mosquitto_passwd")
    options = "--lan", "--port", (port := free_port()), "--bind"
    assert (
        "IP addresses" in run("broker", "init", tmp_path / "bad", *options, "a\nb", code=2).stderr
    )
    made = run_json("broker", "init", tmp_path / "lan", *options, "127.0.0.1")
    assert made["url"] == f"mqtt://127.0.0.1:{port}"
    config = (tmp_path / "lan/mosquitto.conf").read_text()
    assert [line for line in config.splitlines() if "listener" in line] == [
        f"listener {port} 127.0.0.1"
    ]


def test_a_lan_configuration_is_private_and_never_anonymous(files):
    config = (files / "mosquitto.conf").read_text()
    assert "allow_anonymous false" in config
    assert "allow_anonymous true" not in config
    for name in ("passwords", "acl", "learner.password", "server.key", "ca.key"):
        assert (files / name).stat().st_mode & 0o077 == 0
    assert (files / "device.password").read_text().strip() not in (files / "passwords").read_text()
    assert "not empty" in run("broker", "init", files, code=1).stderr


@pytest.mark.parametrize("scheme", ["mqtts", "wss"])
def test_every_connection_works_with_tls_and_a_password(lan, files, serve, data, scheme):
    learner = serve(lan.urls[scheme], *login(files, "learner"))
    done = run_json(
        "simulate", "--episodes", 20, "--broker", lan.urls[scheme], *login(files, "device")
    )
    assert applied(data) == done["transitions"]
    assert run_json("doctor", "--broker", lan.urls[scheme], *login(files, "reader"))["ok"]
    password = (files / "learner.password").read_text().strip()
    assert password not in learner.log
    assert not any(password.encode() in path.read_bytes() for path in data.iterdir())


def test_a_reader_is_never_shown_the_learners_client_id(lan, files, serve):
    password = (files / "reader.password").read_text().strip()
    with Peer(lan.port, "#", login=("reader", password)) as reader:
        secret = "x7Qm2-secret"
        serve(lan.urls["mqtts"], *login(files, "learner"), "--client-id", secret).stop()
        heard = [reader.heard.get(timeout=30)]
        while b'"online":false' not in heard[-1].payload:
            heard.append(reader.heard.get(timeout=30))
    listed = run("sessions", "--broker", lan.urls["mqtts"], *login(files, "reader")).stdout
    assert secret not in repr([(message.topic, message.payload) for message in heard]) + listed


def test_a_reader_cannot_feed_a_table(lan, files, serve, data):
    password = {
        role: (files / f"{role}.password").read_text().strip()
        for role in ("learner", "device", "reader")
    }
    serve(lan, "--username", "learner", env={"STREAM_Q_PASSWORD": password["learner"]})
    for role in ("reader", "device"):
        with Peer(lan.port, login=(role, password[role])) as peer:
            peer.say(TOPIC, [role, 0, 0, role, 0], qos=1)
    wait_for(lambda: applied(data))
    assert run_json("export", "--data", data)["states"] == ["device"]


@pytest.mark.parametrize("scheme", ["mqtts", "wss"])
def test_a_wrong_password_and_an_untrusted_certificate_have_their_own_messages(
    lan, files, data, scheme
):
    start = (
        "serve",
        "--data",
        data,
        "--actions",
        2,
        "--broker",
        lan.urls[scheme],
        "--username",
        "learner",
    )
    wrong = {"STREAM_Q_PASSWORD": "not-the-secret"}
    assert "is not trusted" in run(*start, code=1, env=wrong).stderr
    refused = run(*start, "--ca-file", files / "ca.crt", code=1, env=wrong).stderr
    assert "refused user 'learner' with that password" in refused
    assert "not-the-secret" not in refused


def test_a_client_certificate_is_presented_or_asked_for(files, start_broker, serve, data):
    issue = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=arm -keyout arm.key -out arm.crt"
    issue += " -CA ca.crt -CAkey ca.key"
    subprocess.run(issue.split(), cwd=files, check=True, capture_output=True)
    broker = start_broker(
        f"cafile {files}/ca.crt\ncertfile {files}/server.crt\nkeyfile {files}/server.key\n"
        "require_certificate true\n"
    )
    url, trust = f"mqtts://127.0.0.1:{broker.port}", ("--ca-file", files / "ca.crt")
    assert "client certificate" in run("simulate", "--broker", url, *trust, code=1).stderr
    own = (*trust, "--cert-file", files / "arm.crt", "--key-file", files / "arm.key")
    serve(url, *own)
    assert run_json("simulate", "--episodes", 5, "--broker", url, *own)["transitions"] == applied(
        data
    )


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_refused_subscription_has_its_own_message(start_broker, need, tmp_path, data, protocol):
    plugins = list(Path(need("mosquitto")).parents[1].glob("lib/**/mosquitto_dynamic_security.so"))
    if not plugins:
        pytest.skip("this Mosquitto has no dynamic security plugin, which refuses subscriptions")
    deny = {"acltype": "subscribeLiteral", "topic": "stream-q/+/transitions", "allow": False}
    rules = {
        "defaultACLAccess": {
            "publishClientSend": True,
            "publishClientReceive": True,
            "subscribe": True,
        },
        "roles": [{"rolename": "r", "acls": [deny]}],
        "groups": [{"groupname": "g", "roles": [{"rolename": "r"}]}],
        "anonymousGroup": "g",
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    broker = start_broker(f"plugin {plugins[0]}\nplugin_opt_config_file {tmp_path}/rules.json\n")
    done = run(
        "serve",
        "--data",
        data,
        "--actions",
        2,
        "--broker",
        broker.url,
        "--protocol",
        protocol,
        code=1,
    )
    assert "refused the subscription to 'stream-q/+/transitions'" in done.stderr


def test_the_broker_command_keeps_a_backlog_across_its_restart(spawn, serve, need, tmp_path, data):
    need("mosquitto")
    port = free_port()
    broker = spawn(*STREAM_Q, "broker", "--port", port, "--dir", tmp_path / "my broker").expect(
        " running"
    )
    serve(f"mqtt://127.0.0.1:{port}").stop()
    send(port, [[0, 0, 0, 0, 0]] * 3000)
    broker.stop()
    broker.start()
    wait_for(lambda: listening(port))
    serve(f"mqtt://127.0.0.1:{port}")
    wait_for(lambda: applied(data) == 3000)


def test_the_doctor_gives_a_fix_for_each_fault(start_broker, serve):
    def examine(code=0):
        found = run_json("doctor", "--broker", broker.url, code=code)["findings"]
        assert all(finding["fix"] for finding in found if finding["level"] != "ok")
        return {finding["check"]: finding["level"] for finding in found}

    broker = start_broker("sys_interval 1\nmax_queued_messages 5\n")
    learner = serve(broker)
    assert examine().items() >= {"reachable": "ok", "protocol": "ok", "learner": "ok"}.items()
    learner.stop()
    send(broker.port, [[0, 0, 0, 0, 0]] * 50)
    wait_for(lambda: examine().items() >= {"drops": "warning", "learner": "warning"}.items())
    assert "dropped since" in run("doctor", "--broker", broker.url).stdout
    broker.kill()
    assert examine(code=1) == {"reachable": "failed"}
