"""Decoding many messages at once gives what decoding each does."""

import json

import pytest

from stream_q.core.batching import to_batch
from stream_q.core.bins import Bin
from stream_q.core.columns import Columns
from stream_q.core.numbering import Numbering
from stream_q.core.settings import FIELDS
from stream_q.wire import decoders, messages
from stream_q.wire.schema import Bad, RowSchema
from tests.support.forms import objects, plain

WRAPPERS = {
    "singly": lambda items: items,
    "batches": lambda items: [items[:5], items[5:]],
    "numbered": lambda items: [{"source": "a", "seq": 3, "ordered": True, "transitions": items}],
}


def agree(payloads, shape):
    """Returns whether they were decoded together."""
    if not (together := decoders.decode(payloads, shape)):
        return False
    each = [messages.decode(payload, shape) for payload in payloads]
    rows = [row for decoded in each for row in decoded.rows]
    assert plain(together.rows) == plain(rows)
    assert together.starts[1] == len(each[0].rows)
    assert set(together.ignored) == set(each[0].ignored)
    assert messages.Decoded(together.rows).checksums(shape)(0) == each[0].checksums(shape)(0)
    for field in ("source", "seq", "ordered", "rows", "id", "run", "grid") * len(together.headers):
        assert getattr(together.headers[0], field) == getattr(each[0].numbered, field)
    actions, by_column, by_row = {0: 0, 1: 1, 2: 2}, Numbering(), Numbering()
    batch, refused = to_batch(together.rows, by_column, actions, shape.bins)
    singles = [to_batch([row], by_row, actions, shape.bins)[0] for row in rows]
    assert (len(refused), by_column.labels) == (len(rows) - batch.size, by_row.labels)
    assert (batch.records == batch.join(singles).records).all()
    assert batch[1:] == batch.join(singles)[1:]
    return True


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_objects_and_arrays(wrapper):
    for seed in range(300):
        items, shape, is_spoilt = objects(seed, 80)
        if seed % 2 and items[0].keys() == set(FIELDS[:5]):
            items = [[item[field] for field in FIELDS[:5]] for item in items]
        payloads = [json.dumps(each).encode() for each in WRAPPERS[wrapper](items)]
        assert agree(payloads, shape) or is_spoilt, seed


def test_lines():
    taken = 0
    for seed in range(600):
        items, shape, _ = objects(seed, 80)
        if items[0].keys() == set(FIELDS[:5]):
            lines = [",".join(str(item[field]) for field in FIELDS[:5]) for item in items]
            taken += agree([line.encode() for line in lines], shape)
    assert taken > 20


ODD = [
    *(b"[1,2", b"3,4,0]", b"[1,0,1,2,0],[1,0,1,2,0]", b"[1,0,1,2,0]\t,[1,0,1,2,0]", b"[]", b"[[]]"),
    *(b"[1,0,1,2,-false]", b"[1,0,true,2,0]", b"[[1,true],0,1,[1,2],0]", b"[[],0,1,[],0]"),
    *(b"[1 2,0,1,2,0]", b"[1,0,1e400,2,0]", b"[1,0,1e101,2,0]", b"[1,0,1,2,2]", b"[1,0,1,2,0.5]"),
    *(b"[9007199254740993,0,1,2,0]", b"[1e30,0,1,2,0]", b"[99999999999999999999,0,1,2,0]"),
    *(b"[1.0,0.0,-0,2.5,1.0]", b"[-0.0,0,-0.0,1e2,true]", b"[1,0,1,2,tru]", b"[1,0,1,2]"),
    *(b"1[,0,1,2,0]", b"[1,0,1,2,]0", b"[3[],0,1,[3],0]", b"[[]3,0,1,[3],0]", b"[1,0,1,2,0]5"),
    *(b"[3[,1],0,1,[3,1],0]", b"[[3, ]1,0,1,[3,1],0]", b"[ 1,0,1,2,0 ]"),
]


@pytest.mark.parametrize("state", ["3", "[3]", "[3, 0.5]"])
@pytest.mark.parametrize("has_bins", [False, True])
def test_rows_of_numbers(state, has_bins):
    fields = "xy"[: state.count(",") + 1] if has_bins else ""
    shape = RowSchema(bins=tuple(Bin(field, 0, 9, 3) for field in fields))
    rows = [f"[{state}, 1, {n / 7}, {state}, {d}]".encode() for n, d in enumerate(["true", 0] * 40)]
    for wrap in (b"%s", b"[%s]", b'{"source": "a", "seq": 0, "transitions": [%s]}'):
        assert isinstance(decoders.decode([wrap % row for row in rows], shape).rows, Columns)
        assert agree([wrap % row for row in rows], shape)
        for odd in ODD:
            agree([wrap % row for row in (*rows, odd)], shape)
            agree([wrap % odd] * 80, shape)


@pytest.mark.parametrize("following", ['["nan"]', "[null]", '[""]', '{"x": "nan"}', '{"x": null}'])
def test_a_bad_last_reading_is_no_missing_one(following):
    shape, state = RowSchema(bins=(Bin("x", 0, 9, 3),)), "[2]" if "[" in following else '{"x": 2}'
    good, bad = (f"[{state},0,1,{each},true]".encode() for each in (state, following))
    assert isinstance(messages.decode(bad, shape).rows[0], Bad)
    assert decoders.decode([good] * 80, shape)
    assert decoders.decode([good] * 80 + [bad], shape) is None
