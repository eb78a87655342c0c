import asyncio
import json
import shutil

import numpy as np
import pytest

from stream_q import Client, Learner, StreamQError, open_table, query
from stream_q.brokers.embedded import embedded_broker
from stream_q.client.outbox import Forgotten, Outbox
from stream_q.wire.models import Receipt
from tests.support.faults import CRASH
from tests.support.processes import STREAM_Q, applied, run, run_json
from tests.support.reference import as_dict, fold, stream


@pytest.fixture
async def live(data):
    bins = {"room": {"bins": {"t": {"low": 0, "high": 10, "count": 2}}}}
    async with (
        embedded_broker() as broker,
        Learner(data, broker, actions=4, alpha=1, tables=bins, persistent=False),
    ):
        yield broker


async def test_a_row_shows_our_own_writes_at_once_and_those_of_others_soon(live):
    async with Client(live, max_age=0) as other, Client(live, max_age=60) as client:
        assert (await other.row("s")).q == (0, 0, 0, 0)
        for reward in range(20):
            await client.record("s", 2, reward, None, True)
            assert await client.row("s") == ((0, 0, reward, 0), (0, 0, reward + 1, 0))
        assert (await other.row("s")).q[2] == 19
        assert (await other.act("s"), await other.act("s", actions=[0, 1])) == (2, None)


async def test_readings_in_one_bin_share_a_row(live):
    async with Client(live, table="room", max_age=60) as client:
        await client.record({"t": 1}, 0, 7, {"t": 9}, True)
        assert (await client.row(2.5)).q[0] == 7
        await client.record(4, 0, 8, 9, True)
        assert (await client.row({"t": 0})).q[0] == 8


async def test_a_bad_transition_is_raised_here_or_counted_from_the_receipt(live):
    async with Client(live) as client:
        with pytest.raises(ValueError, match="reward"):
            await client.record(0, 0, float("nan"), 1)
        await client.record(0, "no such action", 1, 1)
    assert (client.confirmed, client.rejected) == (1, 1)


async def test_a_named_source_goes_on_where_it_stopped(live, data):
    for run_number in range(2):
        async with Client(live, source="arm") as client:
            await client.record(0, 0, 1, 1)
            assert await client.resumed_at() == run_number
    assert applied(data) == 2


async def test_recording_waits_when_no_receipts_come():
    async with embedded_broker() as broker:
        with pytest.raises(TimeoutError):  # noqa: PT012
            async with Client(broker) as client:
                with pytest.raises(StreamQError, match="No learner answers"):
                    await client.settings(timeout=0.2)
                for _ in range(50_000):
                    await client.record_row((0, 0, 0.0, 0, False))
                await asyncio.wait_for(client.record(0, 0, 0, 0), 0.3)
        assert client._outbox.recorded == 50_000


def test_messages_stay_small_and_a_forgotten_source_starts_anew():
    outbox = Outbox(None)
    for _ in range(600):
        outbox.add(json.dumps(["x" * 1000, 0, 0, 0, 0]).encode())
    first = outbox.next_message({})
    count = len(json.loads(first)["transitions"])
    assert 100_000 < len(first) < 256 * 1024
    assert outbox.hear(Receipt(next=count))
    with pytest.raises(Forgotten):
        outbox.hear(Receipt(next=0, gap=True))
    outbox.rename()
    fresh = json.loads(outbox.next_message({}))
    assert (fresh["seq"], fresh["source"] == json.loads(first)["source"]) == (0, False)
    outbox.hear(Receipt(next=10))
    assert outbox.confirmed == count + 10


async def test_nothing_is_lost_when_the_broker_overflows_and_dies(start_broker, serve, data):
    broker, rows = start_broker("max_queued_messages 2\n"), stream(30_000)
    serve(broker).stop()
    async with Client(broker.url) as client:
        for number, row in enumerate(rows):
            await client.record(*row)
            if number == 12_000:
                learner = await asyncio.to_thread(serve, broker)
                await client.flush()
                assert "being dropped" in broker.log
            elif number in (18_000, 24_000):
                broker.kill()
                broker.start()
            elif number == 27_000:
                learner.kill()
                learner.start()
    assert (applied(data), as_dict(open_table(data))) == (len(rows), fold(rows, range(4)))


