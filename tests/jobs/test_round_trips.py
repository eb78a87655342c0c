"""Transitions out of a table and back in, through files and data frames."""

import json
import random

import numpy as np
import pytest

from stream_q import StreamQError, open_table, query, train
from stream_q.query.export import export
from tests.support import tank
from tests.support.offline import offline

KINDS = ["jsonl", "json", "csv", "parquet"]
RANGE = {"low": 0, "high": 10, "count": 4}
TABLES = {
    "numbers": ({}, lambda rng: rng.randrange(9)),
    "lists": ({}, lambda rng: [rng.randrange(3), rng.randrange(3)]),
    "one field": ({"bins": {"temp": RANGE}}, lambda rng: rng.uniform(0, 10)),
    "readings": (
        {"bins": {"outdoor_temp": RANGE, "door": {}}},
        lambda rng: {"outdoor_temp": rng.uniform(0, 10), "door": rng.choice(["open", "=shut"])},
    ),
    "awkward names": (
        {"bins": {"time": RANGE, "reward": RANGE}},
        lambda rng: [rng.uniform(0, 10), rng.uniform(0, 10)],
    ),
}


def exported(data, path, table="default"):
    if path.suffix == ".parquet":
        pytest.importorskip("pyarrow")
    export(data, table, None, path, None, transitions=True)
    return path


def from_devices(data, settings, draw, devices=40):
    rng = random.Random(0)
    with offline(data, actions=2, **settings) as learner:
        for step in range(7):
            for device in range(devices):
                done = step == 3 + device % 2
                seen = {"state": None if done else draw(rng), "reward": rng.random(), "step": step}
                learner.ask("observe", seen | {"done": done}, device=f"d{device}")


def facts(data, tmp_path, table):
    lines = exported(data, tmp_path / "facts.jsonl", table).read_text().splitlines()
    return [json.loads(line) | {"time": None} for line in lines]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", TABLES)
def test_an_export_loses_nothing(name, kind, data, tmp_path):
    settings, draw = TABLES[name]
    from_devices(data, settings, draw)
    train(data, exported(data, tmp_path / f"log.{kind}"), table="copy", **settings)
    first, second = open_table(data), open_table(data, "copy")
    assert (second.states, second.q.tolist()) == (first.states, first.q.tolist())
    assert facts(data, tmp_path, "copy") == facts(data, tmp_path, "default")
    assert query.curves(data, "copy").reward.tolist() == query.curves(data).reward.tolist()


def test_parquet_has_typed_columns(data, tmp_path):
    pandas = pytest.importorskip("pandas")
    from_devices(data, *TABLES["readings"], devices=2)
    frame = pandas.read_parquet(exported(data, tmp_path / "log.parquet"))
    kinds = {name: frame[name].dtype.kind for name in ("outdoor_temp", "action", "done", "time")}
    assert kinds == {"outdoor_temp": "f", "action": "i", "done": "b", "time": "M"}
    assert frame.groupby("episode").size().tolist() == [3, 4, 2, 1]
    assert set(frame.source) == {"device/d0", "device/d1"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_models_export_gives_the_same_model(kind, data, tmp_path):
    rows = tank.log(300, read=lambda state: {"level": state[0], "valve": state[1]})
    train(data, rows, **tank.SETTINGS)
    train(data, exported(data, tmp_path / f"log.{kind}"), table="copy", **tank.SETTINGS)
    assert open_table(data, "copy").best("level=4,valve=1") == open_table(data).best(
        "level=4,valve=1"
    )


COLUMNS = {
    "obs": [[0, 1], [1, 1], [0, 1]],
    "Action": ["up", "down", "down"],
    "reward": np.array([0.1, 2, -1], np.float32),
    "next_obs": [[1, 1], None, [0, 1]],
    "done": np.array([False, True, False]),
}


@pytest.mark.parametrize("form", ["dict", "pandas", "polars", "pandas alone", "rows"])
def test_columns_train_as_a_file_does(form, data, tmp_path, monkeypatch):
    rows = [
        [[0, 1], "up", 0.1, [1, 1], 0],
        [[1, 1], "down", 2, None, 1],
        [[0, 1], "down", -1, [0, 1], 0],
    ]
    (path := tmp_path / "log.json").write_text(json.dumps(rows))
    train(data, path, table="file", gamma=0.5)
    given = {"dict": COLUMNS, "rows": list(map(tuple, rows))}.get(form)
    if given is None:
        given = pytest.importorskip(form.split()[0]).DataFrame(COLUMNS)
    if form == "pandas alone":
        monkeypatch.setattr("stream_q.files.frames.find_spec", lambda name: None)
    assert train(data, given, gamma=0.5)["rows"] == 3
    assert open_table(data).q.tolist() == open_table(data, "file").q.tolist()
    assert [train(data, given, again=again)["applied"] for again in (False, True)] == [3, 6]


def test_a_bad_cell_in_columns_is_named_by_its_row(data):
    with pytest.raises(StreamQError, match="Row 1 of the data: reward"):
        train(data, COLUMNS | {"reward": [1, float("nan"), 2]})


def test_odd_frames_are_read(data):
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    plain = {
        "state": ["a", "b"],
        "action": ["up", "up"],
        "reward": [1, 2],
        "next_state": ["b", "a"],
    }
    frames = [
        polars.DataFrame(plain).with_columns(polars.col("action").cast(polars.Categorical)),
        pandas.DataFrame(plain | {"month": pandas.period_range("2026-01", periods=2, freq="M")}),
        pandas.DataFrame(plain).to_dict(),
        list(np.array([["a", "up", 1, "b", 0], ["b", "up", 2, "a", 0]])),
    ]
    for number, frame in enumerate(frames):
        train(data, frame, table=f"t{number}", alpha=1, gamma=0)
        assert open_table(data, f"t{number}").q.tolist() == [[1], [2]]
    with pytest.raises(StreamQError, match="Cannot learn from LazyFrame"):
        train(data, frames[0].lazy())


def test_a_last_reading_may_be_nan(data):
    columns = {"obs": np.ones((2, 2)), "action": [0, 0], "reward": [0, 5], "done": [False, True]}
    columns["next_obs"] = np.array([[1, 1], [np.nan, np.nan]], np.float32)
    assert train(data, columns, bins={"x": RANGE, "y": RANGE})["episodes"] == 1


def test_python_takes_the_options_that_errors_about_a_file_name(data, tmp_path):
    (log := tmp_path / "log.csv").write_text("s;a;pts;s2\ncafé;0;1,500;b\n", "cp1252")
    train(data, log, decimal=",", encoding="cp1252", fields={"reward": "pts"}, alpha=1)
    assert open_table(data).best("café")["value"] == 1.5
