"""Policy evaluation, against closed forms and a dense solve."""

import numpy as np
import pytest

from stream_q.methods.chain import Chain, evaluate, finish, tolerance_for


def values_of(chain):
    evaluated = finish(evaluate(chain, chain.base, tolerance_for(1e-12, chain.base)))
    assert evaluated.is_solved
    return evaluated.values


def random_chain(size, gamma):
    rng = np.random.default_rng(0)
    origins = np.arange(size).repeat(3)
    chances = rng.dirichlet(np.ones(3), size).ravel()
    return Chain(rng.normal(size=size), origins, rng.integers(size, size=3 * size), gamma * chances)


@pytest.mark.parametrize("size", [20, 400, 3000])  # each takes another route
@pytest.mark.parametrize("gamma", [0.9, 0.9999])
def test_a_ring_with_one_reward_is_a_geometric_series(size, gamma):
    nodes = np.arange(size)
    chain = Chain(1.0 * (nodes == 0), nodes, (nodes - 1) % size, np.full(size, gamma))
    assert values_of(chain) == pytest.approx(gamma**nodes / (1 - gamma**size), rel=1e-6, abs=1e-15)


@pytest.mark.parametrize("size", [20, 400])
def test_a_random_chain_solves_its_bellman_equation(size):
    chain = random_chain(size, 0.99)
    matrix = np.eye(size)
    np.subtract.at(matrix, (chain.origins, chain.targets), chain.weights)
    assert values_of(chain) == pytest.approx(np.linalg.solve(matrix, chain.base), abs=1e-7)


def test_a_squared_chain_takes_two_steps_in_one():
    chain = random_chain(30, 0.9)
    values = np.arange(30.0)
    assert chain.squared(most_links=1000).step(values) == pytest.approx(
        chain.step(chain.step(values))
    )
