"""What the store keeps, and what that costs."""

import json
import time
from itertools import product

import numpy as np
import pytest

from stream_q import open_table, query
from stream_q.core.signals import Command, ModeChange, Reading
from stream_q.jobs.prune import prune
from stream_q.jobs.retrain import retrain
from stream_q.jobs.rollback import rollback
from stream_q.jobs.tags import tag
from stream_q.query.verify import verify
from stream_q.store import database, figures, journal, log, signals, writer
from stream_q.store.commit import Commit, Position, Signals
from tests.support.offline import offline
from tests.support.processes import run, run_json
from tests.support.reference import as_dict, fold, stream

BINS = {"t": {"low": 0, "high": 9, "count": 3}, "door": {}}


def segment(data, table="default"):
    with database.reading(data) as db:
        stored = db.table(table)
        (stretch,) = journal.read(stored, journal.first(stored), journal.head(stored))
        return stretch.segment


def test_a_transition_keeps_its_sender_and_its_readings_also_through_a_retrain(data):
    with offline(data, actions=2, bins=BINS) as learner:
        learner.commit([[1.5, "open"], 0, 1, [20, "shut"], 0])
        learner.commit({"source": "arm", "seq": 3, "transitions": [[[2, 1], 0, 1, None, 1]]})
        learner.ask("observe", {"t": 4.25, "door": "open", "key": "secret", "step": 0})
    with offline(data) as learner:
        learner.ask("observe", {"t": 8, "door": "shut", "reward": 1, "step": 1})
    retrain(data, "default", "again", {})
    assert segment(data) == segment(data, "again")
    assert [(each.sender, each.fresh) for each in segment(data).arrivals()] == [
        ("topic/stream-q/default/transitions", False),
        ("source/arm", True),
        ("device/d", True),
    ]
    kept = segment(data).batch.numbers
    np.testing.assert_equal(kept, [[[1.5], [20]], [[2], [np.nan]], [[4.25], [8]]])


def test_signals_and_an_outside_position_share_a_commit_or_are_lost_together(data):
    heard = [
        ModeChange(1.0, "config", "auto"),
        Reading(2.0, "t", None),
        Command(3.0, "rule", (1, 2)),
    ]
    with offline(data, actions=2):
        pass
    with database.writing(data) as db:
        stored = db.table("default")
        commit = Commit(0, signals=[Signals(stored.id, 0, heard)], position=Position({"at": 7}))
        with pytest.raises(KeyboardInterrupt), db.transaction():  # noqa: PT012
            writer.write(db, commit)
            raise KeyboardInterrupt
        assert (list(signals.between(stored)), db.get("at")) == ([], None)
        with db.transaction():
            writer.write(db, commit)
        assert (list(signals.between(stored)), db.get("at")) == (heard, 7)
        signals.append(db, Signals(stored.id, 0, [later := Reading(4.0, "t", 1)]))
        signals.drop_before(stored, 1)
        assert list(signals.between(stored)) == [heard[0], heard[2], later]


def test_a_commit_over_many_tables_is_one_row_and_reads_like_any_other(data):
    rows, topic = stream(3000), lambda index: f"stream-q/t{index % 300}/transitions"
    with offline(data, actions=4) as learner:
        learner.commit(*rows[:300], topic=topic)
        sql = learner.dispatcher.engine._db.sql
        before = sql.total_changes
        learner.commit(*rows[300:], topic=topic)
        assert sql.total_changes - before == 2  # and the fingerprints
        assert as_dict(open_table(data, "t7")) == fold(rows[7::300], range(4))
    with offline(data):
        assert as_dict(open_table(data, "t7")) == fold(rows[7::300], range(4))
    assert len(verify(data)) == 301


def test_every_reader_and_job_sees_transitions_that_are_still_in_the_shared_log(data):
    rows = [[[s, "x"], a, r, [n, "x"], d] for s, a, r, n, d in stream(2400)]
    rows[900] = {"s": "a", "a": 0, "r": 1, "s2": [1, "x"], "truncated": 1, "next_actions": [1]}

    def own(number):
        return [[tuple(s), a, r, tuple(n), d] for s, a, r, n, d in rows[number::300]]

    with offline(data, actions=4) as learner:
        for start in range(0, len(rows), 300):
            learner.commit(*rows[start : start + 300], topic=lambda i: f"stream-q/t{i}/transitions")
        with database.reading(data) as db:
            assert db.table("t1").tail
        assert learner.ask("read", {"states": ["a"]}, table="t0")["rows"][0]["visits"][0] == 1
        assert as_dict(open_table(data, "t1", 5)) == fold(own(1)[:5], range(4))
        retrain(data, "t2", "again", {})
        tag(data, "t3", "end")
    listed = {status["table"]: status for status in query.statuses(data)}
    for name, key in product(("t0", "t9", "t10"), ("applied", "episodes", "last_transition")):
        assert listed[name][key] == query.status(data, name)[key]
    rollback(data, "t4", 2)
    prune(data, "t5", 3, lambda loss: True)
    run("train", "-", "--table", "t6", "--data", data, input=json.dumps(own(6)))
    assert run_json("drop", "t7", "--empty", "-y", "--data", data)["transitions"] == 8
    expected = {"again": own(2), "t3": own(3), "t4": own(4)[:2], "t5": own(5), "t6": own(6) * 2}
    for _ in ("before they are filed", "after"):
        for name, learned in (expected | {"t8": own(8)}).items():
            assert as_dict(open_table(data, name)) == fold(learned, range(4))
        assert sum(each["transitions"] for each in verify(data)) == 2400 + 8 - 3
        with offline(data) as learner:
            learner.finish()


