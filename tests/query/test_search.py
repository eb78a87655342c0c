"""Finding states by a reading."""

from stream_q import open_table
from tests.support.offline import offline


def test_a_number_finds_the_states_of_its_bin(data):
    bins = {"t": {"low": 18, "high": 22, "count": 4}, "door": {}}
    with offline(data, actions=2, bins=bins) as learner:
        learner.commit([[19.2, "open"], 1, 1, [20.5, "shut"], 0])
    found = open_table(data).show(search="19.5")
    assert found["bin"] == "t=19..20"
    assert [row["state"] for row in found["rows"]] == ["t=19..20,door=open"]
