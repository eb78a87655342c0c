"""Logs with no next state: it is the state in the following row of the same episode or device.

A temporary database sorts the rows by episode and back, so memory does not grow with the file.
"""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from stream_q.core.labels import Label, brief, label
from stream_q.core.transitions import Transition, make_transition
from stream_q.files.order import Order
from stream_q.wire import models
from stream_q.wire.shape import Bad, Shape, excerpt

Record = tuple[int, dict[str, Any] | Bad]  # with its line
_is_set = TypeAdapter(models.Flag).validate_python


class _Row(NamedTuple):
    number: int
    line: int
    unreadable_before: int  # any of which may have been the row before this one
    state: Label | None = None
    # With its own state as the next. None if it holds only a state, as after an episode's end.
    move: Transition | Bad | None = None
    step: int | None = None
    first: bool = False
    in_episode: bool = False  # whether a column names its episode
    kind: int = 0
    closes: bool = False  # whether it ends an episode by being the last, for want of a done column

    @property
    def done(self) -> bool:
        return self.move is not None and self.move[4:5] == (True,)

    @property
    def truncated(self) -> bool:
        return self.move is not None and self.move[5:6] == (True,)

    def leads_to(self, row: "_Row") -> bool:
        if row.state is None or row.first or (self.truncated and row.move):
            return False
        if self.step is None or row.step is None:
            return self.unreadable_before == row.unreadable_before
        return row.step == self.step + 1


class Joiner:
    def __init__(self, shape: Shape) -> None:
        self._shape, self._order = shape, Order(trusts_episodes="episode" in dict(shape.fields))
        self._joins = self._gaps = 0
        self._has_restarted = False  # so that the end of the file ends an episode too
        self.dropped = 0  # rows whose next state is not known

    def join(self, records: Iterable[Record]) -> Iterator[tuple[int, Transition | Bad, int]]:
        """In the order of the file, each with its line and its kind."""
        with closing(sqlite3.connect("")) as db:
            db.execute("CREATE TABLE rows (owner, row)")
            db.execute("CREATE TABLE joined (number INTEGER PRIMARY KEY, line, move, kind)")
            db.executemany("INSERT INTO rows VALUES (?, ?)", self._rows(records))
            self._order.check()
            by_owner = db.execute("SELECT owner, row FROM rows ORDER BY owner, rowid")
            for _, rows in groupby(by_owner, itemgetter(0)):
                moves = self._moves(pickle.loads(row) for _, row in rows)
                found = (
                    (row.number, row.line, pickle.dumps(move), row.kind) for row, move in moves
                )
                db.executemany("INSERT INTO joined VALUES (?, ?, ?, ?)", found)
            if self._gaps > max(10 * self._joins, 1):
                raise ValueError(
                    "its steps hardly ever go up by one. Put the oldest row first, or to join the "
                    "rows anyway, pass --field step=-"
                )
            for line, move, kind in db.execute(
                "SELECT line, move, kind FROM joined ORDER BY number"
            ):
                yield line, pickle.loads(move), kind

    def _rows(self, records: Iterable[Record]) -> Iterator[tuple[str, bytes]]:
        owner, unreadable = "", 0
        for number, (line, values) in enumerate(records):
            row = _Row(number, line, unreadable)
            try:
                if isinstance(values, Bad):
                    raise ValueError(values.reason)
                owner = repr([_named(values, field) for field in ("device", "episode")])
                row = self._filled(row, values)
                self._order.note(owner, values, line)
            except ValueError as error:
                text = values.text if isinstance(values, Bad) else excerpt(values)
                row, unreadable = row._replace(move=Bad(models.reason(error), text)), unreadable + 1
            yield owner, pickle.dumps(row)

    def _filled(self, row: _Row, values: dict[str, Any]) -> _Row:
        if values.get("next_state") is not None:
            raise ValueError("it has a next state, though the log began with none; split it here")
        step = _named(values, "step")
        if step is not None and not isinstance(step, int):
            raise ValueError(
                f"the step {brief(step)} is no whole number; to do without, pass --field step=-"
            )
        if values.get("action") in (None, "") and values.get("reward") in (None, "", 0, "0", "0.0"):
            state, move = self._shape.state("state", values.get("state")), None
        else:
            move = self._shape.validated(values | {"next_state": values.get("state")})
            state = move[0]
        has_episodes = "episode" in values or "device" not in values
        closes = has_episodes and not values.keys() & {"done", "terminated"}
        first = _is_set(values.get("first", False))
        return row._replace(
            state=state,
            move=move,
            step=step,
            first=first,
            closes=closes,
            kind=values.get("kind", 0),
            in_episode="episode" in values,
        )

    def _moves(self, rows: Iterable[_Row]) -> Iterator[tuple[_Row, Transition | Bad]]:
        held: tuple[_Row, Transition] | None = None  # until it is known whether its episode goes on
        for row, following in pairwise(chain(rows, [None])):
            assert row
            move = row.move if isinstance(row.move, Bad) else self._completed(row, following)
            if held:
                yield held[0], held[1] if move else _cut_off(held[1])
            if isinstance(move, Bad):
                yield row, move
            held = (row, move) if move and not isinstance(move, Bad) else None
        if held:
            yield held

    def _completed(self, row: _Row, following: _Row | None) -> Transition | None:
        if not row.move or isinstance(row.move, Bad):
            return None
        if following and row.step is not None and following.step is not None and not row.done:
            self._joins += following.step == row.step + 1
            self._gaps += following.step not in (row.step, row.step + 1)
        state, action, reward = row.move[:3]
        legal = row.move[6] if len(row.move) == 7 else None
        last_of_episode = row.closes and not row.truncated
        if following and row.leads_to(following) and not (row.done and following.move):
            ends = last_of_episode and row.in_episode and not following.move
            return make_transition(
                state, action, reward, following.state, row.done or ends, row.truncated, legal
            )
        if following:
            restarts = following.step in (0, 1) and following.step <= (row.step or 0)
            last_of_episode &= following.first or restarts
        else:
            last_of_episode &= row.in_episode or self._has_restarted
        if row.done or last_of_episode:
            self._has_restarted |= bool(following)
            return make_transition(state, action, reward, None, True)
        self.dropped += 1
        return None


def _named(values: dict[str, Any], field: str) -> Label | None:
    if field not in values:
        return None
    try:
        return label(values[field])
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


def _cut_off(move: Transition) -> Transition:
    """Its episode is not seen to go on, and so ends as at a time limit."""
    return make_transition(*move[:5], True, move[6] if len(move) == 7 else None)
