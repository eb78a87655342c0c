"""The bounded sample that a model learns from."""

import numpy as np
import pytest

from stream_q.core.transitions import DONE, FACT, Batch
from stream_q.methods.sample import MOST_ENDS, MOST_STEPS, Sample


def numbered(count):
    """Each reading is its place. One in 1,000 has the second action, and one in 20 ends."""
    places, records = np.arange(count), np.zeros(count, FACT)
    records["action"], records["end"] = places % 1000 == 1, DONE * (places % 20 == 0)
    return Batch(records.tobytes(), b"", places.repeat(2).astype(float).tobytes())


def drawn(batch, size, half_life=0.0):
    sample = Sample(2, half_life)
    for start in range(0, batch.size, size):
        sample.add(batch.cut(start, start + size))
        sample = Sample.unpack(sample.pack(), 2, half_life)
    return sample.drawn()


@pytest.mark.parametrize("half_life", [0, 3000])
def test_it_does_not_depend_on_batches_or_snapshots(half_life):
    whole, cut = (drawn(numbered(70_001), size, half_life) for size in (10**6, 7777))
    assert whole.batch == cut.batch
    assert (whole.starts == cut.starts).all()
    assert (whole.weights == cut.weights).all()


def test_it_stays_bounded_keeps_what_is_rare_and_knows_what_each_row_stands_for():
    found = drawn(numbered(512_000), 10**6)
    records, places = found.batch.records, found.batch.numbers[:, 0, 0]
    assert found.batch.size <= MOST_STEPS + MOST_ENDS
    assert records["action"].sum() == 512
    assert np.average(records["end"], weights=found.weights) == pytest.approx(0.05, rel=0.1)
    assert places.mean() == pytest.approx(256_000, rel=0.03)
    assert (found.starts == (places % 20 == 1) | (places == 0)).all()


def test_with_a_half_life_half_are_forgotten_in_that_time():
    ages = 20_480 - drawn(numbered(20_480), 10**6, 2000).batch.numbers[:, 0, 0]
    counts = np.bincount((ages // 2000).astype(int))
    assert counts[1:3] / counts[:2] == pytest.approx([0.5, 0.5], abs=0.07)
