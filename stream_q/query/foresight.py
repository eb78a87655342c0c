"""`evaluate` for a controller that plans ahead."""

from collections.abc import Sequence
from typing import TypedDict

from stream_q.ahead import accuracy, fitting, hindsight, past, trial
from stream_q.ahead.past import Past
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.control.turns import Corrected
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
            errors = accuracy.prediction_errors(program, earlier, whole.only(slice(split, None)))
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

    def corrected(self, steps: Sequence[Step]) -> Corrected:
        with one_thread():
            return trial.corrected(self._program, self._fit, self.past, self._forecasts, steps)
