"""A battery's model, on one whose numbers are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from stream_q.ahead import store

TO_FILL, FROM_EMPTYING = 0.1, 0.08  # kWh for each percent of charge
RATE = 2.0  # percent a step
IDLE, CHARGE, FOLLOW_DEMAND = range(3)


@pytest.fixture
def steps():
    rng = np.random.default_rng(0)
    modes = np.tile([IDLE, CHARGE, FOLLOW_DEMAND], 20).repeat(4)
    demand = 0.1 * np.sin(np.arange(len(modes)) / 20) + rng.normal(0, 0.001, len(modes))
    following = -demand / np.where(demand > 0, FROM_EMPTYING, TO_FILL)
    rises = np.choose(modes, [0, RATE, following])
    return SimpleNamespace(
        every=600,
        shares=np.eye(3)[modes],
        is_free=np.ones(len(modes), bool),
        rises=rises,
        resolution=np.array([0.01]),
        demand=demand,
        net=demand + rises * np.where(rises > 0, TO_FILL, FROM_EMPTYING),
    )


def test_less_comes_out_than_went_in():
    assert store.taken(np.array([10.0, -10]), TO_FILL, FROM_EMPTYING) == pytest.approx([1, -0.8])


def test_its_capacity_is_recovered_from_the_changes_of_mode(steps):
    to_fill = store.flow_to_fill(steps, steps.net, round_trip=FROM_EMPTYING / TO_FILL)
    assert to_fill == pytest.approx(TO_FILL, rel=0.02)


def test_each_mode_is_recognised_and_gives_the_real_changes(steps):
    modes = store.modes_of(steps, steps.demand, TO_FILL, FROM_EMPTYING)
    assert np.array(modes).T.tolist() == [[0, 0, 0], [RATE, 0, 0], [0, 1, 1]]
    changes = modes.changes(steps.demand[:, None], TO_FILL, FROM_EMPTYING, steps.shares)
    assert changes[:, 0] == pytest.approx(steps.rises)
