"""Opening a data folder, its transactions, and the list of its tables."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from stream_q.core.errors import StreamQError
from stream_q.core.labels import listing
from stream_q.store import formats, lock, readers
from stream_q.store.commit import COUNTERS, Change
from stream_q.store.errors import WriteFailed, explained
from stream_q.store.log import CommitLog
from stream_q.store.reserve import Reserve

FILE = "stream-q.db"
WRITER_LOCK, RETRAIN_LOCK = "writer.lock", "retrain.lock"
_FIRST_SHRINK, _LARGEST_SHRINK = 4, 512  # pages


class Database:
    """One connection to a data folder. Get one from `reading` or `writing`."""

    def __init__(
        self, folder: Path, sql: sqlite3.Connection, turn: lock.Lock | None = None
    ) -> None:
        self.folder, self.sql, self._turn = folder, sql, turn or nullcontext()
        self._path = folder / FILE
        self.owns_log = False  # whether we hold the writer's lock, so that only we change it
        self.reserve = Reserve(folder, sql)

    @cached_property
    def log(self) -> CommitLog:
        return CommitLog(self.sql)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and synced to disk when the block ends."""
        if not self.owns_log:
            vars(self).pop("log", None)
        try:
            # `tag` and `retrain` write beside a learner. SQLite before 3.51.3 can corrupt a
            # database if one connection writes during another's checkpoint, so they take turns.
            with explained(self._path, writing=True), self._turn, self.sql:
                yield
        except BaseException:
            vars(self).pop("log", None)
            raise

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """A power cut may undo the transactions in this block, until a later one is synced."""
        self.sql.execute("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self.sql.execute("PRAGMA synchronous = FULL")

    def get(self, key: str, default: Any = None) -> Any:
        row = self.sql.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else default

    def has_keys(self, prefix: str) -> bool:
        return bool(
            self.sql.execute("SELECT 1 FROM meta WHERE key GLOB ?", (f"{prefix}*",)).fetchone()
        )

    def set(self, key: str, value: object) -> None:
        """None deletes the key."""
        if value is None:
            self.sql.execute("DELETE FROM meta WHERE key = ?", (key,))
        else:
            self.sql.execute("REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))

    def tables(self) -> list["Stored"]:
        rows = self.sql.execute("SELECT id, name FROM tables WHERE name IS NOT NULL ORDER BY name")
        return [Stored(self, *row) for row in rows]

    def find(self, name: str) -> "Stored | None":
        row = self.sql.execute("SELECT id FROM tables WHERE name = ?", (name,)).fetchone()
        return Stored(self, row[0], name) if row else None

    def table(self, name: str) -> "Stored":
        if stored := self.find(name):
            return stored
        names = listing(stored.name for stored in self.tables())
        advice = f"Choose with --table: {names}" if names else "It has no tables yet"
        raise StreamQError(f"There is no table {name!r} in {self.folder}. {advice}.")

    def next_table_id(self) -> int:
        """One that no table has had. It is ours while the transaction lasts."""
        row = self.sql.execute("SELECT seq FROM sqlite_sequence WHERE name = 'tables'").fetchone()
        return int(row[0]) + 1 if row else 1

    def checkpoint(self) -> bool:
        """Empty the write-ahead log and give back its space, unless a reader is in the way."""
        with explained(self._path, writing=True), self._turn:
            return not self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def shrink(self) -> None:
        """Give free pages back to the file system. Each step makes room for a larger one."""
        pages = _FIRST_SHRINK
        while True:
            if not self.checkpoint():
                raise StreamQError(
                    f"A long query still reads {self.folder}, so the space of what is deleted is "
                    "not free yet. Run this again when the query has ended."
                )
            with explained(self._path, writing=True), self._turn:
                if not self.sql.execute("PRAGMA freelist_count").fetchone()[0]:
                    return
                self.sql.executescript(f"PRAGMA incremental_vacuum({pages})")
            pages = min(pages + pages // 4, _LARGEST_SHRINK)

    def size(self) -> int:
        """Bytes in the database, without the write-ahead log's reusable space."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.sql.execute(query).fetchone()[0])

    def has_writer(self) -> bool:
        return lock.is_held(self.folder / WRITER_LOCK)


class Stored(NamedTuple):
    """A table in a database: what the other modules of the store work on."""

    db: Database
    id: int
    name: str

    def run(self, query: str, *values: object) -> sqlite3.Cursor:
        """Run a query whose first parameter is this table's id."""
        return self.db.sql.execute(query, (self.id, *values))

    @property
    def tail(self) -> Change | None:
        """Its changes that are still in the shared log."""
        tail = self.db.log.tails.get(self.id)
        return tail.joined(self.id) if tail else None

    def counters(self) -> dict[str, int]:
        return parse_counters(self.run("SELECT counters FROM tables WHERE id = ?").fetchone()[0])


def parse_counters(text: str) -> dict[str, int]:
    return dict.fromkeys(COUNTERS, 0) | (json.loads(text) if len(text) > 2 else {})


@contextmanager
def reading(folder: Path, *, as_stored: bool = False) -> Iterator[Database]:
    """A view of all that was committed when it opened. It never blocks the writer.

    An earlier format is read from a migrated copy. `as_stored` spares that, for a caller that
    needs only what all formats share: the meta values, and the tables' names and events.
    """
    path = _existing(folder)
    with explained(path), readers.connect(path) as sql:
        sql.execute("BEGIN")
        if not (found := formats.of(sql, path)):
            raise _no_data(folder)
        if found == formats.CURRENT or as_stored:
            yield Database(folder, sql)
            return
        with closing(sqlite3.connect("")) as copy:  # a file that is gone when it is closed
            try:
                sql.backup(copy)
                _migrate(Database(folder, copy), found)
            except (WriteFailed, sqlite3.OperationalError):
                raise StreamQError(
                    f"{folder} has format {found}, so it is read from a temporary copy, for which "
                    "there is no room. Set TMPDIR to a folder on a disk that has."
                ) from None
            yield Database(folder, copy)


def _migrate(db: Database, found: int) -> None:
    from stream_q.store.migration import migrate  # which builds on all of the store

    migrate(db, found)


@contextmanager
def writing(
    folder: Path,
    *,
    create: bool = False,
    hold: Sequence[str] = (WRITER_LOCK,),
    freeing: bool = False,
) -> Iterator[Database]:
    """A connection that can write. Whoever changes a table holds the writer's lock.

    One that is `freeing` space may use the reserve.
    """
    if sqlite3.sqlite_version_info < (3, 24):
        raise StreamQError(f"This Python has SQLite {sqlite3.sqlite_version}. Use 3.24 or later.")
    if create:
        create_private(folder / FILE)
    path, owner = _existing(folder), WRITER_LOCK in hold
    with explained(path, writing=True), ExitStack() as stack:
        for name in hold:
            _hold(stack, folder / name)
        if owner:
            readers.clear_foreign_files(path)
        sql = sqlite3.connect(
            path, timeout=30, isolation_level="IMMEDIATE", check_same_thread=False
        )
        db = Database(
            folder, sql, stack.enter_context(closing(lock.Lock(folder / "turn.lock", 30)))
        )
        stack.callback(db.reserve.settle)
        stack.callback(sql.close)
        if freeing:
            db.reserve.release()
        found = formats.of(sql, path)
        if not found:
            formats.create(sql)
        sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = OFF;"
            "PRAGMA temp_store = MEMORY;"
        )
        if 0 < found < formats.CURRENT:
            with ExitStack() as locks:
                if not owner:  # a learner of the earlier release may be running
                    _hold(locks, folder / WRITER_LOCK)
                _migrate(db, found)
        db.owns_log = owner
        if owner:
            stack.callback(db.reserve.measure)
        yield db


@contextmanager
def holding(db: Database, name: str) -> Iterator[None]:
    """A further lock, for a while."""
    with explained(db.folder / FILE, writing=True), ExitStack() as stack:
        _hold(stack, db.folder / name)
        yield


def create_private(path: Path) -> None:
    """An empty file and its folder, where they are missing, that only this user can read."""
    if not path.parent.is_dir():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        sync_folder(path.parent.parent)
    if not path.exists():  # opening and closing it would drop this process's locks on it
        path.touch(0o600)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut, where the system lets us."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _hold(stack: ExitStack, path: Path) -> None:
    try:
        # A second outlasts `is_held` probes, and a process that is just being killed.
        stack.enter_context(stack.enter_context(closing(lock.Lock(path, patience=1))))
    except sqlite3.OperationalError as error:
        if not lock.is_busy(error):
            raise
        raise StreamQError(
            f"{path.parent} is in use by a running learner or another stream-q command. Stop "
            "that (the broker keeps a learner's messages meanwhile) and run this again, or use "
            "another --data folder."
        ) from None


def _existing(folder: Path) -> Path:
    if not (folder / FILE).is_file():
        raise _no_data(folder)
    return folder / FILE


def _no_data(folder: Path) -> StreamQError:
    return StreamQError(
        f"There is no data in {folder}. Give the learner's folder with --data, or make one with "
        "`stream-q serve`, `stream-q train` or `stream-q demo --data`."
    )
