"""A large plan's last solved values. They are only where the next solve starts, so losing them
costs time and nothing else.
"""

import zlib

import numpy as np

from stream_q.core.arrays import Floats
from stream_q.core.events import Moment
from stream_q.store.database import Stored


def save(stored: Stored, moment: Moment, values: Floats) -> None:
    packed = zlib.compress(values.astype("<f8").tobytes(), 0)  # for its checksum
    stored.run("REPLACE INTO solutions VALUES (?, ?, ?, ?)", moment.event, moment.applied, packed)


def before(stored: Stored, moment: Moment) -> Floats | None:
    """Unless an event, such as a rollback, lies between."""
    query = "SELECT data FROM solutions WHERE table_id = ? AND entry = ? AND applied <= ?"
    row = stored.run(query, moment.event, moment.applied).fetchone()
    try:
        return np.frombuffer(zlib.decompress(row[0]), "<f8") if row else None
    except (zlib.error, TypeError):
        return None


def forget(stored: Stored) -> None:
    stored.run("DELETE FROM solutions WHERE table_id = ?")
