"""A small world of readings: keep a tank's level at 5 with a slow valve. It overflows at 10."""

import numpy as np

GAMMA = 0.9
SETTINGS = {"actions": "close,hold,open", "method": "model", "gamma": GAMMA}
ACTIONS = ["close", "hold", "open"]


def step(state, action, flow=1.0):
    level, valve = state
    valve = min(max(valve + 0.25 * flow * (ACTIONS.index(action) - 1), 0), 1)
    level = max(level + 2 * valve - 0.45 * level**0.5, 0)
    return [level, valve], -20.0 if level > 10 else -abs(level - 5), level > 10


def good(state):
    wanted = 0.5 + 0.25 * (5 - state[0])
    return ACTIONS[1 + int(np.clip(round((wanted - state[1]) / 0.25), -1, 1))]


def start(rng):
    return [rng.uniform(1, 9), rng.uniform(0, 1)]


def log(count, seed=0, policy=None, read=list, flow=1.0):
    """Transitions as objects, in episodes of 30 steps. `read` makes a reading of a state."""
    rng, rows = np.random.default_rng(seed), []
    while len(rows) < count:
        reading = read(state := start(rng))
        for number in range(30):
            action = policy(state, rng) if policy else ACTIONS[rng.integers(3)]
            state, reward, done = step(state, action, flow)
            row = {"state": reading, "action": action, "reward": reward}
            rows.append(
                row
                | {
                    "next_state": (reading := read(state)),
                    "terminated": done,
                    "truncated": number == 29,
                }
            )
            if done:
                break
    return rows[:count]


def worth(choose, episodes=30, flow=1.0):
    """The mean discounted return. `choose` gets the true state."""
    rng, total = np.random.default_rng(99), 0.0
    for _ in range(episodes):
        state = start(rng)
        for number in range(30):
            state, reward, done = step(state, choose(state) or "close", flow)
            total += GAMMA**number * reward
            if done:
                break
    return total / episodes
