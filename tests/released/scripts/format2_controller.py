"""Run by format 2's release: a controller's day, ending in some mode."""

import json
import sys
from pathlib import Path

from stream_q import open_table, query
from stream_q.simulator.house import House
from tests.support.plant import living, plant

data = Path(sys.argv[1])
with plant(data, living(hold="15m")) as running:
    running.run(House(), 1)
    running.set_mode(sys.argv[2])
table = open_table(data, "living")
print(json.dumps([table.states, table.visits.tolist(), query.timeline(data, "living")["did"][:-1]]))
