"""A controller's signals, in the order in which they came, and how it stands now."""

import json
import math
import zlib
from collections.abc import Iterator
from typing import Any, TypeVar

from stream_q.control.orders import Standing
from stream_q.core.signals import (
    ActionReport,
    Availability,
    Command,
    Forecast,
    Gap,
    ModeChange,
    Prediction,
    Reading,
    Signal,
    Step,
    Undated,
)
from stream_q.store.commit import Signals
from stream_q.store.database import Database, Stored
from stream_q.store.errors import Damaged

_KINDS: dict[str, Any] = {
    "reading": Reading,
    "undated": Undated,
    "forecast": Forecast,
    "prediction": Prediction,
    "available": Availability,
    "did": ActionReport,
    "command": Command,
    "step": Step,
    "gap": Gap,
    "mode": ModeChange,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_LAST_OF_EACH = (
    "SELECT max(rowid) FROM signals WHERE table_id = ?1 AND applied <= ?2 GROUP BY kind, name "
    "UNION SELECT rowid FROM signals WHERE table_id = ?1 AND applied <= ?2 AND kind = 'gap' "
    "AND name = 'clock'"
)
_ALL = 2**62

S = TypeVar("S")


def append(db: Database, new: Signals) -> None:
    rows = [_row(new.applied, signal) for signal in new.signals]
    db.sql.executemany(
        "INSERT INTO signals VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(new.table, *row, _checksum(*row)) for row in rows],
    )


def _row(applied: int, signal: Signal) -> tuple[int, float, str, str, str]:
    time, name, *rest = signal
    if isinstance(signal, Reading) and not signal.age and signal.total is None:
        rest = rest[:1]
    text = json.dumps(rest, separators=(",", ":"))
    return applied, float(time), _NAMES[type(signal)], str(name), text


def _checksum(applied: int, time: float, kind: str, name: str, text: str) -> int:
    return zlib.crc32(f"{applied} {time!r} {kind} {name} {text}".encode())


def add_checksums(db: Database) -> None:
    db.sql.create_function("checksum_of", 5, _checksum)
    db.sql.execute("UPDATE signals SET checksum = checksum_of(applied, time, kind, name, value)")


def between(stored: Stored, first: int = 0, last: int = _ALL) -> Iterator[Signal]:
    """Those from when the table's count of transitions was from `first` to `last`."""
    query = "NOT INDEXED WHERE table_id = ? AND applied BETWEEN ? AND ? ORDER BY rowid"
    return _read(stored, query, first, last)


def backwards(stored: Stored, last: int = _ALL) -> Iterator[Signal]:
    query = "NOT INDEXED WHERE table_id = ? AND applied <= ? ORDER BY rowid DESC"
    return _read(stored, query, last)


def latest(stored: Stored, last: int = _ALL) -> list[Signal]:
    """The last one of each kind and name, and every jump of the clock."""
    return list(_read(stored, f"WHERE rowid IN ({_LAST_OF_EACH}) ORDER BY rowid", last))


def last_of(
    stored: Stored,
    kind: type[S],
    last: int = _ALL,
    until: float = math.inf,
    name: str | None = None,
) -> S | None:
    """The latest of one kind, up to a count and a time."""
    own = "table_id = ? AND kind = ? AND applied <= ? AND time <= ? AND name = coalesce(?, name)"
    query = f"WHERE {own} ORDER BY rowid DESC LIMIT 1"
    found = next(_read(stored, query, _NAMES[kind], last, until, name), None)
    return found if isinstance(found, kind) else None


def steps(stored: Stored, last: int = _ALL, most: int = -1) -> list[Step]:
    """The latest ones, oldest first."""
    own = "table_id = ? AND kind = 'step' AND applied <= ?"
    query = f"WHERE {own} ORDER BY rowid DESC LIMIT ?"
    return [each for each in _read(stored, query, last, most) if isinstance(each, Step)][::-1]


def count_at(stored: Stored, time: float) -> int:
    """The table's count of transitions after its last step up to that time."""
    query = "SELECT max(applied) FROM signals WHERE table_id = ? AND kind = 'step' AND time <= ?"
    return int(stored.run(query, time).fetchone()[0] or 0)


def forecasts(stored: Stored, since: float, last: int = _ALL) -> list[Forecast]:
    query = "WHERE table_id = ? AND kind = 'forecast' AND time >= ? AND applied <= ? ORDER BY rowid"
    return [each for each in _read(stored, query, since, last) if isinstance(each, Forecast)]


def span(stored: Stored) -> tuple[float, float]:
    """The earliest and the latest time of a reading; both infinite if there is none."""
    query = "SELECT min(time), max(time) FROM signals WHERE table_id = ? AND kind = 'reading'"
    first, last = stored.run(query).fetchone()
    return (math.inf, math.inf) if first is None else (first, last)


def drop_before(stored: Stored, applied: int) -> None:
    """Those that may still be in force stay."""
    query = "DELETE FROM signals WHERE table_id = ?1 AND applied <= ?2 AND rowid NOT IN"
    stored.run(f"{query} ({_LAST_OF_EACH})", applied - 1)


def save_standing(db: Database, table: int, standing: Standing | None) -> None:
    db.set(f"standing/{table}", standing)


def standing(stored: Stored) -> Standing | None:
    found = stored.db.get(f"standing/{stored.id}")
    return Standing(*found) if found else None


def _read(stored: Stored, condition: str, *values: object) -> Iterator[Signal]:
    query = f"SELECT applied, time, kind, name, value, checksum FROM signals {condition}"
    for applied, time, kind, name, text, checksum in stored.run(query, *values):
        try:
            if checksum != _checksum(applied, time, kind, name, text):
                raise ValueError
            rest = (tuple(each) if type(each) is list else each for each in json.loads(text))
            signal = _KINDS[kind](time, name, *rest)
        except (ValueError, TypeError, KeyError):
            what = f"A signal of table {stored.name!r} is damaged, near transition {applied}"
            raise Damaged(what) from None
        yield signal


def are_any(db: Database) -> bool:
    return bool(db.sql.execute("SELECT 1 FROM signals LIMIT 1").fetchone())
