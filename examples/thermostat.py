"""A thermostat that learns to hold 20 to 22 degrees, written as a device would be: plain paho.

stream-q serve --config examples/thermostat.toml
python examples/thermostat.py [PORT]
"""

import json
import queue
import random
import sys
from collections.abc import Callable

import paho.mqtt.client as mqtt

LOW, HIGH = 20.0, 22.0
STEPS, SCORED = 3000, 1000


class Learner:
    """Sends an observation, and repeats it until the action comes."""

    def __init__(self, port: int) -> None:
        self.replies: queue.Queue[dict[str, object]] = queue.Queue()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe("stream-q/room/action/hall")
        self.client.on_message = lambda _, __, message: self.replies.put(
            json.loads(message.payload)
        )
        self.client.connect("localhost", port)
        self.client.loop_start()

    def __call__(self, step: int, temperature: float, reward: float | None) -> object:
        observation = {"state": {"temperature": temperature}, "reward": reward, "step": step}
        for _ in range(10):
            self.client.publish("stream-q/room/observe/hall", json.dumps(observation))
            try:
                while (reply := self.replies.get(timeout=1)).get("step") != step:
                    pass  # the answer to an earlier retry
                return reply["action"]
            except queue.Empty:
                continue
        sys.exit("No learner answers. Run: stream-q serve --config examples/thermostat.toml")


def time_in_band(controller: Callable[[int, float, float | None], object]) -> float:
    """Simulate a room that leaks heat, and return its share of the last steps within the band."""
    weather = random.Random(0)
    temperature, reward, inside = 16.0, None, []
    for step in range(STEPS):
        heating = controller(step, round(temperature, 2), reward) == "heat"
        temperature += 0.8 * heating - 0.04 * (temperature - 11) + weather.gauss(0, 0.1)
        reward = -max(LOW - temperature, temperature - HIGH, 0)
        inside.append(reward == 0)
    return sum(inside[-SCORED:]) / SCORED


if __name__ == "__main__":
    learned = time_in_band(Learner(int(sys.argv[1]) if len(sys.argv) > 1 else 1883))
    coin = random.Random(1)
    chance = time_in_band(lambda *_: coin.choice(["idle", "heat"]))
    print(f"Time within the band: learned {learned:.0%}, random {chance:.0%}")
