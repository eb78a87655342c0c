"""A meter's rise over a step, if that can be known.

A jump or a fall is believed only once the next reading goes on from it, and its step is not
learned. If the next reading returns instead, the odd one is ignored.
"""

_JUMP = 4  # times the largest ordinary rise
_FIRST_RISE = 0.1  # of its level, from which its very first rise is a jump
_UNMETERED = 0.25  # of a step, for which the device may run with its meter silent


class Counter:
    def __init__(self, step: float | None) -> None:
        """With no `step`, silence means that nothing was counted."""
        self._step = step
        self._level: float | None = None
        self._odd: float | None = None  # a reading that the next one has to bear out
        self._largest_rise = self._last_jump = 0.0
        self._heard_at = 0.0
        self._unmetered = 0.0  # seconds that the device has run since then
        self._rises_at_rest = self._is_behind = False
        self.begin()

    def begin(self) -> None:
        self.rise, self._was_heard = 0.0, False
        self._is_spoiled, self._began_odd = False, self._odd is not None

    def note_running(self, seconds: float) -> None:
        self._unmetered += seconds

    def miss(self) -> None:
        """What it counts from now until its next reading belongs to no one step."""
        self._is_behind = True

    def hear(self, new: float, now: float) -> None:
        level, odd = self._level, self._odd
        if level is None or self._is_behind:
            self._is_spoiled |= new != level
            self._level, self._odd, self._began_odd, self._rises_at_rest = new, None, False, False
        elif odd is not None and not self._has_returned(level, odd, new):
            self._settle(odd - level, new - odd)
            self._odd, self._level, self._began_odd = None, odd, False
            self._advance(odd, new, now)
        else:
            self._is_spoiled |= self._began_odd
            self._odd, self._began_odd = None, False
            self._advance(level, new, now)
        self._heard_at, self._unmetered, self._was_heard, self._is_behind = now, 0.0, True, False

    def close(self) -> bool:
        """At a step's end: whether `rise` is what was counted in it."""
        may_have_counted = self._step and (
            self._unmetered > _UNMETERED * self._step or self._rises_at_rest
        )
        is_silent = bool(may_have_counted) and not self._was_heard
        self._is_behind |= is_silent
        return not (is_silent or self._is_spoiled or self._odd is not None)

    def _has_returned(self, level: float, odd: float, new: float) -> bool:
        return level <= new < odd or odd < level <= new

    def _is_odd(self, level: float, new: float) -> bool:
        return not 0 <= new - level <= (_JUMP * self._largest_rise or _FIRST_RISE * level)

    def _settle(self, jump: float, next_rise: float) -> None:
        """A jump that stays was an ordinary rise if the next one, or the last jump, is like it."""
        is_ordinary = 0 < jump <= _JUMP * max(next_rise, 0)
        alike = jump if is_ordinary else min(jump, self._last_jump)
        self._largest_rise = max(self._largest_rise, alike)
        self._last_jump = jump if jump > 0 else self._last_jump
        if not self._began_odd:
            self.rise += jump
            self._is_spoiled |= not is_ordinary

    def _advance(self, level: float, new: float, now: float) -> None:
        if self._is_odd(level, new):
            self._odd = new
            return
        self._level, self.rise = new, self.rise + new - level
        self._largest_rise = max(self._largest_rise, new - level)
        is_soon = now - self._heard_at <= 1.5 * (self._step or 0)
        self._rises_at_rest = new > level and is_soon and not self._unmetered
