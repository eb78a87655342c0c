"""Telling a table of transition probabilities from a log, whose rows would all count alike.

A column's name is not enough: logs have the chance of the action taken, or Gymnasium's `prob`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from stream_q.files.blocks import Row
from stream_q.wire.fields import plain
from stream_q.wire.schema import Bad

FIELD = "time"  # under which the column is read, as the readers leave that one as it is

_NAME = re.compile(r"(trans|transition)?(p|pr|prob|proba|probs|probabilit\w+|chance)%?|p.*\|.*")
_FRACTION = re.compile(r"\d{1,9}/\d{1,9}")
_ROUNDING = 0.02  # of a sum of chances, as of 0.33 three times
_MOST_CELLS = 0.9  # a share, as a table may have a mistake in it


def column_among(names: Sequence[str]) -> str | None:
    return next((name for name in names if _NAME.fullmatch(plain(name))), None)


def are_distributions(rows: Iterable[Row]) -> bool:
    """Whether they sum to one by state and action, and counting them alike would be wrong."""
    chances: dict[str, list[float]] = defaultdict(list)
    for _, values in rows:
        if not isinstance(values, Bad):
            cell = repr((values.get("state"), values.get("action")))
            chances[cell].append(_chance(values.get(FIELD)))
    if all(len(set(each)) == 1 for each in chances.values()):
        return False
    totals = list(map(sum, chances.values()))
    return any(
        sum(math.isclose(total, whole, rel_tol=_ROUNDING) for total in totals)
        >= _MOST_CELLS * len(totals)
        for whole in (1, 100)
    )


def _chance(cell: object) -> float:
    """As 0.25, 0,25, 25% or 1/4. NaN for anything else."""
    text = str(cell).rstrip("% ").replace(",", ".")
    try:
        return float(Fraction(text) if _FRACTION.fullmatch(text) else text)
    except (ValueError, ZeroDivisionError):
        return math.nan
