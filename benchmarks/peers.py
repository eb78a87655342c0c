"""The loops that people write themselves. Each prints its seconds and its table.

python peers.py NAME PORT COUNT resumes the session "peer" and drains COUNT messages.
FastStream gives up on a large resumed session, so it is frozen while its backlog builds.
python peers.py mushroom FILE learns the rows of a JSON file.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

TOPIC = "stream-q/default/transitions"


def finish(seconds: float, q: Any) -> None:
    print(json.dumps([seconds, q]), flush=True)
    os._exit(0)


class Loop:
    """The rule on plain lists, which is the fastest way in Python, timed from its first message."""

    def __init__(self, count: int) -> None:
        self.q, self.left, self.started = [[0.0] * 4 for _ in range(100)], count, 0.0

    def learn(self, row: Sequence[Any]) -> None:
        self.started = self.started or time.perf_counter()
        state, action, reward, following, done = row
        target = reward if done else reward + 0.9 * max(self.q[following])
        self.q[state][action] += 0.1 * (target - self.q[state][action])
        self.left -= 1
        if not self.left:
            finish(time.perf_counter() - self.started, self.q)


async def with_aiomqtt(port: int, loop: Loop) -> None:
    import aiomqtt

    async with aiomqtt.Client("127.0.0.1", port, identifier="peer", clean_session=False) as client:
        async for message in client.messages:
            loop.learn(json.loads(message.payload))


async def with_paho(port: int, loop: Loop) -> None:
    from paho.mqtt.client import CallbackAPIVersion, Client

    client = Client(CallbackAPIVersion.VERSION2, "peer", clean_session=False)
    client.on_message = lambda _, __, message: loop.learn(json.loads(message.payload))
    client.connect("127.0.0.1", port)
    client.loop_forever()


async def with_gmqtt(port: int, loop: Loop) -> None:
    from gmqtt import Client

    client = Client("peer", clean_session=False, session_expiry_interval=600)
    client.on_message = lambda _, __, payload, *___: loop.learn(json.loads(payload))
    await client.connect("127.0.0.1", port)
    await asyncio.Future()


async def with_faststream(port: int, loop: Loop) -> None:
    from faststream.mqtt import MQTTBroker, QoS

    broker = MQTTBroker(
        f"mqtt://127.0.0.1:{port}",
        keepalive=600,
        logger=None,
    )

    @broker.subscriber(TOPIC, qos=QoS.AT_LEAST_ONCE)
    async def learn(row: tuple[int, int, float, int, bool]) -> None:
        loop.learn(row)

    await broker.start()
    print("ready", flush=True)
    await asyncio.Future()


def with_mushroom(rows: list[Any]) -> None:
    from mushroom_rl.algorithms.value import QLearning
    from mushroom_rl.core import MDPInfo
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter
    from mushroom_rl.utils.spaces import Discrete

    world = MDPInfo(Discrete(100), Discrete(4), 0.9, np.inf)
    agent = QLearning(world, EpsGreedy(Parameter(0.0)), Parameter(0.1))
    steps = [[(np.array([s]), np.array([a]), r, np.array([t]), d, d)] for s, a, r, t, d in rows]
    started = time.perf_counter()
    for step in steps:
        agent.fit(step)
    finish(time.perf_counter() - started, agent.Q.table.tolist())


if __name__ == "__main__":
    if sys.argv[1] == "mushroom":
        with_mushroom(json.loads(Path(sys.argv[2]).read_text()))
    asyncio.run(globals()[f"with_{sys.argv[1]}"](int(sys.argv[2]), Loop(int(sys.argv[3]))))
