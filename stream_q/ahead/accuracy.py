"""How well a learned plant predicts days that it has not seen."""

import numpy as np

from stream_q.ahead import outlook
from stream_q.ahead.fitting import Fit
from stream_q.ahead.memory import SLOW
from stream_q.ahead.past import Past
from stream_q.control.program import Program
from stream_q.core.arrays import Floats

_PREDICTED_SECONDS = 3 * 3600


def prediction_errors(program: Program, fit: Fit, later: Past) -> tuple[Floats, Floats]:
    """For each reading, three hours ahead under the real actions, on steps that `fit` has not
    seen: its usual error, and that of expecting no change.
    """
    plant, shares = fit.plant, later.shares(fit.plant.terms.actions)
    real = np.column_stack([later.after(name) for name in program.affects])
    flows = later.flows(plant.flows)
    known = [fit.states[-1]]
    for readings, drive in zip(real, plant.drive(flows, shares), strict=True):
        known.append(plant.moved(known[-1], readings, drive, 1))
    ahead = min(max(round(_PREDICTED_SECONDS / plant.every), 1), later.size)
    count, weights = later.size - ahead + 1, plant.through(outlook.as_it_was(program, later))[:, 0]
    states = starts = np.array(known[:count])
    for rows in (slice(step, step + count) for step in range(ahead)):
        states = plant.step(states[:, None], shares[rows, None], weights[rows]).states[:, 0]
    errors = (
        np.sqrt(np.square(each[:, :SLOW] - real[ahead - 1 :]).mean(axis=0))
        for each in (states, starts)
    )
    return next(errors), next(errors)
