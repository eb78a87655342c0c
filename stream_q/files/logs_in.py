"""Logs of transitions in any supported format, as validated rows."""

import io
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from hashlib import file_digest
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from stream_q.core import limits
from stream_q.core.controls import Control
from stream_q.core.errors import StreamQError
from stream_q.core.settings import FIELDS, NO_COLUMN
from stream_q.core.transitions import Transition, Wholes
from stream_q.files import containers, entities, order, records
from stream_q.files.dialect import Dialect
from stream_q.files.header import SEQUENCE, Header
from stream_q.files.joining import Joiner
from stream_q.files.text import Text, decoded
from stream_q.files.traits import Traits
from stream_q.wire.fields import Paths
from stream_q.wire.models import reason
from stream_q.wire.shape import Bad, Shape, excerpt

_CHUNK_ROWS = 20_000
_TELLING_ROWS = 1000  # a log has no next state if none of so many has one

Rows = Iterator[tuple[int, Transition | Bad | Wholes, int]]  # with its line and its kind
Progress = Callable[[str, float, float | None], None]
"""Called with what is being done, how much of it is, and of how much."""


def no_progress(task: str, done: float, total: float | None) -> None:
    """The default `Progress`."""


class BadRow(StreamQError):
    def __init__(self, place: str, cause: str) -> None:
        other = " For other actions, use another --table." * cause.startswith("unknown action")
        super().__init__(
            f"{place}: {cause}. Nothing was changed. Mend the row, or pass --skip-bad to go on "
            f"without bad rows.{other}"
        )


class BadLine(NamedTuple):
    line: int
    cause: str
    text: str = ""


class Chunk(NamedTuple):
    rows: Sequence[Transition]
    lines: Sequence[int]
    bad: list[BadLine]
    kinds: Sequence[int]  # of the rows, by their other columns; empty if all are of kind 0

    def kinds_without(self, refused: dict[int, str]) -> NDArray[np.uint32]:
        kinds = (
            np.array(self.kinds, np.uint32) if self.kinds else np.zeros(len(self.rows), np.uint32)
        )
        return np.delete(kinds, list(refused))

    def all_bad(self, refused: dict[int, str]) -> list[BadLine]:
        """The lines that could not be read, and those whose rows a table refused, in order."""
        unfit = (BadLine(self.lines[i], why, excerpt(self.rows[i])) for i, why in refused.items())
        return sorted([*self.bad, *unfit])


class Account(TypedDict):
    """How a log was read."""

    file: str
    columns: Paths
    unused: list[str]
    joined: bool
    first: dict[str, Any] | None


