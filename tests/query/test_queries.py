import csv
import io
import subprocess
from xml.etree import ElementTree

import pytest

from stream_q import open_table, query
from tests.support.offline import offline
from tests.support.processes import run, run_json
from tests.support.reference import stream

# With alpha 0.5, A's "x" goes to 2, "y" to 3, and then "x" to 6.
ROWS = [["A", "x", 4, "B", 1], ["A", "y", 6, "B", 1], [-3, "y", -2, "B", 0], ["A", "x", 10, "B", 1]]
NASTY = [
    '"; abort(); /*',
    "=cmd|' /C calc'!A0",
    "\x1b[2J[bold]",
    "??/\\",
    "$x^2$ <b>é</b>",
    "@SUM(1)",
]


@pytest.fixture
def small(data):
    with offline(data, actions="x,y,z", alpha=0.5) as learner:
        learner.commit(ROWS)
    return data


@pytest.fixture
def nasty(data):
    with offline(data, actions=NASTY[:3]) as learner:
        learner.commit(
            [[state, NASTY[i % 3], 1, "end", 1] for i, state in enumerate(NASTY)], b"\x1b[31m"
        )
    return data


def test_best_shows_its_evidence_and_admits_ignorance(small):
    found = open_table(small).best("A")
    assert [found[k] for k in ("action", "value", "visits", "margin", "untried")] == [
        "x",
        6,
        2,
        3,
        ["z"],
    ]
    assert run_json("best", -3, "--data", small)["action"] == "y"
    assert open_table(small).best("B")["action"] is None
    assert "unknown" in run("best", -3, "--at", 2, "--data", small).stdout


def test_show_filters_sorts_and_pages(small):
    def states(**options):
        return [row["state"] for row in open_table(small).show(**options)["rows"]]

    assert states() == [-3, "A", "B"]
    assert states(sort="value") == ["A", -3, "B"]
    assert states(sort="visits", reverse=True, limit=2, page=2) == ["A"]
    assert (states(search="b"), states(min_visits=2)) == (["B"], ["A"])


def test_show_draws_arrows_where_states_and_actions_imply_a_grid(data):
    with offline(data, actions="left,right,up,down") as learner:
        learner.commit([[0, 0], "right", 1, [0, 1], 0], [[0, 1], "down", 1, [1, 1], 1])
    assert run_json("show", "--data", data)["picture"] == ["→↓", ".."]


def test_history_names_the_transition_that_changed_the_best_action(small):
    found = query.history(small, "default", "A")
    assert [(c["applied"], c["from"], c["to"]) for c in found["changes"]] == [
        (1, None, "x"),
        (2, "x", "y"),
        (4, "y", "x"),
    ]
    assert found["changes"][-1]["transition"]["reward"] == 10
    assert found["values"][-1] == {"applied": 4, "q": [6, 3, 0], "tried": [0, 1]}
    assert "y -> x" in run("history", "A", "--data", small).stdout


def test_diff_compares_moments_and_tables(small):
    found = run_json("diff", 2, "now", "--data", small)
    assert found["policy_changes"] == [
        {"state": "A", "from": "y", "to": "x"},
        {"state": -3, "from": None, "to": "y"},
    ]
    assert found["value_changes"][0] == {"state": "A", "action": "x", "from": 2, "to": 6}
    run("retrain", "--into", "copy", "--data", small)
    assert "0 values differ" in run("diff", "default", "copy@4", "--data", small).stdout


def test_status_measures_learning(small):
    found = query.status(small)
    keys = ("episodes", "avg_reward", "avg_steps", "td_error", "policy_change", "coverage")
    assert [found[key] for key in keys] == [3, 6, 4 / 3, (4 + 6 + 2 + 8) / 4, 1, 3 / 6]
    assert query.status(small, at=2)["avg_reward"] == 5


def test_health_and_curves_look_at_the_recent_past(data):
    with offline(data, actions=2, alpha=1) as learner:
        learner.commit(stream(2000, actions=2), [[0, 0, 50, 0, 1]] * 1001)
    found = query.status(data)
    assert (found["td_error"], found["policy_change"], found["avg_reward"]) == (0, 0, 50)
    curves = query.curves(data, points=10)
    assert (len(curves.reward), curves.reward[-1], curves.episode[-1]) == (
        10,
        50,
        found["episodes"],
    )


