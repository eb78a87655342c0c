"""One controller, live: messages, time and advice in; commands, decisions and records out.

It does no I/O and never waits for learning. It asks for a proposal at each decision, and until
one comes, the guard goes on with the action in force.
"""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import chain

from stream_q.control import payloads
from stream_q.control.actuator import TRIES, Actuator, Author
from stream_q.control.announcer import Announcer
from stream_q.control.guard import HELD, Guard, Situation
from stream_q.control.memory import LONG_AGO, Memory
from stream_q.control.orders import (
    BY_BASELINE,
    BY_HAND,
    Advice,
    Decision,
    Effects,
    Order,
    Proposal,
    Record,
    Standing,
    StepEnd,
    Verdict,
)
from stream_q.control.program import Program
from stream_q.control.senses import scaled
from stream_q.control.steps import HOLD_SLACK
from stream_q.control.watch import InputView, Watch
from stream_q.core.controls import ACTING, OFF, SHADOW, Input
from stream_q.core.kinds import HOUR
from stream_q.core.labels import Label, listing, spell
from stream_q.core.signals import START, ActionReport, Command, Gap, ModeChange, Signal

_ROUNDING = 1e-3  # seconds by which a sum of times may miss a deadline
_BACKWARDS = 1.0  # seconds by which a clock may fall behind unremarked
_WILL_DELAY = 45.0  # the longest that a broker takes to miss us
_PATIENCE = 2.0  # the least seconds to wait for advice
_SETTLING = 2.0  # the most seconds to wait past a step's end, for what is published just then
_STILL_LEARNING = "the table has not answered in time"


