"""Run by format 2's release: messages stored to learn later, up to a kill."""

import json
import os
import sys
from pathlib import Path

from stream_q import query
from stream_q.store import database
from tests.support.offline import offline
from tests.support.reference import stream

data = Path(sys.argv[1])
rows = [[[s, "x"], a, r, [n, "x"], d] for s, a, r, n, d in stream(9000)]
with offline(data, actions=4) as learner:
    for start in range(0, len(rows), 300):
        learner.commit(*rows[start : start + 300], topic=lambda i: f"stream-q/t{i}/transitions")
        if start == 3000:
            learner.ask("read", {"states": [0]}, table="t1")
    with database.reading(data) as db:
        assert db.table("t1").has_deferred
    print(json.dumps([rows, query.curves(data, "t1").reward.tolist()]), flush=True)
    os._exit(0)
