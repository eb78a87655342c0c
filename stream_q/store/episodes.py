"""The length and return of every finished episode, kept apart so that curves need no replay."""

import numpy as np
from numpy.typing import NDArray

from stream_q.core.sources import EPISODE
from stream_q.store.database import Stored


def append(stored: Stored, total: int, episodes: NDArray[np.void]) -> None:
    """Add episodes, which bring the table's count to `total`."""
    if len(episodes):
        values = (int(episodes["applied"][-1]), total, episodes.tobytes())
        stored.run("INSERT INTO episodes VALUES (?, ?, ?, ?)", *values)


def count(stored: Stored, applied: int) -> int:
    """How many episodes had ended by that transition count."""
    query = "SELECT total, data FROM episodes WHERE table_id = ? AND applied"
    row = stored.run(f"{query} >= ? ORDER BY applied LIMIT 1", applied).fetchone()
    row = row or stored.run(f"{query} < ? ORDER BY applied DESC LIMIT 1", applied).fetchone()
    if not row:
        return 0
    return int(row[0] - np.count_nonzero(np.frombuffer(row[1], EPISODE)["applied"] > applied))


def between(stored: Stored, start: int, stop: int, latest: int | None = None) -> NDArray[np.void]:
    """The episodes that ended after the count `start` and by `stop`, or only the latest ones."""
    query = "SELECT min(applied) FROM episodes WHERE table_id = ? AND applied >= ?"
    last = stored.run(query, stop).fetchone()[0] or stop
    chunks: list[bytes] = []
    size = 0
    query = "SELECT data FROM episodes WHERE table_id = ? AND applied > ? AND applied <= ?"
    for (data,) in stored.run(f"{query} ORDER BY applied DESC", start, last):
        size += len(data) if chunks else 0  # the first row may lie mostly past `stop`
        chunks.append(data)
        if latest and size >= latest * EPISODE.itemsize:
            break
    episodes = np.frombuffer(b"".join(reversed(chunks)), EPISODE)
    episodes = episodes[(episodes["applied"] > start) & (episodes["applied"] <= stop)]
    return episodes[-latest:] if latest else episodes


def drop_before(stored: Stored, applied: int) -> None:
    """Delete old rows, except the last one, which carries the count."""
    stored.run(
        "DELETE FROM episodes WHERE table_id = ?1 AND applied < "
        "(SELECT max(applied) FROM episodes WHERE table_id = ?1 AND applied <= ?2)",
        applied,
    )
