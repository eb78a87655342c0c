"""A thermostat for an ESP32 with MicroPython, a DHT22 on pin 4 and a relay on pin 5.

Join your Wi-Fi in boot.py, and copy this file to the board as main.py. If the firmware lacks
`umqtt.simple`, install that with `mip`.
"""

import json
import time

import dht
import machine
from umqtt.simple import MQTTClient

BROKER, USER, PASSWORD = "192.168.1.20", "device", "from device.password"
NAME, STEP_SECONDS = "hall", 60

sensor, relay = dht.DHT22(machine.Pin(4)), machine.Pin(5, machine.Pin.OUT, value=0)
client, replies = MQTTClient(NAME, BROKER, user=USER, password=PASSWORD), []


def ask(observation):
    """Repeat it until its own answer comes. With no answer, the heater stays off."""
    for _ in range(3):
        client.publish(f"stream-q/room/observe/{NAME}", json.dumps(observation))
        for _ in range(30):
            time.sleep_ms(100)
            client.check_msg()
            if replies and (reply := replies.pop()).get("step") == observation["step"]:
                return reply["action"] or "idle"
    return "idle"


try:
    client.set_callback(lambda topic, payload: replies.append(json.loads(payload)))
    client.connect()
    client.subscribe(f"stream-q/room/action/{NAME}")
    step, action = 0, None
    while True:
        sensor.measure()
        degrees = sensor.temperature()
        reward = -max(20 - degrees, degrees - 22, 0)
        state = {"temperature": degrees}
        action = ask({"state": state, "reward": reward, "step": step, "action": action})
        relay.value(action == "heat")
        step += 1
        time.sleep(STEP_SECONDS)
except Exception:  # such as a lost network or sensor: switch off, and start again
    relay.off()
    time.sleep(10)
    machine.reset()
