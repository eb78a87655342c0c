"""The first pass of `train`: checks every row, and keeps them as numbers in a temporary file."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core import limits
from stream_q.core.arrays import Flags
from stream_q.core.batching import to_batch
from stream_q.core.columns import actions_in
from stream_q.core.errors import StreamQError
from stream_q.core.labels import Label
from stream_q.core.numbering import Numbering
from stream_q.core.transitions import Batch, Transition
from stream_q.files.logs_in import BadRow, Log, Progress
from stream_q.jobs.fingerprints import Comparison, Fingerprint, RowHasher
from stream_q.store.commit import Reject
from stream_q.wire.schema import RowSchema


class Spooled(NamedTuple):
    batch: Batch
    kinds: NDArray[np.uint32]
    is_new: Flags  # or else the table has learned that row from an earlier log


class SpooledLog(NamedTuple):
    batches: int
    learned: Fingerprint | None  # of the rows that it begins with, if the table has had those
    fingerprints: list[Fingerprint]


@dataclass
class BatchSpool:
    file: IO[bytes]
    states: Numbering
    actions: dict[Label, int]
    discover: bool  # whether the files decide what the actions are
    skip_bad: bool
    free_cells: int
    earlier: list[Fingerprint] | None  # None to learn every row again
    rows: int = 0  # that are new
    rejected: int = 0
    rejects: list[Reject] = field(default_factory=list)
    logs: list[SpooledLog] = field(default_factory=list)
    _hasher: RowHasher = field(default_factory=RowHasher)

    def read(self, log: Log, schema: RowSchema, progress: Progress, known_lines: int) -> None:
        comparison = Comparison(Path(log.name).name, self.earlier or (), known_lines)
        batches, rejected_before = 0, self.rejected
        for chunk in log.chunks(schema, progress):
            if self.discover:
                self._discover(chunk.rows)
            batch, refused = to_batch(chunk.rows, self.states, self.actions, schema.bins)
            self.check_size()
            for line, cause, text in chunk.all_bad(refused):
                if not self.skip_bad:
                    raise BadRow(log.place(line), cause)
                self.rejected += 1
                if len(self.rejects) < limits.REJECTS_PER_TABLE:
                    place = log.place(line)[-200:]
                    self.rejects.append(Reject(time.time(), place, cause, text.encode()))
            lines = chunk.lines_without(refused)
            labels = self.states.labels, list(self.actions)
            comparison.add(self._hasher.hashes(batch, *labels, is_joined=log.is_joined), lines)
            for part in (*batch, chunk.kinds_without(refused).tobytes(), lines.tobytes()):
                self.file.write(len(part).to_bytes(8) + part)
            batches += 1
            self.rows += batch.size
        learned = comparison.learned()
        has_left_out_rows = bool(log.dropped) or self.rejected > rejected_before
        fingerprints = comparison.fingerprints(has_left_out_rows=has_left_out_rows)
        self.logs.append(SpooledLog(batches, learned, fingerprints))
        self.rows -= learned.rows if learned else 0
        if self.earlier is not None:
            self.earlier += fingerprints

    def check_size(self) -> None:
        rows = max(len(self.states.labels), self.states.declared or 0)
        if rows * len(self.actions) > self.free_cells:
            raise StreamQError("The tables would have too many cells. Raise --max-cells.")

    def _discover(self, rows: Sequence[Transition]) -> None:
        if self.states.declared:
            rows = [
                row for row in rows if self.states.allows(row[0]) and self.states.allows(row[3])
            ]
        for action in actions_in(rows):
            self.actions.setdefault(action, len(self.actions))
        if len(self.actions) > limits.ACTIONS:
            raise StreamQError(
                f"The action column has over {limits.ACTIONS:,} different values, which is the "
                "limit. Is it the right column? Choose one with --field action=COLUMN."
            )

    def files(self, actions: Sequence[Label]) -> Iterator[Iterator[Spooled]]:
        """Each file's batches, numbered for the table's final order of actions."""
        final = {action: number for number, action in enumerate(actions)}
        renumber = np.array([final[action] for action in self.actions], np.uint16)

        def load(log: SpooledLog) -> Iterator[Spooled]:
            rows = 0
            for _ in range(log.batches):
                *parts, kinds, lines = (self._read_part() for _ in range(5))
                batch = Batch(*parts)
                records = batch.records.copy()
                records["action"] = renumber[records["action"]]
                batch = Batch(records.tobytes(), renumber[batch.choices].tobytes(), batch.readings)
                is_new = np.ones(batch.size, bool)
                if log.learned:
                    numbers = rows + np.arange(batch.size)
                    is_new = ~log.learned.covers(numbers, np.frombuffer(lines, np.int64))
                rows += batch.size
                yield Spooled(batch, np.frombuffer(kinds, np.uint32), is_new)

        self.file.seek(0)
        return map(load, self.logs)

    def _read_part(self) -> bytes:
        return self.file.read(int.from_bytes(self.file.read(8)))
