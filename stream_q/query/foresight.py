"""`evaluate` for a controller that plans ahead."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypedDict

from stream_q.ahead import accuracy, fitting, hindsight, past, trial
from stream_q.ahead.past import Past
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.control.turns import Corrected
from stream_q.core.arrays import Floats
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.settings import Settings
from stream_q.core.signals import Step
from stream_q.methods.chain import finish
from stream_q.methods.job import one_thread
from stream_q.query.overtaking import Overtaking, overtaking
from stream_q.store import lineage, signals
from stream_q.store.database import Stored
from stream_q.store.pins import Pin

LEAST_DAYS = 3
_CLEARLY = 0.8  # of another model's error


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
        program, whole = self._program, self.past
        with one_thread():
            savings = finish(hindsight.would_have_saved(program, self._fit, whole, self._forecasts))
        size = abs(savings["baseline"])
        return Foreseen(
            savings=savings,
            share=savings["amount"] / size if size else None,
            share_low=savings["low"] / size if size else None,
            share_high=savings["high"] / size if size else None,
            predictions=[
                Prediction(input=name, error=float(error), error_of_no_change=float(unchanged))
                for name, error, unchanged in zip(program.affects, *self._own_errors, strict=True)
            ],
        )

    def against(self, stored: Stored, pin: Pin) -> Overtaking:
        """A plan is as good as its model, so the models are compared."""
        program = self._program
        then = Past.of(program, lineage.latest(stored, pin.moment, past.most_steps(program)))
        if then.size * self._fit.plant.every < past.FIRST_SECONDS:
            return overtaking(pin)
        live, pinned = self._own_errors[0][0], self._errors(then)[0][0]
        figures = f": they predict {program.affects[0]} to within {live:.2g} and {pinned:.2g}"
        return overtaking(pin, overtaken=bool(live < _CLEARLY * pinned), figures=figures)

    @cached_property
    def _own_errors(self) -> tuple[Floats, Floats]:
        return self._errors(self.past.only(slice(self.past.size * 2 // 3)))

    def _errors(self, taught_by: Past) -> tuple[Floats, Floats]:
        """On the last third of the days."""
        program, whole, split = self._program, self.past, self.past.size * 2 // 3
        with one_thread():
            fit = finish(fitting.fitted(program, taught_by))
            fit = fitting.brought_to(program, fit, whole.only(slice(split)))
            return accuracy.prediction_errors(program, fit, whole.only(slice(split, None)))

    def corrected(self, steps: Sequence[Step]) -> Corrected:
        with one_thread():
            return trial.corrected(self._program, self._fit, self.past, self._forecasts, steps)
