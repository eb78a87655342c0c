import pytest

from stream_q.files.dialect import Dialect
from stream_q.files.logs_in import open_log
from stream_q.wire.schema import RowSchema


@pytest.fixture
def read(tmp_path):
    """A log's rows, and its bad lines."""

    def read(content, shape=RowSchema(), **options):  # noqa: B008
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_log(path, Dialect(**options)) as read.log:
            chunks = list(read.log.chunks(shape))
        return [shape.labelled(r) for c in chunks for r in c.rows], [
            b for c in chunks for b in c.bad
        ]

    return read
