"""The Compose file's own configuration and commands, run without containers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stream_q.brokers import mosquitto
from stream_q.brokers.embedded import free_port
from tests.support.processes import ROOT, applied, environment, wait_for

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
CONFIG = (ROOT / "deploy/mosquitto.conf").read_text()


def test_compose_publishes_on_loopback_and_ships_the_safe_configuration():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert [port.split(":")[0] for port in ports] == ["127.0.0.1"] * 2
    learner = SERVICES["learner"]
    assert f"./deploy/stream-q.toml:{learner['command'][-1]}:ro" in learner["volumes"]
    assert CONFIG.endswith(mosquitto.SAFE)
    assert "\nUSER stream-q\n" in (ROOT / "deploy/Dockerfile").read_text()


@pytest.mark.long
def test_the_services_of_compose_work_together(spawn, need, tmp_path):
    need("mosquitto_sub")
    port = free_port()
    swaps = {
        "mosquitto:1883": f"127.0.0.1:{port}",
        "listener 1883": f"user root\nlistener {port} 127.0.0.1",
        "1883": str(port),
        "8080": str(free_port()),
        "0.0.0.0": "127.0.0.1",
        "$$": "$",
        "${TZ:-UTC}": "UTC",
        "/mosquitto/data": str(tmp_path),
        "/data": str(tmp_path / "data"),
        "/secrets": str(tmp_path),
        "/etc": str(tmp_path),
    }

    def native(text):
        return re.sub("|".join(map(re.escape, swaps)), lambda found: swaps[found[0]], text)

    (tmp_path / "mosquitto.conf").write_text(native(CONFIG))
    (tmp_path / "stream-q.toml").write_text((ROOT / "deploy/stream-q.toml").read_text())
    folders = (Path(sys.executable).parent, Path(need("mosquitto")).parent, os.environ["PATH"])
    for name, service in SERVICES.items():
        env = {key: native(value) for key, value in service.get("environment", {}).items()}
        env |= {"PATH": os.pathsep.join(map(str, folders)), "no_proxy": "*"}
        process = spawn(*map(native, service["command"]), env=env)
        if name == "simulator":
            assert process.popen.wait(120) == 0
            continue
        kind, *check = map(native, service["healthcheck"]["test"])
        options = {"shell": kind == "CMD-SHELL", "env": environment(**env), "capture_output": True}
        wait_for(lambda c=check, o=options: subprocess.run(c, **o).returncode == 0, name)
    assert applied(tmp_path / "data") == 26_203
