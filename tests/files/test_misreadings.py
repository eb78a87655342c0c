"""Logs that could be read wrongly without a word."""

import json

import numpy as np
import pytest

from stream_q import StreamQError, open_table, query
from stream_q.jobs.rollback import rollback
from stream_q.wire.schema import RowSchema
from tests.released import unpack
from tests.support.offline import offline
from tests.support.processes import applied, run, run_json
from tests.support.saved import saved

HEAD = "state,action,reward,next_state,done\n"
SARSA = [[0, 1, -1, 1, 0], [1, 0, -1, 2, 1], [2, 1, 5, 3, 1], [3, 1, 0, 0, 0]]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_a_no_break_space_is_a_space(read, space):
    assert read(f"{HEAD}back{space}yard,go,1,back yard,0\n")[0][0][::3] == ("back yard",) * 2


def test_a_table_that_has_a_no_break_space_keeps_that_state(data):
    states = unpack("format2-spaces", data.parent)
    with offline(data) as learner:
        learner.commit(["c\u00a0d", 0, 4, None, 1])
    table = open_table(data)
    assert table.states == states
    assert [table.best(state)["value"] for state in (*table.states, "c d")] == [1, 2, 4, 4]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(",".join(map(str, row)) for row in SARSA),
        "\n".join(f"s{s};{a};{r};s{n};{b}" for s, a, r, n, b in SARSA),
        json.dumps(SARSA),
        saved(np.save, np.array(SARSA, float)),
    ],
    ids=["numbers", "text", "json", "npy"],
)
def test_a_next_action_is_not_taken_for_done(read, content):
    with pytest.raises(StreamQError, match="next row's action"):
        read(content)


@pytest.mark.parametrize("column", ["task", "Env Name", "environment"])
def test_several_tasks_are_merged_only_on_purpose(read, column):
    content = f"{column},{HEAD}maze,0,1,0,1,0\nlake,0,1,5,1,1\n"
    with pytest.raises(StreamQError, match=f"{column!r} names several tasks .maze, lake"):
        read(content)
    assert len(read(content, RowSchema((("task", "-"),)))[0]) == 2
    assert len(read(content.replace("lake", "maze"))[0]) == 2


def test_a_flag_may_have_decimals(read):
    rows, _ = read(f"# {HEAD}0.00,1.00,-1.00,1.00,0.00\n1.000,1.000,2.500,2.000,1.000\n")
    assert rows == [(0, 1, -1, 1, False), (1, 1, 2.5, 2, True)]


def test_the_advice_for_an_object_as_an_action_works(read):
    line = json.dumps({"state": 0, "action": {"x": 1, "y": 2}, "reward": 1, "next_state": 1})
    field, path = read(line)[1][0].cause.rpartition(" ")[2].split("=")
    assert read(line, RowSchema(((field, path),)))[0] == [(0, (1, 2), 1, 1, False)]


def test_a_file_counts_once_unless_it_is_meant_to_count_again(data, tmp_path):
    (log := tmp_path / "log.csv").write_text(f"{HEAD}0,1,5,1,1\n")
    assert run_json("train", log, log, "--data", data)["applied"] == 1
    assert "--again" in run("train", log, "--data", data).stderr
    run("retrain", "--into", "copy", "--data", data)
    assert run_json("train", log, "--data", data, "--table", "copy")["rows"] == 0
    assert run_json("train", log, "--data", data, "--again")["applied"] == 2
    rollback(data, "default", 0)
    assert run_json("train", log, "--data", data)["rows"] == 1


CONFIG = """
[tables.room]
actions = {actions}
bins.temp = {{ edges = [20.5] }}
bins.window = {{}}
inputs.temp = {{ topic = "t", entity = "{temp}", field = "current_temperature" }}
inputs.window = {{ topic = "w", entity = "window" }}
[tables.room.control]
every = "10m"
output = "set"
entity = "{output}"
reward = "temp + 100 * (window == 'ON')"
safe = {safe}
timezone = "UTC"
"""


def trained(data, tmp_path, content, actions, temp, output):
    names = {"actions": json.dumps(actions), "safe": json.dumps(actions[0])}
    (config := tmp_path / "c.toml").write_text(CONFIG.format(temp=temp, output=output, **names))
    (history := tmp_path / "h.csv").write_text(content)
    run("train", history, "--config", config, "--data", data)
    table = open_table(data, "room")
    assert table.states == ["temp=-inf..20.5,window=ON", "temp=20.5..inf,window=ON"]
    assert (table.visits.tolist(), applied(data, "room")) == ([[0, 1], [1, 0]], 2)
    assert query.rewards(data, "room").reward.tolist() == [121, 120]


@pytest.mark.parametrize("actions", [["idle", "heating"], ["OFF", "ON"], [17, 22]])
def test_a_climate_entitys_attributes_are_read(data, tmp_path, actions):
    rows = [(0, 20, "heating", 22), (10, 21, "idle", 17), (20, 20, "idle", 17)]
    content = "entity_id,state,last_changed,current_temperature,hvac_action,temperature\n"
    content += "window,on,2026-03-01T08:00:00Z,,,\n" + "".join(
        f"climate.a,heat,2026-03-01T08:{m:02}:00Z,{t},{did},{goal}\n" for m, t, did, goal in rows
    )
    trained(data, tmp_path, content, actions, "climate.a", "climate.a")
    (history := tmp_path / "h.csv").write_text(content.replace("current_temperature", "other"))
    refused = run("train", history, "--config", tmp_path / "c.toml", "--dry-run", code=1)
    assert "no column 'current_temperature'" in refused.stderr


@pytest.mark.parametrize(
    "times",
    [
        [f"2026-03-01 08:{minute}0:00" for minute in range(3)],
        [(1772352000 + 600 * step) * 10**9 for step in range(3)],
    ],
    ids=["pandas", "influx"],
)
def test_a_column_for_each_entity_is_read(data, tmp_path, times):
    rows = zip(times, ("20,0;true;1", "21,0;;0", "20,0;;0"), strict=True)
    content = "Time;T;Window;relay\n" + "".join(f"{time};{cells}\n" for time, cells in rows)
    trained(data, tmp_path, content, ["OFF", "ON"], "T", "relay")
