"""A model's policies: an optimistic one to explore with, and a cautious one to answer with."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers, Singles
from stream_q.methods.chain import Steps
from stream_q.methods.model import kernels, rollouts
from stream_q.methods.model.backup import HIGHEST_GAMMA, PLAIN, Backup, Scale, Size
from stream_q.methods.model.dynamics import Dynamics
from stream_q.methods.model.kernels import Points, by_slice
from stream_q.methods.model.policy import Policy, Scorer

_EXPLORING = Size(200, 4_500, reach=lambda backup: 2.5 * backup.nodes.spacing)
_ANSWERING = Size(400, 12_000, reach=lambda backup: 1.7 * backup.evidence_radius)
_EXPLORING_SWEEPS, _MOST_SWEEPS = 60, 500
_HORIZONS = 3  # times 1 / (1 - gamma)
_PULLS = (0.0, 0.05, 0.4)
_STARTS, _ELSEWHERE = 24, 8  # rollouts for each candidate


class Solution(NamedTuple):
    dynamics: Dynamics
    policy: Policy
    readings: Floats  # of the nodes


class _Candidate(NamedTuple):
    scale: Scale
    q: Singles
    weights: Singles


def exploring(dynamics: Dynamics, gamma: float, earlier: Scorer | None) -> Steps[Scorer]:
    """Coarse and quick. It goes on from the `earlier` one."""
    backup = yield from Backup.laid_out(dynamics, gamma, _EXPLORING)
    low, high, _ = backup.bounds
    start = np.full(len(backup.points), high, np.float32)
    if earlier:
        readings = dynamics.space.readings(
            backup.points, dynamics.experience.before[backup.origins]
        )
        scores = yield from by_slice(earlier.scores, earlier.nodes.work_per_row, readings)
        start = scores.max(axis=1).clip(low, high)
    q = yield from backup.solve(start, _EXPLORING_SWEEPS, unknown=high)
    return Scorer(dynamics.space, backup.nodes, backup.weights(q).T)


def cautious(dynamics: Dynamics, gamma: float) -> Steps[Solution]:
    """No one way to interpolate suits every task. So it solves in several, and plays them off."""
    backup = yield from Backup.laid_out(dynamics, gamma, _ANSWERING)
    low, high, _ = backup.bounds
    sweeps = min(round(_HORIZONS / (1 - min(gamma, HIGHEST_GAMMA))) + 10, _MOST_SWEEPS)
    start, candidates = np.full(len(backup.points), (low + high) / 2, np.float32), []
    regret = Scale.of_regret(backup.bounds)
    for scale, pull in [(PLAIN, 0.0), *((regret, pull) for pull in _PULLS)]:
        q = yield from backup.solve(start, sweeps, low, scale, pull)
        candidates.append(_Candidate(scale, q, backup.weights(scale.scaled(q)).T))
    best = yield from _winner(dynamics, backup, candidates, gamma, sweeps)
    chosen, plain = backup.best(best.q), candidates[0].q
    every = np.arange(len(chosen))
    q = yield from backup.solve(plain[chosen, every], sweeps, low, policy=chosen)
    visits, anchors = yield from _evidence(dynamics, backup)
    scorer = Scorer(dynamics.space, backup.nodes, best.weights)
    returns = backup.weights(q[chosen, every])
    policy = Policy(scorer, best.scale, returns, backup.bounds, dynamics.unit, visits, anchors)
    like = dynamics.experience.before[backup.node_origins]
    return Solution(dynamics, policy, dynamics.space.readings(backup.nodes.points, like))


def _winner(
    dynamics: Dynamics, backup: Backup, candidates: list[_Candidate], gamma: float, steps: int
) -> Steps[_Candidate]:
    rng, real = np.random.default_rng(0), dynamics.before
    firsts = rng.permutation(np.flatnonzero(dynamics.experience.starts))[:_STARTS]
    others = rng.integers(len(real), size=_STARTS + _ELSEWHERE - len(firsts))
    starts = real[np.append(firsts, others)]
    weights = np.hstack([each.weights for each in candidates])

    def scores(points: Points, going: Integers) -> Singles:
        every = (backup.nodes.shares(points) @ weights).reshape(len(points), len(candidates), -1)
        own: Singles = every[np.arange(len(points)), going // len(starts)]
        return own

    every = np.tile(starts, (len(candidates), 1))
    played = yield from rollouts.play(dynamics, scores, every, gamma, steps, backup.nodes.near)
    returns = played.earned + played.lost * backup.bounds.low * dynamics.unit
    return candidates[int(returns.reshape(len(candidates), -1).mean(axis=1).argmax())]


def _evidence(dynamics: Dynamics, backup: Backup) -> Steps[tuple[Integers, Integers]]:
    nodes, experience = backup.nodes, dynamics.experience
    taken = np.eye(experience.width, dtype=np.float32)[experience.actions]
    visits, gaps = (
        np.zeros((len(nodes.points), experience.width)),
        np.full(len(nodes.points), np.inf),
    )
    for rows in kernels.slices(experience.size, nodes.work_per_row):
        distances = nodes.squared_distances(dynamics.before[rows]).T
        visits += (distances <= backup.evidence_radius**2).astype(np.float32) @ taken[rows]
        gaps = np.minimum(gaps, distances.min(axis=1))
        yield distances.size
    return visits.astype(np.int64), np.flatnonzero(gaps <= max(1.01 * nodes.spacing**2, gaps.min()))
