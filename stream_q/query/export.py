"""Writing a table, or the transitions behind it, to a file."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.events import Passes, replaces_values
from stream_q.core.labels import printable
from stream_q.files import c_header, tables
from stream_q.files import logs_out as logs
from stream_q.query.table import TableAt
from stream_q.query.transitions import Transitions
from stream_q.store import database, journal, moments
from stream_q.store.entries import Landmark
from stream_q.store.moments import When

_TABLE_WRITERS = tables.WRITERS | {
    "c": lambda table, out: out.write(c_header.header(table).encode())
}
_SUFFIXES = {"h": "c", "ndjson": "jsonl"}


def export(
    data: Path,
    table: str,
    at: When,
    output: Path | None,
    kind: str | None,
    *,
    transitions: bool = False,
) -> str | None:
    """Write to a file or to standard output. Returns a note if the user should know something."""
    known = logs.WRITERS if transitions else _TABLE_WRITERS
    kind = (kind or (output and output.suffix[1:]) or next(iter(known))).lower()
    if (kind := _SUFFIXES.get(kind, kind)) not in known:
        raise UsageError(f"Cannot write {kind!r}. Choose a --format of {', '.join(known)}.")
    if output is None and kind in ("npz", "parquet") and sys.stdout.isatty():
        raise UsageError(f"{kind} is a binary format. Name a file with --output.")
    with database.reading(data) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        with _written(output) as file, _harmless(file) as out:
            if transitions:
                log = Transitions(stored, moment)
                logs.WRITERS[kind](log.layout, log.parts(), out)
                return _on_transitions(log, journal.landmarks(stored, moment))
            found = TableAt(stored, moment)
            _TABLE_WRITERS[kind](found.whole(), out)
    if found.pin and at is None:
        return (
            f"This is the live table. Answers come from {found.pin.name}: use --at pinned for that."
        )
    return None


def _on_transitions(log: Transitions, landmarks: Iterable[Landmark]) -> str | None:
    if replaces_values(log.spans[0].origin.event):
        count = sum(span.length for span in log.spans)
        return f"Wrote {count:,} transitions. The table also rests on stored values before them."
    if any(isinstance(event, Passes) for _, event in landmarks):
        return "Further passes are written out, so train from this without --passes."
    return None


@contextmanager
def _harmless(out: IO[bytes]) -> Iterator[IO[bytes]]:
    """On a terminal, a label's control characters are shown and not obeyed."""
    if not out.isatty():
        yield out
        return
    with tempfile.TemporaryFile() as whole:
        yield whole
        whole.seek(0)
        for line in whole:
            text = line.removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace")
            out.write(f"{printable(text)}\n".encode())


@contextmanager
def _written(path: Path | None) -> Iterator[IO[bytes]]:
    """A file that takes its name only when it is whole."""
    if path is None:
        yield sys.stdout.buffer
        return
    special = path.is_symlink() or (path.exists() and not path.is_file())
    partial = path if special else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as out:
            yield out
        partial.replace(path)
    except OSError as error:
        raise StreamQError(f"Cannot write {path}: {error.strerror}. Check --output.") from None
    finally:
        if not special:
            partial.unlink(missing_ok=True)
