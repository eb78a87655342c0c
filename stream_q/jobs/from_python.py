"""`stream-q train` as a function."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from stream_q.core import limits
from stream_q.files import frames
from stream_q.files.dialect import Dialect
from stream_q.files.logs_in import open_log
from stream_q.jobs import train as training
from stream_q.jobs.passes import Repeats


def train(
    data: Path | str,
    rows: Any,
    *,
    table: str = "default",
    passes: int | None = None,
    skip_bad: bool = False,
    again: bool = False,
    one_step: bool = False,
    decimal: str | None = None,
    keep_spaces: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
    max_cells: int = limits.CELLS,
    **settings: Any,
) -> training.Trained:
    """Learn into a data folder, from a path, a pandas or Polars frame, or a dict of arrays.

    Further keywords are table settings, such as `gamma`, `method`, `bins` and `fields`. Exactly
    the same data is not learned twice, unless `again` is set.
    """
    dialect = Dialect(decimal, keep_spaces, encoding, sheet, one_step)
    with ExitStack() as stack:
        if isinstance(rows, str | os.PathLike):
            log = stack.enter_context(open_log(Path(rows), dialect))
        else:
            log = frames.log_of(rows, dialect)
        return training.train(
            Path(data),
            table,
            [log],
            settings,
            passes=Repeats(passes),
            skip_bad=skip_bad,
            again=again,
            max_cells=max_cells,
        )
