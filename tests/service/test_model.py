"""A model behind a real broker."""

import numpy as np
import pytest

from stream_q import Client, Learner, open_table, query
from stream_q.simulator import gym
from stream_q.simulator.run import Course
from tests.support import tank


async def test_a_client_explores_and_then_gets_the_answers_of_the_journal(broker, data):
    rng = np.random.default_rng(0)

    def read(state):
        return {"level": state[0], "valve": state[1]}

    async with (
        Learner(data, broker.url, **tank.SETTINGS, fallback="close"),
        Client(broker.url) as client,
    ):
        assert await client.act(read([5, 0.5])) == "close"
        for _ in range(20):
            state = tank.start(rng)
            for number in range(25):
                action = await client.choose(read(state))
                following, reward, done = tank.step(state, action)
                await client.record(
                    read(state),
                    action,
                    reward,
                    read(state := following),
                    done,
                    truncated=number == 24,
                )
                if done:
                    break
        await client.caught_up()
        table = open_table(data)
        assert (await client.row(read([2, 0.5]))).q == tuple(table.best([2, 0.5])["q"])
        assert await client.act(read([2, 0.5])) == "open"
        assert await client.act(read([2, 0.5]), ["close", "hold"]) == "hold"
        assert await client.act(read([-50, 0.5])) == "close"
    assert tank.worth(lambda state: table.best(state)["action"]) > tank.worth(tank.good) - 0.5
    assert [each["field"] for each in query.statuses(data)[0]["predictions"]][:2] == [
        "level",
        "valve",
    ]
    async with Learner(data, broker.url), Client(broker.url) as client:
        assert await client.act(read([2, 0.5])) == "open"


@pytest.mark.long
async def test_the_simulator_swings_a_pendulum_up_with_three_torques(broker, data):
    env = gym.Environment("Pendulum-v1", {})
    async with (
        Learner(data, broker.url, actions=3, method="model", gamma=0.99),
        Client(broker.url) as client,
    ):
        run = await gym.simulate(env, client, Course(transitions=2500), trials=20)
    assert (run["transitions"], run["greedy_return"] > -300) == (2500, True)
