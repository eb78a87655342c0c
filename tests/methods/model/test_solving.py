"""A model and its values, in tasks whose answers have a closed form."""

import numpy as np
import pytest

from stream_q.methods.chain import finish
from stream_q.methods.model.backup import Backup, Size
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.ending import Ending
from stream_q.methods.model.experience import Experience
from stream_q.methods.model.space import Space

ROWS = 2000
GAMMA = 0.9
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, ROWS)
ACTIONS = RNG.integers(2, size=ROWS)
NEVER = np.zeros(ROWS, bool)


def experience(following, rewards, ends=NEVER):
    return Experience(
        before=X[:, None],
        after=following[:, None],
        has_after=~NEVER,
        actions=ACTIONS,
        rewards=rewards,
        ends=ends,
        legal=np.ones((ROWS, 2), bool),
        starts=~NEVER,
        weights=np.ones(ROWS),
    )


def dynamics_of(following, rewards):
    space = Space.of(X[:, None], numbers=np.array([0]), labels=np.array([], int))
    return finish(Dynamics.within(experience(following, rewards), space, bumps=60))


def test_the_chance_of_an_end_recovers_a_logistic_curve():
    def chance(x):
        return 1 / (1 + np.exp(1 - 3 * x))

    ends = np.random.default_rng(1).random(ROWS) < chance(X)
    ending = finish(Ending.fitted(X[:, None].astype(np.float32), experience(X, X, ends)))

    probes = np.linspace(-0.8, 0.8, 9, dtype=np.float32)
    assert ending(probes[:, None], np.zeros(9, int)) == pytest.approx(chance(probes), abs=0.1)


def test_the_dynamics_recover_a_planted_step_reward_and_noise():
    noise = np.random.default_rng(1).normal(0, 0.05, ROWS)
    dynamics = dynamics_of(0.5 * X + 0.2 * ACTIONS + noise, X - ACTIONS)

    probes = np.array([[-0.5], [0.5]])
    forecast = dynamics.forecast(dynamics.space.points(probes), np.array([0, 1]))
    following = dynamics.space.readings(forecast.following, probes)
    assert following[:, 0] == pytest.approx([-0.25, 0.45], abs=0.02)
    assert forecast.reward * dynamics.unit == pytest.approx([-0.5, -0.5], abs=0.01)
    assert dynamics.noise * dynamics.space.scales[0] == pytest.approx(0.05, rel=0.1)


def test_fitted_value_iteration_finds_the_closed_form():
    """Action 0 halves x and action 1 turns its sign as well. The reward is x."""
    dynamics = dynamics_of(np.where(ACTIONS, -X, X) / 2, X)
    backup = finish(Backup.laid_out(dynamics, GAMMA, Size(60, 3000, reach=lambda _: 1.0)))
    start = np.zeros(len(backup.points), np.float32)

    q = finish(backup.solve(start, sweeps=200, unknown=0.0)) * dynamics.unit

    x = dynamics.space.readings(backup.points, backup.points.astype(float))[:, 0]
    best = x + np.abs(x) * (GAMMA / 2) / (1 - GAMMA / 2)
    # Interpolation rounds the kink at 0, where every path ends, so all values are a little high.
    assert q.max(axis=0) == pytest.approx(best, abs=0.05)
    is_clear = np.abs(x) > 0.1
    assert (backup.best(q) == (x < 0))[is_clear].all()
