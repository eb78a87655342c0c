import time

import pytest

from stream_q import StreamQError, open_table, query
from stream_q.jobs.schedule import Schedule
from stream_q.jobs.tags import tag
from stream_q.store import database
from tests.support.offline import offline
from tests.support.processes import run, run_json
from tests.support.reference import as_dict, fold, stream

ROWS = stream(20_000)


def test_a_moment_is_a_count_a_time_an_age_or_a_tag(data, monkeypatch):
    now = time.time()
    for age, rows in ((7200, ROWS[:10]), (60, ROWS[10:30])):
        monkeypatch.setattr(time, "time", lambda age=age: now - age)
        with offline(data, actions=4) as learner:
            learner.commit(rows)
            tag(data, "default", f"age{age}")  # while the learner holds the lock
    monkeypatch.undo()
    printed = query.status(data, at=10)["last_transition"]
    assert [open_table(data, at=at).applied for at in ("7", "10m", "30s", "age7200", printed)] == [
        7,
        10,
        30,
        10,
        10,
    ]
    for at, why in (("31", "from 0 to 30"), ("1d", "begins at"), ("soon", "age7200")):
        with pytest.raises(StreamQError, match=why):
            open_table(data, at=at)


def test_rollback_says_what_to_do_about_a_learner_and_can_be_undone(data):
    with offline(data, actions=4) as learner:
        learner.commit(ROWS[:90])
        assert "Stop that" in run("rollback", 40, "--data", data, code=1).stderr
    assert "stream-q rollback 90" in run("rollback", 40, "--data", data).stdout
    assert as_dict(open_table(data)) == fold(ROWS[:40], range(4))
    assert len(run("export", "--transitions", "--data", data).stdout.splitlines()) == 40
    run("rollback", "--to", 90, "--data", data)
    assert as_dict(open_table(data)) == fold(ROWS[:90], range(4))


def test_prune_asks_first_respects_tags_and_frees_disk(data):
    with offline(data, actions=4) as learner:
        learner.commit(ROWS)
    run("tag", "good", "--at", 15_000, "--data", data)
    assert "good" in run("prune", "--before", "now", "--yes", "--data", data, code=1).stderr
    assert "deletes 15,000 transitions" in run("prune", "good", "--data", data, code=2).stderr
    size, episodes = (data / "stream-q.db").stat().st_size, query.status(data)["episodes"]
    assert run_json("prune", "good", "--yes", "--data", data)["pruned"]
    assert (data / "stream-q.db").stat().st_size < size - 400_000
    assert as_dict(open_table(data, at="good")) == fold(ROWS[:15_000], range(4))
    assert query.status(data)["episodes"] == episodes
    assert "pruned" in run("best", 0, "--at", 14_999, "--data", data, code=1).stderr


def test_a_backup_of_a_running_learner_is_whole(data, tmp_path):
    with offline(data, actions=4) as learner:
        learner.commit(ROWS[:500])
        run("backup", tmp_path / "copy", "--data", data)
        learner.commit(ROWS[500:600])
    assert as_dict(open_table(tmp_path / "copy")) == fold(ROWS[:500], range(4))
    assert "not overwritten" in run("backup", tmp_path / "copy", "--data", data, code=1).stderr


def test_snapshots_are_thinned_with_age(data):
    with offline(data, actions=4) as learner:
        for start in range(0, 4000, 10):
            learner.commit(ROWS[start : start + 10])
            learner.finish()
    kept = [snapshot["applied"] for snapshot in query.snapshots(data)["snapshots"]]
    assert kept[-8:] == list(range(3930, 4001, 10))
    assert len(kept) < 25
    assert kept[0] < 3000


def test_slow_snapshots_are_spaced_to_a_twentieth_of_the_time(monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    schedule, spent = Schedule(every=1, interval=60), 0
    while clock[0] < 2000:
        clock[0] += 0.1
        schedule.note("t", 5)
        if schedule.due():
            with schedule.timed():
                clock[0] += 2
            spent += 2
    assert 45 < spent < 55


def test_a_backup_does_not_land_beside_an_old_log(data, tmp_path):
    with offline(data, actions=4):
        (tmp_path / "stream-q.db-wal").touch()
        assert "not overwritten" in run("backup", tmp_path, "--data", data, code=1).stderr


def test_freeing_disk_needs_little_of_it(data):
    with offline(data, actions=4) as learner:
        for _ in range(30):
            learner.commit(ROWS)
    with database.writing(data) as db:
        size = db.size()
        with db.transaction():
            db.sql.execute("DELETE FROM journal WHERE entry <= 15")
        db.shrink()
        assert (data / "stream-q.db-wal").stat().st_size < size / 4
        assert (data / "stream-q.db").stat().st_size < 0.55 * size


def test_space_that_a_reader_holds_is_not_reported_as_free(data):
    with offline(data, actions=4) as learner:
        learner.commit(ROWS)
    with database.writing(data) as db, database.reading(data):
        db.sql.execute("PRAGMA busy_timeout = 10")
        with db.transaction():
            db.sql.execute("DELETE FROM journal")
        with pytest.raises(StreamQError, match="not free yet"):
            db.shrink()
