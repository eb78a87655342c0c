"""Many transitions, validated a column at a time.

The checks are those for one row, in `schema.py` and `models.py`, run once on each distinct value.
Any doubt raises a ValueError, and the caller then reads those rows one by one.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from stream_q.core import limits
from stream_q.core.bins import Bin, dig, measured
from stream_q.core.column import Column, Irregular
from stream_q.core.columns import Columns
from stream_q.core.labels import Label, label
from stream_q.core.settings import FIELDS
from stream_q.core.transitions import DONE, TRUNCATED, distinct_actions
from stream_q.wire import models
from stream_q.wire.fields import Path, Paths
from stream_q.wire.schema import RowSchema, is_blank, is_time_limit, legal_actions, root_of

# A tuple has the parts of a value that is spread over several columns.
Cells: TypeAlias = Column | list[Any] | tuple["Cells", ...]

flag = TypeAdapter(models.Flag).validator.validate_python
_reward = TypeAdapter(models.Reward).validator.validate_python


def by_field(named: Mapping[str, Cells], paths: Paths) -> dict[str, Cells]:
    return {field: _at(named, path) for field, path in paths.items()}


def _at(named: Mapping[str, Cells], path: Path) -> Cells:
    if isinstance(path, tuple):
        return tuple(_at(named, each) for each in path)
    if path in named:
        return named[path]
    if (root := root_of(path, list(named))) is None:
        raise Irregular
    return _dug(listed(named[root]), path.removeprefix(f"{root}."))


def validated(cells: Mapping[str, Cells], schema: RowSchema) -> Columns:
    """From the cells of each field."""
    if not cells.keys() >= set(FIELDS[:4]):
        raise Irregular
    states, has_next = _states(cells["state"], cells["next_state"], schema.bins)
    ends, legal = _ends(cells, has_next), None
    if (ends[~has_next] != DONE).any():
        raise Irregular
    if "next_actions" in cells:
        legal = column(cells["next_actions"]).mapped(_legal)
        if (legal.array(bool, lambda actions: actions == ()) & (ends != DONE)).any():
            raise Irregular
    actions, rewards = labels(column(cells["action"])), _rewards(column(cells["reward"]))
    return Columns(states, bool(schema.bins), has_next, actions, rewards, ends, legal)


def column(cells: Cells) -> Column:
    if isinstance(cells, tuple):
        parts = Column.zipped(list(map(column, cells)))
        return parts.mapped(lambda each: None if each.count(None) == len(each) else each)
    return cells if isinstance(cells, Column) else Column.of(cells)


def listed(cells: Cells) -> list[Any]:
    return cells if isinstance(cells, list) else column(cells).tolist()


def labels(values: Column) -> Column:
    return values if values.kind == "i" else values.mapped(label)


def flags(cells: Cells) -> NDArray[np.bool_]:
    return column(cells).array(bool, flag)


def _legal(value: object) -> tuple[Label, ...] | None:
    actions = legal_actions(value)
    if not isinstance(actions, list | tuple | None):
        raise Irregular
    return None if actions is None else distinct_actions(map(label, actions))


def _rewards(values: Column) -> NDArray[np.float64]:
    rewards = values.numbers.astype(float) if values.kind else values.array(float, _reward)
    if not (np.abs(rewards) <= limits.REWARD).all():
        raise Irregular
    return rewards


def _end(done: bool, terminated: bool | None, truncated: bool, can_go_on: bool) -> int:
    given = models.Ending(done=done, terminated=terminated, truncated=truncated)
    is_done, is_cut_off = given.ending(can_go_on=can_go_on)
    return DONE if is_done else TRUNCATED if is_cut_off else 0


_BOTH = (False, True)
_ENDS = np.array([_end(*each) for each in product(_BOTH, (*_BOTH, None), _BOTH, _BOTH)], np.uint8)


def _ends(cells: Mapping[str, Cells], has_next: NDArray[np.bool_]) -> NDArray[np.uint8]:
    done, terminated, truncated = (
        flags(cells[field]).astype(np.int64) if field in cells else absent
        for field, absent in (("done", 0), ("terminated", 2), ("truncated", 0))
    )
    if "info" in cells:
        truncated = truncated | np.array(list(map(is_time_limit, listed(cells["info"]))))
    ends: NDArray[np.uint8] = _ENDS.reshape(2, 3, 2, 2)[done, terminated, truncated, has_next * 1]
    return ends


def _states(
    before: Cells, after: Cells, bins: Sequence[Bin]
) -> tuple[list[Column], NDArray[np.bool_]]:
    is_given = None
    if isinstance(after, list) and isinstance(before, list) and None in after:
        is_given = np.array([each is not None for each in after])
        after = [s if n is None else n for s, n in zip(before, after, strict=True)]
    firsts, seconds = _fields(before, bins), _fields(after, bins)
    has_next = ~_blank_states(after, seconds)
    rows = np.arange(len(has_next))
    turns = np.column_stack((rows, rows + len(rows) * has_next)).ravel()
    fields = [(first + second)[turns] for first, second in zip(firsts, seconds, strict=True)]
    valid = [each.measure_all(field) for each, field in zip(bins, fields, strict=False)]
    return valid or [labels(fields[0])], has_next if is_given is None else has_next & is_given


def _blank_states(cells: Cells, fields: list[Column]) -> NDArray[np.bool_]:
    """A list or an object is a state, whatever it holds: `["nan"]` is a bad one, and not none."""
    if isinstance(cells, list) and set(map(type, cells)) <= {list, dict}:
        return np.zeros(len(cells), bool)
    is_one_cell = len(fields) == 1 and not isinstance(cells, tuple)
    blanks: NDArray[np.bool_] = np.logical_and.reduce([_blanks(f, is_one_cell) for f in fields])
    return blanks


def _blanks(values: Column, is_whole_state: bool) -> NDArray[np.bool_]:
    if values.kind:
        return np.isnan(values.numbers) if is_whole_state else np.zeros(len(values), bool)
    return values.array(bool, is_blank if is_whole_state else lambda value: value is None)


def _fields(cells: Cells, bins: Sequence[Bin]) -> list[Column]:
    """The labels, or a column for each field of the readings."""
    if not bins:
        return [column(cells)]
    if isinstance(cells, list) and (kinds := set(map(type, cells))) == {dict}:
        cells = tuple(_dug(cells, each.field) for each in bins)
    elif isinstance(cells, list) and kinds == {list}:
        cells = tuple(map(list, zip(*cells, strict=True)))
    if isinstance(cells, tuple):
        if len(cells) != len(bins):
            raise Irregular
        return [column(each) for each in cells]
    if (whole := column(cells)).kind and len(bins) == 1:
        return [whole]
    whole = whole.mapped(lambda each: None if is_blank(each) else measured(each, bins))
    return [
        Column(whole.numbers, [each and each[place] for each in whole.distinct])
        for place in range(len(bins))
    ]


def _dug(items: list[Any], path: str) -> list[Any]:
    try:
        return list(map(itemgetter(path), items))
    except (KeyError, TypeError):
        return [dig(item, path) for item in items]
