"""The device that is commanded: what it does, whether it obeys, and who changed it.

Each command that changes the device is owed one echo, in order, however late. A change just
after it is back online, after a missed `repeat` or after an interruption is its own. Any other is
a person's. Where there is a `confirm`, only a report shows that a command was obeyed.
"""

from collections.abc import Collection, Iterator
from enum import Enum

from stream_q.control.memory import LONG_AGO, Debt, DeviceState
from stream_q.core.controls import Control
from stream_q.core.kinds import DAY, HOUR
from stream_q.core.labels import Label

TRIES = 3
LONGEST_INTERRUPTION = 2 * HOUR
_STILL_RUNNING_SECONDS = HOUR  # for which a device that says that it runs is given only `safe`
_MOST_DEBTS = 64
_REPEAT_SLACK = 1.1
_CORRECTION_SECONDS = 1.0  # between two, so that a fight with another program stays slow


class Author(Enum):
    US, DEVICE, PERSON = range(3)


class Actuator:
    def __init__(self, control: Control, actions: Collection[Label], state: DeviceState) -> None:
        self._control, self._actions, self.state = control, actions, state
        self.actual: Label | None = None  # as reported; with no `confirm`, as commanded
        self.interruption: Label | None = None  # what it does meanwhile, of its own accord
        self._interrupted_at = LONG_AGO
        self.is_online = True
        self._has_had_gap = False  # since it last confirmed a command
        # The first command after a gap. The next report is a change if it differs from this.
        self._first_command: Label | None = None
        self._sent: Label | None = None
        self._sent_at = self._awaited_since = self._excused_until = self._corrected_at = LONG_AGO
        self._tries, self._needs_correction = 0, False

    def note_sent(self, action: Label, now: float) -> None:
        if self._has_missed_repeat(now):
            self._excused_until = now + self._control.confirm_within
        if self._needs_correction:
            self._corrected_at = now
        if action != self._sent or not self._tries or self._needs_correction:
            self._tries, self._awaited_since = 0, now
        self._sent, self._sent_at, self._needs_correction = action, now, False
        if not self.is_online:
            return
        if self._control.confirm:
            self._await_echo(action, now)
        else:
            self.actual = action
        self._tries = 0 if self.actual == action else self._tries + 1

    def _await_echo(self, action: Label, now: float) -> None:
        if self.actual is None and self._first_command is None:
            self._first_command = action
            # A device that reports only changes is silent if it has confirmed this already.
            if self.state.reported == action and not self.state.debts:
                self.actual = action
        self.owe(action, now)

    def note_gap(self) -> None:
        """Reports may have been missed."""
        self.actual = self.interruption = self._first_command = None
        self._has_had_gap = True

    def note_interruption(self, report: Label, now: float) -> None:
        if self.interruption is None:
            self._interrupted_at = now
        self.interruption = report

    def owe(self, action: Label, now: float) -> None:
        debts = [each for each in self.state.debts if now - each.time < DAY]
        expected = debts[-1].action if debts else self._last_known()
        if expected is not None and expected != action:
            debts.append(Debt(action, now))
        self.state.debts = debts[-_MOST_DEBTS:]

    def hear(self, report: Label | None, now: float) -> Author | None:
        """Returns who changed the device, if the report shows a change."""
        state, previous = self.state, self._last_known()
        last_reported, self.actual = state.reported, report
        is_first_since_gap = self._first_command is not None
        self._first_command = None
        if self.interruption is not None:
            self._end_interruption(now)
        if report is None:
            self._excuse(now)
            return None
        state.reported, owed = report, [each.action for each in state.debts]
        if report == self._sent:
            self._tries = 0
            self._has_had_gap = False
        if report == previous:
            # After a gap, the echoes of earlier commands may have been missed.
            if report in (owed if is_first_since_gap else owed[:1]):
                del state.debts[: owed.index(report) + 1]
            return None
        if report in owed or (owed and report not in self._actions):  # such as a rounded setpoint
            del state.debts[: owed.index(report) + 1 if report in owed else 1]
            return Author.US
        is_first = last_reported is None and (
            self._sent is None or now - self._awaited_since <= self._control.confirm_within
        )
        is_excused = not self.is_online or now <= self._excused_until
        if is_first or report == last_reported or is_excused or self._has_missed_repeat(now):
            return Author.DEVICE
        return Author.PERSON

    def note_availability(self, is_online: bool, now: float, *, is_news: bool) -> None:
        """A device that reboots quickly may say that it is online without having been offline."""
        if is_online and (is_news or not self.is_online):
            self._excuse(now)
            self.correct()
        self.is_online = is_online
        if not is_online:
            self.note_gap()

    def correct(self) -> None:
        self._needs_correction = True

    def release(self) -> None:
        """No command is waited for any more."""
        self._tries, self._needs_correction, self._sent = 0, False, None

    def is_due(self, action: Label, now: float) -> bool:
        """Whether the action in force has to be sent again."""
        control, waited = self._control, now - self._sent_at
        if self._needs_correction:
            return now - self._corrected_at >= _CORRECTION_SECONDS
        if self._is_worth_repeating(action, now) and waited >= control.confirm_within:
            return True
        return control.repeat is not None and waited >= control.repeat

    def _is_worth_repeating(self, action: Label, now: float) -> bool:
        """`safe` is not given up on while the device was last known to do something else."""
        if self.actual == action or self.is_interrupted(now):
            return False
        if self.actual is None and not (self.is_online and self._sent == action):
            return False
        return self._tries < TRIES or (action == self._control.safe and self.was_last_running)

    @property
    def was_last_running(self) -> bool:
        """Whether its last report was of anything but `safe`."""
        return self.state.reported not in (None, self._control.safe)

    def is_unconfirmed(self, now: float) -> bool:
        has_waited = now - self._awaited_since >= TRIES * self._control.confirm_within
        return self._tries >= TRIES and has_waited and not self.is_interrupted(now)

    def is_echo_due(self, now: float) -> bool:
        """Whether the last command is so recent that its report may be on its way."""
        return now - self._sent_at < self._control.confirm_within

    def may_have_missed_its_rest(self, now: float) -> bool:
        """Whether `safe` is overdue, so that a run with a `longest` may never have ended."""
        control = self._control
        is_awaited = self.is_online and self._sent == control.safe and self._tries > 0
        has_limit = self.was_last_running and control.longest.of(self.state.reported) is not None
        is_overdue = self._has_had_gap or now - self._awaited_since >= control.confirm_within
        return is_awaited and has_limit and is_overdue and now < self._end_of_wait_for_rest()

    def _end_of_wait_for_rest(self) -> float:
        """It is bounded, since a device that reports only changes may have obeyed unheard."""
        control = self._control
        tries = TRIES * control.confirm_within
        patience = max(tries, control.every or 0.0)
        if self.actual is not None:
            patience = max(patience, _STILL_RUNNING_SECONDS)
        return self._awaited_since + patience

    def is_interrupted(self, now: float) -> bool:
        """One that goes on for longer than any tank takes to heat is no excuse."""
        return self.interruption is not None and now - self._interrupted_at < LONGEST_INTERRUPTION

    def deadlines(self) -> Iterator[float]:
        """The times at which an answer here can change with no other cause."""
        control = self._control
        yield self._corrected_at + _CORRECTION_SECONDS
        yield self._sent_at + control.confirm_within
        yield self._awaited_since + TRIES * control.confirm_within
        if self._tries:
            yield self._awaited_since + control.confirm_within
            yield self._end_of_wait_for_rest()
        yield self._interrupted_at + LONGEST_INTERRUPTION
        if control.repeat is not None:
            yield self._sent_at + control.repeat

    def shift(self, jump: float) -> None:
        self._sent_at += jump
        self._awaited_since += jump
        self._excused_until += jump
        self._corrected_at += jump
        self._interrupted_at += jump
        self.state.debts = [Debt(action, time + jump) for action, time in self.state.debts]

    def _last_known(self) -> Label | None:
        known = self.actual, self._first_command, self.state.reported
        return next((each for each in known if each is not None), None)

    def _end_interruption(self, now: float) -> None:
        """A command that it could not follow meanwhile gets its tries anew."""
        self.interruption = None
        self._tries = 0
        self._excuse(now)

    def _excuse(self, now: float) -> None:
        self._excused_until = now + self._control.confirm_within

    def _has_missed_repeat(self, now: float) -> bool:
        repeat = self._control.repeat
        is_kept_up = repeat is not None and self.state.reported in self._actions
        return is_kept_up and now - self._sent_at > _REPEAT_SLACK * (repeat or 0)
