import sqlite3
from contextlib import closing

import pytest

from stream_q import StreamQError, open_table, query
from stream_q.jobs.prune import prune
from stream_q.query.verify import verify
from stream_q.store.database import FILE
from tests.support.offline import offline
from tests.support.reference import as_dict, fold, stream

ROWS = stream(250)


@pytest.fixture(autouse=True)
def filled(data):
    with offline(data, {"snapshot_every": 100}, actions=4) as learner:
        for start in range(0, 250, 25):
            learner.commit(ROWS[start : start + 25])
    with offline(data):  # which files what was still in the shared log
        pass


def tamper(data, statement):
    with closing(sqlite3.connect(data / FILE)) as sql, sql:
        sql.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE snapshot_parts SET data = zeroblob(length(data))",
        "DELETE FROM snapshot_parts",
        "UPDATE snapshot_parts SET data = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_damaged_snapshot_is_rebuilt_from_the_journal(data, caplog, damage):
    tamper(data, damage)
    assert as_dict(open_table(data)) == fold(ROWS, range(4))
    assert "damaged" in caplog.text
    assert verify(data)[0]["damaged_snapshots"] == [200, 100]
    with offline(data):
        assert verify(data)[0]["damaged_snapshots"] == []
        assert [s["applied"] for s in query.snapshots(data)["snapshots"]] == [250]


@pytest.mark.parametrize(
    ("damage", "report"),
    [
        ("UPDATE journal SET body = zeroblob(9) WHERE applied = 250", "after transition 200"),
        ("UPDATE journal SET runs = zeroblob(9) WHERE applied = 250", "after transition 200"),
        ("UPDATE journal SET applied = 251 WHERE applied = 250", "after transition 200"),
        ("UPDATE labels SET lines = zeroblob(9)", "damaged at state 0"),
        ("PRAGMA user_version = 4", "format 4"),
    ],
)
def test_a_damaged_journal_or_a_newer_format_is_reported_and_left_alone(data, damage, report):
    tamper(data, damage)
    before = (data / FILE).read_bytes()
    with pytest.raises(StreamQError, match=report), offline(data):
        pass
    with pytest.raises(StreamQError, match=report):
        open_table(data)
    assert (data / FILE).read_bytes() == before


def test_damage_to_the_shared_log_is_reported(data):
    with offline(data) as learner:
        learner.commit(ROWS[:5])
    tamper(data, "UPDATE commits SET changes = zeroblob(length(changes))")
    with pytest.raises(StreamQError, match="latest commits"):
        open_table(data)


@pytest.mark.parametrize(
    "damage", ["UPDATE journal SET results = zeroblob(9)", "DELETE FROM journal"]
)
def test_verify_finds_damage_behind_the_last_snapshot(data, damage):
    tamper(data, f"{damage} WHERE applied = 100")
    assert as_dict(open_table(data)) == fold(ROWS, range(4))
    with pytest.raises(StreamQError, match="after transition 0"):
        verify(data)


def test_values_that_the_journal_cannot_rebuild_are_not_guessed(data):
    prune(data, "default", 210, lambda loss: True)
    tamper(data, "DELETE FROM snapshot_parts")
    with pytest.raises(StreamQError, match="cannot rebuild"):
        open_table(data)


def test_a_file_that_is_no_database_is_not_overwritten(data):
    (data / FILE).write_bytes(b"x" * 9000)
    with pytest.raises(StreamQError, match="damaged"), offline(data, actions=4):
        pass
    assert (data / FILE).read_bytes() == b"x" * 9000
