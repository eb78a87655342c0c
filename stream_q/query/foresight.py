"""`evaluate` for a controller that plans ahead."""

from collections.abc import Sequence
from typing import TypedDict

from stream_q.ahead import accuracy, fitting, hindsight, past, trial
from stream_q.ahead.accuracy import PredictionError, Validation
from stream_q.ahead.past import Past
from stream_q.control.orders import Savings
from stream_q.control.program import Program
from stream_q.control.turns import Corrected
from stream_q.core.events import Moment
from stream_q.core.settings import Settings
from stream_q.core.signals import Step
from stream_q.methods.chain import finish
from stream_q.methods.job import one_thread
from stream_q.query.overtaking import Overtaking, overtaking
from stream_q.store import lineage, signals
from stream_q.store.database import Stored
from stream_q.store.pins import Pin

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
    reward_prediction: Prediction


class Foresight:
    def __init__(self, stored: Stored, moment: Moment, settings: Settings) -> None:
        self._program = program = Program(stored.name, settings)
        self._stored = stored
        self.past = self._past_at(moment)
        self._validation = self._validated()
        self.why_unproven = self._validation.failure if self._validation else accuracy.NOT_CHECKED
        if not self.why_unproven:
            self._forecasts = signals.forecasts(stored, self.past.times[0], moment.applied)
            with one_thread():
                self._fit = fit = finish(fitting.fitted(program, self.past))
                replay = hindsight.would_have_saved(program, fit, self.past, self._forecasts)
                self._savings, self.why_unproven = finish(replay)

    def _past_at(self, moment: Moment) -> Past:
        batches = lineage.latest(self._stored, moment, past.most_steps(self._program))
        return Past.of(self._program, batches).without_faults(self._program)

    def _validated(self, pinned: Past | None = None) -> Validation | None:
        with one_thread():
            return finish(accuracy.validated(self._program, self.past, pinned))

    def foreseen(self) -> Foreseen:
        """For a model that has passed its check."""
        assert self._validation
        savings = self._savings
        size = abs(savings["baseline"])
        return Foreseen(
            savings=savings,
            share=savings["amount"] / size if size else None,
            share_low=savings["low"] / size if size else None,
            share_high=savings["high"] / size if size else None,
            predictions=list(map(_prediction, self._validation.readings)),
            reward_prediction=_prediction(self._validation.reward),
        )

    def against(self, pin: Pin) -> Overtaking:
        """A plan is as good as its model, so the models are compared."""
        if not (self._validation and (then := self._validated(self._past_at(pin.moment)))):
            return overtaking(pin)
        live, pinned = self._validation.readings[0], then.readings[0]
        figures = f": they predict {live.name} to within {live.error:.2g} and {pinned.error:.2g}"
        return overtaking(pin, overtaken=live.error < _CLEARLY * pinned.error, figures=figures)

    def corrected(self, steps: Sequence[Step]) -> Corrected:
        with one_thread():
            return trial.corrected(self._program, self._fit, self.past, self._forecasts, steps)


def _prediction(of: PredictionError) -> Prediction:
    return Prediction(input=of.name, error=of.error, error_of_no_change=of.error_of_no_change)
