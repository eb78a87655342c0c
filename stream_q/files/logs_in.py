"""Logs of transitions in any supported format, as validated rows."""

import io
import os
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from hashlib import file_digest, sha256
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypedDict, cast

import numpy as np

from stream_q.core.bins import measured
from stream_q.core.controls import Control
from stream_q.core.discovery import fields_in
from stream_q.core.errors import StreamQError
from stream_q.core.settings import FIELDS, NO_COLUMN, Settings
from stream_q.core.traits import ORIGIN
from stream_q.files import blocks, chances, containers, entities, order, records
from stream_q.files.blocks import BadLine, Block, Chunk, Records, Row, gathered
from stream_q.files.dialect import Dialect
from stream_q.files.header import SEQUENCE, Header
from stream_q.files.joining import Joiner
from stream_q.files.numbers import is_number
from stream_q.files.text import Text, decoded
from stream_q.files.traits import Traits
from stream_q.wire import bulk
from stream_q.wire.fields import Paths, columns_of, field_of
from stream_q.wire.models import reason
from stream_q.wire.schema import Bad, RowSchema, excerpt

DIGEST_LENGTH = 32
_TELLING_ROWS = 1000  # a log has no next state if none of so many has one

Progress = Callable[[str, float, float | None], None]
"""Called with what is being done, how much of it is, and of how much."""


def no_progress(task: str, done: float, total: float | None) -> None:
    """The default `Progress`."""


class BadRow(StreamQError):
    def __init__(self, place: str, cause: str) -> None:
        other = (
            " For other actions, use another --table." if cause.startswith("unknown action") else ""
        )
        super().__init__(
            f"{place}: {cause}. Nothing was changed. Mend the row, or pass --skip-bad to go on "
            f"without bad rows.{other}"
        )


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
        self._unused_rows = 0

    @property
    def dropped(self) -> int:
        return self._joiner.dropped if self._joiner else 0

    @property
    def is_joined(self) -> bool:
        return bool(self._joiner)

    @property
    def is_export(self) -> bool:
        """Whether `export --transitions` wrote it, once it has been read."""
        return set(ORIGIN) <= set(self.account["unused"] if self.account else ())

    def notes(self) -> list[str]:
        """Once it has been read."""
        notes = []
        has_ends = self._dialect.one_step or (self._joiner and self._joiner.has_ends)
        if not (self._fields & {"done", "terminated"} or has_ends):
            notes.append(
                f"{self.name} has no done column, so episodes never end (see --field done=NAME)."
            )
        if self._unused_rows:
            notes.append(
                f"Left out the last {self._unused_rows:,} rows of {self.name}. They are all "
                "zeros, as a replay buffer's unused rows are."
            )
        if self.dropped:
            rows = f"{self.dropped:,} rows" if self.dropped > 1 else "1 row"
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

    def lines_with_digest(self, digests: Collection[str]) -> int:
        """The most lines from its start whose `digest` begins with one of these; or 0."""
        self._raw.seek(0)
        so_far, most = sha256(), 0
        for number, line in enumerate(self._raw if digests else (), 1):
            content = line.rstrip(b"\r\n")
            for part in (content, line[len(content) :]):  # a last line may have had no end
                so_far.update(part)
                most = number if so_far.hexdigest()[:DIGEST_LENGTH] in digests else most
        return most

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

    def completed(self, settings: Settings) -> Settings:
        """With the fields of its first valid reading, if a model still awaits those."""
        if not settings.awaits_fields:
            return settings
        header, fault = Header(RowSchema.of(settings), one_step=self._dialect.one_step), None
        with containers.explained(self.name):
            rows = blocks.one_by_one(self._records(header))
            for line, values in islice(rows, _TELLING_ROWS):
                names = header.paths.get("state")
                try:
                    if isinstance(values, Bad):
                        raise ValueError(values.reason)
                    state = _with_points(values.get("state"))
                    is_named = isinstance(names, str) and not (
                        field_of(names) or isinstance(state, list)
                    )
                    bins = fields_in(
                        state,
                        columns_of(names)
                        if names and (is_named or isinstance(names, tuple))
                        else (),
                    )
                    measured(state, bins)
                    return settings.with_fields(bins)
                except ValueError as error:
                    fault = fault or f"{self.place(line)}: {error}"
        raise StreamQError(f"{fault or f'{self.name} has no readings'}. Nothing was changed.")

    def peek(self, schema: RowSchema) -> None:
        """Read only as far as its account needs. Raises if no row up to there is valid."""
        with closing(self.chunks(schema)) as chunks:
            first = next(chunks)
        if first.bad and not first.rows:
            raise BadRow(self.place(first.bad[0].line), first.bad[0].cause)

    def chunks(
        self, schema: RowSchema, progress: Progress = no_progress
    ) -> Generator[Chunk, None, None]:
        """The rows in order. Raises StreamQError if the file as a whole cannot be read."""
        size = self._raw.seek(0, os.SEEK_END)
        header = Header(schema, one_step=self._dialect.one_step)
        self.traits = header.traits
        with containers.explained(self.name):
            for chunk in chain(self._validated(header), [_by_row(header, [])]):
                header.traits.check()
                if not self.account:
                    self._give_account(header, chunk)
                progress(f"Reading {self.name}", self._raw.tell(), size)
                yield chunk
            for field, path in schema.fields:
                if header.paths and path != NO_COLUMN and field not in self._fields:
                    raise ValueError(f"no row has {path!r}, which --field {field}= names")
            self._unused_rows = header.unused_rows
            self._refuse_table_of_chances(header)

    def _refuse_table_of_chances(self, header: Header) -> None:
        if self._joiner or header.one_step or not (name := chances.column_among(header.unused)):
            return
        fields = dict(header.schema.fields) | {chances.FIELD: name}
        schema = header.schema._replace(fields=tuple(sorted(fields.items())))
        rows = blocks.one_by_one(self._records(Header(schema, one_step=False)))
        if chances.are_distributions(islice(rows, blocks.CHUNK_ROWS)):
            raise ValueError(
                f"its column {name!r} sums to one for each state and action, so it is a table of "
                "chances and no log: a rare outcome would count as much as a usual one. Draw "
                "transitions from it, and train on those"
            )

    def _records(self, header: Header) -> Records:
        return records.read(self._raw, header, self._dialect)

    def _give_account(self, header: Header, chunk: Chunk) -> None:
        if not self._joiner:
            header.paths = {f: path for f, path in header.paths.items() if f not in SEQUENCE}
        first = header.schema.shown(chunk.rows[0]) if chunk.rows else None
        self.account = Account(
            file=self.name,
            columns={} if header.is_by_position else header.paths,
            unused=header.unused,
            joined=bool(self._joiner),
            first=first and dict(zip(FIELDS, first, strict=False)),
        )
        if self._tell:
            self._tell(self.account)

    def _validated(self, header: Header) -> Iterator[Chunk]:
        found = self._noting(self._records(header))
        head, count = [], 0
        for record in found:
            head.append(record)
            count += len(record.lines) if isinstance(record, Block) else 1
            is_named = bool(header.paths) and not header.is_by_position
            if count >= _TELLING_ROWS or (is_named and "next_state" in self._fields):
                break
        if header.is_by_position or not header.paths:
            order.refuse_sarsa(head)
        if header.one_step or "next_state" in self._fields or not self._fields >= set(FIELDS[:3]):
            return gathered(chain(head, found), partial(_in_bulk, header), partial(_by_row, header))
        header.check_joinable()
        self._joiner = Joiner(header.schema)
        return self._joiner.join(chain(head, found))

    def _noting(self, found: Records) -> Records:
        for record in found:
            if not isinstance(values := record[1], Bad):
                self._fields.update(values)
            yield record


