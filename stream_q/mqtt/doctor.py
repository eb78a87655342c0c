"""Checking a broker with a few messages on a scratch topic."""

import asyncio
import json
import re
import secrets
import statistics
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from stream_q.core.errors import StreamQError
from stream_q.mqtt.broker import Broker, Refused
from stream_q.mqtt.link import Link, connect
from stream_q.mqtt.messages import Received
from stream_q.mqtt.topics import DROPPED, Topics

_VERSION = "$SYS/broker/version"
_ECHOES = 5
_WAIT = 2.0
_SLOW = 0.03


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


class _Inbox(dict[str, bytes]):
    """The latest payload of each topic."""

    def __init__(self) -> None:
        self._news = asyncio.Event()

    def deliver(self, message: Received) -> None:
        self[message.topic] = message.payload
        self._news.set()

    async def take(self, topic: str) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT):
                while topic not in self:
                    self._news.clear()
                    await self._news.wait()
        return self.pop(topic, None)


async def examine(broker: Broker, topics: Topics) -> list[Finding]:
    inbox = _Inbox()
    findings: list[Finding] = []
    try:
        async with connect(broker, inbox.deliver, version5=None) as link:
            who = f"user {broker.username!r}" if broker.username else "anonymous"
            findings += [
                Finding("reachable", "ok", str(broker)),
                Finding("credentials", "ok", f"accepted as {who}"),
                _protocol(link),
            ]
            with suppress(Refused):
                await link.listen([_VERSION, DROPPED, topics.learner("+")])
            findings.append(await _round_trip(link, inbox, topics))
            version, drops = await asyncio.gather(inbox.take(_VERSION), inbox.take(DROPPED))
            findings += [_version(version), _drops(drops, _release(version))]
            findings.append(_learners(inbox, topics))
    except StreamQError as error:
        cause, _, fix = str(error).partition(". ")
        check = "credentials" if isinstance(error, Refused) else "reachable"
        findings.append(Finding("subscription" if findings else check, "failed", cause, fix))
    return findings


def _protocol(link: Link) -> Finding:
    if link.version5:
        return Finding("protocol", "ok", "MQTT 5")
    detail = "MQTT 3.1.1: slower, and the broker alone sets the learner's window"
    return Finding("protocol", "warning", detail, "max_inflight_messages 1000")


async def _round_trip(link: Link, inbox: _Inbox, topics: Topics) -> Finding:
    user = re.sub("[/+#]", "_", link.broker.username or "anonymous")
    scratch = topics.learner("doctor", user, secrets.token_hex(8))
    await link.listen([scratch])
    seconds = []
    for _ in range(_ECHOES):
        started = time.perf_counter()
        link.send(scratch, b"?", qos=1)
        if await inbox.take(scratch) is None:
            detail = "a message on a scratch topic did not come back; the access list may deny it"
            return Finding("round trip", "failed", detail, f"topic readwrite {topics.prefix}/#")
        seconds.append(time.perf_counter() - started)
        await asyncio.sleep(0.01)
    median = statistics.median(seconds)
    detail = f"{median * 1000:.1f} ms"
    if median < _SLOW:
        return Finding("round trip", "ok", detail)
    detail += ": a distant broker, or one that holds back small packets"
    return Finding("round trip", "warning", detail, "set_tcp_nodelay true")


def _release(version: bytes | None) -> tuple[int, ...]:
    """Empty for another broker than Mosquitto."""
    found = re.match(rb"mosquitto version (\d+)\.(\d+)\.(\d+)", version or b"")
    return tuple(map(int, found.groups())) if found else ()


def _version(payload: bytes | None) -> Finding:
    if payload is None:
        return Finding("version", "warning", "not published to this user", "topic read $SYS/#")
    text = payload.decode(errors="replace")[:80]
    release = _release(payload)
    if (2,) <= release < (2, 0, 13):
        detail = f"{text} overruns Receive Maximum; the learner copes, other clients may not"
        return Finding("version", "warning", detail, "upgrade to Mosquitto 2.0.13 or later")
    if release and release < (2,):
        return Finding("version", "warning", f"{text} is untested", "upgrade to Mosquitto 2")
    return Finding("version", "ok", text)


def _drops(payload: bytes | None, release: tuple[int, ...]) -> Finding:
    if payload is None and release and release < (2, 0, 16):
        return Finding("drops", "ok", "none in the last minute; this version forgets older ones")
    if payload is None or not payload.isdigit():
        return Finding("drops", "warning", "not published to this user", "topic read $SYS/#")
    if not int(payload):
        return Finding("drops", "ok", "none since the broker started")
    detail = f"{int(payload):,} messages dropped since the broker started, over all its clients"
    return Finding("drops", "warning", detail, "max_queued_messages 10000000")


def _learners(inbox: _Inbox, topics: Topics) -> Finding:
    online = []
    for topic, payload in inbox.items():
        with suppress(ValueError, TypeError, KeyError):
            if topic.startswith(topics.learner("")) and (state := json.loads(payload))["online"]:
                online.append((str(state["topic"]), state["table"]))
    if not online:
        detail = f"none online under {topics.prefix}/"
        return Finding("learner", "warning", detail, "stream-q serve --actions N")
    detail = f"online for {', '.join(topic for topic, _ in online)}"
    tables = [table for _, table in online]
    if len(tables) > 1 and (None in tables or len(set(map(str, tables))) < len(tables)):
        detail += "; more than one would answer the same devices"
        return Finding("learner", "warning", detail, "give each learner its own --prefix")
    return Finding("learner", "ok", detail)
