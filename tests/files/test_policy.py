"""A loaded policy answers as the learner did."""

import random
import subprocess
import sys

import numpy as np
import pytest

from stream_q import StreamQError, load_policy, open_table, train
from stream_q.query.export import export
from tests.support import tank
from tests.support.offline import offline
from tests.support.processes import run

BINS = {"temp": {"low": 15, "high": 25, "count": 5}, "door": {}, "price": {"edges": [0.2, 0.3]}}
STATES = {
    "numbers": ({}, lambda rng: rng.randrange(-5, 40)),
    "declared": ({"states": 30}, lambda rng: rng.randrange(30)),
    "text": ({}, lambda rng: rng.choice(["hall", "é", "0010", "7", "[a", True, 1.5, "=1", 1])),
    "lists": ({}, lambda rng: [rng.randrange(5), rng.randrange(5)]),
    "mixed lists": ({}, lambda rng: [rng.randrange(5), rng.choice(["x", "a, b", 0.5])]),
    "one bin": ({"bins": {"temp": BINS["temp"]}}, lambda rng: rng.uniform(10, 30)),
    "bins": (
        {"bins": BINS},
        lambda rng: [rng.choice([17, 19, rng.uniform(10, 30)]), rng.randrange(2), rng.random()],
    ),
}


def assert_alike(learner, data, tmp_path, states, actions):
    for suffix in ("json", "npz"):
        export(data, "default", None, path := tmp_path / f"policy.{suffix}", None)
        policy = load_policy(path)
        for legal in (None, actions[:1], actions[1:], actions[:2][::-1]):
            asked = [{"state": each} | ({"actions": legal} if legal else {}) for each in states]
            wanted = [reply["action"] for reply in learner.ask("act", *asked)]
            assert [policy.act(each, actions=legal) for each in states] == wanted
            assert policy.act_many(states, legal).tolist() == wanted
            if not isinstance(states[0], dict) and np.array(states).dtype.kind in "if":
                assert policy.act(np.array(states), legal).tolist() == wanted
                assert policy.act(np.array(states)[0], legal) == wanted[0]
    return wanted


@pytest.mark.parametrize("fallback", [None, 2])
@pytest.mark.parametrize("method", ["q-learning", "plan"])
@pytest.mark.parametrize("kind", STATES)
def test_it_equals_act(kind, method, fallback, data, tmp_path):
    (settings, draw), rng = STATES[kind], random.Random(1)
    actions = [0, 1, 2] if method == "plan" else ["up", 2, "0010"]
    rows = [
        [draw(rng), rng.choice(actions), rng.choice([0, 0, -1, 3]), draw(rng), rng.random() < 0.2]
        for _ in range(25)
    ]
    with offline(data, actions=actions, method=method, fallback=fallback, **settings) as learner:
        learner.commit(rows)
        assert (
            len(set(assert_alike(learner, data, tmp_path, [draw(rng) for _ in range(80)], actions)))
            > 1
        )


@pytest.mark.parametrize(
    "read", [list, lambda s: {"level": s[0], "valve": s[1], "side": "ab"[s[0] > 5]}]
)
def test_a_model_equals_act_at_any_reading(read, data, tmp_path):
    rng = np.random.default_rng(0)
    with offline(data, **tank.SETTINGS, fallback="hold") as learner:
        learner.commit({"transitions": tank.log(400, read=read)})
        while learner.dispatcher.engine.unsolved_table():
            learner.dispatcher.run_upkeep()
        states = [read(tank.start(rng)) for _ in range(100)] + [read([90.0, 7.0])]
        assert len(set(assert_alike(learner, data, tmp_path, states, tank.ACTIONS))) > 1


@pytest.mark.parametrize("kind", ["u1", "i8", "f4", "U3"])
def test_any_type_of_array_is_answered(kind, data, tmp_path):
    with offline(data, actions="a,b") as learner:
        learner.commit([3, "a", 1, 4, 0], [4, "b", 2, 3, 1])
    export(data, "default", None, path := tmp_path / "policy.npz", None)
    assert load_policy(path).act(np.array([[3], [4], [5]], kind)).tolist() == ["a", "b", None]


def test_columns_are_those_of_the_csv_export(data, tmp_path):
    pandas = pytest.importorskip("pandas")
    with offline(data, actions="a,b") as learner:
        learner.commit([3, "a", 1, 4, 0], [4, "b", 2, 3, 1])
    export(data, "default", None, path := tmp_path / "table.csv", None)
    frame = pandas.DataFrame(open_table(data).columns())
    pandas.testing.assert_frame_equal(frame, pandas.read_csv(path))


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"q": []}', b"\x80\x04K\x01.", b"state,action"])
def test_another_file_is_refused(content, tmp_path):
    (path := tmp_path / "policy.json").write_bytes(content)
    with pytest.raises(StreamQError, match="not a whole JSON or npz export"):
        load_policy(path)


def test_importing_it_loads_no_broker_store_or_command_line():
    code = "import sys; from stream_q import load_policy; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "stream_q.files.policy" in loaded
    assert not {"aiomqtt", "paho", "typer", "sqlite3", "asyncio", "pydantic"} & set(loaded)


@pytest.mark.parametrize("bins", [{}, {"state": {"low": 0, "high": 1, "count": 10}}])
def test_a_short_float_is_the_same_state_in_training_and_in_use(bins, data, tmp_path):
    states, actions = np.float32(np.arange(10) / 10), np.arange(10)
    columns = {"state": states, "action": actions, "reward": np.ones(10)}
    train(data, columns, one_step=True, bins=bins)
    export(data, "default", None, tmp_path / "policy.npz", None)
    policy = load_policy(tmp_path / "policy.npz")
    assert [policy.act(state) for state in states] == actions.tolist()
    assert policy.act(np.tile(states, 10)).tolist() == actions.tolist() * 10


def test_a_damaged_export_gives_one_of_our_errors_or_the_same_answer(data, tmp_path):
    train(data, [[state, state % 2, 1, state + 1, 0] for state in range(50)])
    run("export", "--data", data, "-o", whole := tmp_path / "whole.npz")
    content, refused = whole.read_bytes(), 0
    for place in range(0, len(content), 3):
        damaged = content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :]
        (path := tmp_path / "damaged.npz").write_bytes(damaged)
        try:
            assert load_policy(path).act(3) == 1
        except StreamQError:
            refused += 1
    assert refused > len(content) / 6
