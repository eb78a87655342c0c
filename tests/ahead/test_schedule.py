"""Backward induction against brute force, on a plant that moves from node to node."""

from itertools import groupby, pairwise, product

import numpy as np
import pytest

from stream_q.ahead import course, schedule
from stream_q.ahead.fitting import Fit
from stream_q.ahead.form import Form
from stream_q.ahead.memory import Memory
from stream_q.ahead.outlook import Outlook
from stream_q.ahead.plant import Plant
from stream_q.ahead.terms import CONSTANT, READING, Terms
from stream_q.methods.chain import finish
from tests.support.plant import planning, program_of

OFF, ON = 0, 1
STEP = 600
LOWEST, HIGHEST = 0, 30
PRICES = np.array([1.0, 9, 2, 14, 11, 0.5, 7, 3, 12])
REWARD = "-delta(energy) * mean(price) - abs(temp - 15)"


def known_plant():
    """A step of ON uses 1 kWh and gains 2 degrees. A step of OFF loses 1."""
    terms = Terms(np.zeros(1), np.full(1, 30.0), 2, None, {}, np.zeros(1))
    pairs = terms.pairs()
    weights = np.zeros((1, 2, pairs.of_state.max() + 1, pairs.of_time.max() + 1))
    energy, rise = weights[0]
    share_of_on, drive = READING + 1 + ON, -1
    energy[share_of_on, CONSTANT] = 1
    rise[CONSTANT, CONSTANT] = -1
    rise[drive, CONSTANT] = 3
    return Plant(
        terms=terms,
        memory=Memory(),
        every=STEP,
        flows=["delta(energy)"],
        weights=weights,
        flow_range=np.array([[0.0], [1.0]]),
        drive_unit=1.0,
        walls=np.array([[LOWEST], [HIGHEST]], float),
        has_draws=False,
        resolution=np.full(1, 0.1),
        noise=np.zeros((24, 1)),
        jumps=np.zeros(1),
        practice=np.full(2, 100.0),
    )


def solved(data, **limits):
    program = program_of(planning(reward=REWARD, rules=[], **limits), data)
    seen = np.array([[LOWEST, 0, 0], [HIGHEST, 0, 0]], float).repeat(10, axis=0)
    times = STEP * np.arange(len(PRICES), dtype=float)
    outlook = Outlook(times, times, {"price": PRICES, "mean(price)": PRICES})
    fit = Fit(known_plant(), seen, [], Form(), 0.0)
    return finish(schedule.solved(program, fit, outlook, 1))


def total_reward(temp, actions, switching_cost):
    total = -switching_cost * sum(a != b for a, b in pairwise((OFF, *actions)))
    for action, price in zip(actions, PRICES, strict=True):
        temp = min(max(temp + (2 if action == ON else -1), LOWEST), HIGHEST)
        total -= action * price + abs(temp - 15)
    return total


def is_within(actions, shortest_on, longest_on):
    """The last run may be cut short by the horizon."""
    runs = [(action, len(list(run))) for action, run in groupby(actions)]
    is_held = all(length >= shortest_on for action, length in runs[:-1] if action == ON)
    return is_held and all(length <= longest_on for action, length in runs if action == ON)


@pytest.mark.parametrize("temp", [0, 9, 15, 30])
@pytest.mark.parametrize(
    ("limits", "shortest_on", "longest_on"),
    [
        ({}, 1, 99),
        ({"hold": {"ON": "30m"}}, 3, 99),
        ({"hold": {"ON": "20m"}, "longest": {"ON": "30m"}}, 2, 3),
    ],
)
def test_the_plan_is_the_best_of_all_sequences(data, temp, limits, shortest_on, longest_on):
    plan = solved(data, **limits)
    totals = {
        actions: total_reward(temp, actions, plan.switching)
        for actions in product((OFF, ON), repeat=len(PRICES))
        if is_within(actions, shortest_on, longest_on)
    }
    best_by_first = [max(t for each, t in totals.items() if each[0] == a) for a in (OFF, ON)]
    state = np.array([[temp, 0.0, 0.0]])
    phase = np.array([plan.timers.phase(OFF, STEP)])

    assert plan.options(0, state, phase)[0] == pytest.approx(best_by_first, rel=1e-5)

    rollout = finish(course.run(plan, plan.outlook, state[None], phase[None], np.array([True])))
    taken = tuple(rollout.actions.ravel().tolist())
    assert totals[taken] == pytest.approx(max(best_by_first))
    assert rollout.rewards.sum() == pytest.approx(total_reward(temp, taken, 0))
