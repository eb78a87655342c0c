"""Transitions made again from their readings, with other bins or another reward."""

import math
from functools import partial
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from stream_q.control.expressions import Expression
from stream_q.control.program import as_reward
from stream_q.core.arrays import Flags
from stream_q.core.batching import number_states
from stream_q.core.bins import Bin, measured, places_in
from stream_q.core.column import Column
from stream_q.core.labels import Label, label
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import LEGAL, Batch


class Rebinner:
    """`reward` is an expression over the next reading's fields, `reward` and `last_action`."""

    def __init__(
        self, states: list[Label], old: Settings, new: Settings, reward: str | None
    ) -> None:
        self._states, self._old, self._new = states, old, new
        self._actions = np.array([new.action_numbers.get(each, -1) for each in old.actions])
        names = [each.field for each in old.bins]
        self._reward = (
            Expression("--reward", reward, names, ("reward", "last_action")) if reward else None
        )

    def again(self, batch: Batch, wanted: Flags, states: Numbering) -> tuple[Batch, Flags]:
        """Those that are wanted and give what is needed, and which they are."""
        records, labels = batch.records.copy(), self._labels(batch)
        is_same = self._new.bins == self._old.bins
        readings = {} if is_same and not self._reward else self._readings(batch, labels)
        usable = wanted & self._have_known_actions(batch)
        if self._reward:
            records["reward"] = self._rewards(self._reward, records, readings)
            usable &= ~np.isnan(records["reward"])
        fields = (
            [labels] if is_same else [_measured(b, readings, len(labels)) for b in self._new.bins]
        )
        for field in fields:
            if not field.kind:
                usable &= field.array(bool, lambda value: value is not None).reshape(-1, 2).all(1)
        kept = batch._replace(facts=records.tobytes()).only(usable)
        if not kept.size:
            return Batch(), usable
        records, fields = kept.records.copy(), [field[usable.repeat(2)] for field in fields]
        records["action"] = self._actions[records["action"]]
        has_next, bins = records["next_state"] >= 0, () if is_same else self._new.bins
        numbers = number_states(records, fields, has_next, states, bins)
        legal = self._actions[kept.choices].astype(LEGAL).tobytes()
        return Batch(records.tobytes(), legal, kept.readings if is_same else numbers), usable

    def _labels(self, batch: Batch) -> Column:
        """As in `Columns.states`."""
        states, following = batch.records["state"], batch.records["next_state"]
        both = np.column_stack((states, np.where(following < 0, states, following)))
        return Column(both.ravel(), self._states)

    def _readings(self, batch: Batch, labels: Column) -> dict[str, Column]:
        """By field. Where no number was kept, the state's own text says what is known."""
        if not self._old.bins:
            whole = labels.mapped(self._reading_in)
            return {
                each.field: whole.mapped(itemgetter(place))
                for place, each in enumerate(self._new.bins)
            }
        numbers, found = batch.numbers.copy(), {}
        lacks_next = batch.records["next_state"] < 0
        numbers[lacks_next, 1] = numbers[lacks_next, 0]
        kept = iter(numbers.reshape(len(labels), numbers.shape[2]).T)
        for place, each in enumerate(self._old.bins):
            own = next(kept, None) if each.count else None
            if own is not None and not np.isnan(own).any():
                found[each.field] = Column(own)
                continue
            found[each.field] = texts = labels.mapped(partial(_place, place))
            if own is not None:
                pairs = zip(own.tolist(), texts.tolist(), strict=True)
                found[each.field] = Column.coding([t if math.isnan(n) else n for n, t in pairs])
        return found

    def _reading_in(self, state: Label) -> object:
        try:
            return measured(state, self._new.bins)
        except ValueError:
            return (None,) * len(self._new.bins)

    def _have_known_actions(self, batch: Batch) -> Flags:
        records = batch.records
        known: Flags = self._actions[records["action"]] >= 0
        known[
            np.arange(batch.size).repeat(records["choices"])[self._actions[batch.choices] < 0]
        ] = False
        return known

    def _rewards(
        self, reward: Expression, records: NDArray[np.void], readings: dict[str, Column]
    ) -> list[float]:
        fields = {name: column.mapped(label).tolist() for name, column in readings.items()}
        columns = (records[name].tolist() for name in ("reward", "action", "next_state"))
        found = []
        for row, (earned, action, following) in enumerate(zip(*columns, strict=True)):
            values: dict[str, Label] = {"reward": earned, "last_action": self._old.actions[action]}
            for name, both in fields.items() if following >= 0 else ():
                old, new = both[2 * row : 2 * row + 2]
                values[name] = values[f"sum({name})"] = new
                if isinstance(old, int | float) and isinstance(new, int | float):
                    values |= {f"delta({name})": new - old, f"mean({name})": (old + new) / 2}
            number = as_reward(reward.value(values))
            found.append(math.nan if number is None else number)
        return found


def _place(index: int, state: Label) -> str:
    return places_in(str(state))[index]


def _measured(new: Bin, readings: dict[str, Column], count: int) -> Column:
    """None where a reading is lacking, or does not fit."""

    def measure(value: object) -> float | str | None:
        try:
            return new.measure(value) if new.count or ".." not in str(value) else None
        except ValueError:
            return None

    values = readings.get(new.field) or Column(np.zeros(count, np.int64), [None])
    return values if values.kind and new.count else values.mapped(measure)
