import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_q.wire import decoders
from stream_q.wire.messages import decode
from stream_q.wire.models import reason
from stream_q.wire.schema import Bad, RowSchema

ROW = (0, 1, -0.1, 5, True)


def rows(payload, **shape):
    shape = RowSchema(**shape)
    found = decode(payload if isinstance(payload, bytes) else payload.encode(), shape).rows
    return [row if isinstance(row, Bad) else shape.labelled(row) for row in found]


@pytest.mark.parametrize(
    "payload",
    [
        "[0, 1, -0.1, 5, 1]",
        "[0.0, 1, -0.1, 5, true]",
        "[0, 1, -0.1, 5, True]",
        '["0", "1", "-0.1", "5", "1"]',
        "\ufeff [[0, 1, -0.1, 5, 1.0]]\n",
        "0,1,-0.1,5,1",
        "0, 1, -0.1, 5, True\r\n",
        '{"state": 0, "action": 1, "reward": -0.1, "next_state": 5, "done": true, "t": 9}',
        '[{"s": 0, "a": 1, "r": -0.1, "s2": 5, "d": 1}]',
        '{"Obs": 0, "ACT": 1, "rew": -0.1, "nextObs": 5, "terminated": "True", "truncated": 0}',
        '{"s": 0, "a": 1, "r": -0.1, "s_": 5, "terminal": 1}',
        '{"source": "arm", "seq": 4, "transitions": [[0, 1, -0.1, 5, 1]]}',
    ],
)
def test_every_form_gives_the_same_row(payload):
    assert rows(payload) == [ROW]


def test_list_states_are_not_taken_for_a_batch():
    assert rows('[[2, 3], "up", 1, [1, 3], 0]') == [((2, 3), "up", 1.0, (1, 3), False)]
    assert rows("[[1,2,3,4,5], 0, 1, [1,2,3,4,6], 0]")[0][0] == (1, 2, 3, 4, 5)
    assert len(rows(json.dumps([[0, 1, 0, 1, 0]] * 5))) == 5


def test_a_time_limit_is_not_done_even_where_done_includes_it():
    text = '{"s":0,"a":1,"r":1,"s2":2,"done":true,"terminated":false,"truncated":true}'
    assert rows(text) == [(0, 1, 1.0, 2, False, True, None)]


def test_only_a_terminal_transition_may_lack_its_next_state():
    assert rows("[0, 1, 1, null, 1]") == [(0, 1, 1.0, None, True)]
    assert "next_state is missing" in rows("[0, 1, 1, null, 0]")[0].reason


def test_a_nested_field_can_be_mapped():
    text = '{"s": 0, "a": 1, "r": 99, "metrics": {"score": -0.1}, "s2": 5, "d": 1}'
    assert rows(text, fields=(("reward", "metrics.score"),)) == [ROW]


def test_one_bad_row_does_not_spoil_its_batch():
    first, bad, last = rows('[[0,1,-0.1,5,1], [0,1,"x",5,1], [0,1,-0.1,5,1]]')
    assert first == last == ROW
    assert bad.reason.startswith("row 1: reward")


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"\xff\xfe", "not UTF-8"),
        (b'["\xff"]', "not UTF-8"),
        (b"", "empty"),
        (b"hello", "neither JSON"),
        (b"[0,1,NaN,1,0]", "reward"),
        (b"[0,1,null,1,0]", "reward"),
        (b"[0,1,true,1,0]", "reward"),
        (b"[0,1,1e999,1,0]", "reward"),
        (b"[0,1,1.1e100,1,0]", "reward"),
        (b"[0,1,1,1,2]", "done"),
        (b"[0,1,1,1]", "expected 5 items"),
        (b"[0,1,1,1,0", "not valid JSON"),
        (b"[" * 9 + b"]" * 9, "nested deeper"),
        (b"[" * 100_000, "nested deeper"),
        (b'["' + b"x" * 1025 + b'",1,1,1,0]', "1024 bytes"),
        (json.dumps([["\x01" * 90] * 2, 1, 1, 1, 0]).encode(), "1024 bytes"),
        (b"[0,1,1,1,0]" + b" " * 2**24, "16 MiB"),
        (b'{"state": 0, "action": 1, "next_state": 1}', "reward is missing"),
        (b'{"source": "a/b", "seq": 0, "transitions": []}', "source"),
        (b'{"source": "a\\n", "seq": 0, "transitions": [[0, 0, 0, 0, 0]]}', "source"),
        (b'{"source": "a", "seq": -1, "transitions": []}', "seq"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_one_reject_that_names_its_cause(payload, cause):
    (bad,) = rows(payload)
    assert cause in bad.reason
    assert not decoders.decode([payload] * (1 if len(payload) > 10_000 else 80), RowSchema())


KEYS = st.sampled_from(
    ["s", "a", "r", "s2", "done", "next_actions", "source", "seq", "transitions"]
)
ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner)
)
FIVES = st.lists(st.integers(0, 1) | ATOMS, min_size=5, max_size=5)
PAYLOADS = st.binary() | (VALUES | FIVES | st.lists(FIVES)).map(lambda v: json.dumps(v).encode())


def thorough(item):
    return RowSchema().validated(RowSchema().values(item))


@settings(max_examples=600)
@given(PAYLOADS, st.none() | st.integers(0, 40))
def test_any_bytes_give_rows_or_rejects(payload, cut):
    assert all(isinstance(row, Bad) or len(row) in (5, 7) for row in rows(payload[:cut]))


USUAL = st.sampled_from([0, 1, 1.0, "0", "1", " 1", "1.0", "a", "", "nan", True, None, [2, "3"]])


@settings(max_examples=600)
@given(st.lists(USUAL, min_size=5, max_size=5), st.sampled_from([None, "d", "trunc", "other"]))
def test_the_short_way_to_a_row_agrees_with_the_model(values, last_key):
    def outcome(way):
        try:
            return repr(way(item))
        except ValueError as error:
            return reason(error)

    item = dict(zip(["s", "a", "r", "s2", last_key], values, strict=True)) if last_key else values
    assert outcome(RowSchema().row) == outcome(thorough)


def test_a_number_that_is_too_long_is_left_to_be_rejected():
    assert not decoders.decode([b"[%s,0,0,0,0]" % (b"9" * 2000)] * 80, RowSchema())
