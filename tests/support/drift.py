"""Runs in which nothing changes, or something does half way, and when drift is reported."""

import math
import random
import tempfile
from pathlib import Path

from stream_q import query
from stream_q.simulator.house import House
from tests.support.learning import running, teach
from tests.support.plant import living, plant

CHECKS = 20


def _reports(rows, **options):
    with running(**options) as (data, engine):
        size = len(rows) // CHECKS
        for check in range(CHECKS):
            teach(engine, rows[check * size : (check + 1) * size])
            yield query.status(data)["drift"]


def a_driver_who_learns(seed, *, changes):
    """A mountain car in bins, driven better and better. Then its engine is wired backwards."""
    rng, rows, steps = random.Random(seed), [], 200
    for count in range(8000):
        if steps == 200 or rows[-1][4]:
            x, v, steps = rng.uniform(-0.6, -0.4), 0.0, 0
        action = 2 * (v >= 0) if rng.random() < min(count // 1000 / 3, 0.9) else rng.randrange(3)
        state, force = [x, v], -0.002 if changes and count >= 6000 else 0.001
        v = min(max(v + (action - 1) * force - 0.0025 * math.cos(3 * x), -0.07), 0.07)
        x, steps = max(x + v, -1.2), steps + 1
        v = 0.0 if x == -1.2 else v
        rows.append([state, action, -1, [x, v], x >= 0.5, steps == 200 and x < 0.5])
    count = (4, 8, 20)[seed % 3]
    spans = {"x": (-1.2, 0.6), "v": (-0.07, 0.07)}
    bins = {name: {"low": low, "high": high, "count": count} for name, (low, high) in spans.items()}
    return list(_reports(rows, actions=3, bins=bins))


def prices_that_follow_the_day(seed, *, changes):
    """The state has no hour in it. What changes is that the price trebles."""
    rng, day, rows, state = random.Random(seed), (24, 96, 144)[seed % 3], [], 0
    for count in range(6000):
        price = 2 + math.sin(2 * math.pi * count / day) + rng.gauss(0, 0.1)
        action, earlier, state = rng.randrange(2), state, rng.randrange(3)
        cost = price * (3 if changes and count >= 4500 else 1)
        rows.append([earlier, action, -cost * action, state, False, False])
    return list(_reports(rows, actions=2))


def a_heated_house(seed, *, changes):
    """Twenty days of weather. What changes is that spring comes."""
    house, found = House(seed), []
    with tempfile.TemporaryDirectory() as folder, plant(Path(folder), living()) as controller:
        for day in range(CHECKS):
            house.outside = 15 if changes and day >= 15 else 4
            controller.run(house, 1)
            found.append(query.status(folder, "living")["drift"])
    return found


WORLDS = [a_driver_who_learns, prices_that_follow_the_day, a_heated_house]
