"""A simulated house on a real broker, in lock-step with its controller's clock.

stream-q serve --config examples/house.toml
mosquitto_pub -t stream-q/living/mode -m auto    # or else the old thermostat goes on switching
python examples/house.py --days 21
"""

import argparse
import csv
import json
import queue
import socket
import sys
from datetime import UTC, datetime
from pathlib import Path

import paho.mqtt.client as mqtt

from stream_q.simulator import house as houses
from stream_q.simulator.house import DAY, TICK, House

DECISION = "stream-q/living/decision"


def live(house: House, days: float, port: int, *, by_thermostat: bool = False) -> House:
    heard: queue.Queue[mqtt.MQTTMessage] = queue.Queue()
    listener, speaker = (mqtt.Client(mqtt.CallbackAPIVersion.VERSION2) for _ in range(2))
    listener.on_message = lambda _, __, message: heard.put(message)
    subscribed: queue.Queue[None] = queue.Queue()
    listener.on_subscribe = lambda *_: subscribed.put(None)
    for client in (listener, speaker):
        client.connect("localhost", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
    listener.subscribe([(houses.COMMAND, 0), (DECISION, 0)])
    subscribed.get(timeout=10)
    for _ in range(round(days * DAY / TICK)):
        for message in [*house.messages(), (houses.CLOCK, str(house.time))]:
            speaker.publish(*message)
        try:
            while (answer := heard.get(timeout=10)).topic != DECISION:
                speaker.publish(*house.switch(answer.payload.decode()))
        except queue.Empty:
            sys.exit("No controller answers. Run: stream-q serve --config examples/house.toml")
        if by_thermostat or json.loads(answer.payload)["mode"] in ("shadow", "off"):
            speaker.publish(*house.switch(house.thermostat()))
        house.advance(TICK)
    for client in (listener, speaker):
        client.disconnect()
        client.loop_stop()
    return house


def write_history(house: House, days: float, path: Path) -> None:
    """As Home Assistant exports it: entity by entity, and only the changes."""
    rows: dict[str, list[tuple[object, str]]] = {}
    for _ in range(round(days * DAY / TICK)):
        time = datetime.fromtimestamp(house.time, UTC).isoformat(timespec="milliseconds")
        states = {
            "sensor.living_temperature": house.reading,
            "sensor.price": house.price,
            "sensor.heater_energy": house.meter,
            "switch.heater": house.switch(house.thermostat())[1].lower(),
        }
        for entity, state in states.items():
            if entity not in rows or rows[entity][-1][0] != state:
                rows.setdefault(entity, []).append((state, time.replace("+00:00", "Z")))
        house.advance(TICK)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["entity_id", "state", "last_changed"])
        writer.writerows((entity, *row) for entity, changes in rows.items() for row in changes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--days", type=float, default=21)
    parser.add_argument("--seed", type=int, default=0, help="of the weather")
    parser.add_argument("--thermostat", action="store_true", help="let the old one switch")
    parser.add_argument("--history", type=Path, help="only write the old one's past to this file")
    given = parser.parse_args()
    if given.history:
        write_history(
            House(given.seed, time=houses.START - given.days * DAY), given.days, given.history
        )
    else:
        run = live(House(given.seed), given.days, given.port, by_thermostat=given.thermostat)
        print(houses.comparison(run, houses.under_thermostat(House(given.seed), given.days)))
