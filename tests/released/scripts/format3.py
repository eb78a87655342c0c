"""Run by format 3's release: a table of each method, and a controller that plans."""

import os
import sys
from pathlib import Path

from stream_q.simulator.house import House
from tests.support.offline import offline
from tests.support.plant import planning, plant
from tests.support.reference import stream

data = Path(sys.argv[1])
with plant(data, planning()) as running:
    running.run(House(0), 1.3)

bins = {"x": {"low": -1, "high": 1, "count": 4}}
tables = {
    "planned": {"method": "plan", "actions": 4},
    "binned": {"bins": bins, "actions": 2},
    "modelled": {"method": "model", "bins": bins, "actions": 2},
    "default": {"actions": 4},
}
rows = stream(200)
places = [(number * 37 % 200) / 100 - 1 for number in range(300)]
readings = [
    [{"x": x}, number % 2, x, {"x": (-x if number % 2 else x) / 2}, False]
    for number, x in enumerate(places)
]
with offline(data, {"tables": tables, "snapshot_every": 50}) as learner:
    for start in range(0, 180, 20):
        learner.commit(rows[start : start + 20])
        learner.commit(rows[start : start + 20], topic="stream-q/planned/transitions")
    learner.commit({"source": "arm", "seq": 0, "transitions": [*rows[180:], "junk"]})
    learner.commit(readings, topic="stream-q/binned/transitions")
    learner.commit(readings, topic="stream-q/modelled/transitions")
    print("null", flush=True)
    os._exit(0)
