import json
import math

import pytest

from stream_q import StreamQError, open_table, query
from stream_q.files.logs_in import open_log
from stream_q.jobs.passes import Repeats
from stream_q.jobs.retrain import retrain
from stream_q.jobs.train import train
from stream_q.store import database
from tests.support.learning import shown_policy
from tests.support.offline import offline
from tests.support.processes import applied, run, run_json, wait_for
from tests.support.reference import as_dict, fold, stream
from tests.support.tasks import EIGHT
from tests.support.wire import send

ROWS = stream(500)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("".join(f"{','.join(map(str, row))}\n" for row in ROWS))
    return path


def learn(data, path, table="default", options=None, **more):
    with open_log(path) as opened:
        return train(data, table, [opened], options or {}, **more)


@pytest.mark.parametrize(
    "name", ["taxi_q_expert_dataset2.csv", "frozenlake8x8_random_dataset.csv", "tictactoe.csv.gz"]
)
@pytest.mark.long
def test_public_logs_give_their_known_tables_trained_or_published(
    reference_data, broker, serve, data, name
):
    path = reference_data / "data" / name
    expected = json.loads((reference_data / "expected/logs.json").read_text())[name]
    run("train", path, "--data", data, "--table", "trained")
    table = open_table(data, "trained")
    assert expected == {
        "alpha": 0.1,
        "gamma": 0.9,
        "passes": 1,
        "applied": table.applied,
        "states": len(table.states),
        "actions": table.actions,
        "q_fsum": math.fsum(table.q.ravel()),
        "q_min": table.q.min(),
        "q_max": table.q.max(),
        "first_state": table.states[0],
        "first_state_q": table.q[0].tolist(),
    }
    assert all(table.visits[row, best] for row, best in enumerate(table.policy) if best >= 0)
    serve(broker, actions=",".join(map(str, table.actions)))
    run("publish", path, "--broker", broker.url)
    assert as_dict(open_table(data)) == as_dict(table)


def test_train_says_what_it_found_and_reads_standard_input(data):
    done = run(
        "train", "-", "--data", data, input="State,Action,NextState,Reward\na,up,b,1\nb,down,a,2\n"
    )
    assert "Found 2 actions: down, up" in done.stderr
    assert "episodes never end" in done.stderr
    assert as_dict(open_table(data)) == fold(
        [("a", "up", 1, "b", 0), ("b", "down", 2, "a", 0)], ["down", "up"]
    )


def test_a_bad_row_changes_nothing_unless_it_is_skipped(data, log):
    learn(data, log)
    log.write_text(log.read_text() + "1,7,0,1,0\n1,1,oops,1,0\n")
    with pytest.raises(StreamQError, match=r"log\.csv, line 501: unknown action 7"):
        learn(data, log)
    assert applied(data) == 500
    assert learn(data, log, skip_bad=True, again=True)["rejected"] == 2
    assert as_dict(open_table(data)) == fold(ROWS * 2, range(4))
    assert "line 502" in query.rejects(data)[-1]["topic"]


def test_an_interrupted_train_leaves_the_table_as_it_was(data, log):
    def interrupt(task, done, total):
        if task == "Passes":
            raise KeyboardInterrupt

    learn(data, log)
    with pytest.raises(KeyboardInterrupt):
        learn(data, log, options={"alpha": 1}, passes=Repeats(3), again=True, progress=interrupt)
    assert (as_dict(open_table(data)), open_table(data).settings.alpha) == (
        fold(ROWS, range(4)),
        0.1,
    )


def test_passes_equal_the_log_repeated_at_every_count(data, log):
    learn(data, log, passes=Repeats(4))
    for count in (500, 501, 1234, 2000):
        assert as_dict(open_table(data, at=count)) == fold((ROWS * 4)[:count], range(4))


def test_until_stable_solves_the_log_whatever_its_order(data, log):
    log.write_text("s,good,2,end,1\n" * 60 + "s,good,0,end,1\n" * 40 + "s,poor,0.5,end,1\n" * 40)
    assert run_json("train", log, "--until-stable", "--data", data)["stable"]
    table = open_table(data)
    assert (table.settings.method, table.best("s")["action"]) == ("plan", "good")


