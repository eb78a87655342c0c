"""`evaluate` for a controller that plans ahead."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from stream_q.ahead import fitting, hindsight, outlook, past
from stream_q.ahead.past import Past
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.core import recorded
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.settings import Settings
from stream_q.core.signals import Step
from stream_q.methods.chain import finish
from stream_q.methods.job import one_thread
from stream_q.store import lineage, signals
from stream_q.store.database import Stored

LEAST_DAYS = 3


class Prediction(TypedDict):
    """Three hours ahead, on the last third of the days, by a model of the days before."""

    input: str
    error: float
    error_of_no_change: float


class Foreseen(TypedDict):
    savings: Savings
    share: float | None  # of the baseline's reward, and its interval
    share_low: float | None
    share_high: float | None
    predictions: list[Prediction]


class Foresight:
    def __init__(self, stored: Stored, moment: Moment, settings: Settings) -> None:
        self._program = program = Program(stored.name, settings)
        self.past = Past.of(program, lineage.latest(stored, moment, past.most_steps(program)))
        self.is_enough = self.past.size * (program.control.every or 0) >= 0.98 * LEAST_DAYS * DAY
        if self.is_enough:
            self._forecasts = signals.forecasts(stored, self.past.times[0], moment.applied)
            with one_thread():
                self._fit = finish(fitting.fitted(program, self.past))

    def foreseen(self) -> Foreseen:
        program, whole, split = self._program, self.past, self.past.size * 2 // 3
        with one_thread():
            savings = finish(hindsight.would_have_saved(program, self._fit, whole, self._forecasts))
            earlier = finish(fitting.fitted(program, whole.only(slice(split))))
            errors = hindsight.prediction_errors(program, earlier, whole.only(slice(split, None)))
        size = abs(savings["baseline"])
        return Foreseen(
            savings=savings,
            share=savings["amount"] / size if size else None,
            share_low=savings["low"] / size if size else None,
            share_high=savings["high"] / size if size else None,
            predictions=[
                Prediction(input=name, error=float(error), error_of_no_change=float(unchanged))
                for name, error, unchanged in zip(program.affects, *errors, strict=True)
            ],
        )

    def with_what_they_left(self, steps: Sequence[Step]) -> list[Step]:
        """Each step's reward gains what it put in store, and loses what it took out."""
        program, whole = self._program, self.past
        values = {n: float(v) for n, v in outlook.as_it_was(program, whole).at(-1).items()}
        with one_thread():
            found = finish(
                hindsight.planned(program, self._fit, whole, whole.times[-1], values, {})
            )
        gains = np.diff(hindsight.stored(found, self._fit.states))
        left = dict(zip(whole.after(recorded.TIME).tolist(), gains.tolist(), strict=True))
        return [
            step
            if step.reward is None
            else step._replace(reward=step.reward + left.get(step.time, 0.0))
            for step in steps
        ]
