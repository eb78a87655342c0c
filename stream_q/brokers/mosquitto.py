"""A safe Mosquitto: its configuration, passwords, access list and certificates."""

import ipaddress
import os
import re
import secrets
import shutil
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from stream_q.brokers.access import ROLES, access_list
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.settings import Settings
from stream_q.transport.mqtt.topics import PREFIX, Topics

SAFE = """\
# Past this many waiting messages Mosquitto drops, and still acknowledges the publisher. The
# default is 1,000. (0, for no limit, is broken in some releases.)
max_queued_messages 10000000
# The window of an MQTT 3.1.1 client, which cannot ask for its own. The default is 20.
max_inflight_messages 1000
# Keep QoS 0 messages for the learner as if they had come at QoS 1. (queue_qos0_messages keeps
# them too, but each one uses up a place in its window, until no QoS 1 message gets through.)
upgrade_outgoing_qos true
# Without this, a reply can wait 40 ms for an acknowledgement that TCP holds back.
set_tcp_nodelay true
# Twice the learner's limit, so that the learner can still show an oversized message as a reject.
max_packet_size 33554432

# Sessions and their queues survive a restart; a crash loses what came since the last save.
persistence true
autosave_interval 30
"""


def find(program: str = "mosquitto") -> str:
    path = os.pathsep.join(
        [os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"]
    )
    if found := shutil.which(program, path=path):
        return found
    package = "openssl" if program == "openssl" else "mosquitto"
    raise StreamQError(
        f"{program} is not installed. Get it with `sudo apt install {package}` or "
        f"`brew install {package}`. `stream-q demo` needs no broker."
    )


def check_port(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise StreamQError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. If a system Mosquitto "
            "has it, check that one with `stream-q doctor`; otherwise pass another --port."
        ) from None


def local_config(folder: Path, port: int) -> Path:
    """Write the configuration that `stream-q broker` runs, as the current user."""
    folder.mkdir(0o700, parents=True, exist_ok=True)  # it will hold the queued messages
    config = folder / "mosquitto.conf"
    # Started by root, Mosquitto would switch to a user who cannot write to the folder.
    stay = "user root\n" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    config.write_text(f"{stay}{_storage(folder.resolve())}\n{SAFE}\n{_loopback(port)}")
    return config


def _storage(folder: Path) -> str:
    if not str(folder).isprintable():
        raise UsageError("The folder's path has a control character. Choose another.")
    return f"persistence_location {folder.as_posix()}/\n"


def _loopback(port: int) -> str:
    return f"listener {port} 127.0.0.1\nallow_anonymous true\n"


def init(
    folder: Path,
    *,
    port: int | None = None,
    lan: bool = False,
    bind: str | None = None,
    tls_hosts: Sequence[str] = (),
    prefix: str = PREFIX,
    mounted_at: Path | None = None,
    controllers: Sequence[Settings] = (),
) -> int:
    """Write a broker's files into an empty folder, and return its port.

    `mounted_at` is where the broker will see the folder, if not where it is now.
    """
    Topics(prefix=prefix)
    if tls_hosts and not lan:
        raise UsageError("--tls-host is for a broker on the network: add --lan.")
    if bind and not lan:
        raise UsageError("--bind is for a broker on the network: add --lan.")
    address = f" {_address(bind)}" if bind else ""
    if folder.exists() and any(folder.iterdir()):
        raise StreamQError(
            f"{folder} is not empty, and nothing in it is overwritten. Choose another."
        )
    names = [_subject_name(host) for host in (*tls_hosts, *([bind] if bind and tls_hosts else ()))]
    home = mounted_at or folder.resolve()
    port = port or (8883 if tls_hosts else 1883)
    config = f"{_storage(home / 'data')}\n{SAFE}\n"
    hasher = find("mosquitto_passwd") if lan else ""
    openssl = find("openssl") if names else ""
    (folder / "data").mkdir(parents=True, mode=0o700)
    if lan:
        _write_accounts(folder, access_list(prefix, controllers), hasher)
        config += f"allow_anonymous false\npassword_file {home}/passwords\nacl_file {home}/acl\n"
        config += f"\nlistener {port}{address}\n"
    else:
        config += _loopback(port)
    if names:
        _write_certificates(folder, names, openssl)
        config += f"certfile {home}/server.crt\nkeyfile {home}/server.key\n"
    (folder / "mosquitto.conf").write_text(config)
    return port


def _address(text: str) -> str:
    try:
        if "%" not in text:  # a zone is free text
            return str(ipaddress.ip_address(text))
    except ValueError:
        pass
    raise UsageError(f"--bind takes one of this machine's IP addresses, not {text!r}.")


def _private(path: Path, text: str = "") -> None:
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(text)


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, umask=0o077)
    if done.returncode:
        raise StreamQError(f"{command[0]} failed: {done.stderr.strip()}. Empty {folder} and retry.")


def _write_accounts(folder: Path, acl: str, hasher: str) -> None:
    passwords = {role: secrets.token_hex(16) for role in ROLES}
    for role, password in passwords.items():
        _private(folder / f"{role}.password", f"{password}\n")
    _private(folder / "acl", acl)
    # Hashed in place, since a password on a command line is visible to every user.
    _private(folder / "passwords", "".join(f"{r}:{p}\n" for r, p in passwords.items()))
    _run(folder, hasher, "-U", str(folder.resolve() / "passwords"))


def _subject_name(host: str) -> str:
    try:
        return f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", host):
            raise UsageError(f"--tls-host takes a host name or an address, not {host!r}.") from None
        return f"DNS:{host}"


def _write_certificates(folder: Path, names: list[str], openssl: str) -> None:
    def issue(name: str, *options: str) -> None:
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
        files = ("-keyout", f"{name}.key", "-out", f"{name}.crt")
        subject = ("-subj", f"/CN=stream-q {name}", "-days", "3650")
        _run(folder, openssl, "req", "-x509", *key, *files, *subject, *options)
        (folder / f"{name}.crt").chmod(0o644)

    issue("ca", "-addext", "keyUsage=critical,keyCertSign")
    issue(
        "server",
        *("-CA", "ca.crt", "-CAkey", "ca.key"),
        *("-addext", "basicConstraints=critical,CA:FALSE"),
        *("-addext", "extendedKeyUsage=serverAuth"),
        *("-addext", f"subjectAltName={','.join(names)},DNS:localhost,IP:127.0.0.1"),
    )
