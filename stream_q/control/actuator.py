"""The device that is commanded: what it does, whether it obeys, and who changed it.

Each command that changes the device is owed one echo, in order, however late. A change just
after it is back online, or after a missed `repeat`, is its own. Any other is a person's.
"""

from collections.abc import Collection, Iterator
from enum import Enum

from stream_q.control.memory import LONG_AGO, Debt, DeviceState
from stream_q.core.controls import Control
from stream_q.core.kinds import DAY
from stream_q.core.labels import Label

TRIES = 3
_MOST_DEBTS = 64
_REPEAT_SLACK = 1.1
_CORRECTION_SECONDS = 1.0  # between two, so that a fight with another program stays slow


class Author(Enum):
    US, DEVICE, PERSON = range(3)


class Actuator:
    def __init__(self, control: Control, actions: Collection[Label], state: DeviceState) -> None:
        self._control, self._actions, self.state = control, actions, state
        self.actual: Label | None = None  # as reported, or presumed since a gap
        self.is_online, self._is_presumed = True, False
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
        # A device that reports only changes is silent if it already does this.
        if self.actual is None or not self._control.confirm:
            self.actual, self._is_presumed = action, True
        if self._control.confirm:
            self.owe(action, now)
        self._tries = 0 if self.actual == action else self._tries + 1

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
        was_presumed, self._is_presumed = self._is_presumed, False
        if report is None:
            self._excuse(now)
            return None
        state.reported, owed = report, [each.action for each in state.debts]
        if report == self._sent:
            self._tries = 0
        if report == previous:
            # If that was only presumed, this is the echo.
            if report in (owed if was_presumed else owed[:1]):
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
            self.actual = None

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
        is_awaited = self.actual not in (None, action) and self._tries < TRIES
        if is_awaited and waited >= control.confirm_within:
            return True
        return control.repeat is not None and waited >= control.repeat

    def is_unconfirmed(self, now: float) -> bool:
        patience = TRIES * self._control.confirm_within
        return self._tries >= TRIES and now - self._awaited_since >= patience

    def deadlines(self) -> Iterator[float]:
        """The times at which `is_due` or `is_unconfirmed` can turn true."""
        control = self._control
        yield self._corrected_at + _CORRECTION_SECONDS
        yield self._sent_at + control.confirm_within
        yield self._awaited_since + TRIES * control.confirm_within
        if control.repeat is not None:
            yield self._sent_at + control.repeat

    def shift(self, jump: float) -> None:
        self._sent_at += jump
        self._awaited_since += jump
        self._excused_until += jump
        self._corrected_at += jump
        self.state.debts = [Debt(action, time + jump) for action, time in self.state.debts]

    def _last_known(self) -> Label | None:
        return self.state.reported if self.actual is None else self.actual

    def _excuse(self, now: float) -> None:
        self._excused_until = now + self._control.confirm_within

    def _has_missed_repeat(self, now: float) -> bool:
        repeat = self._control.repeat
        is_kept_up = repeat is not None and self.state.reported in self._actions
        return is_kept_up and now - self._sent_at > _REPEAT_SLACK * (repeat or 0)
