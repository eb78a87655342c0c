"""Two learners that hear the same requests."""

import pytest

from stream_q import StreamQError, SyncClient, open_table, query
from tests.support.processes import applied, run, wait_for
from tests.support.wire import Peer

ACT, OBSERVE, ACTION = (f"stream-q/default/{kind}/d" for kind in ("act", "observe", "action"))
GAVE_WAY = "so this one only learns"


@pytest.fixture
def later(tmp_path):
    return tmp_path / "later"


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_later_one_learns_in_silence_and_answers_once_the_other_is_gone(
    broker, serve, data, later, end
):
    first = serve(broker, "--fallback", 1, "--explore", "none")
    second = serve(broker, "--data", later, "--fallback", 2, "--explore", "none")
    second.expect(GAVE_WAY)
    wait_for(lambda: query.status(later)["rival_note"])
    assert GAVE_WAY in run("status", "--data", later, env={"COLUMNS": "300"}).stdout
    assert query.status(data)["rival_note"] is None
    with Peer(broker.port, ACTION) as device:
        replies = [device.ask(OBSERVE, {"state": n, "reward": 1, "step": n}) for n in range(20)]
        assert replies == [{"action": 1, "step": n} for n in range(20)]
        wait_for(lambda: applied(later) == 19)
        assert open_table(later).visits.sum(axis=0).tolist() == [0, 19, 0, 0]
        getattr(first, end)()
        second.expect("answers again")
        assert device.ask(ACT, {"state": "new"}) == {"action": 2}


def test_a_client_gets_the_rows_of_one_learner_and_an_error_if_another_takes_over(
    broker, serve, later
):
    first = serve(broker)
    second = serve(broker, "--data", later, actions=2).expect(GAVE_WAY)
    with SyncClient(broker.url, timeout=30) as client:
        for state in range(50):
            client.record(state, 1, 1.0, state + 1)
            assert len(client.row(state).q) == 4
        wait_for(lambda: applied(later) == 50)
        first.stop()
        second.expect("answers again")
        with pytest.raises(StreamQError, match="has other actions"):
            client.act("unseen")


def test_its_own_restart_and_learners_of_other_tables_are_no_rivals(broker, serve, later):
    own = "--topic", "a/in", "--fallback", 1
    serve(broker, *own).kill()
    learners = (
        serve(broker, *own),
        serve(broker, "--data", later, "--topic", "b/in", "--table", "b", "--fallback", 2),
    )
    with Peer(broker.port, "stream-q/+/action/d") as device:
        assert device.ask(ACT, {"state": 0}) == {"action": 1}
        assert device.ask("stream-q/b/act/d", {"state": 0}) == {"action": 2}
    assert not any(GAVE_WAY in each.log for each in learners)


def test_learners_whose_configs_have_other_tables_each_answer_for_their_own(
    broker, serve, tmp_path
):
    for table, action in (("a", 1), ("b", 2)):
        config = tmp_path / f"{table}.toml"
        config.write_text(f"[tables.{table}]\nactions = 3\nfallback = {action}")
        serve(broker, "--config", config, "--data", tmp_path / table, actions=None)
    with Peer(broker.port, "stream-q/+/action/d") as device:
        replies = [device.ask(f"stream-q/{table}/act/d", {"state": 0}) for table in "baba"]
    assert [each["action"] for each in replies] == [2, 1, 2, 1]
