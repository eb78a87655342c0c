"""The policy's choice on real equipment: near the baseline, and exploring within a budget."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stream_q.core.settings import Settings

_SAVED = 10.0  # decisions to explore with that can be saved up
_SIGMAS = 1.0  # by which an action must beat the baseline's
_BONUS = 1.0  # of the rewards' range, for an action that was tried once


class StateValues(NamedTuple):
    """What a table knows in one state."""

    q: Sequence[float]
    visits: Sequence[int]
    reward_range: float
    scores: Sequence[float] | None = None  # a plan's own, if there is no baseline to keep near
    errors: Sequence[float] | None = None  # standard errors of `q`

    def ranking(self) -> list[int]:
        """The actions that it knows of, the best first."""
        known = [action for action, count in enumerate(self.visits) if count or self.q[action]]
        return sorted(known, key=lambda action: -self.q[action])


class Pick(NamedTuple):
    action: int | None  # None to keep to the baseline
    exploring: bool = False


class Chooser:
    def __init__(self, settings: Settings) -> None:
        self._share = 0.0 if settings.explore == "none" else settings.epsilon
        self._credit = 0.0

    def pick(
        self, evidence: StateValues, baseline: int | None, *, may_explore: bool, has_choice: bool
    ) -> Pick:
        q, visits, reward_range, planned, errors = evidence
        if has_choice:
            self._credit = min(self._credit + self._share, _SAVED)
        known = evidence.ranking()
        best = max(known, key=lambda action: (q[action], action == baseline), default=None)
        # An action can only be said to beat the baseline's once that has been tried.
        if baseline is not None and baseline not in known and any(visits):
            return Pick(None)
        if best is None and baseline is not None:
            return Pick(None)
        if errors and best is not None and baseline is not None:
            doubt = _SIGMAS * math.hypot(errors[best], errors[baseline])
            best = best if q[best] - q[baseline] > doubt else baseline
        scores = planned or [
            q[action] + _BONUS * reward_range / math.sqrt(max(count, 1))
            if action in known
            else math.inf
            for action, count in enumerate(visits)
        ]
        most_promising = max(range(len(q)), key=lambda action: (scores[action], action == best))
        affordable = self._credit >= 1 or (self._share > 0 and (best is None or bool(planned)))
        if most_promising == best or not (may_explore and has_choice and affordable):
            return Pick(best)
        self._credit = max(self._credit - 1, 0)
        return Pick(most_promising, exploring=True)
