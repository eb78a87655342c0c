"""A trial's rewards, without the weather of each block and what the block before left to it.

The model replays the plan alone and the baseline alone through all the days. Each block then
measures how far its real rewards were from a replay that began where the block began.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_q.ahead import course, hindsight, outlook
from stream_q.ahead.course import BASELINE, POLICY
from stream_q.ahead.fitting import DRAWS, Fit
from stream_q.ahead.hindsight import Stretch
from stream_q.ahead.past import Past
from stream_q.control.program import Program
from stream_q.control.turns import Corrected
from stream_q.core import recorded, signals
from stream_q.core.arrays import Floats, Integers
from stream_q.core.kinds import DAY
from stream_q.core.signals import Forecast, Step
from stream_q.methods.chain import finish

_CHOOSERS = {signals.POLICY: POLICY, signals.BASELINE: BASELINE}
_NOBODY = -1


def corrected(
    program: Program, fit: Fit, past: Past, forecasts: Sequence[Forecast], steps: Sequence[Step]
) -> Corrected:
    """A step that the model has forgotten, or one of its first day, loses its reward."""
    times = past.after(recorded.TIME).tolist()
    of_trial = {step.time: step for step in steps if step.trial and step.turn in _CHOOSERS}
    choosers = np.array([_CHOOSERS[of_trial[t].turn] if t in of_trial else _NOBODY for t in times])
    blocks = np.array([of_trial[t].block if t in of_trial else _NOBODY for t in times])
    choosers[: round(DAY / fit.plant.every)] = _NOBODY
    rewards, doubt = {}, 0.0
    if {POLICY, BASELINE} <= set(choosers.tolist()):
        rows = np.flatnonzero(choosers != _NOBODY)
        whole = slice(int(rows[0]), int(rows[-1]) + 1)
        replay = finish(hindsight.replayed(program, fit, past, forecasts, whole))
        saved, count = replay.estimate.savings, whole.stop - whole.start
        alone = np.where(choosers[rows] == POLICY, saved["amount"], 0) + saved["baseline"]
        misses = _misses(program, fit, past, replay.stretches, blocks, choosers)[rows].mean(axis=1)
        own = alone / count + misses - misses[choosers[rows] == BASELINE].mean()
        rewards = dict(zip(np.take(times, rows).tolist(), own.tolist(), strict=True))
        doubt = (saved["high"] - saved["amount"]) / count
    return Corrected([step._replace(reward=rewards.get(step.time)) for step in steps], doubt)


def _misses(
    program: Program,
    fit: Fit,
    past: Past,
    stretches: list[Stretch],
    blocks: Integers,
    choosers: Integers,
) -> Floats:
    """By step and draw: the reward beyond what the model expected, from its block's real start."""
    was, plant = outlook.as_it_was(program, past), fit.plant
    misses = np.repeat(past.rewards[:, None], DRAWS + 1, axis=1)
    beyond = hindsight.surprises(program, plant, past, fit.states)
    last = past.shares(plant.terms.actions).argmax(axis=1)
    borders = {stretches[0].rows.start, stretches[-1].rows.stop}
    borders |= {*(np.flatnonzero(np.diff(blocks)) + 1).tolist()}
    for rows, found, is_trusted in stretches:
        cuts = sorted({rows.start, rows.stop} | {b for b in borders if rows.start < b < rows.stop})
        for start, stop in pairwise(cuts):
            if start in borders:
                states = np.tile(fit.states[start], (DRAWS + 1, 1, 1))
                phases = np.full((DRAWS + 1, 1), found.timers.firsts[last[start - 1]])
            part, is_planned = (
                slice(start, stop),
                np.array([is_trusted and choosers[start] == POLICY]),
            )
            run = finish(
                course.run(
                    found,
                    was.part(part),
                    states,
                    phases,
                    is_planned,
                    beyond[part],
                )
            )
            states, phases = run.states[-1], run.phases
            misses[part] -= run.rewards[..., 0]
            if stop in borders:
                end = past.times[stop - 1] + plant.every
                left = found.stored(end, fit.states[stop]) - found.stored(end, states[:, 0])
                misses[stop - 1] += left
    return misses
