import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_q.core import limits
from stream_q.wire import pieces
from stream_q.wire.messages import decode
from stream_q.wire.schema import Bad, RowSchema

TEXT = st.text('"\\[]{},:a é', min_size=1, max_size=5)
LABEL = st.integers(0, 9) | TEXT | st.lists(TEXT, min_size=1, max_size=2)
ROW = st.tuples(LABEL, TEXT, st.integers(0, 9), LABEL, st.booleans())
ITEM = ROW | ROW.map(lambda row: dict(zip(["s", "a", "r", "s2", "d"], row, strict=True)))
WRAPPERS = {
    "batch": lambda rows: rows,
    "wrapped": lambda rows: {
        "x": {"transitions": [1]},
        "y": '"transitions":[',
        "transitions": rows,
    },
    "numbered": lambda rows: {"transitions": rows, "source": "a", "seq": 7},
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 64)
    monkeypatch.setattr(limits, "VALUES", 30)


def decoded(payload):
    return [decode(piece.payload, RowSchema(), piece.first_row) for piece in pieces.cut(payload)]


@settings(max_examples=200)
@given(
    st.lists(ITEM, min_size=6, max_size=20), st.sampled_from(list(WRAPPERS)), st.none() | st.just(1)
)
def test_the_pieces_hold_the_rows_of_the_whole_under_their_numbers(items, form, indent):
    payload = json.dumps(WRAPPERS[form](items), indent=indent).encode()
    rows = []
    for part in decoded(payload):
        assert form != "numbered" or part.numbered.seq == 7 + len(rows)
        rows += part.rows
    assert rows == decode(payload, RowSchema()).rows


def test_lines_are_cut_at_their_ends():
    payload = b"0,1,2,3,0\r\n" + b"[1],1,2,3,0\n" * 30
    assert [row for part in decoded(payload) for row in part.rows] == decode(
        payload, RowSchema()
    ).rows


@pytest.mark.parametrize("end", [b"", b",]", b"]]", b",oops]", b"}"])
def test_json_that_is_not_valid_is_refused_whole(end):
    (piece,) = pieces.cut(b"[" + b",".join([b"[0,0,0,0,0]"] * 40) + end)
    assert "not valid JSON" in piece.refusal


def test_a_row_of_too_many_values_takes_its_number():
    rows = [[0, 0, 0, 0, 0], [0] * 99, [1, 0, 0, 0, 0]]
    parts = decoded(json.dumps({"source": "a", "seq": 0, "transitions": rows}).encode())
    assert [type(row) is Bad for part in parts for row in part.rows] == [False, True, False]
