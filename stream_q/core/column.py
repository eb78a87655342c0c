"""Many values at once: numbers in an array, or else codes for the few distinct values."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXACT = 2**53  # whole numbers from here on may not survive as floats
_SEQUENCES = {list, tuple}


class Irregular(ValueError):
    """These rows have to be read one by one, which also says what is wrong with any."""


@dataclass(frozen=True, slots=True)
class Column:
    numbers: NDArray[Any]
    values: Sequence[Any] | None = None  # if given, the numbers are places in it

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Column":
        """Lists become tuples. Raises Irregular for what cannot be told apart by hashing."""
        kinds = set(map(type, cells))
        if kinds <= {int, float}:
            numbers = np.array(cells)
            is_exact = kinds == {float} or (numbers.dtype.kind == "f" and _are_exact(numbers))
            if numbers.dtype.kind == "i" or is_exact:
                return cls(numbers)
        if kinds & _SEQUENCES:
            cells = [tuple(cell) if type(cell) is list else cell for cell in cells]
            kinds |= set(map(type, chain.from_iterable(c for c in cells if type(c) is tuple)))
        if bool in kinds and kinds & {int, float}:  # True equals 1, but is another label
            return cls.coding([(repr(cell), cell) for cell in cells]).mapped(lambda pair: pair[1])
        return cls.coding(cells)

    @classmethod
    def coding(cls, cells: Sequence[Any]) -> "Column":
        codes: dict[Any, int] = defaultdict(count().__next__)
        try:
            return cls(np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells)), [*codes])
        except TypeError:
            raise Irregular from None

    @classmethod
    def zipped(cls, columns: Sequence["Column"]) -> "Column":
        """Of tuples, with an item from each."""
        columns = [each.coded() for each in columns]
        codes, size = np.zeros(len(columns[0]), np.int64), 1
        for each in columns:
            if size * len(each.distinct) >= EXACT:
                codes, size = cls(codes).coded().numbers, len(codes)
            codes, size = codes * len(each.distinct) + each.numbers, size * len(each.distinct)
        joint = cls(codes).coded()
        examples = np.empty(len(joint.distinct), np.int64)
        examples[joint.numbers] = np.arange(len(codes))
        return cls(joint.numbers, list(zip(*(c[examples].tolist() for c in columns), strict=True)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Column":
        return Column(self.numbers[rows], self.values)

    def __add__(self, later: "Column") -> "Column":
        if self.kind and self.kind == later.kind:
            return Column(np.concatenate((self.numbers, later.numbers)))
        first, second = self.coded(), later.coded()
        codes = np.concatenate((first.numbers, second.numbers + len(first.distinct)))
        return Column(codes, [*first.distinct, *second.distinct])

    @property
    def kind(self) -> str:
        """NumPy's letter for its numbers, if they stand for themselves."""
        return self.numbers.dtype.kind if self.values is None else ""

    @property
    def distinct(self) -> Sequence[Any]:
        """Of a coded column. A value may be there twice, or in no row."""
        assert self.values is not None
        return self.values

    def tolist(self) -> list[Any]:
        numbers: list[Any] = self.numbers.tolist()
        return numbers if self.values is None else list(map(self.values.__getitem__, numbers))

    def coded(self) -> "Column":
        if self.values is not None:
            return self
        distinct, codes = _unique(self.numbers)
        return Column(codes, distinct.tolist())

    def mapped(self, change: Callable[[Any], Any]) -> "Column":
        """`change` is called once for each value that some row has."""
        distinct, codes = _unique(self.numbers)
        return Column(codes, list(map(change, Column(distinct, self.values).tolist())))

    def array(self, dtype: type, change: Callable[[Any], Any]) -> NDArray[Any]:
        changed = self.mapped(change)
        found: NDArray[Any] = np.array(changed.distinct, dtype)[changed.numbers]
        return found


def _are_exact(numbers: NDArray[np.float64]) -> bool:
    return not (np.abs(numbers) >= EXACT).any()


def _unique(numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct ones, and each one's place among them. Small whole numbers need no sort."""
    if numbers.dtype.kind == "i" and 0 <= numbers.min(initial=0) <= numbers.max(
        initial=0
    ) < 8 * len(numbers):
        is_present = np.bincount(numbers) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[numbers]
    return np.unique(numbers, return_inverse=True)
