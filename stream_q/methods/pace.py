"""How much a live method may think before it answers.

It is counted in work and in the envelopes' time, never by a clock, so that replies repeat.
"""

_PER_SECOND = 10_000_000  # a twentieth of the time
_PER_TRANSITION = 10_000
_PER_NEWS = 400_000
_MOST = 20_000_000  # about a tenth of a second
_HURRY_SECONDS, _HURRIED_TURNS = 0.02, 3

QUESTION = 3_000_000  # for whoever asks for the values themselves; it solves a small table


class Pace:
    def __init__(self, longest_turn: float = _MOST) -> None:
        self._longest_turn = longest_turn
        self._credit, self._time, self._waited = float(_MOST), 0.0, 0

    def earn(self, transitions: int, news: float) -> None:
        """`news` of them made an action's count about a quarter larger than at its last news."""
        self._credit = min(self._credit + _PER_TRANSITION * transitions + _PER_NEWS * news, _MOST)

    def allowance(self, time: float) -> float:
        """When steps come fast, only one in a few thinks, so that the usual one does not wait."""
        passed, self._time = max(time - self._time, 0.0), time
        self._credit = min(self._credit + _PER_SECOND * passed, _MOST)
        self._waited += 1
        if passed < _HURRY_SECONDS and (self._waited < _HURRIED_TURNS or self._credit < _PER_NEWS):
            return 0.0
        self._waited = 0
        return min(self._credit, self._longest_turn)

    def spend(self, work: int) -> None:
        self._credit -= work
