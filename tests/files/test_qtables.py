import json

import numpy as np
import pytest

from stream_q import StreamQError, open_table, query
from stream_q.core.settings import Settings
from stream_q.files import tables_in
from stream_q.files.dialect import Dialect
from tests.support.offline import offline
from tests.support.processes import run
from tests.support.saved import saved, workbook

Q = [[-0.5, 0], [1.25, 2], [0, 3.5]]
NAMED, NUMBERED, ROWS, LETTERS = ["left", "right"], [0, 1], [0, 1, 2], ["a", "b", "c"]
PAIRS = [(0, 1), (0, 2), (1, 1)]
BODY = "a,-0.5,0\nb,1.25,2\nc,,3.5\n"
FORMS = {
    "wide": (f"state,left,right\n{BODY}", LETTERS, NAMED),
    "title and decimal commas": (
        "My table\n\nRoom;left;right\na;-0,5;0\nb;1,25;2\nc;0;3,5\n;;\n",
        LETTERS,
        NAMED,
    ),
    "no header": (BODY, LETTERS, NUMBERED),
    "no labels": ("left,right\n-0.5,0\n1.25,2\n0,3.5\n", ROWS, NAMED),
    "pandas": (",0,1\n0,-0.5,0\n1,1.25,2\n2,0,3.5\n", ROWS, NUMBERED),
    "pandas, no index": ("0,1\n-0.5,0\n1.25,2\n0,3.5\n", ROWS, NUMBERED),
    "counted rows": ("position,left,right\n0,-0.5,0\n1,1.25,2\n2,0,3.5\n", ROWS, NAMED),
    "keys": (
        """key,value\n"('a', 'left')",-0.5\n"b,left",1.25\n"b,right",2\n"c,right",3.5\n""",
        LETTERS,
        NAMED,
    ),
    "keys of two parts and an action": (
        json.dumps({f"{s[0]},{s[1]},{a}": Q[i][a] for i, s in enumerate(PAIRS) for a in (0, 1)}),
        PAIRS,
        NUMBERED,
    ),
    "pandas, two levels": (",,0,1\n0,1,-0.5,0\n0,2,1.25,2\n1,1,0,3.5\n", PAIRS, NUMBERED),
    "setpoints": (f"state,18,21\n{BODY}", LETTERS, [18, 21]),
    "savetxt": (saved(np.savetxt, Q), ROWS, NUMBERED),
    "R": ('"left" "right"\n"a" -0.5 NA\n"b" 1.25 2\n"c" 0 3.5\n', LETTERS, NAMED),
    "two label columns": ("row,col,left,right\n0,1,-0.5,0\n0,2,1.25,2\n1,1,0,3.5\n", PAIRS, NAMED),
    "long": (
        "State,Action,Q-value\na,left,-0.5\nb,left,1.25\nb,right,2\nc,right,3.5\n",
        LETTERS,
        NAMED,
    ),
    "npy": (saved(np.save, np.float32(Q)), ROWS, NUMBERED),
    "npy with two axes of states": (saved(np.save, [Q]), [(0, 0), (0, 1), (0, 2)], NUMBERED),
    "npz": (saved(np.savez, q_table=Q), ROWS, NUMBERED),
    "matrix": (json.dumps(Q, indent=1), ROWS, NUMBERED),
    "wrapped": (json.dumps({"q_table": Q, "epsilon": 0.1}), ROWS, NUMBERED),
    "dict of lists": (json.dumps(dict(zip(map(str, PAIRS), Q, strict=True))), PAIRS, NUMBERED),
    "dict of dicts": (
        '{"a": {"left": -0.5}, "b": {"left": 1.25, "right": 2}, "c": {"right": 3.5}}',
        LETTERS,
        NAMED,
    ),
    "dict by pair": (
        json.dumps({str((s, a)): Q[i][a] for i, s in enumerate(PAIRS) for a in (1, 0)}),
        PAIRS,
        NUMBERED,
    ),
    "printed dict": (repr(dict(zip(PAIRS, np.array(Q), strict=True))), PAIRS, NUMBERED),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **wanted):
        (tmp_path / "q").write_bytes(content if isinstance(content, bytes) else content.encode())
        found = tables_in.read(tmp_path / "q", Dialect(), Settings().updated(wanted))
        return found.q.tolist(), found.states, list(found.settings.actions)

    return load


