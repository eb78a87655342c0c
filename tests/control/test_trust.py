"""Trials, handing over, and weeks in the simulated house."""

import random
from itertools import pairwise

import pytest

from stream_q import query
from stream_q.control.choice import Chooser, Pick, StateValues
from stream_q.control.turns import TrialBlock, compare
from stream_q.core.settings import Settings
from stream_q.simulator.house import CLOCK, PRICE, SENSOR, House, under_thermostat
from tests.support.plant import living, plant


@pytest.fixture
def stubborn(data, monkeypatch):
    """Run a policy that is always on, beside a baseline that is always off."""
    monkeypatch.setattr(Chooser, "pick", lambda *_, **__: Pick(1))

    def run(mode, gain, steps):
        reward, rng = f"{gain} * (last_action == 'ON') + price", random.Random(0)
        with plant(
            data, living(mode=mode, block="2h", baseline="'OFF'", confirm=None, reward=reward)
        ) as running:
            for step in range(steps):
                running.say(
                    (SENSOR, {"temperature": 21}), (PRICE, rng.gauss(0, 0.2)), (CLOCK, 600 * step)
                )
        return running

    return run


@pytest.mark.parametrize(
    ("gain", "verdict"), [(1, "better"), (-1, "worse"), (0, "not enough evidence")]
)
def test_a_trial_measures_the_difference(stubborn, data, gain, verdict):
    running = stubborn("trial", gain, 12 * 12 + 1)
    assert [d.by for d in running.decisions[5:48:12]] == [
        "policy",
        "baseline",
        "baseline",
        "policy",
    ]
    found = query.evaluate(data, "living")
    assert (found["verdict"], found["trial"]["pairs"]) == (verdict, 6)
    assert found["trial"]["low"] < 144 * gain < found["trial"]["high"]


@pytest.mark.parametrize("gain", [-1, 0, 1])
def test_auto_hands_over_only_when_it_does_clearly_worse_and_says_so(stubborn, data, gain):
    running = stubborn("auto", gain, 100)
    assert running.decisions[-1].by == ("baseline" if gain < 0 else "policy")
    assert any("clearly worse" in text for text in running.notices) == (gain < 0)
    assert bool(query.status(data, "living")["control"]["problems"]) == (gain < 0)


@pytest.mark.long
def test_three_weeks_are_cheaper_than_the_old_thermostat_and_a_new_season_is_safe(data):
    with plant(data, living()) as running:
        house = running.run(House(), 21)
        assert house.cost < 0.95 * under_thermostat(House(), 21).cost
        house.outside, drifts = 15, []
        for _ in range(5):
            running.run(house, 1)
            drifts.append(query.status(data, "living")["drift"])
    assert (house.share_in_band > 0.99, any(drifts)) == (True, True)


def test_what_a_block_inherits_from_the_other_side_is_not_counted():
    turns = ["policy", "baseline", "baseline", "policy"] * 3
    inherited = [0, *((a != b) * (1 if b == "policy" else -1) for a, b in pairwise(turns))]
    blocks = [TrialBlock(n, turns[n], True, 1, [inherited[n]]) for n in range(12)]
    assert compare(blocks, 1).lead == 0


@pytest.mark.parametrize(("error", "chosen"), [(0.1, 1), (1.0, 0)])
def test_it_leaves_the_baseline_only_for_a_gain_beyond_its_doubt(error, chosen):
    values = StateValues([0.0, 0.5], [50, 50], 1.0, errors=[error, error])
    pick = Chooser(Settings()).pick(values, 0, may_explore=False, has_choice=True)
    assert pick == Pick(chosen)
