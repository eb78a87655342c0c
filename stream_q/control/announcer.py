"""When a controller tells of its verdicts."""

from collections.abc import Callable

from stream_q.control.memory import LONG_AGO
from stream_q.control.orders import Verdict

_NEWS_SECONDS = 1.0  # between two notices of who stands behind one and the same action


class Announcer:
    """By the wall clock it tells of each decision and each change. A plant in lock-step expects
    one answer to each tick of its clock, and no others.
    """

    def __init__(
        self,
        note: Callable[[Verdict, float], None],
        tell: Callable[[Verdict], None],
        *,
        in_lock_step: bool,
    ) -> None:
        self._note, self._tell, self._in_lock_step = note, tell, in_lock_step
        self.verdict = self.told = Verdict(None, None, "nothing has been decided yet")
        self.unanswered_ticks = 0
        self._news_at = LONG_AGO

    @property
    def quiet_until(self) -> float:
        return self._news_at + _NEWS_SECONDS

    def offer(self, verdict: Verdict, now: float) -> None:
        """Between decisions."""
        self.verdict = verdict
        is_quiet = 0 <= now - self._news_at < _NEWS_SECONDS
        if verdict.action != self.told.action or (verdict.by != self.told.by and not is_quiet):
            self._news_at = now
            self.publish(verdict, now)

    def publish(self, verdict: Verdict, now: float) -> None:
        if (verdict.action, verdict.by) != (self.told.action, self.told.by):
            self._note(verdict, now)
        self.verdict = self.told = verdict
        if not self._in_lock_step:
            self._tell(verdict)

    def answer_ticks(self, but: int) -> bool:
        """Returns whether there were any."""
        count = max(self.unanswered_ticks - but, 0)
        self.unanswered_ticks -= count
        for _ in range(count):
            self._tell(self.verdict)
        return bool(count)
