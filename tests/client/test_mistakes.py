"""What a Gymnasium user may pass by mistake, and would otherwise be learned without a word."""

import numpy as np
import pytest

from stream_q import StreamQError, SyncClient, query
from tests.support.processes import wait_for
from tests.support.wire import send

MASKS = ([0, 0, 0, 1], np.array([0, 1], np.int8), np.array([False, True]))


def test_masks_arrays_of_states_and_masked_values_are_refused(broker, serve, data):
    serve(broker)
    with SyncClient(broker.url, timeout=30) as client:
        client.record(0, 1, 1.0, 1, next_actions=np.flatnonzero([0, 1, 1, 0]))
        for mask in MASKS:
            with pytest.raises(StreamQError, match="flatnonzero"):
                client.record(0, 1, 1.0, 1, next_actions=mask)
        for ask in (client.act, client.choose):
            for mask in MASKS:
                with pytest.raises(StreamQError, match="flatnonzero"):
                    ask(0, mask)
            with pytest.raises(StreamQError, match="one state at a time"):
                ask(np.arange(32))
        for state, reward in ((np.ma.masked, 1.0), ([1, np.ma.masked], 1.0), (0, np.ma.masked)):
            with pytest.raises(StreamQError, match="Cannot record"):
                client.record(state, 1, reward, 1)
    row = {"state": 0, "action": 1, "reward": 0, "next_state": 1, "next_actions": MASKS[0]}
    send(broker.port, [[row] * 100])
    wait_for(lambda: query.status(data)["rejected"] >= 100)
    assert query.status(data)["applied"] == 1
