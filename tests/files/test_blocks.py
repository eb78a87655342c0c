"""Reading a file by columns gives what reading it row by row does."""

import csv
import io
import json
import random

import numpy as np
import pytest

from stream_q import StreamQError
from stream_q.core.column import Irregular
from stream_q.core.columns import Columns
from stream_q.files import arrays, blocks, text
from stream_q.files.logs_in import open_log
from stream_q.wire import bulk
from stream_q.wire.schema import RowSchema
from tests.support.forms import objects, plain


def as_csv(items, delimiter=","):
    writer = csv.DictWriter(out := io.StringIO(), list(items[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(items)
    return out.getvalue().encode()


def as_parquet(items):
    pyarrow = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    try:
        parquet.write_table(pyarrow.Table.from_pylist(items), out := io.BytesIO())
    except (pyarrow.ArrowException, OverflowError):
        return None
    return out.getvalue()


def as_npz(items):
    try:
        columns = {name: np.array([item[name] for item in items]) for name in items[0]}
        np.savez(out := io.BytesIO(), allow_pickle=False, **columns)
    except ValueError:
        return None
    return out.getvalue()


FORMATS = {
    "csv": as_csv,
    "semicolons": lambda items: as_csv(items, ";"),
    "lines": lambda items: "\n".join(map(json.dumps, items)).encode(),
    "parquet": as_parquet,
    "npz": as_npz,
}


def outcome(path, shape):
    """All that the file gives, and whether any of it was read by columns."""
    try:
        with open_log(path) as log:
            chunks = list(log.chunks(shape))
    except StreamQError as error:
        return str(error), False
    rows, kinds = plain(row for c in chunks for row in c.rows), log.traits.kinds()
    lines, bad = [n for c in chunks for n in c.lines], [each for c in chunks for each in c.bad]
    noted = [kinds[kind].get("weather") for c in chunks for kind in c.kinds]
    return (rows, lines, bad, noted, log.notes()), isinstance(chunks[0].rows, Columns)


def row_by_row(path, shape, monkeypatch):
    def refuse(*_):
        raise Irregular

    with monkeypatch.context() as patch:
        patch.setattr(bulk, "validated", refuse)
        return outcome(path, shape)[0]


@pytest.mark.parametrize("kind", FORMATS)
def test_any_format(kind, tmp_path, monkeypatch):
    path, taken = tmp_path / "log", 0
    for seed in range(200):
        items, shape, _ = objects(seed, 80)
        if content := FORMATS[kind](items):
            path.write_bytes(content)
            found, by_column = outcome(path, shape)
            assert found == row_by_row(path, shape, monkeypatch), seed
            taken += by_column
    assert taken > 25


def without_next_states(seed):
    rng = random.Random(seed)
    names = [n for n in ("episode", "device", "step", "done", "truncated") if rng.random() < 0.5]
    devices, items = [[0, 0] for _ in range(3 if "device" in names else 1)], []
    for _ in range(400):
        episode, step = own = devices[device := rng.randrange(len(devices))]
        done, truncated = rng.random() < 0.05, rng.random() < 0.03
        own[:] = (episode + 1, 0) if done or truncated else (episode, step + 1)
        cells = {"episode": episode, "device": device, "step": step}
        cells |= {"done": done, "truncated": truncated}
        item = {"state": rng.randrange(9), "action": 1, "reward": rng.random()}
        if rng.random() < 0.004:
            item |= rng.choice([{"reward": "oops"}, {"action": "", "reward": ""}])
        items += [item | {name: cells[name] for name in names}] * (rng.random() < 0.98)
    return as_csv(items)


def test_joining_does_not_depend_on_where_blocks_end(tmp_path, monkeypatch):
    for seed in range(100):
        (path := tmp_path / "log").write_bytes(without_next_states(seed))
        whole = row_by_row(path, RowSchema(), monkeypatch)
        with monkeypatch.context() as patch:
            patch.setattr(text, "_BLOCK", 3000)
            patch.setattr(blocks, "CHUNK_ROWS", 7)
            assert outcome(path, RowSchema())[0] == whole, seed


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_short_floats_get_the_value_of_their_text(kind):
    rng = np.random.default_rng(0)
    sizes = 10.0 ** rng.integers(-20, 9 if kind is np.float32 else 4, 20_000)
    short = np.array([*rng.normal(size=20_000) * sizes, 0.1, 0, 1e3, np.inf], kind)
    assert arrays.widened(short).tolist() == short.astype(str).astype(float).tolist()
