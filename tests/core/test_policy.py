from collections import Counter

import numpy as np

from stream_q.core.policy import RandomDraws, best_actions, choose, margins
from stream_q.core.settings import Settings


def choices(q, visits, legal=(0, 1, 2), applied=0, **options):
    settings, rng = Settings().updated({"actions": "a,b,c"} | options), np.random.default_rng(0)
    return Counter(
        choose(q, visits, legal, settings, applied, RandomDraws(*rng.random(2))).action
        for _ in range(600)
    )


def test_an_untried_zero_is_never_best():
    q = np.array([[-3.0, 0, -1], [0, 0, 0], [0, 2, 0]])
    visits = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])
    assert best_actions(q, visits).tolist() == [2, -1, 1]
    assert np.array_equal(margins(q, visits), [2, np.nan, np.nan], equal_nan=True)


def test_a_tie_goes_as_best_shows_it_and_exploring_keeps_to_legal_actions():
    assert set(choices([1, 1, 0], [1, 1, 1], epsilon=0)) == {"a"}
    assert set(choices([0, 9, 0], [1, 1, 1], legal=[0, 2], epsilon=1)) == {"a", "c"}


def test_epsilon_decays_to_its_floor():
    options = {"epsilon": 1, "epsilon_decay": 0.99, "epsilon_min": 0.3}
    assert 160 < choices([1, 0, 0], [1, 1, 1], **options)["a"] < 240
    assert 440 < choices([1, 0, 0], [1, 1, 1], applied=10_000, **options)["a"] < 520


def test_ucb_tries_the_untried_and_then_the_uncertain():
    assert set(choices([5, 0, 0], [3, 0, 3], explore="ucb")) == {"b"}
    assert set(choices([1, 0.9, 0], [500, 2, 500], explore="ucb")) == {"b"}
    assert set(choices([1, 0.9, 0], [500, 500, 500], explore="ucb")) == {"a"}


def test_without_exploration_only_evidence_or_the_fallback_is_used():
    assert set(choices([0, -1, 0], [0, 1, 0], explore="none")) == {"b"}
    assert set(choices([0, 0, 0], [0, 0, 0], explore="none", fallback="c")) == {"c"}
    assert set(choices([0, 0, 0], [0, 0, 0], legal=[0, 1], explore="none", fallback="c")) == {None}
