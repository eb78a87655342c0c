"""Reading typed columns: Parquet, and NumPy's npz and npy."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_q.advice import require_extra
from stream_q.core.column import Column
from stream_q.core.floats import as_printed
from stream_q.core.settings import FIELDS
from stream_q.core.transitions import refuse_mask
from stream_q.files import buffers
from stream_q.files.blocks import CHUNK_ROWS, Named
from stream_q.files.containers import check_size, damaged
from stream_q.files.header import Header
from stream_q.files.traits import most_values
from stream_q.wire.bulk import Cells, listed
from stream_q.wire.columns import fitting


def parquet(raw: IO[bytes], header: Header) -> Iterator[Named]:
    require_extra("parquet", "pyarrow")
    from pyarrow.parquet import ParquetFile

    with damaged("Parquet"):
        file = ParquetFile(raw, buffer_size=2**20, pre_buffer=False)

    def batches(names: list[str]) -> Iterator[Any]:
        with damaged("Parquet"):
            yield from file.iter_batches(CHUNK_ROWS, columns=names)

    return arrow(file.schema_arrow, batches, header)


def arrow(
    schema: Any, batches: Callable[[list[str]], Iterable[Any]], header: Header
) -> Iterator[Named]:
    """`batches` gives the record batches of some of the columns."""
    from pyarrow import types

    names, first = schema.names, 1
    needed, others = header.needed(names), header.traits.wanted(header.others(tuple(names)))
    if (legal := _legal_column(names, header)) in names:
        item = getattr(schema.field(legal).type, "value_type", None)
        if item and (types.is_boolean(item) or types.is_int8(item)):
            refuse_mask(np.zeros(0, bool if types.is_boolean(item) else np.int8))
    flat = [name for name in others if not types.is_nested(schema.field(name).type)]
    for head in islice(batches(flat), bool(flat)):
        needed += [name for name in flat if len(head[name].unique()) <= most_values(name)]
    for batch in batches([name for name in names if name in needed]):
        with damaged("Parquet"):
            cells = dict(zip(batch.schema.names, map(_arrow_cells, batch.columns), strict=True))
        yield Named(range(first, first := first + len(batch)), cells, partial(python_rows, batch))


def _arrow_cells(column: Any) -> Cells:
    import pyarrow
    from pyarrow import types

    kind = column.type
    if not column.null_count and (
        types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    ):
        return _cells(column.to_numpy(zero_copy_only=False))
    if isinstance(column, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
        lengths, items = column.value_lengths().unique().to_pylist(), column.flatten()
        if len(lengths) == 1 and lengths[0] and isinstance(flat := _arrow_cells(items), Column):
            return tuple(flat[place :: lengths[0]] for place in range(lengths[0]))
    if types.is_string(kind) or types.is_large_string(kind):
        coded = column.dictionary_encode(null_encoding="encode")
        return Column(coded.indices.to_numpy().astype(np.int64), coded.dictionary.to_pylist())
    return list(_as_in_csv(column).to_pylist())


def _as_in_csv(column: Any) -> Any:
    import pyarrow

    as_text = column.cast(_retyped(column.type, pyarrow.string()))
    return as_text.cast(_retyped(column.type, pyarrow.float64()))


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """With the values that the same Arrow batch would have as CSV."""
    import pyarrow

    columns = list(map(_as_in_csv, batch.columns))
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


def npz(raw: IO[bytes], header: Header) -> Iterator[Named | tuple[int, Any]]:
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
                if column.ndim == 1 and len(np.unique(column[:CHUNK_ROWS])) <= most_values(name):
                    arrays[name] = column
    columns = arrays if len(arrays) > 1 else columns_in(header, *arrays.values())
    return by_column(columns, header, is_saved=True)


def npy(raw: IO[bytes], header: Header) -> Iterator[Named | tuple[int, Any]]:
    return by_column(columns_in(header, load_npy(raw)), header, is_saved=True)


def columns_in(header: Header, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim != 2 or array.shape[1] not in (4, 5):
        raise ValueError(
            f"its shape {array.shape} is not rows of state, action, reward, next_state, done; "
            "if it is a Q-table, give it to --from"
        )
    header.is_by_position = True
    return dict(zip(FIELDS, array.T, strict=False))


def by_column(
    arrays: Mapping[str, NDArray[Any]], header: Header, *, is_saved: bool = False
) -> Iterator[Named | tuple[int, Any]]:
    arrays = fitting({name: np.atleast_1d(array) for name, array in arrays.items()}, header.schema)
    refuse_mask(arrays.get(_legal_column(list(arrays), header)))
    arrays = buffers.as_log(arrays, header, is_saved=is_saved)
    count = min(map(len, arrays.values()))
    for start in range(0, count, CHUNK_ROWS):
        stop = min(start + CHUNK_ROWS, count)
        cells = {name: _cells(array[start:stop]) for name, array in arrays.items()}
        yield Named(range(start + 1, stop + 1), cells, partial(_items, cells))
    if last := {
        name: _cells(array[count:]) for name, array in arrays.items() if len(array) > count
    }:
        yield count + 1, dict.fromkeys(arrays) | next(_items(last))


def _legal_column(names: list[str], header: Header) -> str:
    return str(header.schema.keys(tuple(names)).paths.get("next_actions"))


def _items(cells: Mapping[str, Cells]) -> Iterator[dict[str, Any]]:
    rows = zip(*map(listed, cells.values()), strict=True)
    return (dict(zip(cells, row, strict=True)) for row in rows)


def _cells(array: NDArray[Any]) -> Cells:
    array = widened(array.reshape(len(array), math.prod(array.shape[1:])))
    if array.dtype.kind in "ifu" and np.can_cast(
        array.dtype, np.int64 if array.dtype.kind != "f" else float
    ):
        array = array.astype(float if array.dtype.kind == "f" else np.int64, copy=False)
        parts: list[Cells] = [Column(part) for part in array.T]
    else:
        parts = [part.tolist() for part in array.T]
    return parts[0] if len(parts) == 1 else tuple(parts) or [None] * len(array)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "f":
        return np.asarray(as_printed(array))
    if array.dtype.kind in "cV" and not array.dtype.names:
        raise ValueError(f"it has an array of {array.dtype.name}; save numbers or text")
    with damaged("NumPy"):
        return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
