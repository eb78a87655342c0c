"""Arrays and tables that look like a log, and are not quite one."""

import numpy as np
import pytest

from stream_q import StreamQError, query, train
from tests.support.processes import run, run_json


def buffer(used, size, streams=()):
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.random((size, *streams, 3)),
        "next_observations": rng.random((size, *streams, 3)),
        "actions": rng.integers(2, size=(size, *streams, 1)),
        "rewards": np.ones((size, *streams)),
        "dones": np.zeros((size, *streams)),
    }
    for array in arrays.values():
        array[used:] = 0
    return arrays


def test_a_buffers_unused_rows_are_left_out(data, tmp_path):
    np.savez(tmp_path / "buffer.npz", **buffer(30, 100))
    done = train(data, tmp_path / "buffer.npz")
    assert done["rows"] == 30
    assert "the last 70 rows" in " ".join(done["notes"])


def test_real_steps_of_zeros_stay(data):
    rows = np.array([[0, 0, 0, 0, 0]] * 4 + [[0, 1, 0, 4, 0], [4, 3, 0, 0, 0]] + [[0] * 5] * 8)
    assert train(data, rows)["rows"] == 14


def test_each_environment_of_a_buffer_has_its_own_episodes(data, tmp_path):
    arrays = buffer(10, 12, streams=(2,))
    arrays["dones"][3, 0] = arrays["dones"][5, 1] = 1
    np.savez(tmp_path / "buffer.npz", **arrays)
    done = train(data, tmp_path / "buffer.npz", method="model")
    assert (done["rows"], done["fields"]) == (20, ["x0", "x1", "x2"])
    assert query.status(data)["avg_steps"] == 5


def test_columns_with_colons_are_a_state_and_a_lone_action(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "episode,observation:0,observation:1,action:0,reward\n0,1.5,2,1,0\n0,2.5,3,0,1\n"
    )
    columns = run_json("train", path, "--dry-run", "--data", tmp_path / "d")["read"][0]["columns"]
    assert (columns["state"], columns["action"]) == (["observation:0", "observation:1"], "action:0")


@pytest.mark.parametrize(
    ("chances", "is_log"),
    [
        ((0.3, 0.7, 1), False),
        (("30%", "70%", "100%"), False),
        (("1/3", "2/3", 1), False),
        ((0.3, 0.4, 1), True),
        ((0.5, 0.5, 1), True),
    ],
)
def test_a_table_of_chances_is_refused(data, tmp_path, chances, is_log):
    rows = "a,go,b,{},1\na,go,c,{},0\nb,go,c,{},2\n".format(*chances)
    (path := tmp_path / "t.csv").write_text(f"state,action,next_state,Prob,reward\n{rows}")
    done = run("train", path, "--data", data, code=1 - is_log)
    assert ("table of chances" in done.stderr) != is_log


@pytest.mark.parametrize("field", ["state", "reward"])
@pytest.mark.parametrize("as_rows", [False, True])
def test_a_masked_value_is_no_number(data, field, as_rows):
    names = ["state", "action", "reward", "next_state", "done"]
    rows = np.ma.array([[1, 0, 5, 2, 0], [2, 0, 5, 3, 0]], np.float32)
    rows[1, names.index(field)] = np.ma.masked
    with pytest.raises(StreamQError, match=f"Row 1 .*{field}"):
        train(data, rows if as_rows else dict(zip(names, rows.T, strict=True)))


def test_a_buffer_of_two_environments_that_has_filled_further_teaches_the_rest(data, tmp_path):
    for used in (15, 20):
        np.savez(tmp_path / "buffer.npz", **buffer(used, 40, streams=(2,)))
        done = train(data, tmp_path / "buffer.npz")
    assert (done["rows"], done["applied"]) == (10, 40)


def test_a_bandits_last_failures_stay(data):
    log = {"action": np.repeat([1, 0], 100), "reward": 1.0 * (np.arange(200) < 110)}
    assert train(data, log | {"prob": [0.5] * 200}, one_step=True)["rows"] == 200


@pytest.mark.parametrize("kind", [bool, np.int8])
@pytest.mark.parametrize("form", ["array", "arrays", "rows"])
def test_a_mask_of_two_actions_is_refused_by_its_type(data, kind, form):
    masks = np.eye(2, dtype=kind)
    log = {"state": [0, 1], "action": [0, 1], "reward": [0, 1], "next_state": [1, 0]}
    log["next_actions"] = masks if form == "array" else list(masks)
    if form == "rows":
        log = [{name: column[row] for name, column in log.items()} for row in (0, 1)]
    with pytest.raises(StreamQError, match="flatnonzero"):
        train(data, log)
