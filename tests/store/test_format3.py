"""A folder and exported policies that the release with format 3 wrote itself."""

import json

import pytest

from stream_q import query
from stream_q.query.verify import verify
from stream_q.simulator.house import DAY, START, House
from stream_q.store.database import FILE
from tests.released import unpack
from tests.released.scripts.ask_format3 import answers
from tests.support.offline import offline
from tests.support.plant import planning, plant
from tests.support.processes import applied, run
from tests.support.reference import stream


@pytest.fixture
def said(data):
    return unpack("format3", data.parent)


def test_it_answers_as_it_did_before_and_after_a_learner_has_opened_it(said, data):
    before = (data / FILE).read_bytes()
    assert json.loads(answers(data.parent)) == said["answers"]
    assert len(verify(data)) == 5
    assert (data / FILE).read_bytes() == before
    with offline(data):
        pass
    assert json.loads(answers(data.parent)) == said["answers"]


def test_every_transition_is_there(said, data):
    for table, lines in said["transitions"].items():
        assert run("export", "--transitions", "--table", table, "--data", data).stdout == lines


def test_a_sender_goes_on_where_it_was(said, data):
    with offline(data) as learner:
        learner.commit({"source": "arm", "seq": 0, "transitions": [*stream(200)[180:], "junk"]})
        learner.commit({"source": "arm", "seq": 21, "transitions": stream(2)})
    assert applied(data) == 202
    assert query.status(data)["duplicates"] == 21


def test_its_controller_plans_at_once_from_the_stored_steps(said, data):
    house = House(0, time=START + round(1.5 * DAY))
    with plant(data, planning(), house.time) as running:
        running.run(house, 0.1)
    assert running.decisions[-1].plan
    assert applied(data, "living") > said["answers"]["stored"]["living"]["counts"][0]
