import subprocess
import sys

import numpy as np
import pytest

from stream_q import StreamQError, SyncClient, query


async def test_it_works_where_a_loop_is_running(broker, serve, data):
    serve(broker, actions="left,right")
    with SyncClient(broker.url) as client:
        client.record(np.int64(0), "right", 10, 1, done=True)
        assert (client.act(0), client.act(0, ["left"]), client.row(0).q) == (
            "right",
            "left",
            (0, 1),
        )
        assert client.choose(5) in client.settings().actions
        client.record(1, "left", 0, 0)
    assert client.confirmed == query.status(data)["applied"] == 2
    with pytest.raises(StreamQError, match="closed"):
        client.act(0)


def test_a_call_gives_up_after_its_timeout(broker):
    client = SyncClient(broker.url)
    client.record(0, 0, 0, 0)
    client.timeout = 0.3
    with pytest.raises(StreamQError, match="No answer came"):
        client.close()


def test_a_program_that_does_not_close_it_loses_nothing(broker, serve, data):
    serve(broker)
    code = f"import stream_q\nclient = stream_q.SyncClient({broker.url!r})\n"
    code += "for _ in range(500): client.record(0, 0, 1, 0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert query.status(data)["applied"] == 500
