"""Folders that the released stream-q wrote itself."""

import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from stream_q import open_table, query
from stream_q.jobs.prune import prune
from stream_q.jobs.retrain import retrain
from stream_q.jobs.rollback import rollback
from stream_q.query.verify import verify
from stream_q.store.database import FILE
from tests.released import unpack
from tests.released.scripts.ask_format1 import answers
from tests.support.offline import offline
from tests.support.processes import STREAM_Q, applied, environment, run, wait_for
from tests.support.reference import as_dict, fold, stream
from tests.support.release import Release
from tests.support.wire import send


@pytest.fixture(params=["stopped", "killed"])
def said(request, data):
    said = unpack(f"format1-{request.param}", data.parent)
    assert (data / f"{FILE}-wal").exists() == (request.param == "killed")
    return said


@pytest.fixture
def old(said):
    return said["answers"]


@pytest.fixture
def release(tmp_path, lacking):
    """A session lives in the broker too, so only the running release can leave one."""
    try:
        return Release(tmp_path / "release")
    except (OSError, subprocess.CalledProcessError):
        return lacking("this copy of the project has no git history")


def asked(data):
    return json.loads(answers(data))


def layout(data):
    with closing(sqlite3.connect(f"file:{data / FILE}?mode=ro", uri=True)) as sql:
        query = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
        return sql.execute("PRAGMA user_version").fetchone()[0], sorted(sql.execute(query))


def test_every_moment_reads_as_before_untouched_and_migrated(old, data, tmp_path):
    before = (data / FILE).read_bytes()
    assert asked(data) == old
    assert [status["states"] for status in query.statuses(data)] == [
        old[n]["status"][2] for n in old
    ]
    assert (len(verify(data)), (data / FILE).read_bytes()) == (5, before)
    with offline(data), offline(tmp_path / "new", actions=1):
        assert asked(data) == old
    assert layout(data) == layout(tmp_path / "new")


def test_visits_no_longer_count_passes_and_the_rate_goes_on_as_it_was(said, data):
    assert [open_table(data, "trained", at).visits.sum() for at in (10, 25, None)] == [10] * 3
    assert open_table(data).visits.sum() == 60 + 10 + 26
    run("train", "-", "--data", data, input=json.dumps(stream(300)))
    assert open_table(data).q.tolist() == said["q after more"]


def test_sources_devices_and_settings_go_on(old, said, data):
    with offline(data, gamma=0.8) as learner:
        (receipt,) = learner.commit({"source": "arm", "seq": 0, "transitions": stream(5)})
        seen = {"t": 1, "reward": 1, "step": 4}
        learner.ask("observe", seen, table="room")
    assert receipt == {"next": 6, "rejected": 1}
    assert applied(data) == old["default"]["status"][0]
    last = json.loads(
        run("export", "--transitions", "--data", data, "--table", "room").stdout.splitlines()[-1]
    )
    assert (last["state"], last["action"]) == ({"t": "6..9"}, said["reply"]["action"])
    gammas = [open_table(data, name).settings.gamma for name in ("default", "pruned", "trained")]
    assert gammas == [0.8, 0.8, 0.9]


def test_the_jobs_work_on_its_history(old, data):
    expected = as_dict(open_table(data, at=110))
    retrain(data, "default", "again", {})
    assert as_dict(open_table(data, "again")) == as_dict(open_table(data))
    rollback(data, "default", 110)
    prune(data, "default", "good", lambda loss: True)
    assert as_dict(open_table(data)) == as_dict(open_table(data, at=110)) == expected
    assert len(verify(data)) == 6


KILL = """
import os, sqlite3, sys
from pathlib import Path
from stream_q.store import database

connect, left = sqlite3.connect, [int(sys.argv[2])]
def doomed(path, *arguments, **options):
    sql = connect(path, *arguments, **options)
    def step(statement):
        left[0] -= statement.split()[0] in ("ALTER", "CREATE", "REPLACE", "UPDATE", "COMMIT")
        if left[0] <= 0:
            os._exit(9)
    sql.set_trace_callback(step)
    return sql
sqlite3.connect = doomed
with database.writing(Path(sys.argv[1])):
    pass
"""


def test_the_migration_survives_a_full_disk_and_kills_all_through_it(old, data):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [*STREAM_Q, "tag", "late", "--data", data]
    done = subprocess.run(command, preexec_fn=small_files, capture_output=True, env=environment())
    assert b"Cannot write" in done.stderr
    kills = 0
    while subprocess.run([sys.executable, "-c", KILL, data, str(1 + 7 * kills)]).returncode == 9:
        kills += 1
        assert layout(data)[0] == 1
    assert (kills > 8, layout(data)[0], asked(data)) == (True, 3, old)


def test_a_session_goes_on_exactly_from_a_learner_that_was_killed(
    release, broker, serve, spawn, data
):
    rows = stream(60_000)
    serve(broker, env=release.env, cwd=release.folder).stop()
    send(broker.port, [*rows, ["last", 0, 0, "last", 1]])
    crash = [sys.executable, "tests/support/crash.py", 4, 2, "serve", "--data", data]
    doomed = spawn(*crash, "--broker", broker.url, env=release.env, cwd=release.folder)
    assert (doomed.popen.wait(60), layout(data)[0]) == (-9, 1)
    serve(broker)
    wait_for(lambda: open_table(data).best("last")["known"])
    assert as_dict(open_table(data, at=len(rows))) == fold(rows, range(4))
    status = query.status(data)
    assert (status["applied"], status["sessions_lost"], status["duplicates"] > 0) == (
        60_001,
        0,
        True,
    )
    assert [
        each["standing"]
        for each in json.loads(run("sessions", "--json", "--broker", broker.url).stdout)
    ] == ["online"]


def test_labels_that_were_stored_as_numpy_printed_them_stay_reachable(data):
    states = unpack("format1-numpy-labels", data.parent)
    table = open_table(data)
    assert table.actions == [1, "np.int64(1)"]
    assert [table.best(state)["value"] for state in [*states, (0, 1)]] == [1, 2, 3, 4, 1]
    with offline(data) as learner:
        learner.commit(["[0 1]", 1, 7, None, 1])
    assert (open_table(data).states, open_table(data).best("[0 1]")["q"]) == (table.states, [7, 1])
