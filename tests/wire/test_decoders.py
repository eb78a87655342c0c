"""Decoding many messages at once gives what decoding each does."""

import json

import pytest

from stream_q.core.batching import to_batch
from stream_q.core.numbering import Numbering
from stream_q.core.settings import FIELDS
from stream_q.wire import decoders, messages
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