class Log:
    """An open log, which can be read more than once. `tell` is called as its first rows come."""

    def __init__(
        self, name: str, raw: IO[bytes], dialect: Dialect, tell: Callable[[Account], None] | None
    ) -> None:
        self.name, self._raw, self._dialect, self._tell = name, raw, dialect, tell
        self.account: Account | None = None
        self.traits = Traits(merges_tasks=True)
        self._joiner: Joiner | None = None
        self._fields: set[str] = set()  # that some row had

    @property
    def dropped(self) -> int:
        return self._joiner.dropped if self._joiner else 0

    def notes(self) -> list[str]:
        """Once it has been read."""
        notes = []
        if not (self._fields & {"done", "terminated"} or self._dialect.one_step):
            notes.append(
                f"{self.name} has no done column, so episodes never end (see --field done=NAME)."
            )
        if self.dropped:
            rows = f"{self.dropped:,} row{'s' * (self.dropped > 1)}"
            notes.append(f"Left out {rows} of {self.name} whose next state is not in the log.")
        if self.dropped and "step" in self._fields:
            notes.append(f"To join rows across gaps in the steps, pass --field step={NO_COLUMN}")
        return notes

    def digest(self) -> str:
        """Of its content, and of which sheet of it is read."""
        self._raw.seek(0)
        found = file_digest(cast(io.BufferedReader, self._raw), "sha256")
        found.update((self._dialect.sheet or "").lower().encode())
        return found.hexdigest()

    def is_history(self, control: Control | None) -> bool:
        """Whether it has the readings of entities, and no transitions."""
        with self.text() as text:
            return bool(text and entities.heading_of(text, entities.output_entity(control)))

    @contextmanager
    def text(self) -> Iterator[Text | None]:
        """None unless it is a text file."""
        with containers.explained(self.name):
            kind, content = containers.identify(self._raw)
            with (
                decoded(content, self._dialect.encoding)
                if kind is containers.Kind.TEXT
                else nullcontext() as text
            ):
                yield text

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def peek(self, shape: Shape) -> None:
        """Read only as far as its account needs. Raises if no row up to there is valid."""
        with closing(self.chunks(shape)) as chunks:
            first = next(chunks)
        if first.bad and not first.rows:
            raise BadRow(self.place(first.bad[0].line), first.bad[0].cause)

    def chunks(
        self, shape: Shape, progress: Progress = no_progress
    ) -> Generator[Chunk, None, None]:
        """The rows in order. Raises StreamQError if the file as a whole cannot be read."""
        size = self._raw.seek(0, os.SEEK_END)
        header = Header(shape, one_step=self._dialect.one_step)
        self.traits = header.traits
        with containers.explained(self.name):
            for chunk in _in_chunks(self._rows(header)):
                header.traits.check()
                if not self.account:
                    self._give_account(header, chunk)
                progress(f"Reading {self.name}", self._raw.tell(), size)
                yield chunk
            for field, path in shape.fields:
                if header.paths and path != NO_COLUMN and field not in self._fields:
                    raise ValueError(f"no row has {path!r}, which --field {field}= names")

    def _give_account(self, header: Header, chunk: Chunk) -> None:
        if not self._joiner:
            header.paths = {f: path for f, path in header.paths.items() if f not in SEQUENCE}
        first = dict(zip(FIELDS, chunk.rows[0], strict=False)) if chunk.rows else None
        self.account = Account(
            file=self.name,
            columns={} if header.is_by_position else header.paths,
            unused=header.unused,
            joined=bool(self._joiner),
            first=first,
        )
        if self._tell:
            self._tell(self.account)

    def _rows(self, header: Header) -> Rows:
        found = self._noting(records.read(self._raw, header, self._dialect), header)
        head = []
        for record in islice(found, _TELLING_ROWS):
            head.append(record)
            is_named = bool(header.paths) and not header.is_by_position
            if "next_state" in self._fields and (is_named or isinstance(record[1], Wholes)):
                break
        if header.is_by_position or not header.paths:
            order.refuse_sarsa([record for _, record in head])
        if header.one_step or "next_state" in self._fields or not self._fields >= set(FIELDS[:3]):
            return _validated(chain(head, found), header)
        header.check_joinable()
        self._joiner = Joiner(header.shape)
        return self._joined(self._joiner, chain(head, found))

    def _noting(self, found: records.Records, header: Header) -> records.Records:
        for record in found:
            if not isinstance(values := record[1], Bad):
                self._fields.update(header.paths if isinstance(values, Wholes) else values)
            yield record

    def _joined(self, joiner: Joiner, found: Any) -> Rows:
        for line, row, kind in joiner.join(found):
            if not isinstance(row, Bad) and row[4]:
                self._fields.add("done")
            yield line, row, kind


def _validated(found: Iterable[tuple[int, dict[str, Any] | Bad | Wholes]], header: Header) -> Rows:
    for line, values in found:
        if not isinstance(values, dict):
            yield line, values, 0
            continue
        if header.one_step:
            values = {"state": 0} | values | {"next_state": None, "terminated": True}
        try:
            yield line, header.shape.validated(values), values.get("kind", 0)
        except ValueError as error:
            yield line, Bad(reason(error), excerpt(values)), 0


def _in_chunks(found: Rows) -> Iterator[Chunk]:
    rows: list[Transition] = []
    lines: list[int] = []
    kinds: list[int] = []
    bad: list[BadLine] = []
    for line, row, kind in found:
        if (rows or bad) and (type(row) is Wholes or len(rows) + len(bad) == _CHUNK_ROWS):
            yield Chunk(rows, lines, bad, kinds)
            rows, lines, bad, kinds = [], [], [], []
        if isinstance(row, Bad):
            bad.append(BadLine(line, row.reason, row.text[: limits.REJECT_BYTES]))
        elif isinstance(row, tuple):
            rows.append(row)
            lines.append(line)
            kinds.append(kind)
        else:
            yield Chunk(row, range(line, line + len(row)), [], row.kinds)
    yield Chunk(rows, lines, bad, kinds)


@contextmanager
def open_log(
    path: Path, dialect: Dialect = Dialect(), tell: Callable[[Account], None] | None = None
) -> Iterator[Log]:
    """Open a file, or standard input for `-`."""
    with containers.opened(path) as raw:
        yield Log("standard input" if str(path) == "-" else str(path), raw, dialect, tell)
