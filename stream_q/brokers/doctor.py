"""Checking a broker with a few messages on a scratch topic."""

import re
import secrets
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from stream_q.core.errors import StreamQError
from stream_q.transport.errors import Refused
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.intake import open_intake
from stream_q.transport.mqtt.link import Link
from stream_q.transport.mqtt.presence import Sighting, sightings
from stream_q.transport.mqtt.scratch import Scratch, scratch
from stream_q.transport.mqtt.session import NEVER, Session, new_client_id
from stream_q.transport.mqtt.topics import DROPPED, Topics
from stream_q.transport.mqtt.trial import FORGETFUL, Behaviour, try_out

_VERSION = "$SYS/broker/version"
_ECHOES = 5
_WAIT = 2.0
_SLOW = 0.03


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


async def examine(broker: Broker, topics: Topics, *, at_least_once: bool = False) -> list[Finding]:
    findings: list[Finding] = []
    try:
        async with scratch(broker, topics.scratch(broker.username), None) as opened:
            link = opened.link
            who = f"user {broker.username!r}" if broker.username else "anonymous"
            findings += [
                Finding("reachable", "ok", str(broker)),
                Finding("credentials", "ok", f"accepted as {who}"),
                _protocol(link),
                await _round_trip(opened, topics),
            ]
            if findings[-1].level == "failed":
                return findings
            trial_id = f"streamq{secrets.token_hex(8)}"
            behaviour = await try_out(
                broker, topics.scratch(broker.username), trial_id, link.version5
            )
            findings += [_redelivery(behaviour, at_least_once), *_limits(link, behaviour)]
            findings += await _expiry(link)
            with suppress(Refused):
                await link.listen(topics.learners[:1])
            if behaviour.shows_counters:
                with suppress(Refused):
                    await link.listen([_VERSION, DROPPED])
                await opened.until(lambda: all(map(opened.latest, (_VERSION, DROPPED))), _WAIT)
            await opened.echo()
            version, seen = opened.latest(_VERSION), sightings(opened, topics)
            findings += [_version(version), _drops(opened.latest(DROPPED), _release(version))]
            findings += [_learners(seen, topics), _sessions(seen)]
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


async def _round_trip(opened: Scratch, topics: Topics) -> Finding:
    seconds = []
    for _ in range(_ECHOES):
        started = time.perf_counter()
        if not await opened.echo(qos=1):
            detail = "a message on a scratch topic did not come back; the access list may deny it"
            return Finding("round trip", "failed", detail, f"topic readwrite {topics.prefix}/#")
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds)
    detail = f"{median * 1000:.1f} ms"
    if median < _SLOW:
        return Finding("round trip", "ok", detail)
    detail += ": a distant broker, or one that holds back small packets"
    return Finding("round trip", "warning", detail, "set_tcp_nodelay true")


def _redelivery(behaviour: Behaviour, accepted: bool) -> Finding:
    if not behaviour.fault:
        return Finding("redelivery", "ok", "as the standard says, so plain messages count once")
    detail = f"{behaviour.fault}, so a crash can double or reorder plain messages"
    fix = "use Mosquitto, or number the messages and serve with --at-least-once"
    if behaviour.fault == FORGETFUL:
        fix = "on Mosquitto, take out per_listener_settings true"
    return Finding("redelivery", "warning" if accepted else "failed", detail, fix)


def _limits(link: Link, behaviour: Behaviour) -> Iterator[Finding]:
    if not behaviour.retains:
        detail = "not kept, so stopped learners and their sessions cannot be seen"
        yield Finding("retained", "warning", detail, "retain_available true")
    if (most := link.terms.packet_bytes) < 2**18:
        detail = f"at most {most:,} bytes, which limits batches and the rows of a read"
        yield Finding("packets", "warning", detail, "max_packet_size 33554432")
    if behaviour.dots != "kept":
        details = {"split": "work in a name, up to three", "refused": "are refused in a topic"}
        yield Finding("dots", "warning", details[behaviour.dots], "use names without dots")


async def _expiry(link: Link) -> list[Finding]:
    """A broker says that it shortens a session only to a client that asks for a longer one."""
    session = Session(new_client_id())
    async with open_intake(link.broker, session, link.version5) as intake:
        seconds = intake.session_expiry
    async with open_intake(link.broker, session._replace(expiry=0), link.version5):
        pass
    if seconds == NEVER:
        return []
    detail = f"the broker drops a stopped learner's messages after {seconds:,} s"
    return [Finding("expiry", "warning", detail, "raise its limit on session expiry")]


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


def _learners(seen: list[Sighting], topics: Topics) -> Finding:
    online = [each.state for each in seen if each.state.online]
    if not online:
        detail = f"none online under {topics.prefix}/"
        return Finding("learner", "warning", detail, "stream-q serve --actions N")
    detail = f"online for {', '.join(state.topic for state in online)}"
    tables = [state.table for state in online]
    if len(tables) > 1 and (None in tables or len(set(tables)) < len(tables)):
        detail += "; more than one would answer the same devices"
        return Finding("learner", "warning", detail, "give each learner its own --prefix")
    return Finding("learner", "ok", detail)


def _sessions(seen: list[Sighting]) -> Finding:
    if not (stopped := sum(not each.state.online for each in seen)):
        return Finding("sessions", "ok", "none waits for a stopped learner")
    detail = f"{stopped:,} of stopped learners, for each of which the broker keeps every message"
    return Finding("sessions", "warning", detail, "stream-q sessions")
