"""A policy's value and its standard error, in a task with one state."""

import numpy as np
import pytest

from stream_q.core.transitions import DONE, FACT, Batch
from stream_q.methods import estimate
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.outcomes import FIRST_STATE, Outcomes

GAMMA = 0.9


def value_and_variance(rewards, ends):
    facts = np.zeros(len(rewards), FACT)
    facts["reward"] = rewards
    facts["end"] = DONE * np.asarray(ends)
    outcomes = Outcomes(1)
    outcomes.add(Batch(facts.tobytes()))
    model = EmpiricalModel(outcomes, 1, GAMMA)
    links = estimate.logged_links(model, np.array([FIRST_STATE]))
    estimated = estimate.estimate(model, links, starts=np.eye(model.size)[FIRST_STATE])
    return estimated.value, estimate.noise(model, (1, estimated))


def test_single_steps_give_the_mean_and_its_variance():
    rewards = [1.0, 2, 3, 10]
    value, variance = value_and_variance(rewards, ends=[True] * 4)
    assert value == pytest.approx(4)
    assert variance == pytest.approx(np.var(rewards) / 4)


def test_the_delta_methods_90_percent_interval_covers_at_its_rate():
    rng = np.random.default_rng(0)
    chance_of_end = 0.2
    truth = 1 / (1 - GAMMA * (1 - chance_of_end))
    covered = []
    for _ in range(500):
        ends = rng.random(500) < chance_of_end
        value, variance = value_and_variance(rng.normal(1, 1, 500), ends)
        covered.append(abs(value - truth) < 1.645 * variance**0.5)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
