"""The regressions of a model recover what was planted in their data."""

import numpy as np
import pytest

from stream_q.methods.chain import finish
from stream_q.methods.model import label_effects
from stream_q.methods.model.regression import Regression, held_out

ROWS = 2000
NOISE = 0.05


def planted(points, actions):
    x, y = points.T
    linear = 2 * x - y + 0.5 * actions
    curved = np.sin(3 * x) * y + actions * x
    return np.column_stack((linear, curved))


def test_a_linear_and_a_curved_target_are_recovered_with_their_noise():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (ROWS, 2)).astype(np.float32)
    actions = rng.integers(2, size=ROWS)
    targets = planted(points, actions) + rng.normal(0, NOISE, (ROWS, 2))

    regression = finish(
        Regression.fitted(
            points, actions, targets.astype(np.float32), width=2, bumps=100, numbers=2
        )
    )

    unseen = np.float32(0.9) * points
    errors = regression(unseen, 1 - actions) - planted(unseen, 1 - actions)
    assert np.sqrt(np.square(errors).mean(axis=0)).max() < NOISE / 2
    assert regression.misses.std(axis=0) == pytest.approx([NOISE, NOISE], rel=0.15)


def test_each_labels_intercept_and_slope_are_recovered_and_a_new_label_has_none():
    rng = np.random.default_rng(0)
    intercepts, slopes = rng.normal(size=(2, 5))
    labels = rng.integers(5, size=ROWS)
    x = rng.uniform(-1, 1, ROWS)
    targets = (intercepts[labels] + slopes[labels] * x + rng.normal(0, NOISE, ROWS))[:, None]
    points = np.column_stack((x, labels)).astype(np.float32)
    design = label_effects.Design(points, np.zeros(ROWS, int), 1, 1, held_out(ROWS))

    effects = label_effects.fitted(design, targets, targets).effects

    assert effects.weights[:, 0, 0, 0] == pytest.approx(intercepts, abs=0.02)
    assert effects.weights[:, 0, 1, 0] == pytest.approx(slopes, abs=0.02)
    assert effects(np.array([[0.5, 9]], np.float32), np.zeros(1, int)).tolist() == [[0]]
