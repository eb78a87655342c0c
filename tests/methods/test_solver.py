"""The solver against policy iteration in exact fractions, and in long doubles for large worlds."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_q.core.transitions import DONE, FACT, Batch
from stream_q.methods.empirical import EmpiricalModel
from stream_q.methods.outcomes import FIRST_STATE, Outcomes
from stream_q.methods.solver import Problem, solve

REWARDS = {
    "zero": [0],
    "mostly zero": [0, 0, 0, -0.1],
    "tiny": [0, 1e-30, -3e-31],
    "huge": [1e90, -2e90, 5e89],
    "one pit": [-1] * 30 + [-1e12],
    "mixed": [0, 1e-9, -1e-9, 1, -1, -1e15, 3e6],
}
GAMMAS = [0.0, 0.5, 0.9, 0.99, 0.9999]


def world(rng, size, rewards, branches, ending, reach=None):
    """Rows of state, action, reward, next state and done. A step goes at most `reach` ahead."""
    return [
        (s, a, float(rng.choice(REWARDS[rewards])), following % size, rng.random() < ending)
        for s in range(size)
        for a in range(2)
        for following in s + rng.integers(bool(reach), (reach or size) + 1, size=branches)
    ]


def solved(rows, size, gamma, start):
    """The values of the actions, and the work that they took, in sweeps."""
    facts = np.array([(s, n, a, 0, DONE * d, r) for s, a, r, n, d in rows], FACT)
    outcomes = Outcomes(2)
    outcomes.add(Batch(facts.tobytes()))
    model = EmpiricalModel(outcomes, size, gamma)
    problem = Problem(model.rewards, np.full(2 * size, gamma), -np.inf, 0.0)
    steps, count = solve(model, problem, np.append(np.zeros(FIRST_STATE), start)), 0
    try:
        while next(steps):
            count += 1
    except StopIteration as end:
        return end.value.q.reshape(size, 2), count


def exact_values(rows, size, gamma, policy, number):
    """Of a policy: with the rewards as they are, and with their sizes."""
    matrix = np.full((size, size + 2), number(0))
    matrix[range(size), range(size)] = number(1)
    for state, action, reward, following, done in rows:
        if action == policy[state]:
            share = number(2 * size) / len(rows)
            matrix[state, size:] += [share * number(reward), share * abs(number(reward))]
            matrix[state, following] -= 0 if done else share * number(gamma)
    for pivot in range(size):
        matrix[pivot] /= matrix[pivot, pivot]
        others = np.flatnonzero((matrix[:, pivot] != 0) & (np.arange(size) != pivot))
        matrix[others, pivot:] -= np.outer(matrix[others, pivot], matrix[pivot, pivot:])
    return matrix[:, size], matrix[:, size + 1]


def check(rows, size, gamma, q, number):
    policy = q.argmax(axis=1)
    found, found_sizes = exact_values(rows, size, gamma, policy, number)
    best, sizes = found, found_sizes
    for _ in range(50):
        better = np.full((size, 2), number(0))
        for state, action, reward, following, done in rows:
            better[state, action] += number(reward) + (
                0 if done else number(gamma) * best[following]
            )
        if (better.argmax(axis=1) == policy).all():
            break
        policy = better.argmax(axis=1)
        best, sizes = exact_values(rows, size, gamma, policy, number)
    least = min((abs(row[2]) for row in rows if row[2]), default=1e-280)
    allowed = 1e-6 * (sizes + found_sizes).astype(float) + 1e-12 * least
    assert (np.abs((best - found).astype(float)) <= allowed).all()
    assert (np.abs(best.astype(float) - q.max(axis=1)) <= allowed).all()


@settings(max_examples=250)
@given(
    st.integers(0, 2**32),
    st.integers(1, 9),
    st.sampled_from(list(REWARDS)),
    st.sampled_from(GAMMAS),
    st.integers(1, 3),
    st.sampled_from([0, 0.1]),
    st.sampled_from([0, 1, -1e20]),
)
def test_a_small_world_is_solved_exactly(seed, size, rewards, gamma, branches, ending, start):
    rng = np.random.default_rng(seed)
    rows = world(rng, size, rewards, branches, ending)
    q, steps = solved(rows, size, gamma, start * rng.random(size))
    check(rows, size, gamma, q, Fraction)
    assert steps <= 40


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("gamma", [0.9, 0.9999])
@pytest.mark.parametrize(
    ("size", "branches", "reach"),
    [(160, 3, None), (160, 2, 3), pytest.param(1100, 1, 2, marks=pytest.mark.long)],
)
def test_a_large_world_is_solved_in_few_sweeps(size, branches, reach, gamma, rewards):
    rng = np.random.default_rng(size + branches)
    rows = world(rng, size, rewards, branches, 0, reach)
    q, steps = solved(rows, size, gamma, rng.random(size))
    check(rows, size, gamma, q, np.longdouble)
    assert steps <= 20_000