def _with_points(state: object) -> object:
    """Until its fields are known, a reader leaves decimal commas as they are."""
    if isinstance(state, list):
        return list(map(_with_points, state))
    return state.replace(",", ".") if isinstance(state, str) and is_number(state) else state


def _in_bulk(header: Header, block: Block) -> Chunk:
    cells, count = block.cells, len(block.lines)
    if header.one_step:
        cells = {"state": [0] * count, **cells, "next_state": [None] * count}
        cells["terminated"] = [True] * count
    return Chunk(bulk.validated(cells, header.schema), block.lines, [], block.kinds)


def _by_row(header: Header, found: list[Row]) -> Chunk:
    rows, lines, bad, kinds = [], [], [], []
    for line, values in found:
        if isinstance(values, Bad):
            bad.append(BadLine.of(line, values))
            continue
        if header.one_step:
            values = {"state": 0} | values | {"next_state": None, "terminated": True}
        try:
            rows.append(header.schema.validated(values))
        except ValueError as error:
            bad.append(BadLine.of(line, Bad(reason(error), excerpt(values))))
        else:
            lines.append(line)
            kinds.append(values.get("kind", 0))
    return Chunk(rows, lines, bad, np.array(kinds, np.uint32))


@contextmanager
def open_log(
    path: Path, dialect: Dialect = Dialect(), tell: Callable[[Account], None] | None = None
) -> Iterator[Log]:
    """Open a file, or standard input for `-`."""
    with containers.opened(path) as raw:
        yield Log("standard input" if str(path) == "-" else str(path), raw, dialect, tell)
