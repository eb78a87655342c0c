"""What a folder answers, asked alike of format 1's release and of this code."""

import json
import sys

from stream_q import open_table, query


def everything(data, name):
    status = query.status(data, name)
    moments = [*range(status["first_kept"], status["applied"] + 1), None]
    tags = [tag["name"] for tag in query.snapshots(data, name)["tags"]]
    tables = [open_table(data, name, at) for at in (*moments, *tags)]
    landmarks = query.snapshots(data, name)
    assert {event.pop("method", "q-learning") for event in landmarks["events"]} == {"q-learning"}
    assert not landmarks.pop("pins", None)
    for snapshot in landmarks["snapshots"]:
        del snapshot["bytes"]  # which now include the count of further passes
    history = query.history(data, name, tables[-1].states[0])
    history["values"] = [(point["applied"], point["q"]) for point in history["values"]]
    figures = "applied episodes states rejected avg_reward policy_change coverage last_transition"
    return {
        "tables": [(t.applied, t.states, t.q.tolist(), t.policy.tolist()) for t in tables],
        "times": [query.moment(data, name, at).time for at in moments],
        "status": [status[key] for key in figures.split()],
        "td_error": round(status["td_error"] or 0, 9),
        "landmarks": landmarks,
        "history": history,
        "curves": query.curves(data, name).reward.tolist(),
        "rejects": query.rejects(data, name),
    }


def answers(data):
    return json.dumps({name: everything(data, name) for name in query.table_names(data)})


if __name__ == "__main__":
    print(answers(sys.argv[1]))
