"""Checking a whole table: every checksum, and every stored result against the rule."""

from collections import deque
from pathlib import Path
from typing import TypedDict

import numpy as np

from stream_q.methods.q_learning import RESULT
from stream_q.methods.rule import Compiler
from stream_q.store import database, episodes, journal, labels, replay, signals, snapshots
from stream_q.store.database import Stored
from stream_q.store.errors import Damaged


class Verified(TypedDict):
    table: str
    transitions: int
    snapshots: int
    damaged_snapshots: list[int]


def verify(data: Path) -> list[Verified]:
    """Raises Damaged for the first fault that the store cannot mend by itself."""
    with database.reading(data) as db:
        (verdict,) = db.sql.execute("PRAGMA main.quick_check(1)").fetchone()
        if verdict != "ok":
            raise Damaged(f"{data / database.FILE} is damaged ({verdict})")
        return [_verify(stored) for stored in db.tables()]


def _verify(stored: Stored) -> Verified:
    first, head, compiler = journal.first(stored), journal.head(stored), Compiler()
    labels.read(stored)
    episodes.between(stored, first.applied, head.applied)
    deque(signals.between(stored), maxlen=0)
    compiler.expect(head.applied - first.applied)

    def relearn(going: replay.Replay, stretch: journal.Stretch) -> None:
        results = going.table.learn(stretch.segment.batch, going.settings, compiler)
        if (wrong := np.flatnonzero(np.frombuffer(results, RESULT) != stretch.segment.values)).size:
            count = stretch.after + wrong[0] + 1
            raise Damaged(f"Transition {count} of {stored.name!r} has a wrong value")

    replay.Replay(stored, first).advance(head, relearn)
    found = snapshots.listed(stored)
    return Verified(
        table=stored.name,
        transitions=head.applied - first.applied,
        snapshots=len(found),
        damaged_snapshots=[each.moment.applied for each in found if not replay.load(stored, each)],
    )
