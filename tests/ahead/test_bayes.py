"""Bayesian linear regression, against its closed form and against planted weights."""

import numpy as np
import pytest

from stream_q.ahead import bayes

GROUPS = np.array([0, 0, 1, 1])
KEPT, LEARNED = np.full(2, np.inf), np.full(2, 100.0)  # as the widest priors


def sums_of(features, target):
    return bayes.Sums(features.T @ features, features.T @ target, target @ target, len(target))


def test_with_fixed_priors_it_is_the_closed_form():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, 4))
    target = rng.normal(size=12)
    priors = np.array([2.0, 0.3])
    noise = 0.5

    posterior = bayes.fitted(sums_of(features, target), GROUPS, priors, KEPT, noise, rounds=0)

    covariance = np.linalg.inv(features.T @ features / noise + np.diag(1 / priors[GROUPS]))
    assert posterior.covariance == pytest.approx(covariance)
    assert posterior.weights == pytest.approx(covariance @ features.T @ target / noise)
    # The target's Gaussian density, without the constant that all models share.
    marginal = features * priors[GROUPS] @ features.T + noise * np.eye(12)
    misfit = target @ np.linalg.solve(marginal, target)
    assert posterior.log_evidence == pytest.approx(-(misfit + np.linalg.slogdet(marginal)[1]) / 2)


def test_it_recovers_planted_weights_and_noise_and_shrinks_a_useless_group():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(2000, 4))
    target = features @ [1.5, -0.5, 0, 0] + rng.normal(0, 0.2, 2000)

    posterior = bayes.fitted(sums_of(features, target), GROUPS, np.ones(2), LEARNED, 1.0, 20)

    assert posterior.weights == pytest.approx([1.5, -0.5, 0, 0], abs=0.015)
    assert posterior.noise == pytest.approx(0.2**2, rel=0.1)
    assert posterior.priors[0] == pytest.approx((1.5**2 + 0.5**2) / 2, rel=0.02)
    assert posterior.priors[1] < 1e-4


def test_a_weights_90_percent_interval_covers_at_its_rate():
    rng = np.random.default_rng(2)
    is_covered = []
    for _ in range(300):
        features = rng.normal(size=(80, 4))
        weights = rng.normal(size=4)
        target = features @ weights + rng.normal(0, 0.5, 80)
        posterior = bayes.fitted(sums_of(features, target), GROUPS, np.ones(2), KEPT, 1.0, 5)
        margins = 1.645 * np.sqrt(np.diag(posterior.covariance))
        is_covered.append(np.abs(posterior.weights - weights) < margins)
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.03)
