"""Run by format 1's release: tables with every kind of history."""

import json
import os
import sys
from pathlib import Path

from stream_q.formats.files import open_log
from stream_q.learner import upkeep
from stream_q.learner.passes import Passes
from stream_q.learner.retrain import retrain
from stream_q.learner.train import train

from tests.support.offline import offline
from tests.support.reference import stream

data, rows = Path(sys.argv[1]), stream(200)
bins = {"t": {"low": 0, "high": 9, "count": 3}}
room = {"tables": {"room": {"bins": bins}}, "snapshot_every": 30}
with offline(data, room, actions=4, alpha_decay=0.1) as learner:
    for start in range(0, 60, 4):
        learner.commit(rows[start : start + 4])
    learner.commit(*rows[:50], topic="stream-q/pruned/transitions")
Path("log.json").write_text(json.dumps(rows[60:70]))
for table in ("default", "trained"):
    with open_log(Path("log.json")) as log:
        train(data, table, [log], {"actions": 4}, passes=Passes(4))
upkeep.tag(data, "default", "good", 45)
upkeep.rollback(data, "default", 83)
upkeep.prune(data, "pruned", 21, lambda loss: True)
retrain(data, "default", "low", {"gamma": 0.5})
with offline(data, room) as learner:
    for row in rows[100:120]:
        learner.commit(row)
    learner.commit({"source": "arm", "seq": 0, "transitions": [*rows[:5], "junk"]})
    learner.commit({"s": 1, "a": 0, "r": 1, "s2": 2, "next_actions": [1, 3]})
    for step in range(3):
        seen = {"t": 3 * step, "reward": 1, "step": step + 1}
        reply = learner.ask("observe", seen, table="room")
    print(json.dumps(reply), flush=True)
    if sys.argv[2] == "killed":
        os._exit(0)
    learner.engine.finish()
