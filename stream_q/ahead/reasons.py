"""A plan's decision in a person's words."""

from datetime import datetime

import numpy as np

from stream_q.ahead.schedule import Schedule
from stream_q.control.arrays import is_true
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.labels import spell

_NOTABLY = 0.05  # of the size of the price, or whatever else weighs the reward
_SOON = 2 * 3600
_LOOKAHEAD = 18 * 3600


def reason(program: Program, schedule: Schedule, slot: int, state: Floats, action: int) -> str:
    """Whether the action spends or saves just now, and what that is for."""
    plant, stakes, outlook = schedule.plant, schedule.stakes, schedule.outlook
    weights = plant.through(outlook.part(slice(slot, slot + 1)))[0, 0]
    outcome = plant.outcomes(state[None], weights, schedule.steps)
    rewards = stakes.rewards(state[None], outcome, outlook.at(slot), schedule.steps)[:, 0]
    spends, now = (
        rewards[action] < rewards.max() - 0.1 * np.ptp(rewards),
        f"{spell(program.settings.actions[action])} now",
    )
    if limit := _limit_ahead(program, schedule, slot, state, action, int(rewards.argmax())):
        return f"{now}, to stay clear of {limit}"
    ahead = slice(slot, int(np.searchsorted(outlook.times, outlook.times[slot] + _LOOKAHEAD)))
    for name in sorted(program.reward.inputs - set(program.affects)):
        if program.is_counter(program.inputs[name]) or {name, f"mean({name})"} & set(plant.flows):
            continue
        values = outlook.numbers[name][ahead] * (1 if spends else -1)
        if (lead := values.max() - values[0]) > _NOTABLY * np.abs(values).max():
            later = slot + int(np.argmax(values >= values[0] + 0.8 * lead))
            present, coming = outlook.numbers[name][[slot, later]]
            time = datetime.fromtimestamp(outlook.times[later], program.zone)
            why = f"because {name} is {coming:.3g} from {time:%H:%M}"
            return f"{now} at {present:.3g}, {why}"
    return (
        f"{now}, as that pays over the next day"
        if spends
        else f"{now}, as no other action would pay"
    )


def _limit_ahead(
    program: Program, schedule: Schedule, slot: int, state: Floats, action: int, cheapest: int
) -> str | None:
    """The rule that would soon hold if it took the cheapest action instead."""
    if action == cheapest:
        return None
    plant, stakes = schedule.plant, schedule.stakes
    soon = schedule.outlook.part(
        slice(slot, slot + max(round(_SOON / 8 / plant.every / schedule.steps), 1))
    )
    for weights in plant.through(soon)[:, 0]:
        state = plant.outcomes(state[None], weights, schedule.steps).states[cheapest, 0]
    stop = int(np.searchsorted(schedule.outlook.times, soon.times[0] + _SOON))
    sensed = stakes.sensed(state, schedule.outlook.at(slice(slot, stop)), np.array(cheapest))
    return next(
        (when.text for when in stakes.limits if np.any(is_true(when.formula(sensed)))), None
    )
