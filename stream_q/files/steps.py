"""The rows of a log with no next state, by column, and whose episode or device each belongs to."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.column import Column, Irregular
from stream_q.core.columns import Columns
from stream_q.core.labels import Label, brief, label
from stream_q.core.transitions import Transition
from stream_q.files.blocks import BadLine, Block, Row
from stream_q.files.order import RowOrder
from stream_q.wire import bulk, models
from stream_q.wire.schema import Bad, RowSchema, excerpt

FACTS = np.dtype(
    [
        ("line", "q"),
        ("kind", "u4"),
        ("unreadable_before", "q"),  # any of which may have been the row before this one
        ("is_bad", "?"),
        ("has_action", "?"),  # or else it holds only a state, as after an episode's end
        ("has_step", "?"),
        ("step", "q"),
        ("is_first", "?"),
        ("in_episode", "?"),  # whether a column names its episode
        ("closes", "?"),  # whether it ends an episode by being the last, for want of a done column
    ]
)
_OWNERS = ("device", "episode")
_TIMED_ROWS = 300  # of each block, whose times are compared


class StepColumns(NamedTuple):
    facts: NDArray[np.void]
    owners: Column  # of texts
    moves: Columns  # each with its own state as the next
    bad: list[BadLine]


class StepReader:
    def __init__(self, schema: RowSchema) -> None:
        self._schema, self.order = (
            schema,
            RowOrder(trusts_episodes="episode" in dict(schema.fields)),
        )
        self._owner, self._count, self._unreadable = "", 0, 0

    def in_bulk(self, block: Block) -> StepColumns:
        cells, facts = block.cells, np.zeros(len(block.lines), FACTS)
        if "next_state" in cells or "state" not in cells:
            raise Irregular
        moves = bulk.validated({**cells, "next_state": cells["state"]}, self._schema)
        facts["line"], facts["kind"] = np.arange(block.lines.start, block.lines.stop), block.kinds
        facts["unreadable_before"], facts["has_action"] = self._unreadable, True
        facts["in_episode"], facts["closes"] = "episode" in cells, _closes(cells)
        if "step" in cells:
            steps = bulk.labels(bulk.column(cells["step"]))
            facts["step"] = steps.numbers if steps.kind else steps.array(np.int64, _whole)
            facts["has_step"] = True
        if "first" in cells:
            facts["is_first"] = bulk.flags(cells["first"])
        nobody = Column(np.zeros(len(facts), np.int64), [None])
        named = [bulk.labels(bulk.column(cells[f])) if f in cells else nobody for f in _OWNERS]
        texts = Column.zipped(named).mapped(repr)
        distinct = Column.coding(texts.distinct)  # as two spellings may have given one label
        owners = distinct[texts.numbers]
        self._note_order(block, owners)
        return StepColumns(facts, owners, moves, [])

    def _note_order(self, block: Block, owners: Column) -> None:
        rows = set(range(min(_TIMED_ROWS, len(owners))))
        if self.order.watches_episodes:
            rows.update((np.flatnonzero(np.diff(owners.numbers)) + 1).tolist())
        times = bulk.listed(block.cells["time"]) if "time" in block.cells else None
        values: dict[str, Any] = dict.fromkeys(block.cells, 0)
        for row in sorted(rows):
            values["time"] = times and times[row]
            owner = owners.distinct[owners.numbers[row]]
            self.order.note(owner, values, self._count + row, block.lines[row])
        self._owner, self._count = owners.distinct[owners.numbers[-1]], self._count + len(owners)

    def by_row(self, rows: list[Row]) -> StepColumns:
        facts, owners, moves, bad = [], [], [], []
        blank: Label = (0.0,) * len(self._schema.bins) or 0
        for line, values in rows:
            move: Transition = (blank, 0, 0.0, blank, False)
            try:
                if isinstance(values, Bad):
                    raise ValueError(values.reason)
                self._owner = repr(tuple(_named(values, field) for field in _OWNERS))
                known, move = self._read(values)
                facts.append((line, values.get("kind", 0), self._unreadable, False, *known))
                self.order.note(self._owner, values, self._count, line)
            except ValueError as error:
                text = values.text if isinstance(values, Bad) else excerpt(values)
                bad.append(BadLine.of(line, Bad(models.reason(error), text)))
                facts.append((line, 0, self._unreadable, True, *[0] * 6))
                self._unreadable += 1
            self._count += 1
            owners.append(self._owner)
            moves.append(move)
        columns = Columns.of(moves, are_readings=bool(self._schema.bins))
        return StepColumns(np.array(facts, FACTS), Column.coding(owners), columns, bad)

    def _read(self, values: dict[str, Any]) -> tuple[tuple[int, ...], Transition]:
        """Its facts from `has_action` on, and its move."""
        if values.get("next_state") is not None:
            raise ValueError("it has a next state, though the log began with none; split it here")
        step = _whole(_named(values, "step")) if "step" in values else 0
        is_bare = values.get("reward") in (None, "", 0, "0", "0.0")
        if has_action := not (values.get("action") in (None, "") and is_bare):
            move = self._schema.validated(values | {"next_state": values.get("state")})
        else:
            state = self._schema.measured("state", values.get("state"))
            move = (state, 0, 0.0, state, False)
        is_first = bulk.flag(values.get("first", False))
        known = has_action, "step" in values, step, is_first, "episode" in values, _closes(values)
        return known, move


def _closes(fields: Any) -> bool:
    has_episodes = "episode" in fields or "device" not in fields
    return has_episodes and not fields.keys() & {"done", "terminated"}


def _whole(step: Label | None) -> int:
    if not isinstance(step, int) or step.bit_length() > 62:
        raise ValueError(
            f"the step {brief(step)} is no whole number; to do without, pass --field step=-"
        )
    return step


def _named(values: dict[str, Any], field: str) -> Label | None:
    if field not in values:
        return None
    try:
        return label(values[field])
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
