import json

import numpy as np
import pytest

from stream_q import query, train
from stream_q.files.logs_in import open_log
from stream_q.jobs.retrain import retrain
from stream_q.query import held_out
from stream_q.store import database, journal
from tests.support import logs
from tests.support.learning import evaluated, running, shown_policy, teach
from tests.support.processes import run, run_json
from tests.support.tasks import Task, random_task, ward

TASK = random_task(5, noise=1)


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row[:5])}\n" for row in rows))
    return path


def test_over_generated_logs_intervals_hold_and_better_is_true():
    found = [evaluated(seed, sizes=(100, 1000, 10_000)) for seed in range(36)]
    assert np.mean([f["low"] - 1e-9 <= f["truth"] <= f["high"] + 1e-9 for f in found]) >= 0.85
    assert all(f["truth"] > f["true_logged"] for f in found if f["verdict"] == "better")
    assert np.mean([f["verdict"] == "better" for f in found if f["clearly_better"]]) >= 0.9


@pytest.mark.parametrize("method", ["plan", "q-learning"])
def test_luck_that_taught_the_policy_does_not_flatter_it(method):
    alike = Task([[[(1, s, 0, True)]] * 10 for s in range(30)], range(30), noise=1)
    with running(actions=10, method=method) as (data, engine):
        teach(engine, alike.log(alike.uniform, 3000, 0))
        found = query.evaluate(data)
    assert found["low"] < 0 < found["high"]
    assert found["verdict"] == "not enough evidence"


def test_one_action_in_each_state_or_a_handful_of_rows_is_not_enough():
    with running(actions=3, method="plan") as (data, engine):
        assert query.evaluate(data)["value"] is None
        teach(engine, TASK.log(TASK.policy({s: s % 3 for s in range(10)}), 5000, 0))
        assert query.evaluate(data)["verdict"] == "not enough evidence"
        assert "only one action" in run("evaluate", "--data", data).stdout
    with running(actions=3, method="plan") as (data, engine):
        teach(engine, TASK.log(TASK.uniform, 10_000, 0))
        verdicts = [query.evaluate(data, at=at)["verdict"] for at in (20, 10_000)]
        assert verdicts == ["not enough evidence", "better"]


def test_another_log_scores_the_table_itself_and_can_show_it_to_be_worse(tmp_path):
    expert = 0.8 * np.eye(3)[TASK.best_q().argmax(axis=1)] + 0.2 * TASK.uniform
    log = write(tmp_path / "other.jsonl", TASK.log(expert, 20_000, 1))
    with running(actions=3, method="plan") as (data, engine):
        teach(engine, [[s, a, -r, *rest] for s, a, r, *rest in TASK.log(TASK.uniform, 3000, 0)])
        found, truth = run_json("evaluate", "--data", data, "--on", log), shown_policy(TASK, data)
    assert found["verdict"] == "worse"
    assert found["low"] < TASK.worth(truth) < found["high"]
    assert found["logged"] == pytest.approx(TASK.worth(expert), rel=0.1)


def test_rows_of_another_log_that_taught_the_table_are_left_out(tmp_path):
    rows = TASK.log(TASK.uniform, 3000, 0)
    with running(actions=3, method="plan") as (data, engine):
        teach(engine, rows[:2000])
        longer = write(tmp_path / "longer.jsonl", rows)
        assert query.evaluate(data, on=longer)["transitions"] == 1000
        with open_log(write(tmp_path / "same.jsonl", rows[:2000])) as log:
            assert query.evaluate(data, on=log)["value"] == query.evaluate(data)["value"]


@pytest.mark.parametrize(
    ("family", "because"),
    [
        (logs.mountain_car_in_coarse_bins, "finer bins"),
        (logs.robots_in_a_column, "the column 'robot'"),
        (logs.robots_in_two_files, "between the sources (file/0.csv, file/1.csv)"),
        (logs.robots_unnamed, "The state hides something"),
        (logs.aliased_states, "The state hides something"),
        (logs.a_habit_that_changed_with_the_rewards, "changed over time"),
    ],
)
def test_a_broken_assumption_is_named_and_gives_no_verdict(family, because):
    found = logs.judged(family, 1)
    assert (found["verdict"], found["holds"]) == ("not enough evidence", True)
    assert because in found["because"]


@pytest.mark.parametrize("family", [logs.idle_columns, logs.a_learners_own_log, logs.taxi])
def test_where_nothing_is_hidden_a_better_policy_is_called_so(family):
    if family is logs.taxi:
        pytest.importorskip("gymnasium")
    found = logs.judged(family, 1)
    assert (found["verdict"], found["because"], found["holds"]) == ("better", None, True)
    assert "catastrophe" in found["notes"][0]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "npz", "joined"])
def test_a_logs_other_columns_reach_it_in_every_form_and_through_retrain(data, tmp_path, form):
    rows = logs.robots_in_a_column(0).files[0]
    columns = dict(zip([*logs.COLUMNS, "robot"], map(list, zip(*rows, strict=True)), strict=True))
    path = tmp_path / "log.npz"
    if form == "csv":
        logs.write(path, rows)
    elif form == "parquet":
        pyarrow = pytest.importorskip("pyarrow")
        pytest.importorskip("pyarrow.parquet").write_table(pyarrow.table(columns), path)
    elif form == "npz":
        np.savez(path, **columns)
    else:
        names = [name for name in columns if form == "jsonl" or name != "next_state"]
        lines = (json.dumps({name: columns[name][i] for name in names}) for i in range(len(rows)))
        path.write_text("\n".join(lines))
    run("train", path, "--data", data)
    retrain(data, "default", "planned", {"method": "plan"})
    assert "'robot'" in query.evaluate(data, "planned")["because"]


