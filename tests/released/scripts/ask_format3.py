"""What a folder and its exports answer, asked alike of format 3's release and of this code."""

import json
import sys
from pathlib import Path

from stream_q import load_policy, open_table, query

READINGS = [{"x": x} for x in (-0.8, -0.4, 0.3, 0.7)]
STATES = {"default": range(20), "planned": range(20), "binned": READINGS, "modelled": READINGS}


def stored(data, name):
    status = query.status(data, name)
    landmarks = query.snapshots(data, name)
    return {
        "counts": [status[key] for key in ("applied", "episodes", "rejected")],
        "tags": [[tag["name"], tag["applied"]] for tag in landmarks["tags"]],
        "pins": landmarks["pins"],
        "rejects": query.rejects(data, name),
    }


def values(data, name, at):
    table = open_table(data, name, at)
    return [table.states, table.q.round(9).tolist(), table.visits.tolist()]


def exported(path):
    policy = load_policy(path)
    return [policy.act(state) for state in STATES[path.stem]]


def answers(folder):
    data = folder / "data"
    tables = ("default", "planned", "binned")
    model = open_table(data, "modelled")
    everything = {
        "stored": {name: stored(data, name) for name in query.table_names(data)},
        "values": {name: [values(data, name, at) for at in (1, 75, None)] for name in tables},
        "model": [model.best(reading)["action"] for reading in READINGS],
        "controller": query.timeline(data, "living")["did"][:-1],
        "exports": {path.name: exported(path) for path in folder.glob("policies/*")},
    }
    return json.dumps(everything)


if __name__ == "__main__":
    print(answers(Path(sys.argv[1])))
