"""Copies of a data folder, and folders that are thrown away."""

import shutil
import time

import pytest

from stream_q import open_table, query
from tests.support.processes import applied, run, run_json, wait_for
from tests.support.reference import stream
from tests.support.wire import send


def test_a_backup_has_its_own_session_until_it_is_restored(broker, serve, data, tmp_path):
    copy = tmp_path / "copy"
    serve(broker).stop()
    run("backup", copy, "--data", data)
    send(broker.port, stream(5))
    served = serve(broker, "--data", copy)
    send(broker.port, stream(1))
    wait_for(lambda: applied(copy))
    served.stop()
    assert (applied(copy), query.status(copy)["sessions_lost"]) == (1, 0)
    assert "move that folder" in run("restore", copy, "--data", data, code=1).stderr
    shutil.rmtree(data)
    run("restore", copy, "--data", data)
    serve(broker)
    wait_for(lambda: applied(data) == 1 + 6)


def test_a_plain_copy_cannot_run_beside_the_original_and_leaves_a_trace(
    broker, serve, data, tmp_path
):
    copy = tmp_path / "copy"
    serve(broker).stop()
    shutil.copytree(data, copy)
    served = serve(broker, "--data", copy)
    start = ("serve", "--data", data, "--broker", broker.url)
    assert "--client-id" in run(*start, code=1, timeout=30).stderr
    assert "Trying again" not in served.log
    served.stop()
    original = serve(broker)
    assert str(copy) in original.log
    original.kill()
    serve(broker)
    assert query.status(data)["sessions_shared"] == 1


def test_a_client_id_is_remembered(broker, serve, data):
    serve(broker, "--client-id", "hall").stop()
    send(broker.port, stream(5))
    serve(broker)
    wait_for(lambda: applied(data) == 5, timeout=10)


def test_the_session_of_a_discarded_folder_is_found_and_ended(broker, serve, data, tmp_path):
    def standings():
        return sorted(each["standing"] for each in run_json("sessions", "--broker", broker.url))

    for name in ("gone", "kept"):
        serve(broker, "--data", tmp_path / name, "--client-id", name).stop()
    shutil.rmtree(tmp_path / "gone")
    assert "for 1 other session" in serve(broker).log
    assert "stream-q sessions" in run("doctor", "--broker", broker.url).stdout
    assert standings() == ["folder gone", "online", "stopped"]
    send(broker.port, stream(5))
    assert "--yes" in run("sessions", "--end", "--broker", broker.url, code=2).stderr
    run("sessions", "--end", "--yes", "--broker", broker.url)
    assert standings() == ["online", "stopped"]
    for name in ("gone", "kept"):
        serve(broker, "--data", tmp_path / name, "--client-id", name)
    send(broker.port, stream(1))
    wait_for(lambda: (applied(tmp_path / "gone"), applied(tmp_path / "kept")) == (1, 6))
    name = run_json("sessions", "--broker", broker.url)[0]["name"]
    assert "Stop it" in run("sessions", "--end", name, "-y", "--broker", broker.url, code=1).stderr


@pytest.mark.parametrize("queued", [0, 300])
def test_a_broker_that_returns_from_an_older_save_doubles_nothing_and_is_named(
    start_broker, serve, data, tmp_path, queued
):
    broker = start_broker(f"persistence true\npersistence_location {tmp_path}/\n")
    same = [0, 0, 1, 0, 0]
    serve(broker).stop()
    send(broker.port, [same] * queued)
    broker.stop()  # which saves
    broker.start()
    learner = serve(broker)
    send(broker.port, [same] * 50)
    wait_for(lambda: applied(data) == queued + 50)
    assert (learner.stop(), query.status(data)["broker_went_back"]) == (0, 0)
    broker.kill()
    broker.start()
    serve(broker).expect("gone back in time")
    time.sleep(0.5)  # what is published after a pause is new, though it is alike
    send(broker.port, [*[same] * 20, ["last", 0, 0, 0, 1]])
    wait_for(lambda: open_table(data).best("last")["known"])
    assert (applied(data), query.status(data)["broker_went_back"]) == (queued + 71, 1)
