"""A controller's plan, live: when it is made anew, whether to trust it, and what it proposes."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_q.ahead import accuracy, fitting, hindsight, prospect, reasons
from stream_q.ahead.accuracy import Validation
from stream_q.ahead.course import BASELINE, POLICY, Course
from stream_q.ahead.fitting import Fit
from stream_q.ahead.memory import SLOW
from stream_q.ahead.past import FIRST_SECONDS, Past
from stream_q.ahead.practice import Practice
from stream_q.ahead.schedule import Schedule
from stream_q.control.arrays import code
from stream_q.control.logic import Values
from stream_q.control.orders import (
    BY_BASELINE,
    BY_EXPLORING,
    BY_POLICY,
    Planned,
    Proposal,
    Savings,
    StepEnd,
)
from stream_q.control.program import Program
from stream_q.core import signals
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY, HOUR
from stream_q.core.labels import Label, spell
from stream_q.core.signals import Forecast, Prediction, Step
from stream_q.core.transitions import Transition
from stream_q.methods.chain import Steps
from stream_q.methods.job import Job

log = logging.getLogger("stream_q")

_RENEWED_AFTER, _RENEWED_SOONEST, _TOO_OLD = 4 * 3600, 1800, 12 * 3600
_UNDONE_AFTER_HOURS = 2
_SURPRISE = 0.25  # of an outside input's range over the day
_LEARNING = "the model is learning from its first day"
_UNSURE = "the plan would gain less than its doubt"
_PLANNING = "the plan is not ready"
_UNFIT = "the model predicts worse than expecting no change"
_NOT_RUN = "the policy has not run the device for the last half day"
_FAILED = "planning has failed"
_EMPTY_PIN = (
    "the pinned moment has less than a day of steps to learn from, so the baseline runs. "
    "Pin a later one, or none"
)


class Plan(NamedTuple):
    fit: Fit
    schedule: Schedule
    is_trusted: bool
    entries: list[Planned]


class Planner:
    def __init__(self, program: Program, past: Past, steps: Sequence[Step]) -> None:
        self._program, self._past, self._every = program, past, program.control.every or 0.0
        self._new: list[tuple[object, object, float]] = []  # steps since `_past`
        self._policy_steps = [step.time for step in steps if step.turn == signals.POLICY]
        self._forecasts: dict[str, Forecast] = {}
        self._now = 0.0
        self._values: Values = {}
        self._plan: Plan | None = None
        self._job, self._began_at, self._has_news = Job(), -math.inf, False
        self._state, self._tracked = np.empty(0), 0  # the estimate, after so many new steps
        self._in_force: tuple[Label, float] = program.control.safe, 0.0
        self._practice = Practice(program, past.rewards)
        self.plan: Sequence[Planned] = ()
        self.savings: Savings | None = None
        self.why_no_savings: str | None = accuracy.NOT_CHECKED
        self._validation: Validation | None = None
        self._estimated_loss = 0.0  # against the baseline, which later plans have to make up
        self._counted_at = -math.inf
        self._failure: str | None = None
        self.predictions: list[Prediction] = []  # that have yet to be journalled
        self._pinned: Past | None = None
        self._pinned_fit: Fit | None = None

    def pin(self, past: Past | None) -> None:
        """Plan with the model that these steps give, or for None with the latest."""
        self._pinned = past and past.without_faults(self._program)
        self._pinned_fit = None
        self._job, self._began_at = Job(), -math.inf
        self._forget_plan()

    def _forget_plan(self) -> None:
        self._plan = self._validation = self.savings = None
        self.plan = ()
        self.why_no_savings = accuracy.NOT_CHECKED
        self._counted_at = -math.inf

    @property
    def problems(self) -> list[str]:
        problems = [self._failure] if self._failure else []
        if self._pinned and not self._pinned.is_enough_to_fit(self._program):
            problems.append(_EMPTY_PIN)
        if self._validation and (names := self._validation.clearly_worse):
            problems.append(
                f"the model predicts {' and '.join(names)} clearly worse than expecting no "
                "change, so the baseline runs. Check `affects`, and add inputs that matter"
            )
        return problems

    @property
    def _is_unfit(self) -> bool:
        return bool(self._validation and self._validation.clearly_worse)

    def _note_failure(self, error: Exception) -> None:
        """Whatever went wrong, the device goes on under the baseline."""
        if not self._failure:
            log.error("Planning failed for table %r.", self._program.table, exc_info=error)
        self._failure = f"{_FAILED} with {type(error).__name__}, and will be tried again"
        self._job, self._has_news = Job(), True
        self._forget_plan()

    def hear(self, forecast: Forecast) -> None:
        self._forecasts[forecast.input], self._has_news = forecast, True

    def note(self, step: Transition | None, now: float, values: Values, turn: str) -> None:
        self._now, self._values = now, values
        if step:
            self._new.append((step[0], step[3], step[2]))
            self._practice.note(step[2])
            self._policy_steps += [now] * (turn == signals.POLICY)
        if self._is_due():
            self._begin_planning()
        if self._program.control.clock:
            self.think(math.inf)

    def _begin_planning(self) -> None:
        self._past = self._past.extended(self._new)
        self._tracked -= len(self._new)
        self._new = []
        # After weeks with no steps, the first new one pushes out all the old ones.
        past = self._past.without_faults(self._program)
        if not (past.size and (self._pinned or past).is_enough_to_fit(self._program)):
            self._forget_plan()
            return
        self._began_at, self._has_news = self._now, False
        self._job.begin(self._planning(past, self._now, self._values, dict(self._forecasts)))

    @property
    def is_busy(self) -> bool:
        return self._job.is_running

    def think(self, work: float) -> None:
        try:
            self._job.go_on(work)
        except Exception as error:
            self._note_failure(error)

    def _is_due(self) -> bool:
        age = abs(self._now - self._began_at)
        steps = self._pinned.size if self._pinned else self._past.size + len(self._new)
        may_have_learned = steps * self._every >= FIRST_SECONDS
        if self._job.is_running or not may_have_learned or not self._program.reading(self._values):
            return False
        return age >= _RENEWED_AFTER or (
            age >= _RENEWED_SOONEST and (self._has_news or self._is_surprised())
        )

    def _is_surprised(self) -> bool:
        """By a price, say, that is not as the plan expected."""
        if not self._plan or (slot := self._slot()) is None:
            return False
        expected = self._plan.schedule.outlook.numbers
        return any(
            abs(code(self._values.get(name)) - expected[name][slot])
            > _SURPRISE * np.ptp(expected[name]) + 1e-9
            for name, source in self._program.inputs.items()
            if name in self._program.reward.inputs
            and name in expected
            and not self._program.is_counter(source)
            and not {name, f"mean({name})"} & set(self._plan.fit.plant.flows)
        )

    def _planning(
        self, past: Past, now: float, values: Values, forecasts: Mapping[str, Forecast]
    ) -> Steps[None]:
        program = self._program
        if self._pinned:
            self._pinned_fit = self._pinned_fit or (
                yield from fitting.fitted(program, self._pinned)
            )
            fit = fitting.brought_to(program, self._pinned_fit, past)
        else:
            fit = yield from fitting.fitted(program, past, self._plan and self._plan.fit)
        found = yield from prospect.planned(program, fit, past, now, values, forecasts)
        state = self._corrected(fit.states[-1], self._state, fit, values)
        action = program.settings.action_numbers.get(self._in_force[0], found.stakes.safe)
        phase = found.timers.phase(action, self._in_force[1] + self._every)
        is_new_day = abs(now - self._counted_at) >= DAY - self._every / 2
        is_first_check = not self._validation and accuracy.is_possible(program, past)
        if is_new_day or is_first_check:
            self._validation = yield from accuracy.validated(program, past, self._pinned)
        day, gains = yield from prospect.weighed(found, state, phase, self._estimated_loss)
        is_trusted = gains and not self._is_unfit
        self._plan = Plan(
            fit,
            found,
            is_trusted,
            _entries(program, found, day, POLICY if is_trusted else BASELINE),
        )
        self._state, self._tracked, self.plan = state, 0, self._plan.entries
        soon = [each for each in self.plan if now < each["time"] <= now + _RENEWED_AFTER]
        for name in program.affects:
            known = {e["time"]: e["readings"][name] for e in soon if name in e["readings"]}
            self.predictions.append(Prediction(now, name, tuple(known), tuple(known.values())))
        if is_new_day or is_first_check:
            self._policy_steps = [time for time in self._policy_steps if time >= past.times[0]]
            self._counted_at = now
            estimate = yield from hindsight.saved(program, fit, found, past, self._policy_steps)
            self._note_savings(estimate)
        self._failure = None

    def _note_savings(self, estimate: hindsight.Estimate | None) -> None:
        self._estimated_loss = 0.0
        if estimate and not estimate.fault:
            self._estimated_loss = max(-estimate.savings["amount"], 0)
        if not self._validation:
            self.why_no_savings = accuracy.NOT_CHECKED
        elif not estimate:
            self.why_no_savings = self._validation.failure or _NOT_RUN
        else:
            self.why_no_savings = self._validation.failure or estimate.fault
        self.savings = estimate.savings if estimate and not self.why_no_savings else None

    def _corrected(self, state: Floats, expected: Floats, fit: Fit, values: Values) -> Floats:
        """A coarse sensor only says in which of its steps a reading lies. The model says where."""
        sensed = np.array([code(values.get(name)) for name in self._program.affects])
        reach, state = fit.plant.resolution / 2, state.copy()
        guess = expected[:SLOW] if len(expected) else sensed
        state[:SLOW] = np.where(
            np.isnan(sensed),
            guess,
            (guess + (1 - fit.form.colour.rounding) * (sensed - guess)).clip(
                sensed - reach, sensed + reach
            ),
        )
        return state

    def _track(self, plan: Plan, slot: int) -> None:
        plant, names = plan.fit.plant, self._past.names
        weights = plant.through(plan.schedule.outlook.part(slice(slot, slot + 1)))[0, 0]
        for _, numbers, _ in self._new[max(self._tracked, 0) :]:
            after = np.nan_to_num(np.array(numbers, float))
            shares, flows = (
                after[None, -plant.terms.actions :],
                after[None, [names.index(n) for n in plant.flows]],
            )
            expected = plant.step(self._state[None], shares, weights).states[0]
            values = dict(zip(names, after.tolist(), strict=True))
            readings = self._corrected(expected, expected, plan.fit, values)[None, :SLOW]
            self._state = plant.moved(self._state[None], readings, plant.drive(flows, shares), 1)[0]
        self._tracked = len(self._new)
        self._state = self._corrected(self._state, self._state, plan.fit, self._values)

    def _slot(self) -> int | None:
        assert self._plan
        times = self._plan.schedule.outlook.times
        slot = int(np.searchsorted(times, self._now + self._every / 2)) - 1
        return slot if slot >= 0 and self._now - times[0] < _TOO_OLD else None

    def propose(
        self, question: StepEnd, in_force: tuple[Label, float], *, may_explore: bool
    ) -> Proposal:
        try:
            return self._proposal(question, in_force, may_explore=may_explore)
        except Exception as error:
            self._note_failure(error)
            return self._by_baseline(question, _FAILED)

    def _by_baseline(self, question: StepEnd, why: str) -> Proposal:
        action = self._program.control.safe if question.baseline is None else question.baseline
        return Proposal((action,), BY_BASELINE, why)

    def _proposal(
        self, question: StepEnd, in_force: tuple[Label, float], *, may_explore: bool
    ) -> Proposal:
        self._in_force, plan, settings = in_force, self._plan, self._program.settings
        usual = () if question.baseline is None else (question.baseline,)
        if not plan or (slot := self._slot()) is None:
            why = _PLANNING if plan or self._job.is_running else _LEARNING
            return self._by_baseline(question, _FAILED if self._failure else why)
        self._track(plan, slot)
        found, number = (
            plan.schedule,
            settings.action_numbers.get(in_force[0], plan.schedule.stakes.safe),
        )
        options = found.options(
            slot, self._state[None], np.array([found.timers.phase(number, in_force[1])])
        )[0]
        ranked = [settings.actions[each] for each in np.argsort(-options, kind="stable").tolist()]
        practised = (
            self._practice.wanted(found, slot, self._state, is_unfit=self._is_unfit)
            if may_explore and question.has_choice and not self._pinned
            else None
        )
        if practised is not None:
            action = settings.actions[practised]
            proposal = Proposal(
                (action, *usual), BY_EXPLORING, f"trying {spell(action)}, which it has hardly seen"
            )
        elif self._is_unfit:
            proposal = self._by_baseline(question, _UNFIT)
        elif plan.is_trusted or not usual:
            why = reasons.reason(self._program, found, slot, self._state, int(options.argmax()))
            proposal = Proposal(tuple(ranked), BY_POLICY, why)
        else:
            proposal = Proposal(usual, BY_BASELINE, _UNSURE)
        present = _readings(self._program, self._state, found.outlook.at(slot))
        later = [each for each in plan.entries if each["time"] > self._now + self._every / 2]
        return proposal._replace(
            plan=[
                Planned(time=self._now, action=proposal.actions[0], readings=present, doubt={}),
                *later,
            ]
        )


def _entries(program: Program, found: Schedule, day: Course, chooser: int) -> list[Planned]:
    """One for each change of action, and for each hour."""
    actions, clock = day.actions[:, 0, chooser], found.outlook.clock[: len(day.actions)]
    # Later decisions undo older surprises, so only those of the last hours add up.
    hours = np.minimum((clock - clock[0]) / HOUR, _UNDONE_AFTER_HOURS)[:, None]
    noise = np.square(found.plant.noise[found.outlook.hours[: len(clock)]]) * hours
    spread = day.states[:-1, :, chooser, :SLOW].var(axis=1)
    doubts = hindsight.Z_SCORE * np.sqrt(spread + noise + found.plant.resolution**2 / 12)
    is_news = (np.diff(actions, prepend=-1) != 0) | (np.diff(clock // 3600, prepend=-1) != 0)
    return [
        Planned(
            time=float(found.outlook.times[slot]),
            action=program.settings.actions[actions[slot]],
            readings=_readings(program, day.states[slot, 0, chooser], found.outlook.at(slot)),
            doubt={
                name: float(f"{each:.2g}")
                for name, each in zip(program.affects, doubts[slot], strict=True)
            },
        )
        for slot in np.flatnonzero(is_news).tolist()
    ]


def _readings(program: Program, state: Floats, outside: Mapping[str, Floats]) -> dict[str, float]:
    shown = (
        n for n, source in program.inputs.items() if n in outside and not program.is_counter(source)
    )
    found = dict(zip(program.affects, state.tolist(), strict=False)) | {
        n: float(outside[n]) for n in shown
    }
    return {name: float(f"{value:.4g}") for name, value in found.items() if abs(value) < 1e12}
