"""A log with two readings, a label and named actions: a greenhouse that is aired at random."""

from typing import Any

import numpy as np
import pandas

ACTIONS = ("shut", "ajar", "open", "fan", "mist")
BINS = {
    "temp": {"low": 10, "high": 40, "count": 30},
    "damp": {"low": 0, "high": 1, "count": 20},
    "sky": {},
}
FLAGS = ("--bin", "temp=10..40/30", "--bin", "damp=0..1/20", "--bin", "sky")
_SKIES = np.array(["night", "cloudy", "sunny"])
_AIRING = np.array([0.02, 0.08, 0.2, 0.35, 0.05])
_STEPS = 40  # of an episode


def log(rows: int) -> pandas.DataFrame:
    rng, episodes, steps = np.random.default_rng(rows), rows // _STEPS, []
    temp, damp = rng.uniform(15, 35, episodes).round(2), rng.random(episodes).round(3)
    sky = rng.integers(3, size=episodes)
    for step in range(_STEPS):
        action = rng.integers(len(ACTIONS), size=episodes)
        warming = 1.2 * sky - _AIRING[action] * (temp - 14) + rng.normal(0, 0.3, episodes)
        next_temp = (temp + warming).round(2)
        next_damp = (damp + 0.03 + 0.1 * (action == 4) - _AIRING[action] * damp).clip(0, 1).round(3)
        next_sky = np.where(rng.random(episodes) < 0.1, rng.integers(3, size=episodes), sky)
        columns = {
            "temp": temp,
            "damp": damp,
            "sky": _SKIES[sky],
            "action": np.array(ACTIONS)[action],
            "reward": (-abs(next_temp - 24) - 8 * abs(next_damp - 0.6)).round(2),
            "next_temp": next_temp,
            "next_damp": next_damp,
            "next_sky": _SKIES[next_sky],
            "truncated": step == _STEPS - 1,
        }
        steps.append(pandas.DataFrame(columns))
        temp, damp, sky = next_temp, next_damp, next_sky
    return pandas.concat(steps).sort_index(kind="stable").reset_index(drop=True)


def transitions(frame: pandas.DataFrame) -> list[Any]:
    """As they are published."""
    return [(row[:3], *row[3:5], row[5:8], False) for row in frame.itertuples(False, None)]
