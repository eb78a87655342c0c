"""Bayesian linear regression, in which each group of features gets the penalty that the evidence
favours (MacKay's updates). A group that explains nothing shrinks away.
"""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers

_QUIETEST = 1e-6  # noise variance, of a target whose size is about 1
_NARROWEST = 1e-9


class Sums(NamedTuple):
    """Of products over the rows."""

    features: Floats
    with_target: Floats
    target: float
    rows: float

    @classmethod
    def of(cls, gram: Floats, features: int, target: int, rows: float) -> "Sums":
        return cls(gram[:features, :features], gram[:features, target], gram[target, target], rows)


class Posterior(NamedTuple):
    weights: Floats
    covariance: Floats
    priors: Floats  # the variance of each group's weights
    noise: float
    log_evidence: float


def fitted(
    sums: Sums, groups: Integers, priors: Floats, widest: Floats, noise: float, rounds: int
) -> Posterior:
    """No group's prior grows beyond `widest`. One whose `widest` is infinite keeps its prior."""
    for turn in range(rounds + 1):
        spreads = np.sqrt(priors[groups])
        precision = sums.features * np.outer(spreads, spreads) / noise + np.eye(len(groups))
        inverse = np.linalg.inv(precision)
        scaled = inverse @ (spreads * sums.with_target) / noise
        weights = spreads * scaled
        explained = 2 * weights @ sums.with_target - weights @ sums.features @ weights
        misfit = max(sums.target - float(explained), 0.0)
        if turn == rounds:
            break
        determined = np.bincount(groups, 1 - np.diag(inverse), len(priors))
        wanted = np.bincount(groups, weights**2, len(priors)) / np.maximum(determined, 1e-12)
        priors = np.where(np.isinf(widest), priors, wanted.clip(_NARROWEST, widest))
        freedom = max(sums.rows - float(determined.sum()), sums.rows / 4)
        noise = max(misfit / freedom, _QUIETEST)
    cost = (
        misfit / noise
        + scaled @ scaled
        + np.linalg.slogdet(precision)[1]
        + sums.rows * np.log(noise)
    )
    return Posterior(weights, inverse * np.outer(spreads, spreads), priors, noise, -cost / 2)
