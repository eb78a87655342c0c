"""Distances, sampling and interpolation, against brute force and closed forms."""

import numpy as np
import pytest

from stream_q.methods.chain import finish
from stream_q.methods.model import kernels
from stream_q.methods.model.grid import Nodes

POINTS = np.random.default_rng(0).uniform(-1, 1, (1500, 2)).astype(np.float32)
OTHERS = POINTS[:200] + np.float32(0.05)
SQUARED = np.square(POINTS[:, None] - OTHERS).sum(axis=2)


def test_distances_neighbours_and_products_are_those_of_brute_force():
    assert np.allclose(kernels.squared_distances(POINTS, OTHERS), SQUARED, atol=1e-5)
    assert (kernels.Neighbours(OTHERS).nearest(POINTS) == SQUARED.argmin(axis=1)).all()
    assert np.allclose(finish(kernels.gram(SQUARED)), SQUARED.T.astype(float) @ SQUARED)


def test_a_bump_is_a_gaussian_of_its_own_width():
    widths = np.linspace(0.5, 2, len(OTHERS), dtype=np.float32)
    expected = np.exp(-SQUARED / (2 * widths**2))
    assert np.allclose(kernels.gaussians(POINTS, OTHERS, widths), expected, atol=1e-5)


def test_farthest_point_sampling_halves_a_line():
    line = np.arange(9, dtype=np.float32)[:, None]
    chosen, gaps = finish(kernels.spread_out(line, 5))
    assert chosen.tolist() == [0, 8, 4, 2, 6]
    assert gaps.tolist() == [8, 4, 2, 2, 1]


def test_a_nodes_share_is_its_normalised_matern_kernel():
    nodes = Nodes(np.array([[0], [3]], np.float32), np.full(2, 3**0.5, np.float32), 3.0)
    matern = np.array([(1 + distance) * np.exp(-distance) for distance in (1, 2)])
    assert nodes.shares(np.ones((1, 1), np.float32))[0] == pytest.approx(matern / matern.sum())


def test_nodes_reproduce_a_smooth_function_between_the_points():
    def smooth(points):
        return np.sin(2 * points[:, 0]) * points[:, 1]

    nodes, _ = finish(Nodes.among(POINTS, 150, label_axes=0))
    weights = smooth(POINTS) @ finish(nodes.projection(POINTS))
    between = np.float32(0.9) * OTHERS
    assert nodes.shares(between) @ weights == pytest.approx(smooth(between), abs=0.02)
