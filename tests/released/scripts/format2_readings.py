"""Run by format 2's release: readings and senders, up to a kill."""

import json
import os
import sys
from pathlib import Path

from stream_q import open_table
from stream_q.jobs.retrain import retrain
from tests.support.offline import offline

data, fine = Path(sys.argv[1]), {"t": {"low": 0, "high": 9, "count": 9}, "door": {}}
rows = [[[n % 90 / 10, "open"], n % 2, n % 7, [n % 70 / 10, n % 3], 0] for n in range(3000)]
rows[5][3:], rows[6][0] = [None, 1], "t=0..3,door=shut"
with offline(data, actions=2, bins={"t": {"low": 0, "high": 9, "count": 3}, "door": {}}) as learner:
    learner.commit(rows[:2990])
    learner.commit({"source": "arm", "seq": 0, "transitions": rows[2990:]})
    learner.ask("observe", {"t": 4.25, "door": "open", "step": 0})
    retrain(data, "default", "fine", {"bins": fine})
    table = open_table(data, "fine")
    print(json.dumps([rows[2990:], fine, table.states, table.q.tolist()]), flush=True)
    os._exit(0)
