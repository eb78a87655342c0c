"""A controller's learning side: records in; signals, transitions and proposals out.

It only proposes. The guard decides.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from stream_q.control.choice import Chooser, StateValues
from stream_q.control.day import Day
from stream_q.control.logic import Values
from stream_q.control.orders import (
    BY_BASELINE,
    BY_EXPLORING,
    BY_POLICY,
    Advice,
    Planned,
    Proposal,
    Savings,
    Standing,
    StepEnd,
)
from stream_q.control.program import Program
from stream_q.control.steps import Steps
from stream_q.control.turns import Turns
from stream_q.core import controls, signals
from stream_q.core.labels import Label
from stream_q.core.signals import Forecast, ModeChange, Sensed, Signal, Step
from stream_q.core.transitions import Transition

HANDED_OVER = "the policy did clearly worse than the baseline, which has taken over"
_TOO_LITTLE = "the policy knows too little of this state"


class AdvisedTable(Protocol):
    def learn(self, transition: Transition, *, follows: bool) -> None: ...
    def evidence(self, state: Label, now: float) -> StateValues: ...


class Foresight(Protocol):
    """Of a controller that plans ahead."""

    plan: Sequence[Planned]
    savings: Savings | None
    why_no_savings: str | None

    @property
    def problems(self) -> list[str]: ...
    def hear(self, forecast: Forecast) -> None: ...
    def note(self, step: Transition | None, now: float, values: Values, turn: str) -> None: ...
    def propose(
        self, question: StepEnd, in_force: tuple[Label, float], *, may_explore: bool
    ) -> Proposal: ...


class Advisor:
    def __init__(
        self,
        program: Program,
        latest: Sequence[Signal],
        steps: Sequence[Step],
        states: Iterable[Label],
        foresight: Foresight | None = None,
    ) -> None:
        """`latest` has the last signal of each kind and name, in order; `steps` the recent ones."""
        self._program, self._control = program, program.control
        self._steps, self._foresight = Steps(program, states), foresight
        self._turns, self._day = Turns(program.control, steps, has_checks=not foresight), Day(steps)
        self._chooser, self._mode, self._follows = Chooser(program.settings), controls.SHADOW, False
        for signal in latest:
            if isinstance(signal, ModeChange):
                self._mode = signal.mode
            else:
                self.take(signal)
        self._turns.follow(self._mode)

    def take(self, signal: Signal) -> None:
        if isinstance(signal, Sensed):
            self._steps.take(signal)
        elif isinstance(signal, Forecast) and self._foresight:
            self._foresight.hear(signal)
        elif isinstance(signal, ModeChange):
            self._mode = signal.mode
            (self._turns.follow if signal.by == signals.START else self._turns.begin_anew)(
                signal.mode
            )

    def end_step(self, question: StepEnd, table: AdvisedTable) -> tuple[Step, Advice]:
        now, was_open = question.time, self._steps.is_open
        transition, state, done, values = self._steps.close(now)
        block, reward = self._turns.block, transition[2] if transition else None
        counts = was_open and (question.was_advised or block.turn == signals.PRESENT)
        turn = block.turn if counts else signals.NOBODY
        step = Step(now, turn, reward, self._control.every, block.number, block.trial)
        self._day.add(step)
        if transition:
            table.learn(transition, follows=self._follows)
        if self._foresight:
            self._foresight.note(transition, now, values, turn)
        self._follows = bool(transition)
        if turn or transition:
            may_switch = done or not self._control.done
            self._turns.note(reward if turn else None, self._mode, may_switch=may_switch)
        proposal = None if done else self._propose(question, state, table)
        return step, Advice(question.number, proposal, done)

    def complete(self, standing: Standing) -> Standing:
        if foresight := self._foresight:
            standing = standing._replace(
                plan=foresight.plan,
                savings=foresight.savings,
                why_no_savings=foresight.why_no_savings,
            )
        return standing._replace(
            reward_per_day=self._day.reward(self._control.every),
            problems=[*standing.problems, *self.problems],
        )

    @property
    def problems(self) -> list[str]:
        problems = list(self._steps.faults.problems)
        if self._mode == controls.AUTO and self._turns.is_handed_over:
            problems.append(HANDED_OVER)
        if self._foresight:
            problems += self._foresight.problems
        return problems

    def _propose(
        self, question: StepEnd, state: Label | None, table: AdvisedTable
    ) -> Proposal | None:
        usual = () if question.baseline is None else (question.baseline,)
        if self._turns.block.turn == signals.BASELINE:
            return Proposal(usual, BY_BASELINE, self._why_baseline())
        if state is None or not question.has_state:
            return None
        if self._foresight:
            in_force, may_explore = (
                self._steps.in_force(question.time),
                self._mode in controls.ACTING,
            )
            return self._foresight.propose(question, in_force, may_explore=may_explore)
        settings, evidence = self._program.settings, table.evidence(state, question.time)
        first, is_exploring = self._chooser.pick(
            evidence,
            settings.action_numbers[usual[0]] if usual else None,
            may_explore=self._mode in controls.ACTING,
            has_choice=question.has_choice,
        )
        if first is None:
            by = BY_BASELINE if usual else BY_POLICY
            return Proposal(usual or (self._control.safe,), by, _TOO_LITTLE)
        ranked = dict.fromkeys(settings.actions[each] for each in (first, *evidence.ranking()))
        actions = tuple(ranked | dict.fromkeys(usual))
        if is_exploring:
            return Proposal(actions, BY_EXPLORING, "trying an action that is less known")
        return Proposal(actions, BY_POLICY, "the best known action")

    def _why_baseline(self) -> str:
        if self._mode == controls.TRIAL:
            return "it is the baseline's turn"
        if self._mode == controls.BASELINE:
            return "the mode is baseline"
        if self._turns.is_handed_over:
            return HANDED_OVER
        return "the baseline has a turn, for comparison"
