"""Telling a table of transition probabilities from a log, whose rows would all count alike.

A column's name is not enough: logs have the chance of the action taken, or Gymnasium's `prob`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from stream_q.core.labels import Label
from stream_q.core.transitions import Transition
from stream_q.wire.fields import plain

_NAME = re.compile(r"(transition)?(p|pr|prob|probs|probability|probabilities|chance|likelihood)%?")
_ROUNDING = 0.02  # of a sum of chances, as of 0.33 three times
_MOST_CELLS = 0.9  # a share, as a table may have a mistake in it


def column_among(names: Sequence[str]) -> str | None:
    return next((name for name in names if _NAME.fullmatch(plain(name))), None)


def are_distributions(rows: Iterable[Transition]) -> bool:
    """For rows that have that column for their reward: do they sum to one by state and action?"""
    chances: dict[tuple[Label, Label], list[float]] = defaultdict(list)
    for state, action, chance, *_ in rows:
        chances[state, action].append(chance)
    if all(len(each) == 1 for each in chances.values()):
        return False
    totals = list(map(sum, chances.values()))
    return any(
        sum(math.isclose(total, whole, rel_tol=_ROUNDING) for total in totals)
        >= _MOST_CELLS * len(totals)
        for whole in (1, 100)
    )
