"""Finding a log's other columns that have few values, as its rows go by."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.column import Column, Irregular
from stream_q.core.labels import listing
from stream_q.core.settings import NO_COLUMN
from stream_q.core.traits import STREAM
from stream_q.wire import bulk
from stream_q.wire.bulk import Cells
from stream_q.wire.fields import plain

_MOST_VALUES, _MOST_SOURCES, MOST_COLUMNS = 32, 4096, 64
_MOST_KINDS = 10_000  # combinations of their values
_TASK_NAMES = ("task", "envname", "environment")


class Traits:
    """Each combination of values has a number, and 0 is for none."""

    def __init__(self, *, merges_tasks: bool) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._dropped: set[str] = set()
        self._numbers: dict[tuple[Any, ...], int] = {(): 0}
        self._kinds: list[dict[str, str]] = [{}]
        self._merges_tasks = merges_tasks
        self._tasks: tuple[str, list[str]] | None = None

    def wanted(self, names: Sequence[str]) -> list[str]:
        return [name for name in names[:MOST_COLUMNS] if name and name not in self._dropped]

    def number(self, row: Mapping[str, Any]) -> int:
        """`row` has the cells of the columns that are still `wanted`."""
        try:
            return self._numbers[key := tuple(row.items())]
        except KeyError:
            kind = {name: str(value).strip()[:100] for name, value in row.items()}
        except TypeError:  # a list or an object
            self._dropped.update(n for n, value in row.items() if isinstance(value, list | dict))
            return self.number({n: value for n, value in row.items() if n not in self._dropped})
        for name, value in kind.items():
            values = self._values.setdefault(name, {})
            values[value] = None
            if _is_task(name) and len(values.keys() - {""}) > 1:
                self._tasks = name, list(filter(None, values))
            if len(values) > most_values(name) or len(self._values) > MOST_COLUMNS:
                self._dropped.add(name)
        if not len(self._kinds) % _MOST_KINDS:
            self._dropped.add(max(kind, key=lambda name: len(self._values[name])))
        self._kinds.append(kind)
        return self._numbers.setdefault(key, len(self._kinds) - 1)

    def numbers(self, columns: Mapping[str, Cells], count: int) -> NDArray[np.uint32]:
        """`number`, for so many rows at once."""
        few = {}
        for name in self.wanted(list(columns)):
            with suppress(Irregular):
                values = bulk.column(columns[name]).mapped(lambda value: value)
                has_lists = tuple in map(type, values.distinct)
                if not has_lists and (len(values.distinct) <= most_values(name) or _is_task(name)):
                    few[name] = values
            if name not in few:
                self._dropped.add(name)
        if not few:
            return np.zeros(count, np.uint32)
        rows = Column.zipped(list(few.values()))
        return rows.array(np.uint32, lambda row: self._of_wanted(dict(zip(few, row, strict=True))))

    def _of_wanted(self, row: Mapping[str, Any]) -> int:
        return self.number({name: row[name] for name in self.wanted(list(row))})

    def check(self) -> None:
        if self._tasks and not self._merges_tasks:
            name, values = self._tasks
            raise ValueError(
                f"its column {name!r} names several tasks ({listing(values, 5)}), whose states "
                f"would be mixed up. Split the file, or to merge them on purpose, pass --field "
                f"task={NO_COLUMN}"
            )

    def kinds(self) -> list[dict[str, str]]:
        """By number, once the whole log has been read."""
        return [
            {name: value for name, value in kind.items() if name not in self._dropped}
            for kind in self._kinds
        ]


def most_values(name: str) -> int:
    return _MOST_SOURCES if name in ("source", STREAM) else _MOST_VALUES


def _is_task(name: str) -> bool:
    return plain(name) in _TASK_NAMES
