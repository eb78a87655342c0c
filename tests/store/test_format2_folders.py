"""Folders that the release with format 2 wrote itself."""

import subprocess
import tomllib

import pytest

from stream_q import open_table, query
from stream_q.jobs.backup import restore
from stream_q.jobs.retrain import retrain
from stream_q.query.verify import verify
from stream_q.simulator.house import CLOCK, DAY, START, House
from stream_q.store.database import FILE
from tests.support.offline import offline
from tests.support.plant import living, plant, temp
from tests.support.processes import applied
from tests.support.reference import as_dict, fold
from tests.support.release import FORMAT_2, Release

WRITE = """
import json, sys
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
"""


@pytest.fixture
def release(tmp_path):
    pytest.importorskip("simpleeval", reason="that release needs simpleeval")
    try:
        return Release(tmp_path / "release", FORMAT_2)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this copy has no git history")


def as_released():
    table = living(hold="15m")
    table["inputs"]["temp"]["valid"] = [0, 45]
    return table


def stored(data):
    table, did = open_table(data, "living"), query.timeline(data, "living")["did"][:-1]
    return [table.states, table.visits.tolist(), list(map(list, did))]


@pytest.mark.parametrize("mode", ["off", "trial"])
def test_it_opens_whole_relearns_nothing_and_keeps_its_mode(release, data, mode):
    written = release.python(WRITE, data, mode)
    assert (stored(data), verify(data)[0]["transitions"]) == (written, 143)
    with plant(data, as_released()) as running:
        assert (stored(data), query.table_names(data)) == (written, ["living"])
        running.run(House(time=START + DAY), 0.1, by_thermostat=mode == "off")
    assert (running.decisions[-1].mode, bool(running.commands)) == (mode, mode == "trial")
    assert verify(data)[0]["transitions"] == applied(data, "living") > 143


READINGS = """
import json, os, sys
from pathlib import Path
from stream_q.jobs.retrain import retrain
from stream_q import open_table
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
"""


def test_its_readings_become_numbers_and_its_senders_go_on(release, data):
    last, fine, *learned = release.python(READINGS, data)
    before = (data / FILE).read_bytes()
    assert (verify(data)[0]["transitions"], (data / FILE).read_bytes()) == (3000, before)
    retrain(data, "default", "again", {"bins": fine})
    table = open_table(data, "again")
    assert [table.states, table.q.tolist()] == learned
    with offline(data) as learner:
        learner.commit({"source": "arm", "seq": 0, "transitions": last})
        learner.ask("observe", {"t": 8, "door": "shut", "reward": 1, "step": 1})
    assert (applied(data), query.status(data)["duplicates"]) == (3001, 10)


UNLEARNED = """
import json, os, sys
from pathlib import Path
from stream_q import query
from stream_q.store import database
from tests.support.offline import offline
from tests.support.reference import stream

data = Path(sys.argv[1])
rows = [[[s, "x"], a, r, [n, "x"], d] for s, a, r, n, d in stream(9000)]
with offline(data, actions=4) as learner:
    for start in range(0, len(rows), 300):
        learner.commit(*rows[start : start + 300], topic=lambda i: f"stream-q/t{i}/transitions")
        if start == 3000:
            learner.ask("read", {"states": [0]}, table="t1")
    with database.reading(data) as db:
        assert db.table("t1").has_deferred
    print(json.dumps([rows, query.curves(data, "t1").reward.tolist()]), flush=True)
    os._exit(0)
"""


def test_messages_that_it_had_stored_to_learn_later_are_learned(release, data):
    rows, returns = release.python(UNLEARNED, data)
    with offline(data):
        pass
    for number in (0, 1, 299):
        own = [[tuple(s), a, r, tuple(n), d] for s, a, r, n, d in rows[number::300]]
        assert as_dict(open_table(data, f"t{number}")) == fold(own, range(4))
    assert query.curves(data, "t1").reward.tolist() == returns != []
    assert sum(each["transitions"] for each in verify(data)) == 9000


def test_its_backup_is_restored_in_shadow(release, data, tmp_path):
    release.python(WRITE, data, "auto")
    release.run("backup", tmp_path / "backup", "--data", data)
    restore(tmp_path / "backup", tmp_path / "restored")
    with plant(tmp_path / "restored", as_released()) as running:
        assert running.say(temp(15), (CLOCK, START + DAY)) == []
        assert running.decisions[-1].mode == "shadow"


def test_the_config_in_its_guide_runs_unedited(release, data):
    guide = (release.folder / "docs/equipment.md").read_text()
    table = tomllib.loads(guide.split("```toml")[1].split("```")[0])["tables"]["living"]
    with plant(data, table, START + 2) as running:
        house, costs = House(), []
        running.set_mode("auto")
        for _ in range(48):
            costs.append(house.cost)
            commands = running.say(*house.messages())
            running.say(*map(house.switch, commands))
            house.advance(300)
            running.now += 300
    assert (applied(data, "living"), house.share_in_band) == (23, 1)
    # The last step ends just before the meter's message of tick 46.
    assert query.rewards(data, "living").reward.sum() == pytest.approx(-costs[45], abs=0.002)
