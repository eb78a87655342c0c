"""What the engine, the store and the queries rely on in every method."""

import numpy as np
import pytest

from stream_q.core.batching import to_batch
from stream_q.core.bins import placed
from stream_q.core.numbering import Numbering
from stream_q.core.settings import METHODS, Settings
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.protocol import Situation
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Table
from tests.support.reference import stream

pytestmark = pytest.mark.parametrize("method", METHODS)
CORRIDOR = [
    (0, 0, 0.0, 0, False),
    (0, 1, 0.0, 1, False),
    (1, 0, 0.0, 0, False),
    (1, 1, 1.0, 2, True),
]


class Taught:
    """Its states are whole readings, each in a bin of its own, which every method can learn."""

    def __init__(self, method, rows, size=10**6):
        bins = {"x": {"low": -0.5, "high": 49.5, "count": 50}}
        self.settings = settings = Settings().updated(
            {"actions": 4, "method": method, "bins": bins}
        )
        self.table, self.states = Table.blank(4), Numbering()
        self.table.follow(settings, lambda: Outcomes(4), lambda: self.states.labels, is_live=True)
        readings = [((float(s),), a, r, (float(n),), d) for s, a, r, n, d in rows]
        for start in range(0, len(rows), size):
            some = readings[start : start + size]
            batch, _ = to_batch(some, self.states, settings.action_numbers, settings.bins)
            self.table.reserve(len(self.states.labels))
            self.table.learn(batch, settings, Compiler())

    def situation(self, x):
        return Situation(self.states.get(placed((float(x),), self.settings.bins)), (float(x),))

    def evidence(self, x):
        return self.table.method.evidence(self.situation(x), self.table.visits)

    def solved(self, count=5):
        method, visits = self.table.method, self.table.visits
        method.think(visits)
        assert (method.is_solved, method.think(visits)) == (True, 0)
        return np.array([self.evidence(x).q for x in range(count)])


def test_its_values_reach_the_true_ones_and_untried_actions_have_none(method):
    expected = np.array([[0.81, 0.9, 0, 0], [0.81, 1, 0, 0]])
    found = Taught(method, CORRIDOR * 500).solved(2)
    assert found == pytest.approx(expected, abs=0.02 if method == "model" else 1e-6)


def test_they_do_not_depend_on_the_batches_or_on_how_long_it_thinks_at_once(method):
    piecemeal = Taught(method, stream(500), 7)
    while not piecemeal.table.method.is_solved:
        piecemeal.table.method.think(piecemeal.table.visits, 1)
    assert piecemeal.solved() == pytest.approx(Taught(method, stream(500)).solved())


def test_it_is_restored_from_what_a_snapshot_keeps(method):
    taught = Taught(method, stream(500))
    table, expected = taught.table, taught.solved()
    taught.table = Table.of({name: array.copy() for name, array in table.arrays().items()})
    taught.table.follow(taught.settings, lambda: Outcomes.unpack(table.method.outcomes.pack()))
    assert taught.solved() == pytest.approx(expected)


def test_it_answers_before_it_has_thought_and_for_a_state_that_it_has_not_seen(method):
    taught = Taught(method, CORRIDOR)
    method, visits = taught.table.method, taught.table.visits
    assert np.isfinite(taught.evidence(0).q).all()
    method.think_before_step(visits, 1e9)
    method.think_before_answer(visits)
    assert taught.evidence(40) == ([0] * 4, [0] * 4)
    scores = method.exploring_scores(taught.situation(40), [0, 3, 0, 0])
    assert scores is None or scores[0] >= scores[1]
    assert method.check is None
