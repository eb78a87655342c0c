"""Telling a file's format by its content."""

import bz2
import gzip
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any

from stream_q.core import limits
from stream_q.core.errors import StreamQError, UsageError


class Kind(Enum):
    TEXT = auto()
    PARQUET = auto()
    NPY = auto()
    NPZ = auto()
    XLSX = auto()


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_PICKLE = "a Python pickle, which could run code; load it yourself, and save it as npz or JSON"
_R = "R data; save it with write.csv"
_NOT_READ = {
    b"\xff\xfe\0\0": "UTF-32 text; save it as UTF-8",
    b"\x89HDF": "HDF5; convert it with h5py: np.savez('log.npz', **{name: values[:] for name, "
    "values in h5py.File(path).items() if isinstance(values, h5py.Dataset)})",
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as xlsx or CSV",
    b"MATLAB ": "a MATLAB file; save it with writetable or writematrix",
    b"SQLite format": "an SQLite database; save a query with `sqlite3 -header -csv`",
    b"ARROW1": "Arrow or Feather; save it as Parquet",
    b"\xff\xff\xff\xff": "an Arrow stream; save it as Parquet",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it first",
    b"RDX": _R,
    b"X\n\0\0": _R,
    b"%PDF": "a PDF; save the data as CSV",
}


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file, or standard input for `-`. A pipe is first copied, so that it can be read again."""
    with ExitStack() as stack:
        piped = str(path) == "-"
        try:
            raw: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if piped or not raw.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(raw, copy)
            raw = copy
        yield raw


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Readers raise ValueError for a file as a whole."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is cut short or damaged"
        raise StreamQError(f"{name}: {cause}. Is the file whole?") from None
    except UsageError:
        raise
    except ValueError as error:
        raise StreamQError(f"{name}: {str(error).rstrip('.')}.") from None


@contextmanager
def damaged(kind: str) -> Iterator[None]:
    """For calls of a format's library, whose errors are of any type and mean nothing to a user."""
    try:
        yield
    except MemoryError:
        raise
    except Exception:
        raise ValueError(
            f"it is not a whole and sound {kind} file. Save or copy it again"
        ) from None


def identify(raw: IO[bytes]) -> tuple[Kind, IO[bytes]]:
    """Also returns the content from its start, unpacked."""
    head = _head(raw)
    if unpack := next((each for magic, each in _UNPACKERS.items() if head.startswith(magic)), None):
        head = _head(raw := unpack(raw))
    for magic, what in _NOT_READ.items():
        if head.startswith(magic):
            raise ValueError(f"this is {what}")
    if head.startswith(b"PK\x03\x04"):
        return _in_archive(raw), raw
    kinds = {b"PAR1": Kind.PARQUET, b"\x93NUM": Kind.NPY}
    return kinds.get(head[:4], Kind.TEXT), raw


def check_size(size: int) -> None:
    if size > limits.ARRAY_BYTES:
        raise ValueError("it is loaded whole, and is over the limit of 2 GiB for that; split it")


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(16)
    file.seek(0)
    return head


def _in_archive(raw: IO[bytes]) -> Kind:
    with zipfile.ZipFile(raw) as archive:
        names, size = archive.namelist(), sum(each.file_size for each in archive.infolist())
    raw.seek(0)
    if "xl/workbook.xml" in names or all(name.endswith(".npy") for name in names):
        check_size(size)
        return Kind.XLSX if "xl/workbook.xml" in names else Kind.NPZ
    if any(name.endswith(".pkl") for name in names):
        raise ValueError(f"this holds {_PICKLE}")
    if "content.xml" in names:
        raise ValueError("this is an OpenDocument file; save it as xlsx or CSV")
    raise ValueError("this is a zip archive; unpack it first")
