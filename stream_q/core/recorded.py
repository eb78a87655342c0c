"""What a controller that plans ahead records of each step, as the fields of its readings."""

import re
from collections.abc import Sequence

from stream_q.core.bins import Bin
from stream_q.core.controls import Control, Input

TIME = "(time)"
_OVER_THE_STEP = re.compile(r"\b(delta|mean|sum)\s*\(\s*(\w+)\s*\)")


def share_of(action: int) -> str:
    """The field for how much of the step an action lasted."""
    return f"share({action})"


def fields(inputs: Sequence[Input], control: Control, actions: int) -> tuple[Bin, ...]:
    spans = sorted({f"{kind}({name})" for kind, name in _OVER_THE_STEP.findall(control.reward)})
    names = [TIME, *sorted(each.name for each in inputs), *spans, *map(share_of, range(actions))]
    return tuple(Bin.of(name, ()) for name in names)
