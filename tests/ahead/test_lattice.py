import numpy as np
import pytest

from stream_q.ahead.lattice import Lattice

LATTICE = Lattice([np.linspace(0, 4, 5), np.zeros(1), np.linspace(-1, 1, 3)])


def bilinear(states):
    x, _, y = states.T
    return (3 + 2 * x - y + x * y)[:, None]


def test_a_bilinear_function_is_interpolated_exactly():
    states = np.random.default_rng(0).uniform([0, -9, -1], [4, 9, 1], (50, 3))
    assert LATTICE.read(bilinear(LATTICE.states), states) == pytest.approx(bilinear(states))


def test_beyond_its_edge_the_value_is_that_at_the_edge():
    outside = np.array([[7.0, 0, 0.5], [-2.0, 0, -3]])
    at_the_edge = np.array([[4.0, 0, 0.5], [0.0, 0, -1]])
    assert LATTICE.read(bilinear(LATTICE.states), outside) == pytest.approx(bilinear(at_the_edge))
