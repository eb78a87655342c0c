"""Independent statements of the rule and of the grid world. They import nothing of the product."""

import random
from collections import defaultdict

import numpy as np


def fold(rows, actions, alpha=0.1, gamma=0.9, q=None):
    """Fold (state, action, reward, next_state, done[, legal]) as {state: {action: value}}."""
    q = defaultdict(lambda: dict.fromkeys(actions, 0.0), {s: dict(r) for s, r in (q or {}).items()})
    for state, action, reward, following, done, *legal in rows:
        row = q[state]
        ahead = None if following is None else q[following]
        choices = legal[0] if legal and legal[0] else actions
        target = reward if done else reward + gamma * max(ahead[a] for a in choices)
        row[action] = row[action] + alpha * (target - row[action])
    return dict(q)


def as_dict(table):
    """A table from `open_table`, in the form of `fold`."""
    rows = zip(table.states, table.q.tolist(), strict=True)
    return {state: dict(zip(table.actions, row, strict=True)) for state, row in rows}


def stream(count, seed=0, states=20, actions=4):
    """Transitions whose result depends on their order, with some identical neighbours."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        fresh = [
            rng.randrange(states),
            rng.randrange(actions),
            rng.randrange(-8, 9) / 4,
            rng.randrange(states),
            int(rng.random() < 0.05),
        ]
        rows.append(rows[-1] if rows and rng.random() < 0.1 else fresh)
    return rows


def grid_step(state, action):
    row, column = divmod(state, 5)
    row = min(max(row + (-1, 1, 0, 0)[action], 0), 4)
    column = min(max(column + (0, 0, -1, 1)[action], 0), 4)
    state = 5 * row + column
    return state, {24: 10.0, 8: -5.0, 11: -5.0, 18: -5.0}.get(state, -0.1), state in (24, 8, 11, 18)


def grid_run(episodes=3000, gamma=0.9, seed=0):
    """The table of an actor and a learner that take strict turns."""
    rng, q = np.random.default_rng(seed), np.zeros((25, 4))
    for _ in range(episodes):
        state = 0
        for _ in range(200):
            action = rng.integers(4) if rng.random() < 0.2 else q[state].argmax()
            following, reward, done = grid_step(state, action)
            target = reward if done else reward + gamma * q[following].max()
            q[state, action] += 0.1 * (target - q[state, action])
            state = following
            if done:
                break
    return q


def grid_values(gamma):
    """Value iteration: the exact worth of each state and action."""
    q = np.zeros((25, 4))
    for _ in range(200):
        for state in range(25):
            for action in range(4):
                following, reward, done = grid_step(state, action)
                q[state, action] = reward if done else reward + gamma * q[following].max()
    return q