class Controller:
    def __init__(self, program: Program, memory: Memory, latest: Sequence[Signal]) -> None:
        """`latest` has the journal's last signal of each kind and name, in order."""
        self.program, self.memory, self.effects = program, memory, Effects()
        self._control, self._actions = program.control, program.settings.action_numbers
        self._guard = Guard(program.control, memory.guard)
        self._actuator = Actuator(program.control, self._actions, memory.device)
        self._watch, self._latest = Watch(program, self._record), latest
        self.has_advisor = False
        self.halted: str | None = None  # why nothing but `safe` may be commanded
        self._learning_failure: str | None = None
        self._failure_shown_until = LONG_AGO
        self._now: float | None = None
        self._is_resuming = True
        self._early_reports: list[Label | None] = []
        self._due = self._open_until = self._idle_until = LONG_AGO
        self._idle_while: tuple[str | None, bool] = None, False  # `halted` and `has_advisor`
        self._questions: deque[StepEnd] = deque()
        self._steps = 0
        self._sent_in_step = -1
        self._proposal: Proposal | None = None
        self._pinned: str | None = None
        self._announcer = Announcer(
            self._note_verdict, self._tell, in_lock_step=bool(self._control.clock)
        )
        self._view = InputView([], None, None)
        self._step_has_state = self._was_advised = self._has_sent = self._has_commanded = False
        self._recorded_mode: str | None = None
        self._at_last_tick = deepcopy(memory.guard)

    @property
    def is_acting(self) -> bool:
        return self.memory.mode in ACTING

    @property
    def needs_output(self) -> bool:
        """One that lost control abruptly may still have to send `safe`, in whatever mode."""
        return self.is_acting or self.memory.has_will

    def hear(self, topic: str, payload: bytes, time: float, *, is_old: bool = False) -> None:
        """A message that `is_old` was retained, or waited for who knows how long."""
        control, self._idle_until = self._control, LONG_AGO
        if topic == control.clock:
            return self._hear_clock(payload)
        if not (control.clock or self._is_resuming):
            self._advance(time)
        is_trigger = self._watch.hear(topic, payload, is_old=is_old)
        self._hear_device(topic, payload, is_old)
        if is_trigger and not control.clock:
            self._advance(time)
        if self._now is None or self._is_resuming:
            return None
        if control.clock and not control.on:  # only the rules cannot wait for the next tick
            return self._act(self._now)
        return self._review(self._now, is_trigger=is_trigger)

    def is_due(self, time: float) -> bool:
        """Between its deadlines, a controller that hears nothing needs no tick."""
        if time >= self._idle_until or self._idle_while != (self.halted, self.has_advisor):
            return True
        return not self._control.clock and time < (self._now or 0.0) - _BACKWARDS

    def tick(self, time: float) -> None:
        if not self.is_due(time):
            return
        earlier = len(self.effects.orders), len(self.effects.records)
        if not self._control.clock:
            self._review(self._advance(time))
        elif self._now is not None and not self._is_resuming:
            self._give_up_waiting(self._now)
            if self.halted:
                self._act(self._now)
        is_calm = earlier == (len(self.effects.orders), len(self.effects.records))
        self._idle_until = self._next_deadline() if is_calm else LONG_AGO
        self._idle_while = self.halted, self.has_advisor

    def _next_deadline(self) -> float:
        """The first time at which a tick can change anything, if this one changed nothing."""
        now = self._now
        if self._control.clock:
            return math.inf
        is_gliding = any(each.spanned for each in self.program.deciders)  # as a mean does
        if now is None or self._is_resuming or self._questions or is_gliding:
            return LONG_AGO
        own = self._due, self._open_until, self._announcer.quiet_until, (now // 60 + 1) * 60
        parts = self._guard.deadlines(), self._actuator.deadlines(), self._watch.deadlines()
        return min(time for time in chain(own, *parts) if time >= now - _ROUNDING) - _ROUNDING

    def advise(self, advice: Advice, time: float) -> None:
        if self._questions and self._questions[0].number == advice.number and self._now is not None:
            now = self._now if self._control.clock else self._advance(time)
            self._was_advised, self._pinned = True, advice.pinned
            self._decide(now, advice.proposal, ends_episode=advice.ends_episode)

    def set_mode(self, mode: str, by: str, time: float, *, because: str | None = None) -> None:
        """Raises ValueError. Whoever gives up control leaves the device safe."""
        self._control.check_mode(mode)
        self._idle_until = LONG_AGO
        now = self._now if self._control.clock or self._is_resuming else self._advance(time)
        self.memory.may_be_running = False  # a person is in charge now
        if mode not in ACTING:
            had_output = self.needs_output
            self.stop(time)
            self.memory.may_be_running = had_output and self._actuator.actual != self._control.safe
        elif not self.is_acting:
            self._guard.forget_verdict()
        self.memory.mode, self.memory.why_shadow = mode, because
        self._guard.end_pause()
        self._due, self._proposal, self._was_advised = LONG_AGO, None, False
        if now is not None and not self._is_resuming:
            self._note_mode(now, by)
            self.memory.has_will = self.is_acting

    def stand_down(self, because: str, time: float) -> None:
        """Someone else commands the output, so not even `safe` is sent."""
        self.memory.mode, self.memory.has_will = SHADOW, False
        self.set_mode(SHADOW, "rival", time, because=because)

    def stop(self, time: float) -> None:
        now, self._idle_until = self._time_near(time), LONG_AGO
        if self.needs_output:
            self._guard.stop(now, "control was stopped")
            self._send(self._control.safe, now)
        self._watch.empty_pools(now)
        self._actuator.release()
        self.memory.has_will = False

    def resume(self) -> None:
        """The connection was lost, so the broker has sent our will, and reports were missed."""
        self._is_resuming, self._idle_until = True, LONG_AGO

    def interrupt(self, time: float) -> None:
        """Messages may have been missed."""
        if self._now is not None and not self._is_resuming:
            self._note_gap(Gap(self._now if self._control.clock else self._advance(time), "outage"))

    def shift(self, jump: float, time: float) -> None:
        """The wall clock was set by so much. Readings keep their age only if it went back."""
        if self._now is not None and not self._control.clock:
            self._shift(Gap(time, "clock", min(jump, 0.0)), jump)
            self._now = time

    def note_learning_failed(self, cause: str, time: float) -> None:
        self._learning_failure = f"learning failed with {cause} in the last hour; see the log"
        self._failure_shown_until = self._time_near(time) + HOUR

    def remembered_problems(self) -> list[str]:
        """Those that follow from how its last run ended, and need no message to be known."""
        problems = [self.memory.why_shadow] if self.memory.why_shadow else []
        is_echo_due = self._now is not None and self._actuator.is_echo_due(self._now)
        if self.memory.may_be_running and not (self.is_acting or is_echo_due):
            problems.append(
                f"the device may still be on, as it has not reported {spell(self._control.safe)} "
                "since control ended. Check it, and set a mode"
            )
        return problems

    def standing(self) -> Standing:
        now, actuator = self._now, self._actuator
        problems = [*self.remembered_problems(), *filter(None, [self.halted])]
        if now is None:
            return Standing(self.memory.mode, *self._announcer.told, None, [], problems)
        if self._learning_failure and now < self._failure_shown_until:
            problems.append(self._learning_failure)
        problems += self._watch.problems(now)
        if not actuator.is_online:
            problems.append("the device is offline")
        elif actuator.actual is not None and actuator.actual not in self._actions:
            problems.append(
                f"the device reports {listing([actuator.actual])}, which is none of the actions: "
                "say what it means under commands or interruptions"
            )
        if actuator.interruption is not None and not actuator.is_interrupted(now):
            problems.append(f"the device has reported {listing([actuator.interruption])} for hours")
        if actuator.is_unconfirmed(now):
            wanted = spell(self._guard.state.action)
            problems.append(f"the device has not confirmed {wanted} after {TRIES} tries")
        return Standing(
            self.memory.mode, *self._announcer.told, None, self._watch.stale(now), problems
        )

    # Time.

    def _time_near(self, time: float) -> float:
        if not self._control.clock:
            return time
        return self._last_alive() if self._now is None else self._now

    def _last_alive(self) -> float:
        known = [
            self._guard.state.since,
            self.memory.alive_at,
            *(s.time for s in self._latest[-1:]),
        ]
        return max(known) if self._now is None else self._now

    def _advance(self, time: float) -> float:
        before, is_first = self._last_alive(), self._now is None
        if is_first:
            since = self.memory.listening_since
            self.memory.listening_since = {n: since.get(n, time) for n in self.program.inputs}
            self._watch.restore(self.memory.listening_since, self._latest)
        if time < before - _BACKWARDS:  # no time has passed, as far as anyone can tell
            jump = time - before
            # Unless we were down meanwhile. Then the readings' ages are unknown.
            self._shift(Gap(time, "clock", LONG_AGO if is_first else jump), jump)
            before = time
        self._now = now = max(time, before)
        if self._is_resuming:
            self._is_resuming = False
            self._take_up(now, before)
        return now

    def _shift(self, gap: Gap, jump: float) -> None:
        self._note_gap(gap)
        self._guard.state.shift(jump)
        self._actuator.shift(jump)
        self.memory.alive_at += jump
        self._questions = deque(q._replace(time=q.time + jump) for q in self._questions)
        self._open_until = LONG_AGO
        self._due = self._next_due(gap.time)

    def _next_due(self, now: float) -> float:
        if not (every := self._control.every):
            return LONG_AGO
        settling = 0.0 if self._control.clock else min(every / 100, _SETTLING)
        return self.program.step_end(now) + settling

    def _hear_clock(self, payload: bytes) -> None:
        time = payloads.value_in(payload, Input("", ""))
        if not (isinstance(time, int | float) and 0 <= time < payloads.LATEST_SECONDS):
            return self._tell(
                self._announcer.verdict._replace(reason="the clock must tell Unix seconds")
            )
        if self._now is not None and time > self._now and not self._control.on:
            self._guard.state.redate(self._at_last_tick, time - self._now)
        self._announcer.unanswered_ticks += 1
        self._review(self._advance(time))
        return self._answer_ticks()

    # The device.

    def _take_up(self, now: float, last_alive: float) -> None:
        """After a start or a lost connection."""
        guard, actuator, safe = self._guard, self._actuator, self._control.safe
        reports, self._early_reports = self._early_reports, []
        left_running = self._left_running()
        if self.memory.has_will:
            actuator.owe(safe, now)
            guard.stop(self._will_time(now, last_alive, reports), "the learner was cut off")
        actuator.note_gap()
        self._due = LONG_AGO
        self._note_gap(Gap(now, "outage"))
        self._note_mode(now, START)
        for report in reports:
            self._hear_report(report, now)
        # A broker that died has sent no will, so the device may be as it was left.
        if not self.is_acting:
            if left_running is not None and actuator.actual in (None, left_running):
                self._send(safe, now)
                self.memory.may_be_running = actuator.actual != safe
                actuator.release()
        elif guard.is_paused(now) and actuator.actual == guard.state.by_hand != guard.state.action:
            guard.restore_person(now)
        elif left_running is not None and guard.state.action == safe != actuator.actual:
            self._send(safe, now)
        self.memory.has_will = self.is_acting

    def _left_running(self) -> Label | None:
        """What the device was doing when control was cut off, unless that was `safe`."""
        if not self.memory.has_will:
            return None
        if self._guard.state.action != self._control.safe:
            return self._guard.state.action
        is_unconfirmed = bool(self._control.confirm) and self._actuator.was_last_running
        return self._actuator.state.reported if is_unconfirmed else None

    def _will_time(self, now: float, last_alive: float, reports: list[Label | None]) -> float:
        """The latest at which it can have changed the device."""
        every = self._control.every
        if self._control.clock:
            return last_alive
        if every and self._control.safe in reports:
            return min(now, last_alive + every + _WILL_DELAY)
        return now

    def _hear_device(self, topic: str, payload: bytes, is_old: bool) -> None:
        control, vocabulary = self._control, self.program.vocabulary
        if topic == control.available and (is_online := payloads.is_online(payload)) is not None:
            now = LONG_AGO if self._now is None else self._now
            is_news = not (is_old and self._is_resuming)
            self._actuator.note_availability(is_online, now, is_news=is_news)
        if control.confirm and topic == control.confirm.topic:
            with suppress(payloads.NotThere):
                value = payloads.value_in(payload, control.confirm)
                self._hear_report(vocabulary.reported(scaled(value, control.confirm)), self._now)
        elif topic in control.command_topics and not (control.confirm or self.is_acting or is_old):
            self._hear_report(vocabulary.commanded(topic, payload), self._now)

    def _hear_report(self, report: Label | None, now: float | None) -> None:
        if now is None or self._is_resuming:
            self._early_reports = [*self._early_reports[-100:], report]
            return
        guard, actuator = self._guard, self._actuator
        if report is not None and self.program.vocabulary.is_interruption(report):
            actuator.note_interruption(report, now)
            self._note_device(now)
            return
        if report == self._control.safe:
            self.memory.may_be_running = False
        is_first = actuator.state.reported is None and not self._has_commanded
        author = actuator.hear(report, now)
        self._note_device(now)
        if report is None or report == guard.state.action:
            return
        if not self.is_acting or is_first:
            guard.follow(report, now)
        elif author is Author.PERSON and self._control.pause:
            guard.yield_to_person(report, now)
            actuator.release()
        elif author is Author.US:
            if guard.is_persons(now) and not actuator.state.debts:  # it crossed their change
                guard.follow(report, now)
                guard.forget_verdict()
        elif guard.state.action not in self._actions:
            guard.follow(report, now)
            guard.forget_verdict()
        elif author:
            actuator.correct()

    def _send(self, action: Label, now: float) -> None:
        self._actuator.note_sent(action, now)
        self.effects.orders.append(Order(command=action))
        self._has_sent = self._has_commanded = True
        self._sent_in_step = self._steps
        self._note_device(now)

    # Deciding.

    def _review(self, now: float, *, is_trigger: bool = False) -> None:
        self._watch.stamp(now)
        self._give_up_waiting(now)
        earlier, view = self._view, self._watch.view(now)
        can_begin = view.state is not None and not self._step_has_state
        if is_trigger or (self._control.every and (now >= self._due - 1e-6 or can_begin)):
            self._end_step(now, view)
        elif self._control.every and view.baseline is not None and self._is_blind(earlier):
            self._propose_baseline(now, view)
        self._act(now, view)
        self._give_up_waiting(now)

    def _end_step(self, now: float, view: InputView) -> None:
        self._watch.empty_pools(now)
        self._guard.begin_step(now)
        if self._guard.state.action != self._control.safe:
            self.memory.alive_at = now
        slack = HOLD_SLACK * (self._control.every or 0)
        choices = self._guard.choices(Situation(now, view.truths), list(self._actions), slack)
        self._steps += 1
        question = StepEnd(
            now,
            self._steps,
            was_advised=self._was_advised and not self._guard.is_paused(now),
            baseline=view.baseline,
            has_state=view.state is not None,
            has_choice=len(choices) > 1 and self.memory.mode != OFF,
        )
        self._record(question)
        self._questions.append(question)
        self._due, self._step_has_state = self._next_due(now), question.has_state

    def _give_up_waiting(self, now: float) -> None:
        every = self._control.every or _PATIENCE
        patience = min(max(every / 10, _PATIENCE), every)
        while self._questions and (
            not self.has_advisor
            or (not self._control.clock and now - self._questions[0].time >= patience)
        ):
            baseline, self._was_advised = self._questions[0].baseline, False
            actions = () if baseline is None else (baseline,)
            self._decide(now, Proposal(actions, BY_BASELINE, _STILL_LEARNING))

    def _decide(self, now: float, proposal: Proposal | None, *, ends_episode: bool = False) -> None:
        self._questions.popleft()
        self._proposal, self._idle_until = proposal, LONG_AGO
        if ends_episode:
            self._announcer.publish(Verdict(None, None, "the episode has ended"), now)
        else:
            if not proposal:
                self._propose_baseline(now, self._watch.view(now))
            self._open_until = now + HOLD_SLACK * (self._control.every or 0)
            self._act(now, is_decision=True)
        self._watch.senses.begin(now)
        self._answer_ticks()

    def _propose_baseline(self, now: float, view: InputView) -> None:
        if view.baseline is not None:
            reason = self._watch.why_blind(now) if view.state is None else "the readings are back"
            self._proposal = Proposal((view.baseline,), BY_BASELINE, reason)
            self._open_until = now

    def _is_blind(self, view: InputView) -> bool:
        needs_baseline = view.state is None or (self._proposal and self._proposal.by == BY_BASELINE)
        return bool(needs_baseline) and view.baseline is None

    def _act(self, now: float, view: InputView | None = None, *, is_decision: bool = False) -> None:
        self._view = view = view or self._watch.view(now)
        self._note_device(now)
        if self.memory.mode == OFF:
            self._guard.timed(view.truths, now)
            return self._announce(Verdict(None, None, "the mode is off"), now, is_decision)
        if view.state is None and self._proposal and self._proposal.by != BY_BASELINE:
            self._propose_baseline(now, view)
        blind = self._why_blind(view, now)
        is_open, before = now <= self._open_until, self._guard.state.action
        halted = self.halted
        if not halted and self._actuator.may_have_missed_its_rest(now):
            halted = f"waiting for the device to confirm {spell(self._control.safe)}"
        situation = Situation(now, view.truths, self._proposal, is_open, blind, halted)
        verdict = self._guard.decide(situation, sends=self.is_acting)
        if verdict.reason != HELD:  # a proposal waits only for a hold that is just ending
            self._open_until = LONG_AGO
        action = self._guard.state.action
        # At each decision it is sent again, for a device that missed it or times out without it.
        is_renewed = is_decision and verdict.by != BY_HAND and self._sent_in_step != self._steps
        is_due = action != before or is_renewed or self._actuator.is_due(action, now)
        if self.is_acting and is_due and action in self._actions:
            self._send(action, now)
        return self._announce(verdict, now, is_decision)

    def _why_blind(self, view: InputView, now: float) -> str | None:
        if not self._is_blind(view):
            return None
        is_waiting = view.state is not None and not self._control.baseline
        return _STILL_LEARNING if is_waiting else self._watch.why_blind(now)

    # Telling.

    def _announce(self, verdict: Verdict, now: float, is_decision: bool) -> None:
        is_idle = self._announcer.told.by is None and not self._has_sent and bool(self._control.on)
        if is_decision:
            self._announcer.publish(verdict, now)
        elif not (self._questions or is_idle):
            self._announcer.offer(verdict, now)

    def _note_verdict(self, verdict: Verdict, now: float) -> None:
        self._watch.empty_pools(now)  # so that a restart knows the readings behind it
        self._record(Command(now, verdict.by or "", verdict.action, verdict.reason))

    def _answer_ticks(self) -> None:
        if self._announcer.answer_ticks(but=len(self._questions)):
            self._at_last_tick = deepcopy(self._guard.state)

    def _tell(self, verdict: Verdict) -> None:
        mode, now = self.memory.mode, self._now or 0.0
        plan = self._proposal.plan if self._proposal else ()
        decision = Decision(
            *verdict, self._has_sent, self._view.state, mode, now, plan, self._pinned
        )
        self.effects.orders.append(Order(decision=decision))
        self._has_sent = False

    def _note_device(self, now: float) -> None:
        actuator = self._actuator
        actual = actuator.actual if actuator.interruption is None else actuator.interruption
        if actual != self._watch.senses.actual and self._now is not None:
            self._watch.note(
                ActionReport(now, "confirm" if self._control.confirm else "command", actual)
            )

    def _note_gap(self, gap: Gap) -> None:
        self._watch.note(gap)
        self._idle_until = LONG_AGO
        self._step_has_state = self._was_advised = False

    def _note_mode(self, now: float, by: str) -> None:
        if by != START or self._recorded_mode != self.memory.mode:
            self._recorded_mode = self.memory.mode
            self._record(ModeChange(now, by, self.memory.mode))

    def _record(self, record: Record) -> None:
        self.effects.records.append(record)
