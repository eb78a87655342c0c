import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_q import q_learning
from stream_q.core.batching import to_batch
from stream_q.core.column import Column
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import make_transition, to_transitions
from stream_q.methods.rule import WORTH_COMPILING, Compiler
from stream_q.methods.table import Table
from tests.support.reference import fold, stream

ROWS = st.lists(
    st.tuples(
        st.integers(0, 4),
        st.integers(0, 2),
        st.floats(-1e100, 1e100),
        st.integers(0, 4),
        st.booleans(),
    ),
    max_size=60,
)


def test_order_matters():
    rows = [[0, 1, 0, 1, 0], [1, 0, 10, 0, 1]]
    assert q_learning(2, 2, rows, 0.5, 0.9).tolist() == [[0, 0], [5, 0]]
    assert q_learning(2, 2, rows[::-1], 0.5, 0.9).tolist() == [[0, 2.25], [5, 0]]


def test_no_transitions_give_zeros():
    assert q_learning(3, 2, [], 0.1, 0.9).tolist() == [[0, 0]] * 3


def test_rows_may_be_a_numpy_matrix():
    assert q_learning(2, 2, np.array([[1, 0, 10.0, 0, 1]]), 0.5, 0.9).tolist() == [[0, 0], [5, 0]]


@given(ROWS, st.floats(1e-6, 1), st.floats(0, 1))
def test_the_rule_equals_an_independent_statement_bit_for_bit(rows, alpha, gamma):
    expected = fold(rows, range(3), alpha, gamma)
    matrix = [
        [expected.get(state, {}).get(action, 0.0) for action in range(3)] for state in range(5)
    ]
    assert q_learning(5, 3, rows, alpha, gamma).tolist() == matrix


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"num_states": 0}, "num_states"),
        ({"num_actions": 1.5}, "num_actions"),
        ({"alpha": 0}, "alpha"),
        ({"alpha": float("nan")}, "alpha"),
        ({"gamma": 1.01}, "gamma"),
        ({"transitions": None}, "transitions"),
        ({"transitions": [[0, 0, 1, 0, 0], [-1, 0, 1, 0, 0]]}, r"transitions\[1\].*state.*-1"),
        ({"transitions": [[0, 2, 1, 0, 0]]}, "action"),
        ({"transitions": [[0, 0, float("inf"), 0, 0]]}, "reward"),
        ({"transitions": [[0, 0, 1, 0.5, 0]]}, "next_state"),
        ({"transitions": [[0, 0, 1, 0, 2]]}, "done"),
        ({"transitions": [[0, 0, 1]]}, r"transitions\[0\]"),
    ],
)
def test_a_bad_argument_is_named(change, named):
    with pytest.raises(ValueError, match=named):
        q_learning(**{"num_states": 2, "num_actions": 2, "transitions": []} | change)


def learned(rows, size, compiler=None, **options):
    settings, states, table = Settings().updated(options), Numbering(), Table.empty(0, 4)
    for start in range(0, len(rows), size):
        batch, _ = to_batch(rows[start : start + size], states, {a: a for a in range(4)})
        table.reserve(len(states.labels))
        table.learn(batch, settings, compiler or Compiler())
    return {s: dict(enumerate(table.q[i].tolist())) for i, s in enumerate(states.labels)}


def masked_stream():
    rows = [(*row, [*{i % 4, (i * i) % 3}] if i % 3 else None) for i, row in enumerate(stream(900))]
    return rows, [make_transition(*row[:4], bool(row[4]), False, row[5]) for row in rows]


@pytest.mark.parametrize("size", [1, 7, 900])
def test_the_max_covers_only_legal_actions_however_the_stream_is_cut(size):
    plain, rows = masked_stream()
    assert learned(rows, size) == fold(plain, range(4))


def test_a_time_limit_still_bootstraps():
    rows = [
        make_transition(1, 0, 10.0, 0, True),
        make_transition(0, 0, 0.0, 1, False, truncated=True),
    ]
    assert learned(rows, 2, alpha=0.5)[0][0] == 2.25


@pytest.mark.parametrize("size", [1, 5])
def test_alpha_decays_with_visits_down_to_its_floor(size):
    rows = [(0, 0, reward, 0, True) for reward in (4.0, 8.0, 0.0, 8.0, 1.0)]
    # Rates 1, 1/2, 1/3 and 1/4 make a mean; the fifth stays at 1/4.
    assert learned(rows[:4], size, alpha=1, alpha_decay=1, alpha_min=0.25)[0][0] == 5
    assert learned(rows, size, alpha=1, alpha_decay=1, alpha_min=0.25)[0][0] == 4


def test_the_compiled_rule_gives_the_same_bits():
    pytest.importorskip("numba")
    (_, rows), compiler = masked_stream(), Compiler()
    compiler.expect(1000)
    assert compiler.update is None
    compiler.expect(WORTH_COMPILING)
    assert learned(rows * 2, 1300, compiler, alpha_decay=0.1) == learned(
        rows * 2, 7, alpha_decay=0.1
    )
    assert compiler.update.signatures


def test_restoring_recorded_values_equals_learning_them():
    states, live, restored = Numbering(), Table.empty(20, 4), Table.empty(20, 4)
    _, rows = masked_stream()
    batch, _ = to_batch(rows, states, {a: a for a in range(4)})
    restored.restore(batch, live.learn(batch, Settings(), Compiler()))
    assert restored.q.tolist() == live.q.tolist()
    assert to_transitions(batch.cut(10, 50), states.labels, range(4)) == rows[10:50]


@pytest.mark.parametrize(("states", "width"), [(20, 4), (30_000, 4), (3000, 12)])
def test_every_size_of_table_learns_alike(states, width):
    plain = [
        (*row, [*{row[0] % width, 0}] if i % 5 == 0 else None)
        for i, row in enumerate(stream(5000, states=states, actions=width))
    ]
    plain += [(row[3], *row[1:3], row[0], *row[4:]) for row in plain]
    rows = [make_transition(*row[:4], bool(row[4]), False, row[5]) for row in plain]
    numbers, table = Numbering(), Table.empty(states, width)
    table.learn(to_batch(rows, numbers, {a: a for a in range(width)})[0], Settings(), Compiler())
    found = {s: dict(enumerate(table.q[i].tolist())) for i, s in enumerate(numbers.labels)}
    assert found == fold(plain, range(width))


@pytest.mark.parametrize(
    "odd", [-1, 0, 10**6, 10**30, "a", (4, 3, 0.0, 4, False), (5, -1, 0.0, 5, False)], ids=str
)
@pytest.mark.parametrize("room", [70, 1000])
def test_rows_are_numbered_in_bulk_as_they_are_one_by_one(odd, room):
    rows = [(s * 7, a, r, n, bool(d)) for s, a, r, n, d in stream(900, states=60, actions=3)]
    rows[450] = odd if type(odd) is tuple else (odd, 0, 1.0, 9999, False)

    def numbered(size):
        states, records, refused = Numbering(), b"", []
        states.room = room
        for start in range(0, len(rows), size):
            batch, why = to_batch(rows[start : start + size], states, {0: 0, 1: 1, 2: 2})
            records += batch.facts
            refused += [(start + index, text) for index, text in why.items()]
        return states.labels, records, refused

    assert numbered(150) == numbered(1)


def test_a_forgotten_state_is_numbered_anew():
    states = Numbering()
    assert states.of_column(Column.of([3, 5, 3, 10**12])).tolist() == [0, 1, 0, 2]
    states.truncate(1)
    assert states.of_column(Column.of([6, 5, -1])).tolist() == [1, 2, 3]