@pytest.mark.parametrize("kind", ["json", "csv", "npz", "parquet"])
def test_an_export_starts_a_new_table_that_serve_goes_on_with(data, tmp_path, kind):
    if kind == "parquet":
        pytest.importorskip("pyarrow")
    rows = [("0010", "=up", 1.5, (1, "b"), 0), ((1, "b"), -1, 0.1, "-x", 1), ("0010", -1, 2, 10, 0)]
    with offline(data, actions=["=up", -1]) as learner:
        learner.commit(rows)
    run("export", "--data", data, "-o", tmp_path / f"t.{kind}")
    run("train", "--from", tmp_path / f"t.{kind}", "--data", tmp_path / "new")
    with offline(tmp_path / "new") as learner:
        learner.commit(rows)
    table = open_table(tmp_path / "new")
    assert (as_dict(table), table.visits.sum()) == (fold(rows * 2, ["=up", -1]), 6)


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
def test_exported_transitions_train_the_same_table(data, tmp_path, kind):
    if kind == "parquet":
        pytest.importorskip("pyarrow")
    with offline(data, actions="=a,b") as learner:
        learner.commit(
            ["0010", "=a", -1 / 3, None, 1],
            {
                "s": [1, "x"],
                "a": "b",
                "r": 1e-7,
                "s2": "0010",
                "truncated": 1,
                "next_actions": ["=a"],
            },
        )
    run("export", "--transitions", "--data", data, "-o", tmp_path / f"log.{kind}")
    learn(data, tmp_path / f"log.{kind}", "copy")
    assert as_dict(open_table(data, "copy")) == as_dict(open_table(data))
    assert query.status(data, "copy")["episodes"] == 2


def test_retrain_works_beside_a_learner_which_then_serves_the_new_table(broker, serve, data):
    serve(broker)
    send(broker.port, [ROWS])
    wait_for(lambda: applied(data))
    done = run_json("retrain", "--gamma", 0.2, "--into", "what-if", "--data", data)
    assert as_dict(open_table(data)) == fold(ROWS, range(4))
    assert (
        done["diff"]["policy_changed"]
        == (open_table(data).policy != open_table(data, "what-if").policy).sum()
        > 0
    )
    assert query.status(data, "what-if")["episodes"] == query.status(data)["episodes"]
    send(broker.port, [ROWS], "stream-q/what-if/transitions")
    wait_for(lambda: applied(data, "what-if") == 1000)
    assert as_dict(open_table(data, "what-if")) == fold(ROWS * 2, range(4), gamma=0.2)


def test_an_interrupted_retrain_leaves_nothing_behind(data, log):
    def interrupt(*_):
        raise KeyboardInterrupt

    learn(data, log)
    with pytest.raises(KeyboardInterrupt):
        retrain(data, "default", "other", {}, progress=interrupt)
    with database.reading(data) as db:
        assert db.sql.execute("SELECT count(DISTINCT table_id) FROM journal").fetchone() == (1,)


def test_skipping_bad_rows_adds_no_action_and_hides_no_full_table(data, log):
    log.write_text(log.read_text() + "99,7,0,1,0\n")
    with pytest.raises(StreamQError, match="--max-cells"):
        learn(data, log, skip_bad=True, max_cells=20)
    assert learn(data, log, options={"states": 20}, skip_bad=True)["actions"] == [0, 1, 2, 3]
    assert query.rejects(data)[0]["payload"].startswith("[99, 7")


@pytest.mark.long
def test_a_long_retrain_is_exact_and_lets_the_write_ahead_log_be_reused(data):
    rows, sizes = stream(30_000), []
    with offline(data, actions=4) as learner:
        for _ in range(30):
            learner.commit(rows)

    def watch(*_):
        sizes.append((data / "stream-q.db-wal").stat().st_size)
        if len(sizes) == 1:
            assert "in use" in run("prune", 5, "--yes", "--data", data, code=1).stderr

    retrain(data, "default", "half", {"gamma": 0.5}, at=890_001, progress=watch)
    assert as_dict(open_table(data, "half")) == fold((rows * 30)[:890_001], range(4), gamma=0.5)
    assert max(sizes) < 12_000_000  # the new journal has 26 MB


def test_the_lake_log_gives_a_policy_that_reaches_the_goal(reference_data, data):
    pytest.importorskip("gymnasium")
    path = reference_data / "data/frozenlake8x8_random_dataset.csv"
    learn(data, path, options={"method": "plan", "gamma": 0.99})
    lake = EIGHT["FrozenLake 8x8"]()
    assert lake.within_limit(shown_policy(lake, data)) >= 0.42


def test_a_dry_run_says_what_would_be_read_and_changes_nothing(broker, serve, data, log, tmp_path):
    log.write_text("ep,obs,act,rew,note\n1,a,0,1,x\n1,b,1,2,y\n")
    (read,) = run_json("train", log, "--dry-run", "--data", data)["read"]
    assert read["columns"] == {"state": "obs", "action": "act", "reward": "rew", "episode": "ep"}
    assert (read["unused"], read["first"]["next_state"], data.exists()) == (["note"], "b", False)
    serve(broker)
    assert "Not used: note" in run("publish", log, "--dry-run", "--broker", broker.url).stdout
    assert run_json("publish", log, "--broker", broker.url)["sent"] == applied(data) == 2


def test_a_configs_only_table_is_the_default_and_unused_sections_are_named(data, log, tmp_path):
    (config := tmp_path / "c.toml").write_text("[tables.room]\ngamma = 0.5\n")
    options = ("--data", data, "--config", config)
    run("train", log, *options)
    assert run_json("status", *options)["gamma"] == open_table(data, "room").settings.gamma == 0.5
    config.write_text("[tables.room]\n[tables.hall]\n")
    assert "room, hall are not used" in run("train", log, *options).stderr
