"""Whatever is done to a table, each moment that it keeps equals an independent fold."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_q import open_table, query
from stream_q.files.logs_in import open_log
from stream_q.jobs.passes import Repeats
from stream_q.jobs.prune import prune
from stream_q.jobs.retrain import retrain
from stream_q.jobs.rollback import rollback
from stream_q.jobs.train import train
from stream_q.query.verify import verify
from tests.support.offline import offline
from tests.support.reference import as_dict, fold, stream

STEPS = st.lists(
    st.tuples(
        st.sampled_from(["stream", "singly", "passes", "alpha", "rollback", "prune"]),
        st.integers(0, 999),
    ),
    min_size=2,
    max_size=9,
)


@pytest.mark.long
@settings(max_examples=50)
@given(steps=STEPS)
def test_every_kept_moment_equals_an_independent_fold(tmp_path_factory, steps):
    data = tmp_path_factory.mktemp("data")
    after, now, alpha, first = [{}], {}, 0.1, 0  # after[n]: the table just after transition n
    with offline(data, actions=4):
        pass
    for step, number in steps:
        rows = stream(1 + number % 40, number, states=9 + number % 30)
        moment = first + number % (len(after) - first)
        if step == "stream":
            with offline(data, {"snapshot_every": 7}) as learner:
                for start in range(0, len(rows), 4):
                    learner.commit(rows[start : start + 4])
        elif step == "singly":
            with offline(data) as learner:
                for row in rows:
                    learner.commit(row)
                    learner.finish()
        elif step == "passes":
            (data / "log").write_text(json.dumps(rows))
            with open_log(data / "log") as log:
                train(data, "default", [log], {}, passes=Repeats(3), again=True)
        elif step == "alpha":
            with offline(data, alpha=(alpha := (number + 1) / 1000)):
                pass
        elif step == "rollback":
            rollback(data, "default", moment)
            now = after[moment]
        else:
            first = prune(data, "default", moment, lambda loss: True)["kept_from"]
            assert first <= moment
        for row in rows * {"stream": 1, "singly": 1, "passes": 3}.get(step, 0):
            after.append(now := fold([row], range(4), alpha, q=now))
    assert as_dict(open_table(data)) == now
    assert query.status(data)["states"] == len(now)
    for count in range(first, len(after), 3):
        assert as_dict(open_table(data, at=count)) == after[count]
    if 0 in now:
        assert query.history(data, "default", 0)["values"][-1]["q"] == list(now[0].values())
    retrain(data, "default", "again", {})
    assert as_dict(open_table(data, "again")) == now
    assert len(verify(data)) == 2