def test_a_column_that_only_describes_the_outcome_is_not_blamed(data, tmp_path):
    rows = [[*row, row[3] == 1] for row in TASK.log(TASK.uniform, 10_000, 0)]
    run("train", logs.write(tmp_path / "log", rows), "--data", data, "--method", "plan")
    assert query.evaluate(data)["verdict"] == "better"


@pytest.mark.parametrize("seed", range(4))
def test_its_own_log_is_recognised_in_any_order(seed):
    found = logs.judged(logs.its_own_log_sorted, seed)
    assert (found["verdict"], "taught this table" in found["notes"][0]) == (
        "not enough evidence",
        True,
    )


def test_it_says_where_only_gamma_decides():
    """It pays 1 to leave at once, and 20 to walk on for 40 steps."""
    moves = [[[(1, s + 1, 20 * (s == 39), s == 39)]] * 2 for s in range(40)] + [
        [[(1, 0, 0, True)]] * 2
    ]
    moves[0] = [[(1, 0, 1, True)], moves[0][1]]
    task = Task(moves, [0])
    with running(actions=2, method="plan") as (data, engine):
        teach(engine, task.log(task.uniform, 20_000, 0))
        found, text = query.evaluate(data), run("evaluate", "--data", data)
    assert (found["verdict"], found["gamma"]) == ("better", 0.9)
    assert found["observed"] == pytest.approx(10.5, abs=1)
    assert "Gamma is 0.9. The logged episodes really returned 10" in text.stdout
    assert "the verdict turns round: the policy earns 1 an episode" in text.stderr


def test_an_interval_stays_within_the_possible_returns():
    task, behaviour = ward(0, size=30, actions=5)
    with running(actions=5, gamma=1, method="plan") as (data, engine):
        teach(engine, task.log(behaviour, 20_000, 0))
        few, many = query.evaluate(data, at=40), query.evaluate(data)
    assert 0 <= few["low"] <= few["high"] <= 1
    assert 0 < many["high"] - many["low"] < 0.15


@pytest.mark.parametrize("method", ["q-learning", "plan"])
def test_a_long_journal_is_scored_on_its_latest_part(method, data, monkeypatch):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=3000)
    train(
        data, {"a": actions, "r": actions + rng.normal(size=3000) / 4}, one_step=True, method=method
    )
    monkeypatch.setattr("stream_q.query.held_out.MOST_SCORED", 1000)
    found = query.evaluate(data)
    assert (found["transitions"], found["verdict"]) == (1000, "better")
    assert found["low"] < 1 < found["high"]


@pytest.mark.parametrize("later", [0, 400, 1000, 1500])
def test_parts_of_a_long_journal_take_all_its_passes_but_over_their_own_rows(
    later, data, monkeypatch
):
    rows = TASK.log(TASK.uniform, 3000 + later, 0)
    train(data, [row[:5] for row in rows[:3000]], passes=3)
    if later:
        train(data, [row[:5] for row in rows[3000:]])
    monkeypatch.setattr("stream_q.query.held_out.MOST_SCORED", 1000)
    monkeypatch.setattr("stream_q.query.held_out._SCORED_PER_CELL", 0)
    with database.reading(data) as db:
        stored = db.table("default")
        evidence = held_out.from_journal(stored, journal.head(stored))
        assert evidence.size == 1000
        for table, _, own in evidence.parts():
            repeated = 3000 - own[: max(1000 - later, 0)].sum()
            assert table.visits.sum() == len(rows) - own.sum()
            assert table.arrays()["rehearsed"].sum() == 2 * repeated


@pytest.mark.parametrize("is_sorted", [False, True])
def test_of_a_long_log_the_end_is_scored_unless_it_is_sorted(is_sorted, tmp_path, monkeypatch):
    rows = TASK.log(TASK.uniform, 60_000, 0)
    monkeypatch.setattr("stream_q.query.held_out.MOST_SCORED", 1000)
    with running(actions=3, method="plan") as (data, engine):
        teach(engine, TASK.log(TASK.uniform, 2000, 1))
        with open_log(write(tmp_path / "long.jsonl", sorted(rows) if is_sorted else rows)) as log:
            scored = query.evaluate(data, on=log)["transitions"]
    assert scored == 60_000 if is_sorted else 1000 <= scored < 30_000


def test_rows_that_taught_any_part_of_a_long_journal_are_left_out(tmp_path, monkeypatch):
    rows = TASK.log(TASK.uniform, 6000, 0)
    monkeypatch.setattr("stream_q.query.held_out.MOST_SCORED", 1000)
    monkeypatch.setattr("stream_q.store.journal._READ_BYTES", 1)
    with running(actions=3, method="plan") as (data, engine):
        for start in range(0, 5000, 500):
            teach(engine, rows[start : start + 500])
        with open_log(write(tmp_path / "mixed.jsonl", rows[:300] + rows[4400:5200])) as log:
            assert query.evaluate(data, on=log)["transitions"] == 200
