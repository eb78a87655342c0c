"""What the engine, the store and the queries rely on in every method."""

import numpy as np
import pytest

from stream_q.core.batching import to_batch
from stream_q.core.numbering import Numbering
from stream_q.core.settings import METHODS, Settings
from stream_q.methods.outcomes import Outcomes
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


def settings_of(method):
    return Settings().updated({"actions": 4, "method": method})


def taught(method, rows, size=10**6):
    settings, table, states = settings_of(method), Table.blank(4), Numbering()
    table.follow(settings, lambda: Outcomes(4), is_live=True)
    for start in range(0, len(rows), size):
        batch, _ = to_batch(rows[start : start + size], states, settings.action_numbers)
        table.reserve(len(states.labels))
        table.learn(batch, settings, Compiler())
    return table


def solved(table):
    table.method.think(table.visits)
    assert (table.method.is_solved, table.method.think(table.visits)) == (True, 0)
    return table.q[: table.states]


def test_its_values_reach_the_true_ones(method):
    table = taught(method, CORRIDOR * 500)
    assert solved(table)[:2, :2] == pytest.approx(np.array([[0.81, 0.9], [0.81, 1]]))
    assert table.method.row(1, table.visits).tolist() == table.q[1].tolist()


def test_they_do_not_depend_on_the_batches_or_on_how_long_it_thinks_at_once(method):
    rows = list(map(tuple, stream(500)))
    piecemeal = taught(method, rows, 7)
    while not piecemeal.method.is_solved:
        piecemeal.method.think(piecemeal.visits, 1)
    assert solved(piecemeal) == pytest.approx(solved(taught(method, rows)))


def test_it_is_restored_from_what_a_snapshot_keeps(method):
    table = taught(method, list(map(tuple, stream(500))))
    restored = Table.of({name: array.copy() for name, array in table.arrays().items()})
    restored.follow(settings_of(method), lambda: Outcomes.unpack(table.method.outcomes.pack()))
    assert solved(restored) == pytest.approx(solved(table))


def test_it_answers_before_it_has_thought_and_for_a_state_that_it_has_not_seen(method):
    table = taught(method, CORRIDOR)
    assert np.isfinite(table.method.row(0, table.visits)).all()
    table.method.think_before_step(table.visits, 1e9)
    scores = table.method.exploring_scores(None, [0, 3, 0, 0])
    assert scores is None or scores[0] > scores[1]
    assert table.method.check is None
