"""Stock devices with their awkward habits, on a real broker and a simulated clock.

stream-q serve --config examples/stock_devices.toml
python examples/stock_devices.py --hours 12
"""

import argparse
import json
import queue
import socket
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import ClassVar

import paho.mqtt.client as mqtt

START, TICK = 1_767_571_200, 10

Message = tuple[str, str]


@dataclass
class Device:
    """It warms something up at the rate of its setting. Its `outbox` has what it publishes."""

    table: ClassVar[str]
    command_topic: ClassVar[str]
    will_topic: ClassVar[str | None] = None
    will_words: ClassVar[tuple[str, str]] = ("offline", "online")
    power: ClassVar[dict[str, float]] = {"OFF": 0, "ON": 1}  # by setting; the first is at rest
    at_boot: ClassVar[str | None] = None  # or else it keeps its setting
    watchdog: ClassVar[float | None] = None  # seconds without a command, after which it rests
    echoes_repeats: ClassVar[bool] = True

    delay: float = 0.0  # for which a command waits
    now: float = START
    temperature: float = 20.5
    is_online: bool = True
    outbox: list[Message] = field(default_factory=list)
    waiting: deque[tuple[float, str]] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self.setting, self.watt_hours, self._commanded_at = next(iter(self.power)), 5000.0, self.now

    def parse(self, payload: str) -> str:
        return payload

    def report(self) -> Message:
        raise NotImplementedError

    def readings(self) -> list[Message]:
        return [self.report()]

    def receive(self, payload: str) -> None:
        if self.is_online:
            self.waiting.append((self.now + self.delay, self.parse(payload)))
            self.advance(0)

    def press(self, setting: str) -> None:
        changes, self.setting, self._commanded_at = setting != self.setting, setting, self.now
        if self.is_online and (changes or self.echoes_repeats):
            self.outbox.append(self.report())

    def unplug(self) -> None:
        self.is_online = False
        self.waiting.clear()
        self._say_availability()

    def boot(self) -> None:
        self.is_online, self.setting = True, self.at_boot or self.setting
        self._commanded_at = self.now
        self._say_availability()
        self.outbox.append(self.report())

    def advance(self, seconds: float) -> None:
        power, rest = self.power[self.setting], next(iter(self.power))
        self.temperature += (24 * power + 10 - self.temperature) * seconds / 36_000
        self.watt_hours += 2000 * power * seconds / 3600
        is_new_minute = (self.now + seconds) // 60 > self.now // 60
        self.now += seconds
        while self.waiting and self.waiting[0][0] <= self.now:
            self.press(self.waiting.popleft()[1])
        if self.watchdog and self.setting != rest and self.now - self._commanded_at > self.watchdog:
            self.press(rest)
        if is_new_minute and self.is_online:
            self.outbox += self.readings()

    def _say_availability(self) -> None:
        if self.will_topic:
            self.outbox.append((self.will_topic, self.will_words[self.is_online]))


class Shelly(Device):
    table, command_topic = "shelly", "shelly/command/switch:0"
    will_topic, will_words, at_boot = "shelly/online", ("false", "true"), "OFF"
    echoes_repeats = False

    def parse(self, payload: str) -> str:
        return {"on": "ON", "off": "OFF"}[payload]

    def report(self) -> Message:
        status = {"output": self.setting == "ON", "aenergy": {"total": round(self.watt_hours, 3)}}
        return "shelly/status/switch:0", json.dumps(status)

    def readings(self) -> list[Message]:
        seen = datetime.fromtimestamp(self.now, UTC).isoformat()
        sensor = {"temperature": round(self.temperature, 1), "last_seen": seen}
        return [self.report(), ("zigbee2mqtt/hall", json.dumps(sensor))]


class Valve(Device):
    table, command_topic = "valve", "zigbee2mqtt/valve/set"
    power: ClassVar = {"7": 0, "18": 0.2, "22": 1}

    def parse(self, payload: str) -> str:
        return str(int(json.loads(payload)["current_heating_setpoint"] + 0.5))

    def report(self) -> Message:
        state = {
            "current_heating_setpoint": int(self.setting),
            "local_temperature": round(self.temperature, 1),
        }
        return "zigbee2mqtt/valve", json.dumps(state)


class EspHome(Device):
    table, command_topic, will_topic = "esphome", "esp/switch/relay/command", "esp/status"
    at_boot, echoes_repeats = "OFF", False

    def report(self) -> Message:
        return "esp/switch/relay/state", self.setting

    def readings(self) -> list[Message]:
        return [("esp/sensor/floor/state", f"{self.temperature:.2f}")]


class Tasmota(Device):
    table, command_topic, will_topic = "tasmota", "cmnd/plug/POWER", "tele/plug/LWT"
    will_words, at_boot, watchdog = ("Offline", "Online"), "ON", 120

    def report(self) -> Message:
        return "stat/plug/POWER", self.setting

    def readings(self) -> list[Message]:
        sensor = {"DS18B20": {"Temperature": round(self.temperature, 1)}}
        return [("tele/plug/SENSOR", json.dumps(sensor))]


class Evcc(Device):
    table, command_topic = "evcc", "evcc/site/batteryMode/set"
    power: ClassVar = {"normal": 0, "hold": 0.45, "charge": 1}
    watchdog, echoes_repeats = 60, False

    def report(self) -> Message:
        return "evcc/site/batteryMode", self.setting

    def readings(self) -> list[Message]:
        return [("evcc/site/battery/soc", f"{50 + 25 * (self.temperature - 21):.0f}")]


def run(port: int, hours: float) -> dict[str, Counter[str]]:
    """Returns who made each table's decisions. Half way through, the plugs reboot."""
    devices = [Shelly(), Valve(delay=180), EspHome(), Tasmota(), Evcc()]
    by_topic = {each.command_topic: each for each in devices}
    heard: queue.Queue[mqtt.MQTTMessage | None] = queue.Queue()
    listener, speaker = (mqtt.Client(mqtt.CallbackAPIVersion.VERSION2) for _ in range(2))
    listener.on_message = lambda _, __, message: heard.put(message)
    listener.on_subscribe = lambda *_: heard.put(None)
    for client in (listener, speaker):
        client.connect("localhost", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
    decisions = {f"stream-q/{each.table}/decision": each.table for each in devices}
    listener.subscribe([(topic, 0) for topic in (*by_topic, *decisions)])
    heard.get(timeout=10)
    deciders = {each.table: Counter[str]() for each in devices}
    ticks = round(hours * 3600 / TICK)
    for each in devices:
        each.outbox += [each.report(), *each.readings()]
    for tick in range(ticks + 1):
        for each in devices:
            if tick == ticks // 2 + 7 and each.will_topic:
                each.unplug()
                each.boot()
            while each.outbox:
                speaker.publish(*each.outbox.pop(0))
        speaker.publish("sim/clock", START + tick * TICK)
        answers = 0
        while answers < len(devices) and (message := heard.get(timeout=30)):
            if message.topic in by_topic:
                by_topic[message.topic].receive(message.payload.decode())
            else:
                deciders[decisions[message.topic]][json.loads(message.payload)["by"]] += 1
                answers += 1
        for each in devices:
            each.advance(TICK)
    for client in (listener, speaker):
        client.disconnect()
        client.loop_stop()
    return deciders


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--hours", type=float, default=12)
    given = parser.parse_args()
    for table, counts in run(given.port, given.hours).items():
        shares = (f"{by} {count / counts.total():.0%}" for by, count in counts.most_common())
        print(f"{table}: {', '.join(shares)}")
