"""Logs with no next state: it is the state in the following row of the same episode or device.

The rows go to a temporary file and are joined from the end backwards. So memory holds one chunk,
and one row of each episode or device that runs across its start.
"""

import json
import os
import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Flags
from stream_q.core.column import Column
from stream_q.core.columns import Columns
from stream_q.core.labels import Label
from stream_q.core.transitions import DONE, TRUNCATED
from stream_q.files.blocks import Block, Chunk, Row, gathered
from stream_q.files.steps import FACTS, StepColumns, StepReader
from stream_q.wire import bulk
from stream_q.wire.schema import RowSchema


class _Later(NamedTuple):
    """The first row of an episode or device in the chunks that are joined already."""

    facts: tuple[Any, ...]
    state: Label
    is_kept: bool


class Joiner:
    def __init__(self, schema: RowSchema) -> None:
        self._reader = StepReader(schema)
        self._later: dict[str, _Later] = {}
        self._joins = self._gaps = 0
        self._has_restarted = False  # so that the end of the file ends an episode too
        self.has_ends = False
        self.dropped = 0  # rows whose next state is not known

    def join(self, records: Iterable[Row | Block]) -> Iterator[Chunk]:
        """In the order of the file."""
        with tempfile.TemporaryFile() as file:
            chunks = gathered(records, self._reader.in_bulk, self._reader.by_row)
            places = [_put(file, each) for each in _with_earlier_owners(chunks)]
            self._reader.order.check()
            joined = [_put(file, self._joined(*_get(file, at))) for at in reversed(places)]
            if self._has_restarted:  # which the last row did not know yet
                self._joins = self._gaps = self.dropped = 0
                joined = [_put(file, self._joined(*_get(file, at))) for at in reversed(places)]
            if self._gaps > max(10 * self._joins, 1):
                raise ValueError(
                    "its steps hardly ever go up by one. Put the oldest row first, or to join the "
                    "rows anyway, pass --field step=-"
                )
            yield from (_get(file, at) for at in reversed(joined))

    def _joined(self, steps: StepColumns, earlier_owners: set[str]) -> Chunk:
        facts, owners, moves, bad = steps
        carried = {
            code: self._later.pop(owner)
            for code, owner in enumerate(owners.distinct)
            if owner in self._later
        }
        later = list(carried.values())
        successors = _successors(np.append(owners.numbers, [*carried]).astype(int))[: len(facts)]
        following = np.append(facts, np.array([each.facts for each in later], FACTS))[successors]
        is_linked, is_done = self._links(facts, moves.ends, following, successors >= 0)
        is_kept = facts["has_action"] & (is_linked | is_done)
        self.dropped += int(np.count_nonzero(facts["has_action"] & ~is_kept))
        goes_on = np.append(is_kept | facts["is_bad"], [each.is_kept for each in later]) > 0
        # An episode that is not seen to go on ends as at a time limit.
        is_cut_off = (successors >= 0) & ~goes_on[successors]
        ends = np.where(is_done, DONE, np.where(is_cut_off, TRUNCATED, moves.ends))
        firsts = [
            row for row in _firsts(owners) if owners.distinct[owners.numbers[row]] in earlier_owners
        ]
        for row, move in zip(firsts, moves.take(np.array(firsts, int)), strict=True):
            owner = owners.distinct[owners.numbers[row]]
            self._later[owner] = _Later(facts[row].item(), move[0], bool(goes_on[row]))
        rows, kept = np.arange(len(facts)), np.flatnonzero(is_kept)
        turns = np.column_stack((rows, np.where(is_linked, successors, rows))).ravel()
        states = [field[turns] for field in _states_with(moves, later)]
        whole = replace(moves, states=states, has_next=is_linked, ends=ends.astype(np.uint8))
        return Chunk(whole.take(kept), facts["line"][kept].tolist(), bad, facts["kind"][kept])

    def _links(
        self,
        row: NDArray[np.void],
        ends: NDArray[np.uint8],
        following: NDArray[np.void],
        is_followed: Flags,
    ) -> tuple[Flags, Flags]:
        """Which rows lead to the state of the following one, and which end their episode."""
        is_done, is_truncated = ends == DONE, ends == TRUNCATED
        have_steps = is_followed & row["has_step"] & following["has_step"]
        rise = following["step"] - row["step"]
        counted = have_steps & row["has_action"] & ~is_done
        self._joins += int(np.count_nonzero(counted & (rise == 1)))
        self._gaps += int(np.count_nonzero(counted & (rise != 0) & (rise != 1)))
        is_adjacent = np.where(
            have_steps, rise == 1, row["unreadable_before"] == following["unreadable_before"]
        )
        is_linked = is_followed & is_adjacent & ~following["is_bad"] & ~following["is_first"]
        is_linked &= ~((is_done | is_truncated) & following["has_action"])
        restarts = following["has_step"] & np.isin(following["step"], (0, 1)) & (rise <= 0)
        is_last = np.select(
            [is_linked, is_followed],
            [row["in_episode"] & ~following["has_action"], following["is_first"] | restarts],
            row["in_episode"] | self._has_restarted,
        )
        closes = row["has_action"] & row["closes"] & ~is_truncated & is_last
        self._has_restarted |= bool((closes & is_followed & ~row["in_episode"]).any())
        self.has_ends |= bool(closes.any())
        return is_linked, is_done | closes


def _with_earlier_owners(chunks: Iterable[StepColumns]) -> Iterator[tuple[StepColumns, set[str]]]:
    """Each chunk, with those of its episodes and devices that began before it."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE owners (name PRIMARY KEY) WITHOUT ROWID")
        for steps in chunks:
            names = (json.dumps(steps.owners.distinct),)
            known = db.execute("SELECT value FROM json_each(?) WHERE value IN owners", names)
            yield steps, {name for (name,) in known}
            db.execute("INSERT OR IGNORE INTO owners SELECT value FROM json_each(?)", names)


def _successors(owners: NDArray[np.int64]) -> NDArray[np.int64]:
    """The next row of the same owner, or -1."""
    order, found = np.argsort(owners, kind="stable"), np.full(len(owners), -1)
    same = np.flatnonzero(np.diff(owners[order]) == 0)
    found[order[same]] = order[same + 1]
    return found


def _firsts(owners: Column) -> list[int]:
    return list(np.unique(owners.numbers, return_index=True)[1].tolist())


def _states_with(moves: Columns, later: list[_Later]) -> list[Column]:
    own = [field[::2] for field in moves.states]
    if not later:
        return own
    states: list[Any] = [each.state for each in later]
    if not moves.are_readings:
        return [own[0] + bulk.labels(Column.of(states))]
    return [a + Column.of(b) for a, b in zip(own, zip(*states, strict=True), strict=True)]


def _put(file: IO[bytes], value: object) -> int:
    place = file.seek(0, os.SEEK_END)
    pickle.dump(value, file)
    return place


def _get(file: IO[bytes], place: int) -> Any:
    file.seek(place)
    return pickle.load(file)
