"""Gymnasium environments with compound observations: `--env tests.support.worlds:Dict-v0`."""

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "Dict": spaces.Dict(door=spaces.Discrete(2), at=spaces.Tuple([spaces.MultiBinary(2)])),
    "Nested": spaces.MultiDiscrete([[2, 2], [2, 2]]),
    "Board": spaces.Box(0, 1, (2, 3), int),
    "Picture": spaces.Box(0, 255, (84, 84), int),
}


class World(gymnasium.Env):
    def __init__(self, space, actions=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), True, False, {}


for name, space in SPACES.items():
    gymnasium.register(f"{name}-v0", World, kwargs={"space": space})
gymnasium.register(
    "Switch-v0", World, kwargs={"space": spaces.Discrete(2), "actions": spaces.Box(0, 1, (1,), int)}
)