def test_labels_stay_text_in_a_terminal_and_a_spreadsheet(nasty):
    for command in (["show"], ["best", NASTY[2]], ["history", NASTY[2]], ["diff", 0], ["rejects"]):
        shown = run(*command, "--data", nasty).stdout
        assert "\x1b" not in shown
        assert "\\x1b[" in shown
    cells = list(csv.reader(io.StringIO(run("export", "--format", "csv", "--data", nasty).stdout)))
    assert {cell[0] for row in cells for cell in row[:2]}.isdisjoint("=+-@")


def compiled(data, tmp_path, need, calls):
    """What each C expression prints, given the exported header."""
    run("export", "--data", data, "-o", tmp_path / "policy.h")
    lines = "".join(f'printf("%d\\n", {call});' for call in calls)
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include "policy.h"\nint main(void) {{ {lines} }}\n'
    )
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run([need("gcc"), *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    return list(map(int, subprocess.check_output(tmp_path / "main").split()))


def best_numbers(data, states):
    table = open_table(data)
    return [[None, *table.actions].index(table.best(state)["action"]) - 1 for state in states]


def test_the_c_header_agrees_with_best_on_any_text(nasty, tmp_path, need):
    states = [*NASTY, "end", "never"]
    calls = ['stream_q_action("' + "".join(f"\\{b:03o}" for b in s.encode()) + '")' for s in states]
    assert (
        compiled(nasty, tmp_path, need, calls)
        == best_numbers(nasty, states)
        == [0, 1, 2, 0, 1, 2, -1, -1]
    )


def test_a_state_with_a_nul_does_not_answer_for_another_in_c(data, tmp_path, need):
    with offline(data, actions=2) as learner:
        learner.commit([["a\0b", 1, 1, None, 1], ["b", 0, 1, None, 1], ["b\0", 1, 1, None, 1]])
    calls = ['stream_q_action("a")', 'stream_q_action("b")']
    assert compiled(data, tmp_path, need, calls) == [-1, 0]


@pytest.mark.parametrize("count", [0, 300])
def test_the_c_header_agrees_with_best_on_numbers(data, tmp_path, need, count):
    with offline(data, actions=4) as learner:
        learner.commit([[7 * s - 50, *rest] for s, *rest in stream(count)])
    calls = [
        f"stream_q_action_for_id({s})" if count else f'stream_q_action("{s}")'
        for s in range(-60, 99)
    ]
    assert compiled(data, tmp_path, need, calls) == best_numbers(data, range(-60, 99))


def test_the_c_header_bins_readings_as_the_table_does(data, tmp_path, need):
    bins = {"t": {"low": 0, "high": 1, "count": 10}, "h": {"low": -1, "high": 1, "count": 2}}
    with offline(data, actions=4, bins=bins) as learner:
        learner.commit([[[s / 20, s % 2 - 0.5], a, r, None, 1] for s, a, r, *_ in stream(300)])
    readings = [[t / 10, h] for t in range(-1, 12) for h in (-2, 0)]
    calls = [f"stream_q_action_for_reading((double[]){{{t}, {h}}})" for t, h in readings]
    assert compiled(data, tmp_path, need, calls) == best_numbers(data, readings)


def test_plots_show_grids_comparisons_and_any_labels(nasty, tmp_path):
    pytest.importorskip("matplotlib")
    from stream_q.query.plots import plot

    def comments(*tables, kind="overview", grid=None):
        plot(nasty, tables, tmp_path / "p.svg", kind, grid=grid)
        ElementTree.parse(tmp_path / "p.svg")
        return (tmp_path / "p.svg").read_text()

    with offline(nasty, {"tables": {"grid": {"actions": 4}, "empty": {}}}) as learner:
        learner.commit(stream(500), topic="stream-q/grid/transitions")
    assert "$x^2$" in comments("default")
    assert "action 3 →" in comments("grid", kind="heatmap", grid="4x5")
    assert "No transitions yet" in comments("grid", "empty")
    run("plot", "--data", nasty, "-o", tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("state", "at", "known"), [("B", 0, False), ("B", 1, True), (-3, 2, False), (-3, 3, True)]
)
def test_history_knows_a_state_from_its_first_mention(small, state, at, known):
    assert query.history(small, "default", state, at)["known"] is known


def test_tables_with_different_bins_are_not_compared_by_their_labels(data):
    with offline(data, actions=2, bins={"t": {"edges": [20]}}) as learner:
        learner.commit([18, 0, 1, 22, 0])
    run("retrain", "--into", "finer", "--bin", "t=19,21", "--data", data)
    assert "different bins" in run("diff", "finer", "--data", data, code=2).stderr
