"""Writing a whole table as JSON, CSV, NPZ or Parquet."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_q.advice import require_extra
from stream_q.core.column import Column
from stream_q.core.labels import Label, spell
from stream_q.core.policy import best_actions
from stream_q.core.settings import Settings
from stream_q.files.spreadsheet import to_cell

_COLUMNS = ["state", "action", "value", "visits", "best"]
MODEL_PREFIX = "model_"  # of a model's arrays in an npz file


@dataclass(frozen=True)
class Export:
    """A table with its labels. `q` and `visits` have a row per state and a column per action."""

    states: list[Label]
    q: NDArray[np.float64]
    visits: NDArray[np.int64]
    applied: int
    settings: Settings
    model: Mapping[str, NDArray[Any]] | None = None

    @property
    def policy(self) -> list[Label | None]:
        """The best tried action of each state."""
        actions = [*self.settings.actions, None]
        return [actions[index] for index in best_actions(self.q, self.visits).tolist()]

    def summary(self) -> dict[str, Any]:
        settings = self.settings
        numbers = {"applied": self.applied, "alpha": settings.alpha, "gamma": settings.gamma}
        return numbers | {"settings": settings.options()}

    def columns(self) -> dict[str, NDArray[Any]]:
        rows, width = self.q.shape
        states, actions = _typed(self.states), _typed(self.settings.actions)
        return self.columns_with(states.repeat(width), np.tile(actions, rows))

    def columns_with(self, states: Any, actions: Any) -> dict[str, Any]:
        width = self.q.shape[1]
        columns = (
            states,
            actions,
            self.q.flatten(),
            self.visits.flatten(),
            (best_actions(self.q, self.visits)[:, None] == np.arange(width)).ravel(),
        )
        return dict(zip(_COLUMNS, columns, strict=True))

    def cells(self) -> Iterator[tuple[Label, Label, float, int, bool]]:
        for state, q, visits, best in zip(
            self.states, self.q, self.visits, self.policy, strict=True
        ):
            for action, value, count in zip(
                self.settings.actions, q.tolist(), visits.tolist(), strict=True
            ):
                yield state, action, value, count, action == best


def _typed(labels: Sequence[Label]) -> NDArray[Any]:
    """Numbers if all are, and else text."""
    if set(map(type, labels)) <= {int, float} and (numbers := Column.of(labels)).kind:
        return numbers.numbers
    return np.array(list(map(spell, labels)), object)


def _write_json(table: Export, out: IO[bytes]) -> None:
    labels = {"states": table.states, "actions": table.settings.actions}
    values = {"q": table.q.tolist(), "visits": table.visits.tolist(), "policy": table.policy}
    model = (
        {"model": {name: part.tolist() for name, part in table.model.items()}}
        if table.model
        else {}
    )
    out.write(json.dumps(labels | values | table.summary() | model).encode() + b"\n")


def _write_csv(table: Export, out: IO[bytes]) -> None:
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    writer.writerows((to_cell(s), to_cell(a), *rest) for s, a, *rest in table.cells())
    text.detach()


def _write_npz(table: Export, out: IO[bytes]) -> None:
    summary: dict[str, Any] = table.summary() | {"settings": json.dumps(table.settings.options())}
    summary |= {MODEL_PREFIX + name: part for name, part in (table.model or {}).items()}
    np.savez_compressed(
        out,
        states=np.array([spell(state) for state in table.states], str),
        actions=np.array([spell(action) for action in table.settings.actions], str),
        q=table.q,
        visits=table.visits,
        policy=best_actions(table.q, table.visits),
        **summary,
    )


def _write_parquet(table: Export, out: IO[bytes]) -> None:
    require_extra("parquet", "pyarrow")
    import pyarrow
    from pyarrow import parquet

    rows, width = table.q.shape
    states = pyarrow.array([spell(state) for state in table.states], pyarrow.string())
    actions = pyarrow.array([spell(action) for action in table.settings.actions])
    columns = table.columns_with(
        states.take(np.repeat(np.arange(rows), width)),
        actions.take(np.tile(np.arange(width), rows)),
    )
    metadata = {"stream_q": json.dumps(table.summary())}
    parquet.write_table(pyarrow.table(columns, metadata=metadata), out)


WRITERS: dict[str, Callable[[Export, IO[bytes]], None]] = {
    "json": _write_json,
    "csv": _write_csv,
    "npz": _write_npz,
    "parquet": _write_parquet,
}
