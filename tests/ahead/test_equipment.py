"""Controllers that plan ahead, on equipment that is unlike the example house."""

import numpy as np
import pytest

from benchmarks.plants import DAY, TICK, Battery, LightRoom, SlowFloor, Tank, run_by
from stream_q import query
from tests.support.plant import plant


def controlled(data, equipment, days, table=None):
    names = list(map(str, equipment.actions))
    with plant(data, table or equipment.config(), equipment.time) as running:
        for _ in range(days * DAY // TICK):
            for command in running.say(*equipment.messages()):
                equipment.action = names.index(command)
            equipment.advance()
    return running


def test_a_layered_tank_is_filled_in_the_cheap_hours_and_stays_hot(data):
    controlled(data, tank := Tank(1), 8)
    usual, by_hand = (run_by(Tank(1), rule, 8) for rule in ("by_baseline", "by_hand"))
    per_kwh = [each.cost / (each.meters[0] - 100) for each in (usual, tank, by_hand)]
    assert per_kwh[0] - per_kwh[1] > 0.75 * (per_kwh[0] - per_kwh[2]) > 0
    assert tank.share_in_band == 1


@pytest.mark.parametrize(("spread", "least"), [(0, -0.01), (8, 0.05)])
def test_a_battery_trades_where_the_prices_are_far_apart_and_else_does_no_harm(data, spread, least):
    def made():
        return Battery(0, first_day=10, spread=spread)

    controlled(data, battery := made(), 7)
    usual = run_by(made(), "by_baseline", 7).cost
    assert usual - battery.cost > least * usual
    savings = query.status(data, "living")["control"]["savings"]
    assert savings["high"] - savings["low"] < 0.5 * usual


def test_a_heater_with_three_levels_is_planned(data):
    class Stepped(LightRoom):
        def physics(self, state, action, time):
            return super().physics(state, np.choose(action, (0, 1, 0.5)), time)

    room = Stepped(2)
    room.actions = ("OFF", "ON", "LOW")
    running = controlled(data, room, 5)
    assert "LOW" in {each.action for each in running.decisions if each.by == "exploring"}
    assert room.cost < 0.93 * run_by(Stepped(2), "by_baseline", 5).cost


def test_a_second_affected_reading_is_predicted_and_kept_within_its_limit(data):
    class WithProbe(SlowFloor):
        hottest = 0

        @property
        def sensors(self):
            self.hottest = max(self.hottest, self.state[3, 0])
            return super().sensors | {"floor": round(self.state[3, 0], 1)}

    table = (floor := WithProbe(2)).config()
    table["inputs"]["floor"] = {"topic": "plant/sensors", "field": "floor", "stale": "1h"}
    table["control"]["affects"].append("floor")
    table["control"]["rules"].insert(0, {"when": "floor >= 27", "do": "OFF"})
    running = controlled(data, floor, 5, table)
    plan = next(each.plan for each in reversed(running.decisions) if each.by == "policy")
    assert 21 < max(entry["readings"]["floor"] for entry in plan) < 27.5
    assert floor.hottest < 27.5
    assert floor.cost < 0.95 * run_by(SlowFloor(2), "by_baseline", 5).cost


def trial_and_true_saving(kind, seed, folder):
    table = kind().config()
    table["control"]["mode"] = "trial"
    controlled(folder / "trial", kind(seed), 11, table)
    alone = kind(seed)
    controlled(folder / "alone", alone, 11)
    saving_per_day = (run_by(kind(seed), "by_baseline", 11).cost - alone.cost) / 10
    return query.evaluate(folder / "trial", "living"), saving_per_day


@pytest.mark.long
def test_a_trial_gives_no_verdict_while_its_model_fails_the_check(tmp_path):
    evaluation, truth = trial_and_true_saving(LightRoom, 1, tmp_path)
    assert evaluation["verdict"] == "not enough evidence"
    assert "worse than expecting no change for x" in evaluation["because"]
    assert evaluation["trial"]["low"] < truth < evaluation["trial"]["high"]


@pytest.mark.long
@pytest.mark.parametrize(("kind", "seed"), [(SlowFloor, 1), (LightRoom, 2)])
def test_a_trial_is_not_misled_by_what_one_block_leaves_to_the_next(kind, seed, tmp_path):
    evaluation, truth = trial_and_true_saving(kind, seed, tmp_path)
    trial = evaluation["trial"]
    assert 0 < trial["low"] < truth < trial["high"]


def test_a_model_that_is_worse_than_no_change_claims_nothing_and_does_not_run(data):
    class WithGridPower(Battery):
        """Grid power follows the house's load at once, so no model of a state can carry it."""

        reward, power = "-max(mean(grid), 0) * mean(price) / 6", 0.0

        def advance(self):
            before = self.meters.copy()
            super().advance()
            self.power = 12 * float((self.meters - before) @ [1, -1])

        @property
        def sensors(self):
            return super().sensors | {"grid": round(self.power, 3)}

    table = (battery := WithGridPower(0, first_day=10, spread=4)).config()
    table["inputs"] = {name: table["inputs"][name] for name in ("x", "price")}
    table["inputs"]["grid"] = {"topic": "plant/sensors", "field": "grid"}
    table["control"]["affects"].append("grid")
    running = controlled(data, battery, 4, table)
    control, judged = query.status(data, "living")["control"], query.evaluate(data, "living")
    assert control["savings"] is None
    assert "worse than expecting no change" in control["why_no_savings"]
    assert "so the baseline runs" in control["problems"][0]
    assert {each.by for each in running.decisions[-200:]} == {"baseline", "exploring"}
    assert (judged["verdict"], judged["ahead"]) == ("not enough evidence", None)
    assert "worse than expecting no change" in judged["because"]
