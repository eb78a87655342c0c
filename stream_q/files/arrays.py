"""Reading typed columns: Parquet, and NumPy's npz and npy."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice, zip_longest
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_q.advice import require_extra
from stream_q.core.settings import FIELDS
from stream_q.files.containers import check_size, damaged
from stream_q.files.header import Header
from stream_q.files.traits import MOST_VALUES
from stream_q.wire.columns import fitting

_ROWS = 20_000


def parquet_rows(raw: IO[bytes], header: Header) -> Iterator[dict[str, Any]]:
    require_extra("parquet", "pyarrow")
    from pyarrow import parquet, types

    with damaged("Parquet"):
        file = parquet.ParquetFile(raw, buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names
    needed, others = header.needed(names), header.traits.wanted(header.others(tuple(names)))
    flat = [name for name in others if not types.is_nested(file.schema_arrow.field(name).type)]
    with damaged("Parquet"):
        for head in islice(file.iter_batches(_ROWS, columns=flat), bool(flat)):
            needed += [name for name in flat if len(head[name].unique()) <= MOST_VALUES]
        for batch in file.iter_batches(_ROWS, columns=[name for name in names if name in needed]):
            yield from python_rows(batch)


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """With the values that the same Arrow batch would have as CSV."""
    import pyarrow

    columns = [
        column.cast(_retyped(column.type, pyarrow.string())).cast(
            _retyped(column.type, pyarrow.float64())
        )
        for column in batch.columns
    ]
    rows: list[dict[str, Any]] = pyarrow.table(columns, names=batch.schema.names).to_pylist()
    return rows


def _retyped(kind: Any, fraction: Any) -> Any:
    """A short float goes through its text, so that 0.1 stays 0.1. Times stay text."""
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(kind):
        return _retyped(kind.value_type, fraction)
    if types.is_struct(kind):
        return pyarrow.struct([(each.name, _retyped(each.type, fraction)) for each in kind])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pyarrow.large_list(_retyped(kind.value_type, fraction))
    if types.is_temporal(kind) or (types.is_decimal(kind) and kind.scale <= 0):
        return pyarrow.string()
    short = types.is_floating(kind) and kind.bit_width < 64
    return fraction if short or types.is_decimal(kind) else kind


def load_npy(file: IO[bytes]) -> NDArray[Any]:
    with damaged("NumPy"):
        version = np.lib.format.read_magic(file)
    read_header = (
        np.lib.format.read_array_header_1_0
        if version == (1, 0)
        else np.lib.format.read_array_header_2_0
    )
    with damaged("NumPy"):
        shape, _, kind = read_header(file)
    if kind.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save plain arrays")
    check_size(math.prod(shape) * kind.itemsize)
    file.seek(0)
    with damaged("NumPy"):
        return np.lib.format.read_array(file, allow_pickle=False)


def npz_rows(raw: IO[bytes], header: Header) -> Iterator[dict[str, Any]]:
    with np.load(raw, allow_pickle=False) as archive:
        names = (
            archive.files
            if len(archive.files) == 1
            else header.needed([n for n in archive.files if n not in ("info", "infos")])
        )
        arrays = {name: load_npy(archive.zip.open(f"{name}.npy")) for name in names}
        for name in header.others(tuple(archive.files)) if len(names) > 1 else ():
            with suppress(ValueError):  # one that cannot be read is not needed either
                column = load_npy(archive.zip.open(f"{name}.npy"))
                if column.ndim == 1 and len(np.unique(column[:_ROWS])) <= MOST_VALUES:
                    arrays[name] = column
    return _rows(arrays if len(arrays) > 1 else _columns(header, *arrays.values()), header)


def npy_rows(raw: IO[bytes], header: Header) -> Iterator[dict[str, Any]]:
    return _rows(_columns(header, load_npy(raw)), header)


def _columns(header: Header, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim != 2 or array.shape[1] not in (4, 5):
        raise ValueError(
            f"its shape {array.shape} is not rows of state, action, reward, next_state, done; "
            "if it is a Q-table, give it to --from"
        )
    header.is_by_position = True
    return dict(zip(FIELDS, array.T, strict=False))


def _rows(arrays: Mapping[str, NDArray[Any]], header: Header) -> Iterator[dict[str, Any]]:
    arrays = fitting({name: np.atleast_1d(array) for name, array in arrays.items()}, header.shape)
    for start in range(0, max(map(len, arrays.values())), _ROWS):
        for row in zip_longest(
            *(_listed(array[start : start + _ROWS]) for array in arrays.values())
        ):
            yield dict(zip(arrays, row, strict=True))


def _listed(array: NDArray[Any]) -> list[Any]:
    array = array.reshape(len(array), math.prod(array.shape[1:]))
    return list(widened(array[:, 0] if array.shape[1] == 1 else array).tolist())


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Short floats go through their text, so that 0.1 stays 0.1."""
    if array.dtype.kind == "f" and array.itemsize < 8:
        return array.astype(str).astype(float)
    if array.dtype.kind in "cV" and not array.dtype.names:
        raise ValueError(f"it has an array of {array.dtype.name}; save numbers or text")
    with damaged("NumPy"):
        return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