@pytest.mark.parametrize("form", FORMS)
def test_a_q_table_is_read_as_programs_save_it(load, form):
    content, states, actions = FORMS[form]
    assert load(content) == (Q, states, actions)


def test_a_workbook_is_read(load):
    rows = [["Q"], ["state", *NAMED], *([s, *q] for s, q in zip(LETTERS, Q, strict=True))]
    assert load(workbook(q=rows)) == (Q, LETTERS, NAMED)


def test_declared_actions_name_order_and_widen_the_columns(load):
    assert load(json.dumps(Q), actions=NAMED) == (Q, ROWS, NAMED)
    assert load("s,left\na,1.5\n", actions="up,left")[0] == [[0, 1.5]]
    assert load('{"left": {"a": 1}, "right": {"a": 2}}', actions=NAMED) == ([[1, 2]], ["a"], NAMED)
    assert load("left,best,state\n1.5,x,a\n", actions=["left"])[:2] == ([[1.5]], ["a"])
    assert load("7,1.5,2\n9,2.5,3\n", actions=2)[1] == [7, 9]


def test_the_axes_of_an_array_are_the_bins(load):
    bins = {"t": {"low": 0, "high": 3, "count": 3}}
    assert load(json.dumps(Q), bins=bins)[1] == ["t=0..1", "t=1..2", "t=2..3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("7,1.5,2\n9,2.5,3\n", "states or values"),
        ("state,action,value\n0,a,1\n0,a,2\n", "twice"),
        ("state,a,b\nx,1,2\nx,3,4\n", "one row for each state"),
        ('{"a": [1], "b": [1, 2]}', "'a' has 1, and 'b' has 2"),
        ("[[1], [1, 2]]", "0 has 1, and 1 has 2"),
        ('[[1, "x"]]', "something else than a number"),
        ("state,action\n0,2\n1,1\n2,0\n", "a policy"),
        ("state,a,b\nx,1,2\nTOTAL,1,2\n", "sums up the others"),
        ("state,a,b\nx,1,2\ny,2,2\nSumme,3,4\n", "sums up the others"),
        ("state,a,b,visits\nx,1,2,9\n", "visits seems to be no action.*A Q-table is read as"),
        ('{"x": {"up": 1}, "run": {"alpha": 0.1}}', "'run' holds alpha"),
        (saved(np.save, np.zeros((2, 2)))[:-9], "not a whole and sound NumPy file"),
        (b"PAR1 and no more", "not a whole and sound Parquet file"),
        ("state,a,b\nx,1,about 2\ny,3,4\n", "stands where a value should"),
        ('{"left": {"0": 1}, "right": {"0": 2}}', "states or the actions"),
        ("[[1e999, 0]]", "finite"),
        (saved(np.save, np.array({"a": 1})), "pickled"),
    ],
    ids=range(17),
)
def test_an_unclear_table_is_refused(load, content, cause):
    with pytest.raises(StreamQError, match=cause):
        load(content)


@pytest.mark.parametrize("method", ["q-learning", "plan"])
def test_an_imported_value_is_tried_but_is_no_visit(data, tmp_path, method):
    (tmp_path / "q.csv").write_text(f"state,left,right\n{BODY}")
    run("train", "--from", tmp_path / "q.csv", "--data", data, "--method", method)
    best = open_table(data).best("a")
    assert (best["action"], best["value"], best["visits"]) == ("left", -0.5, 0)
    assert (best["imported"], best["untried"]) == (["left"], ["right"])
    assert "imported" in run("best", "a", "--data", data).stdout
    assert query.history(data, "default", "a")["changes"][0]["to"] == "left"
    with offline(data) as learner:
        assert learner.ask("act", {"state": "b"}) == {"action": "right"}
        learner.commit(["a", "left", 0, None, 1])
    best = open_table(data).best("a")
    assert (best["imported"], best["visits"], -0.5 < best["value"] < 0) == ([], 1, True)
