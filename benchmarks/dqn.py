"""Stable-Baselines3's DQN with the settings of RL Baselines3 Zoo, in a Python that has it.

python benchmarks/dqn.py TASK TRANSITIONS
"""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy

KEYS = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "train_freq", "gradient_steps"),
    *("exploration_fraction", "exploration_final_eps"),
)
ACROBOT = (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1)
ZOO = {  # the transitions, and the settings
    "MountainCar-v0": (120_000, (4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07)),
    "CartPole-v1": (50_000, (2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04)),
    "Acrobot-v1": (100_000, ACROBOT),
    "Pendulum-v1": (20_000, ACROBOT),  # the Zoo has no DQN for it
}


def made(task: str) -> gymnasium.Env:
    env = gymnasium.make(task)
    if task != "Pendulum-v1":
        return env
    levels = gymnasium.spaces.Discrete(3)
    return gymnasium.wrappers.TransformAction(env, lambda a: np.array([2.0 * (a - 1)]), levels)


def run(task: str, transitions: int) -> dict[str, float]:
    settings = dict(zip(KEYS, ZOO[task][1], strict=True))
    model = DQN("MlpPolicy", made(task), policy_kwargs={"net_arch": [256, 256]}, seed=0, **settings)
    started = time.process_time()
    model.learn(transitions)
    seconds = time.process_time() - started
    score = evaluate_policy(model, made(task), 100, warn=False)[0]
    return {"transitions": transitions, "return": float(score), "CPU-seconds": seconds}


torch.set_num_threads(1)
print(json.dumps([run(sys.argv[1], count) for count in (int(sys.argv[2]), ZOO[sys.argv[1]][0])]))
