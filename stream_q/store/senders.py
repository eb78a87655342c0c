"""What is remembered of sources and devices, committed with their transitions."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from stream_q.control.devices import Device
from stream_q.core import limits
from stream_q.core.sources import Source
from stream_q.store.database import Database, Stored

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Sender: TypeAlias = Source | Device

DEVICE, SOURCE = "device/", "source/"  # how the names of devices and numbered sources begin
_NO_TABLE = 0
_encode = msgspec.json.Encoder().encode


@cache
def _codec(of_devices: bool) -> "TypeAdapter[tuple[float, Sender]]":
    from pydantic import ConfigDict, TypeAdapter  # which queries do without

    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    kind: Any = tuple[float, Device] if of_devices else tuple[float, Source]
    return TypeAdapter(kind, config=config)


def codec_of(name: str) -> "TypeAdapter[tuple[float, Sender]]":
    return _codec(name.startswith(DEVICE))


def lines(senders: Mapping[str, Sender], time: float) -> bytes:
    """For each: its name, a NUL, and as JSON its time and its state."""
    return b"".join([b"%s\0%s\0" % (n.encode(), _encode((time, s))) for n, s in senders.items()])


def _latest(text: bytes) -> dict[str, str]:
    parts = text.decode().split("\0")
    return dict(zip(parts[::2], parts[1::2], strict=False))


def parse(text: bytes) -> Iterator[tuple[str, Sender]]:
    for name, state in _latest(text).items():
        yield name, codec_of(name).validate_json(state)[1]


def save(stored: Stored, text: bytes) -> None:
    if text:
        stored.db.sql.executemany(
            "INSERT INTO sources VALUES (?1, ?2, ?3, ?4, x'') ON CONFLICT (table_id, name) "
            "DO UPDATE SET used = ?3, state = ?4, marks = x''",
            [
                (stored.id, name, float(state[1 : state.index(",")]), state)
                for name, state in _latest(text).items()
            ],
        )


def load(stored: Stored, name: str) -> Sender | None:
    """As it was when its table was last filed."""
    row = stored.run("SELECT state FROM sources WHERE table_id = ? AND name = ?", name).fetchone()
    return codec_of(name).validate_json(row[0])[1] if row else None


def strays(db: Database) -> Stored:
    """Holds the sources that were heard before their table existed, under `stray_name`."""
    return Stored(db, _NO_TABLE, "")


def stray_name(table: str, name: str) -> str:
    return f"stray/{table}/{name}"


def forget_oldest(db: Database) -> None:
    """Drop those that were silent for longest, beyond the limit."""
    (count,) = db.sql.execute("SELECT count(*) FROM sources").fetchone()
    if count > limits.SOURCES:
        oldest = "SELECT rowid FROM sources ORDER BY used LIMIT ?"
        db.sql.execute(f"DELETE FROM sources WHERE rowid IN ({oldest})", (count - limits.SOURCES,))


def tables_with_any(db: Database) -> set[int]:
    """Those that a stream has fed, and not just a file."""
    return {table for (table,) in db.sql.execute("SELECT DISTINCT table_id FROM sources")}