def test_the_shared_log_stays_within_its_bound(data, monkeypatch):
    monkeypatch.setattr(log, "_MOST_BYTES", 100_000)
    rows = stream(12_000)
    with offline(data, actions=4) as learner:
        for start in range(0, len(rows), 300):
            learner.commit(*rows[start : start + 300], topic=lambda i: f"stream-q/t{i}/transitions")
    with database.reading(data) as db:
        assert db.sql.execute("SELECT total(length(changes)) FROM commits").fetchone()[0] <= 100_000
    assert as_dict(open_table(data, "t7")) == fold(rows[7::300], range(4))


def test_listing_all_tables_rebuilds_none_and_agrees_with_each_ones_status(data, monkeypatch):
    rows, topic = stream(9000), lambda index: f"stream-q/t{index % 5}/transitions"
    timeless = {"rate": 0, "idle_seconds": 0}
    with offline(data, {"snapshot_every": 700}, actions=4, alpha_decay=0.01) as learner:
        for start in range(0, 8900, 100):
            learner.commit(*rows[start : start + 100], topic=topic)
    with offline(data) as learner:
        learner.commit(*rows[8900:], b"junk", topic=topic)
        expected = [query.status(data, name) | timeless for name in query.table_names(data)]
        monkeypatch.setattr(figures, "Replay", None)
        counts = ("applied", "episodes", "states", "rejected", "last_transition")
        assert [[s[key] for key in counts] for s in query.statuses(data)] == [
            [s[key] for key in counts] for s in expected
        ]
        learner.finish()
        sized = timeless | {"size_bytes": expected[0]["size_bytes"]}
        listed = [status | sized for status in query.statuses(data)]
        assert listed == [{key: each[key] for key in listed[0]} for each in expected]


def test_the_rate_counts_the_last_minute(data, monkeypatch):
    clock = [time.time() - 300]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    with offline(data, actions=4) as learner:
        for row in stream(100):
            clock[0] += 2
            learner.commit(row)
        assert (
            query.status(data)["rate"]
            == query.statuses(data)[0]["rate"]
            == pytest.approx(0.5, 0.04)
        )


def test_passes_are_no_visits_and_do_not_use_up_exploring(data):
    run("train", "-", "--actions", 2, "--passes", 3000, "--data", data, input="0,0,1,0,0\n")
    assert run_json("best", 0, "--data", data)["visits"] == 1
    with offline(data, epsilon=1, epsilon_decay=0.99, epsilon_min=0) as learner:
        replies = learner.ask("observe", *[{"state": 0}] * 50)
    assert sum("exploring" in reply for reply in replies) > 40


@pytest.mark.parametrize("wrong_by", [365 * 86_400, -50 * 365 * 86_400], ids=["ahead", "behind"])
def test_one_commit_under_a_wrong_clock_spoils_no_other_time(data, monkeypatch, wrong_by):
    now, rows = time.time(), stream(50)
    for number, age in enumerate([7200, 3600, -wrong_by, 600, 60]):
        monkeypatch.setattr(time, "time", lambda age=age: now - age)
        with offline(data, actions=4) as learner:
            learner.commit(rows[10 * number : 10 * number + 10])
    monkeypatch.undo()
    assert [open_table(data, at=at).applied for at in ("90m", "5m", "1s")] == [10, 40, 50]
    run("rollback", 10, "--data", data)
    undo = run_json("rollback", 20, "--data", data)["undo"]
    run("rollback", undo, "--data", data)
    assert as_dict(open_table(data)) == fold(rows[:10], range(4))


def test_what_a_snapshot_writes_follows_what_changed(data):
    rows = [[state, 0, 1, state, 0] for state in range(20_000)]
    with offline(data, actions=4) as learner:
        learner.commit(rows)
        learner.finish()
        for number in range(40):
            rows += stream(3, seed=number, states=20_100)
            learner.commit(rows[-3:])
            learner.finish()
    whole, *later = query.snapshots(data)["snapshots"]
    assert max(snapshot["bytes"] for snapshot in later) < whole["bytes"] / 50
    for snapshot in (later[0], later[-2], later[-1]):
        count = snapshot["applied"]
        assert as_dict(open_table(data, at=count)) == fold(rows[:count], range(4))
    assert verify(data)[0]["damaged_snapshots"] == []


@pytest.mark.long
def test_a_transition_in_a_commit_of_its_own_takes_under_50_bytes(data):
    sizes, rows = [], [[s, a, r + i / 7, n, d] for i, (s, a, r, n, d) in enumerate(stream(3000))]
    for part in (rows[:1000], rows[1000:]):
        with offline(data, actions=4) as learner:
            for row in part:
                learner.commit(row)
                learner.finish()
        with database.writing(data) as db:
            db.shrink()
            sizes.append(db.size())
    assert (sizes[1] - sizes[0]) / 2000 < 50
    assert as_dict(open_table(data, at=1234)) == fold(rows[:1234], range(4))
