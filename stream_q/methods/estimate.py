"""What a way of acting is worth, by outcomes that did not teach it, and how far that may be off."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.methods.chain import Chain, evaluate, finish, tolerance_for
from stream_q.methods.empirical import HIGHEST_GAMMA, EmpiricalModel, stretches
from stream_q.methods.outcomes import FIRST_STATE
from stream_q.methods.solver import places_of

_TOLERANCE = 1e-11


class Links(NamedTuple):
    """The outcomes that each node draws on."""

    nodes: Integers
    outcomes: Integers  # places in the model
    sums: Floats  # of the part of that outcome that it may use
    weights: Floats

    @classmethod
    def join(cls, parts: Sequence["Links"]) -> "Links":
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


class Estimate(NamedTuple):
    value: float
    values: Floats  # by node
    visits: Floats  # how often each node is met, discounted
    counts: Floats  # the outcomes that each node has, in effect
    stays: Floats  # how often a node follows itself, once it is met
    links: Links
    pull: Floats  # of each link's outcomes on the value, for each unit of reward
    offsets: Floats  # what else than its reward makes each link's outcome better than expected


def policy_links(model: EmpiricalModel, held_out: Floats, cells: Integers) -> Links:
    """For a policy's cell in each node, with the sums of the outcomes that it has not seen."""
    acting, tried = places_of(model, cells)
    outcomes, nodes = model.outcomes_of(tried), acting.repeat(model.lengths[tried])
    kept = held_out[0, outcomes] > 0
    # An action that was tried more often has more outcomes, and must not count more for that.
    weights = 1 / model.counts[tried].repeat(model.lengths[tried])
    return Links(nodes[kept], outcomes[kept], held_out[:, outcomes[kept]], weights[kept])


def logged_links(model: EmpiricalModel, nodes: Integers) -> Links:
    """All that was done in these nodes' states. One with nothing stands in as the commonest."""
    states = model.node_states[nodes]
    by_outcome = model.states.repeat(model.lengths)
    lengths = np.bincount(by_outcome, minlength=model.rows)
    states = np.where(lengths[states] > 0, states, np.bincount(model.states, model.counts).argmax())
    lengths = lengths[states]
    outcomes = stretches(np.searchsorted(by_outcome, states), lengths)
    return Links(nodes.repeat(lengths), outcomes, model.sums[:, outcomes], np.ones(len(outcomes)))


def hedged(model: EmpiricalModel, own: Links, outcomes: float) -> Links:
    """With the logged behaviour in every node, as if it were so many more outcomes.

    Or else a rare state whose only outcome led back to it would be a trap.
    """
    logged = logged_links(model, np.arange(FIRST_STATE, model.size))
    counts = np.bincount(own.nodes, own.sums[0], model.size)
    wanted = np.where(counts > 0, outcomes, 1.0)[logged.nodes]
    own = own._replace(weights=_shares(model, own) * counts[own.nodes])
    logged = logged._replace(weights=_shares(model, logged) * wanted)
    return Links.join([own, Links._make(each[..., wanted > 0] for each in logged)])


def estimate(model: EmpiricalModel, links: Links, starts: Floats) -> Estimate:
    """`starts` is the share of episodes that begin in each node."""
    shares = _shares(model, links)
    concentration = np.bincount(links.nodes, shares**2 * links.sums[0], model.size)
    counts = np.divide(1, concentration, out=np.zeros(model.size), where=concentration > 0)
    chain = _chain(model, links, model.gamma)
    values, targets = _solved(chain), chain.targets
    visits = np.maximum(_solved(Chain(starts, targets, links.nodes, chain.weights)), 0.0)
    visits[:FIRST_STATE] = 0.0
    pull = visits[links.nodes] * shares * np.minimum(counts, 1.0)[links.nodes]
    offsets = model.gamma * values[targets] - values[links.nodes]
    loops = np.bincount(links.nodes, chain.weights * (targets == links.nodes), model.size)
    stays = loops / (1 - loops)
    return Estimate(float(starts @ values), values, visits, counts, stays, links, pull, offsets)


def _shares(model: EmpiricalModel, links: Links) -> Floats:
    """Of its node's value, for one of each link's outcomes."""
    totals = np.bincount(links.nodes, links.weights * links.sums[0], model.size)
    return links.weights / totals[links.nodes]


def _chain(model: EmpiricalModel, links: Links, gamma: float) -> Chain:
    shares = _shares(model, links)
    rewards = np.bincount(links.nodes, shares * links.sums[1], model.size).astype(float)
    return Chain(rewards, links.nodes, model.nodes[links.outcomes], gamma * shares * links.sums[0])


def _solved(chain: Chain) -> Floats:
    return finish(evaluate(chain, chain.base, tolerance_for(_TOLERANCE, chain.base))).values


def noise(model: EmpiricalModel, *signed: tuple[int, Estimate]) -> float:
    """The variance of a sum or difference of estimates, which may share their outcomes."""
    total = len(model.nodes)
    slopes, shifts = np.zeros(total), np.zeros(total)
    variance = 0.0
    for sign, each in signed:
        outcomes, (weights, sums, squares) = each.links.outcomes, each.links.sums
        # Links to one outcome use all of it or a part. Taking each for a random part is exact for
        # the whole, and what that leaves out of a part's own variance is added here.
        shares = weights / model.sums[0, outcomes]
        slopes += np.bincount(outcomes, sign * each.pull * shares, total)
        shifts += np.bincount(outcomes, sign * each.pull * shares * each.offsets, total)
        own = each.pull**2 * (squares + 2 * each.offsets * sums + each.offsets**2 * weights)
        variance += float(np.sum(own * (1 - shares)))
    weights, sums, squares = model.sums
    shared = slopes**2 * squares + 2 * slopes * shifts * sums + shifts**2 * weights
    return max(variance + float(shared.sum()), 0.0)


def undiscounted(model: EmpiricalModel, each: Estimate, starts: Floats, steps: int | None) -> float:
    """The plain return of an episode, of at most so many steps."""
    chain = _chain(model, each.links, 1.0 if steps else HIGHEST_GAMMA)
    values = np.zeros(model.size) if steps else _solved(chain)
    for _ in range(min(steps or 0, round(1 / (1 - HIGHEST_GAMMA)))):
        values = chain.step(values)
    return float(starts @ values)
