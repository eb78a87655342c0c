"""Solving a model, in steps that yield their work."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.methods import chain
from stream_q.methods.chain import Chain, Steps
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.outcomes import FIRST_STATE

TOLERANCE = 1e-7  # of a value, as a share of the rewards that it is made of
_MOST_ROUNDS = 100_000
_EVALUATE_EVERY = 10


class Problem(NamedTuple):
    """A tried cell is worth `base + discount * (the mean value of what follows it)`."""

    base: Floats
    discount: Floats
    untried: float  # what any other cell is worth
    unknown: float  # and a node, if that leaves it no action


class Solution(NamedTuple):
    q: Floats  # by tried cell
    values: Floats  # by node


def solve(
    model: EmpiricalModel, problem: Problem, start: Floats, share: float = TOLERANCE
) -> Steps[Solution]:
    """Policy iteration. An action is changed only for a gain above the tolerance, so that
    rounding cannot keep it going. Plain sweeps carry news while the policy still changes.
    """
    constants = np.array([problem.untried, problem.unknown])
    tolerance = chain.tolerance_for(share * (1 - model.gamma), np.append(problem.base, constants))
    values, policy, is_solved = start * problem.base.any(), None, False
    for number in range(1, _MOST_ROUNDS):
        q = problem.base + problem.discount * model.expected(values)
        table = model.spread(q, problem.untried)
        new, best = _best_values(model, table, problem.unknown), best_cells(model, table)
        allowed = tolerance.share * (_sizes(model, problem, best, values) + tolerance.floor)
        yield 2 * model.work
        is_close = chain.is_close(new, values, allowed + tolerance.share * np.abs(new))
        if policy is not None:
            best = _kept_unless_beaten(model, q, policy, best, new - allowed)
        is_stable = policy is not None and np.array_equal(best, policy)
        if is_close or (is_stable and is_solved):
            return Solution(q, new)
        values, policy, is_solved = new, best, False
        if is_stable or model.size <= chain.SMALL or not number % _EVALUATE_EVERY:
            links = _chain(model, problem, policy, values)
            yield 2 * model.work
            evaluate = chain.evaluate if is_stable else chain.approach
            finer = tolerance._replace(share=tolerance.share / 2)
            values, is_solved = yield from evaluate(links, values, finer)
    return Solution(q, values)


def _sizes(model: EmpiricalModel, problem: Problem, cells: Integers, values: Floats) -> Floats:
    """By node, how large the terms are that its value is the sum of."""
    by_cell = np.abs(problem.base) + problem.discount * model.expected(np.abs(values))
    return _by_node(model, by_cell, cells, 0.0)


def _kept_unless_beaten(
    model: EmpiricalModel, q: Floats, old: Integers, new: Integers, enough: Floats
) -> Integers:
    differs = np.flatnonzero(old != new)
    kept = differs[_by_node(model, q, old[differs], -np.inf) >= enough[differs]]
    new[kept] = old[kept]
    return new


def _by_node(model: EmpiricalModel, by_cell: Floats, cells: Integers, otherwise: float) -> Floats:
    return np.append(by_cell, otherwise)[model.places[cells]]


def _best_values(model: EmpiricalModel, table: Floats, unknown: float) -> Floats:
    parts = [np.zeros(FIRST_STATE), table.max(axis=0)]
    if model.limited:
        legal = table[model.legal_actions, model.legal_states]
        parts.append(np.maximum.reduceat(legal, model.legal_firsts))
    values = np.concatenate(parts)
    values[values == -np.inf] = unknown
    return values


def best_cells(model: EmpiricalModel, table: Floats) -> Integers:
    """For each node, the cell of its best legal action; -1 for an end, or if it has none."""
    states, actions = np.arange(model.rows), table.argmax(axis=0)
    if model.limited:
        legal = table[model.legal_actions, model.legal_states]
        sizes = np.diff(model.legal_firsts, append=len(legal))
        tops = np.flatnonzero(legal == np.maximum.reduceat(legal, model.legal_firsts).repeat(sizes))
        chosen = tops[np.searchsorted(tops, model.legal_firsts)]
        states = np.concatenate((states, model.legal_states[chosen]))
        actions = np.concatenate((actions, model.legal_actions[chosen]))
    cells = np.where(table[actions, states] == -np.inf, -1, states * model.width + actions)
    return np.concatenate((np.full(FIRST_STATE, -1), cells))


def places_of(model: EmpiricalModel, cells: Integers) -> tuple[Integers, Integers]:
    """Which of these cells were tried, and where they are among the tried ones."""
    places = model.places[cells]
    found = np.flatnonzero(places >= 0)
    return found, places[found]


def _chain(model: EmpiricalModel, problem: Problem, policy: Integers, values: Floats) -> Chain:
    acting, tried = places_of(model, policy)
    base, links, lengths = values.copy(), model.outcomes_of(tried), model.lengths[tried]
    base[acting] = problem.base[tried]
    weights = model.chances[links] * problem.discount[tried].repeat(lengths)
    return Chain(base, acting.repeat(lengths), model.nodes[links], weights)
