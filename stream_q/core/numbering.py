"""States' labels to the numbers of their rows."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stream_q.core.column import Column
from stream_q.core.labels import Label, brief, label, may_be_respelled, respelled

NO_ROOM = "no room for the new state"
UNLIMITED = 2**31 - 1
_IDS_PER_STATE = 8
_NO_IDS = np.empty(0, np.int32)


class Numbering(dict[Label | None, int]):
    """Gives each new state the next row number, so memory follows the states seen."""

    def __init__(self, labels: Iterable[Label] = (), declared: int | None = None) -> None:
        self.labels = list(labels)
        if self.labels:
            self.update(zip(self.labels, range(len(self.labels)), strict=True))
        for each in self.labels:
            if type(each) is not int and may_be_respelled(each):
                self.setdefault(respelled(each), self[each])
        self[None] = -1
        self.declared = declared
        self.room = UNLIMITED
        self._by_id = _NO_IDS  # see `_of_ids`; -1 where not known

    def allows(self, state: Label | None) -> bool:
        free = state is None or not self.declared
        return free or (isinstance(state, int) and state in range(self.declared or 0))

    def check(self, state: Label) -> None:
        if self.declared and not self.allows(state):
            raise ValueError(f"state {brief(state)} is not in the declared 0..{self.declared - 1}")

    def __missing__(self, state: Label) -> int:
        if self.declared:
            self.check(state)
        elif type(state) is int and state.bit_length() > 64:
            label(state)  # raises if it is too long
        number = len(self.labels)
        if number >= self.room:
            raise ValueError(f"{NO_ROOM} {brief(state)}")
        self[state] = number
        self.labels.append(state)
        return number

    def of_column(self, labels: Column) -> NDArray[np.int32]:
        """New states are numbered in the order of the rows."""
        if labels.kind:
            return self._of_ids(labels.numbers)
        numbers = np.array([self.get(each, -1) for each in labels.distinct], np.int32)
        for new in dict.fromkeys(labels.numbers[numbers[labels.numbers] < 0].tolist()):
            numbers[new] = self[labels.distinct[new]]
        found: NDArray[np.int32] = numbers[labels.numbers]
        return found

    def _of_ids(self, ids: NDArray[np.int64]) -> NDArray[np.int32]:
        """The numbers of many whole-number states.

        Small ids are remembered in an array too, since in a large dictionary every lookup waits
        for memory.
        """
        held, allowed = len(self._by_id), _IDS_PER_STATE * len(self)
        if allowed >= 2 * held:
            more = np.full(allowed - held, -1, np.int32)
            self._by_id = np.concatenate((self._by_id, more))
        small = (ids >= 0) & (ids < len(self._by_id))
        numbers = self._by_id.take(ids, mode="clip")
        if len(others := np.flatnonzero((numbers < 0) | ~small)):
            numbers[others] = list(map(self.__getitem__, ids[others].tolist()))
            new = others[small[others]]
            self._by_id[ids[new]] = numbers[new]
        return numbers

    def truncate(self, size: int) -> None:
        """Forget the latest states."""
        while len(self.labels) > size:
            del self[state := self.labels.pop()]
            if isinstance(state, int) and 0 <= state < len(self._by_id):
                self._by_id[state] = -1
