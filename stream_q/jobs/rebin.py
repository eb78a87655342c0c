"""Transitions made again from their readings, with other bins or another reward."""

import json
from collections.abc import Iterator
from typing import Any

from stream_q.control.expressions import Expression
from stream_q.control.program import as_reward
from stream_q.core.bins import Binned, state_of
from stream_q.core.labels import Label, label
from stream_q.core.settings import Settings
from stream_q.core.transitions import Batch, Transition, make_transition, to_transitions


class Rebinner:
    """`reward` is an expression over the next reading's fields, `reward` and `last_action`."""

    def __init__(
        self, states: list[Label], old: Settings, new: Settings, reward: str | None
    ) -> None:
        self._states, self._old, self._new = states, old, new
        self._fields = [each.field for each in old.bins]
        self._reward = (
            Expression("--reward", reward, self._fields, ("reward", "last_action"))
            if reward
            else None
        )

    def transitions(self, batch: Batch) -> Iterator[Transition | None]:
        """None for one whose readings were not kept, or do not give what is needed."""
        lines = batch.readings.splitlines() or [b""] * batch.size
        for each, line in zip(
            to_transitions(batch, self._states, self._old.actions), lines, strict=True
        ):
            try:
                yield self._again(each, *json.loads(line or b"[null,null]"))
            except ValueError:
                yield None

    def _again(
        self, each: Transition, before: list[Any] | None, after: list[Any] | None
    ) -> Transition:
        reward: float | None = each[2]
        if self._reward:
            reward = as_reward(self._reward.value(self._values(each, before or [], after or [])))
        if reward is None:
            raise ValueError
        following = None if each[3] is None else self._state(each[3], after)
        return make_transition(self._state(each[0], before), each[1], reward, following, *each[4:])

    def _state(self, state: Label, reading: list[Any] | None) -> Label:
        if self._new.bins == self._old.bins:
            return Binned(state, tuple(reading)) if reading else state
        return state_of(dict(zip(self._fields, reading or (), strict=False)), self._new.bins)

    def _values(self, each: Transition, before: list[Any], after: list[Any]) -> dict[str, Label]:
        values: dict[str, Label] = {"reward": each[2], "last_action": each[1]}
        for name, old, new in zip(self._fields, before, after, strict=False):
            old, new = label(old), label(new)
            values[name] = values[f"sum({name})"] = new
            if isinstance(old, int | float) and isinstance(new, int | float):
                values |= {f"delta({name})": new - old, f"mean({name})": (old + new) / 2}
        return values
