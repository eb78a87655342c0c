"""Finding states by a reading."""

import pytest

from stream_q import open_table
from tests.support.offline import offline


def test_a_number_finds_the_states_of_its_bin(data):
    bins = {"t": {"low": 18, "high": 22, "count": 4}, "door": {}}
    with offline(data, actions=2, bins=bins) as learner:
        learner.commit([[19.2, "open"], 1, 1, [20.5, "shut"], 0])
    found = open_table(data).show(search="19.5")
    assert found["bin"] == "t=19..20"
    assert [row["state"] for row in found["rows"]] == ["t=19..20,door=open"]


@pytest.mark.parametrize(
    ("search", "wanted"),
    [
        ("14", ["15..16,door=open"]),
        ("temp=19.5,door=open", ["19..20,door=open"]),
        ("19.5, Shut", ["19..20,door=shut"]),
        ('{"door": "open", "temp": 19.5}', ["19..20,door=open"]),
        ("door = open; Temp=99", []),
        ("door=open", ["15..16,door=open", "19..20,door=open"]),
        ("temp=19..20", ["19..20,door=open", "19..20,door=shut"]),
        ("shu", ["19..20,door=shut"]),
    ],
)
def test_a_search_is_read_as_a_state_is(search, wanted, data):
    bins = {"temp": {"low": 15, "high": 25, "count": 10}, "door": {}}
    with offline(data, actions=2, bins=bins) as learner:
        learner.commit([[[12, "open"], 1, 1, [19.2, "open"], 0], [[19, "shut"], 1, 1, None, 1]])
    rows = open_table(data).show(search=search)["rows"]
    assert [row["state"].removeprefix("temp=") for row in rows] == wanted
