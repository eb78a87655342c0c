"""A controller as one device in Home Assistant, by MQTT discovery."""

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic_core import from_json, to_json

from stream_q.core.controls import BASELINE, MODES, TRIAL, Control
from stream_q.transport.errors import Refused
from stream_q.transport.mqtt.link import Link
from stream_q.transport.mqtt.messages import Received
from stream_q.transport.mqtt.topics import Topics

PREFIX = "homeassistant"
BIRTH = f"{PREFIX}/status"


class Discovery:
    """Announces a learner's controllers, and withdraws those that it no longer has."""

    def __init__(
        self, controls: Mapping[str, Control], topics: Topics, learner: str, out: Link
    ) -> None:
        self._out, self._availability = out, topics.learner(learner)
        self._entities = {
            topic: payload
            for table, control in controls.items()
            if control.home_assistant
            for topic, payload in _entities(table, control, topics, learner)
        }

    async def begin(self, listener: Link) -> None:
        with suppress(Refused):  # as it may be where there is no Home Assistant
            await listener.listen([BIRTH, f"{PREFIX}/+/+/+/config"])
        self._announce()

    def hear(self, message: Received) -> None:
        if message.topic == BIRTH:
            if message.payload == b"online":
                self._announce()
        elif message.topic not in self._entities and self._is_ours(message.payload):
            self._out.send(message.topic, b"", retain=True)

    def _is_ours(self, payload: bytes) -> bool:
        try:
            return bool(from_json(payload)["availability_topic"] == self._availability)
        except (ValueError, LookupError, TypeError):
            return False

    def _announce(self) -> None:
        for topic, payload in self._entities.items():
            self._out.send(topic, payload, retain=self._out.terms.retain)


def _entities(
    table: str, control: Control, topics: Topics, learner: str
) -> Iterator[tuple[str, bytes]]:
    """Topics and payloads. Every entity takes its state from the table's status."""
    whole = topics.of(table)
    node = f"{re.sub('[^A-Za-z0-9]', '_', whole)}_{zlib.crc32(whole.encode()):08x}"
    shared = {
        "device": {
            "identifiers": [node],
            "name": f"stream_q {table}",
            "model": "stream_q controller",
        },
        "origin": {"name": "stream_q"},
        "state_topic": topics.of(table, "status"),
        "availability_topic": topics.learner(learner),
        "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
    }
    entities: dict[str, dict[str, object]] = {
        "select/mode": {
            "command_topic": topics.of(table, "mode"),
            "options": [m for m in MODES if control.baseline or m not in (TRIAL, BASELINE)],
            "value_template": "{{ value_json.control.mode }}",
        },
        "sensor/action": {"value_template": "{{ value_json.control.action }}"},
        "sensor/reason": {
            "value_template": "{{ ((value_json.control.by or 'nobody') ~ ': ' "
            "~ value_json.control.reason)[:255] }}"
        },
        "sensor/reward_per_day": {
            "value_template": "{{ value_json.control.reward_per_day }}",
            "state_class": "measurement",
            "suggested_display_precision": 2,
        },
        "binary_sensor/problem": {
            "device_class": "problem",
            "value_template": "{{ 'ON' if value_json.control.problems or value_json.drift "
            "else 'OFF' }}",
            "json_attributes_topic": topics.of(table, "status"),
            "json_attributes_template": "{{ {'problems': value_json.control.problems, "
            "'drift': value_json.drift} | tojson }}",
        },
    }
    if control.affects:
        entities |= _of_planner(topics.of(table, "status"))
    for entity, own in entities.items():
        component, key = entity.split("/")
        names = {"name": key.replace("_", " ").capitalize(), "unique_id": f"{node}_{key}"}
        yield f"{PREFIX}/{component}/{node}/{key}/config", to_json(names | own | shared)


def _of_planner(status: str) -> dict[str, dict[str, object]]:
    return {
        "sensor/plan": {
            "value_template": "{{ value_json.control.plan | length }}",
            "unit_of_measurement": "entries",
            "json_attributes_topic": status,
            "json_attributes_template": "{{ {'plan': value_json.control.plan} | tojson }}",
        },
        "sensor/savings": {
            "value_template": "{{ (value_json.control.savings or {}).get('amount') }}",
            "state_class": "measurement",
            "suggested_display_precision": 2,
            "json_attributes_topic": status,
            "json_attributes_template": "{{ (value_json.control.savings or "
            "{'why_none': value_json.control.why_no_savings}) | tojson }}",
        },
    }
