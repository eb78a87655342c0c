"""Fingerprints of the latest MQTT messages, by which a redelivered one is recognised."""

import numpy as np

from stream_q.store.database import Database

_PRINT = np.dtype("<u8")


def append(db: Database, prints: list[int]) -> None:
    if prints:
        db.sql.execute(
            "INSERT INTO deliveries SELECT coalesce(max(total), 0) + ?, ? FROM deliveries",
            (len(prints), np.array(prints, _PRINT).tobytes()),
        )


def tail(db: Database, count: int) -> list[int]:
    rows = db.sql.execute("SELECT prints FROM deliveries ORDER BY total")
    return list(np.frombuffer(b"".join(row[0] for row in rows), _PRINT)[-count:].tolist())


def trim(db: Database, count: int) -> None:
    """Keep at least the latest `count`, or none for 0."""
    newest = "(SELECT max(total) FROM deliveries)"
    db.sql.execute(f"DELETE FROM deliveries WHERE total <= {newest} - ?", (count,))