@pytest.mark.long
def test_publish_resumes_without_doubling(broker, serve, spawn, data, tmp_path):
    rows, path = stream(120_000), tmp_path / "log.json"
    path.write_text(json.dumps(rows))
    serve(broker).stop()
    first = spawn(*STREAM_Q, "publish", path, "--broker", broker.url)
    # The learner dies first, so the publisher cannot be done before it is killed in turn.
    assert spawn(*CRASH, "ANSWERED", 3, data, broker.url).popen.wait(60) == -9
    first.kill()
    serve(broker)
    done = run_json("publish", path, "--broker", broker.url)
    assert 0 < done["already_there"] < len(rows)
    assert (applied(data), as_dict(open_table(data))) == (len(rows), fold(rows, range(4)))
    assert run_json("publish", path, "--broker", broker.url)["sent"] == 0


def test_publish_checks_the_file_first_and_can_send_it_again(broker, serve, data):
    serve(broker)
    command, text = ("publish", "-", "--broker", broker.url), "0,1,1,1,0\n0,9,1,1,0\n0,1,x,1,0\n"
    assert "line 2: unknown action 9" in run(*command, input=text, code=1).stderr
    assert applied(data) == 0
    assert run_json(*command, "--skip-bad", input=text)["rejected"] == 2
    assert "line 3" in json.dumps(query.rejects(data))
    run(*command, "--skip-bad", "--again", input=text)
    assert applied(data) == 2


def test_a_named_source_waits_for_the_answer_to_its_own_question():
    outbox = Outbox("arm")
    question = json.loads(outbox.next_message({}))["run"]
    outbox.hear(Receipt(next=2000))
    assert outbox.first is None
    outbox.hear(Receipt(next=30_000, run=question))
    assert outbox.first == 30_000


@pytest.mark.long
def test_publish_sends_again_what_a_restored_learner_has_forgotten(
    broker, serve, spawn, data, tmp_path
):
    rows, path = stream(120_000), tmp_path / "log.json"
    path.write_text(json.dumps(rows))
    serve(broker).stop()
    shutil.copytree(data, tmp_path / "copy")
    publishing = spawn(*STREAM_Q, "publish", path, "--broker", broker.url)
    assert spawn(*CRASH, "ACKNOWLEDGED", 6, data, broker.url).popen.wait(60)
    assert 0 < applied(data) < len(rows)
    shutil.rmtree(data)
    shutil.copytree(tmp_path / "copy", data)
    serve(broker)
    assert publishing.popen.wait(60) == 0
    assert (applied(data), as_dict(open_table(data))) == (len(rows), fold(rows, range(4)))
    assert "sent again" in publishing.log


async def test_of_two_clients_with_one_source_the_earlier_is_told_that_it_lost_it(live, data):
    with pytest.raises(StreamQError, match="taken over"):  # noqa: PT012
        async with Client(live, source="arm") as first, Client(live, source="arm") as second:
            await first.resumed_at()
            await second.record(0, 0, 1, 1)
            await second.flush()
            await first.record(0, 0, 1, 1)
    assert (first.confirmed, second.confirmed, applied(data)) == (0, 1, 1)


async def test_a_cancelled_record_is_not_applied(live, data):
    async with Client(live) as client:
        recording = asyncio.create_task(client.record("cancelled", 0, 1, None, True))
        await asyncio.sleep(0)
        assert recording.cancel()
        await client.record("kept", 0, 1, None, True)
    assert open_table(data).states == ["kept"]


async def test_numpys_scalars_and_arrays_are_taken_as_gymnasium_returns_them(broker, data):
    bins = {"pos.0": {"edges": [0]}, "door": {}}
    reading = {"pos": np.float32([0.5, 1]), "door": np.bool_(True)}
    async with Learner(data, broker.url, actions=2, alpha=1, tables={"b": {"bins": bins}}):
        for table, state in (("default", np.array([1, 2])), ("b", reading)):
            async with Client(broker.url, table=table) as client:
                ends = {"done": np.bool_(True), "truncated": np.array(False)}
                await client.record(state, np.int64(1), np.float32(2), state, **ends)
                assert (await client.row(state)).q == (0, 2)
                assert await client.act(state, np.arange(2)) == 1
                assert await client.choose(state, np.array([0])) == 0
