"""Folders that the release with format 2 wrote itself."""

import tomllib

import pytest

from stream_q import open_table, query
from stream_q.jobs.backup import restore
from stream_q.jobs.retrain import retrain
from stream_q.query.verify import verify
from stream_q.simulator.house import CLOCK, DAY, START, House
from stream_q.store.database import FILE
from tests.released import unpack
from tests.support.offline import offline
from tests.support.plant import living, plant, temp
from tests.support.processes import applied
from tests.support.reference import as_dict, fold


def as_released():
    table = living(hold="15m")
    table["inputs"]["temp"]["valid"] = [0, 45]
    return table


def stored(data):
    table, did = open_table(data, "living"), query.timeline(data, "living")["did"][:-1]
    return [table.states, table.visits.tolist(), list(map(list, did))]


@pytest.mark.parametrize("mode", ["off", "trial"])
def test_it_opens_whole_relearns_nothing_and_keeps_its_mode(data, mode):
    written = unpack(f"format2-{mode}", data.parent)
    assert (stored(data), verify(data)[0]["transitions"]) == (written, 143)
    with plant(data, as_released()) as running:
        assert (stored(data), query.table_names(data)) == (written, ["living"])
        running.run(House(time=START + DAY), 0.1, by_thermostat=mode == "off")
    assert (running.decisions[-1].mode, bool(running.commands)) == (mode, mode == "trial")
    assert verify(data)[0]["transitions"] == applied(data, "living") > 143


def test_its_readings_become_numbers_and_its_senders_go_on(data):
    last, fine, *learned = unpack("format2-readings", data.parent)
    before = (data / FILE).read_bytes()
    assert (verify(data)[0]["transitions"], (data / FILE).read_bytes()) == (3000, before)
    retrain(data, "default", "again", {"bins": fine})
    table = open_table(data, "again")
    assert [table.states, table.q.tolist()] == learned
    with offline(data) as learner:
        learner.commit({"source": "arm", "seq": 0, "transitions": last})
        learner.ask("observe", {"t": 8, "door": "shut", "reward": 1, "step": 1})
    assert (applied(data), query.status(data)["duplicates"]) == (3001, 10)


def test_messages_that_it_had_stored_to_learn_later_are_learned(data):
    rows, returns = unpack("format2-unlearned", data.parent)
    with offline(data):
        pass
    for number in (0, 1, 299):
        own = [[tuple(s), a, r, tuple(n), d] for s, a, r, n, d in rows[number::300]]
        assert as_dict(open_table(data, f"t{number}")) == fold(own, range(4))
    assert query.curves(data, "t1").reward.tolist() == returns != []
    assert sum(each["transitions"] for each in verify(data)) == 9000


def test_its_backup_is_restored_in_shadow(tmp_path):
    unpack("format2-backup", tmp_path)
    restore(tmp_path / "backup", tmp_path / "restored")
    with plant(tmp_path / "restored", as_released()) as running:
        assert running.say(temp(15), (CLOCK, START + DAY)) == []
        assert running.decisions[-1].mode == "shadow"


def test_the_config_in_its_guide_runs_unedited(data):
    table = tomllib.loads(unpack("format2-config", data.parent))["tables"]["living"]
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
