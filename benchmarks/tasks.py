"""Tasks with readings that the method `model` was not tuned on, each with a rule written for it."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Ferry(gymnasium.Env):
    """Cross a river whose current is strongest in the middle, and land at a jetty upstream."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._across, self._along, self._heading = 0.0, self.np_random.uniform(-30, 30), 0.0
        return self._reading(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        turned = self._heading + 0.2 * (action - 1) + self.np_random.normal(0, 0.03)
        self._heading = min(max(turned, -1.4), 1.4)
        current = 2.4 * math.sin(math.pi * min(self._across / 200, 1))
        self._across += 4 * math.cos(self._heading)
        self._along += 4 * math.sin(self._heading) - current
        landed = self._across >= 200
        reward = (100.0 if abs(self._along - 20) < 20 else -50.0) if landed else -1.0
        return self._reading(), reward, landed, False, {}

    def _reading(self) -> Any:
        return np.array([1000 * self._across, 48.1 + self._along / 111_000, self._heading])

    @staticmethod
    def rule(reading: Any) -> int:
        wanted = np.clip(0.4 + (20 - (reading[1] - 48.1) * 111_000) / 40, -0.9, 0.9)
        return 1 + int(np.clip(round((wanted - reading[2]) / 0.2), -1, 1))


class Beam(gymnasium.Env):
    """Roll a ball to the middle of a beam. Its sensors are noisy, and two of them say nothing."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,), np.float64)
    action_space = spaces.Discrete(3)
    UNITS: ClassVar = np.array([1000, 0.001, 57.3, 1, 1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._place, self._speed, self._tilt = self.np_random.uniform(-0.7, 0.7), 0.0, 0.0
        return self._reading(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self._tilt = min(max(self._tilt + 0.03 * (action - 1), -0.25), 0.25)
        self._speed += 0.1 * (7 * math.sin(self._tilt) - 0.3 * self._speed * abs(self._speed))
        self._place += 0.1 * self._speed
        fell = abs(self._place) > 1
        return self._reading(), 0.0 if fell else 1 - abs(self._place), fell, False, {}

    def _reading(self) -> Any:
        true = [self._place, self._speed, self._tilt, 230, 0]
        return self.UNITS * self.np_random.normal(true, [0.01, 0.02, 0.003, 0, 5])

    @classmethod
    def rule(cls, reading: Any) -> int:
        place, speed, tilt = (reading / cls.UNITS)[:3]
        return 1 + int(np.clip(round((-0.2 * place - 0.25 * speed - tilt) / 0.03), -1, 1))


for task in (Ferry, Beam):
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=200)
