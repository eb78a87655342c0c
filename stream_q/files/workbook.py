"""An Excel sheet, as the CSV text that it would be saved as."""

import csv
import io
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

from stream_q.advice import require_extra
from stream_q.core.labels import listing
from stream_q.files.text import Text


@contextmanager
def as_text(raw: IO[bytes], sheet: str | None) -> Iterator[Text]:
    """Its decimal mark is the point, and text is in quotes."""
    require_extra("xlsx", "openpyxl")
    import openpyxl

    with io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8") as text:
        try:
            # It warns of styles and extensions that it leaves out.
            with (
                warnings.catch_warnings(action="ignore"),
                closing(openpyxl.load_workbook(raw, read_only=True, data_only=True)) as book,
            ):
                writer = csv.writer(
                    text, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
                )
                rows, width = _chosen(book.worksheets, sheet).values, 0
                for row in rows:  # a sheet leaves out the empty cells at a row's end
                    width = max(width, len(row))
                    writer.writerow([*row, *[""] * (width - len(row))])
        except (AttributeError, LookupError, SyntaxError, TypeError):
            raise ValueError("the workbook is damaged. Open it, and save it again") from None
        text.seek(0)
        yield Text(text)


def _chosen(sheets: list[Any], name: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    if name is None:
        found = [
            s for s in sheets if s.sheet_state == "visible" and any(map(any, s.values))
        ] or sheets[:1]
    else:
        found = [s for s in sheets if s.title.lower() == name.lower()]
    if len(found) != 1:
        raise ValueError(
            f"choose a sheet with --sheet: {listing(s.title for s in found or sheets)}"
        )
    return found[0]
