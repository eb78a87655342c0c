"""Reading a table of values to start from: one of our exports, or another program's Q-table."""

import json
import os
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from stream_q.advice import require_extra
from stream_q.core import reprs
from stream_q.core.bins import state_of
from stream_q.core.labels import Label, brief, distinct_labels, listing
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.files import arrays, containers, qtables, sheets, workbook
from stream_q.files.containers import Kind
from stream_q.files.dialect import Dialect
from stream_q.files.qtables import QTable
from stream_q.files.tables import Export
from stream_q.files.text import Text, decoded

_LARGEST = 1e200  # so that no sum of rewards within their limit can overflow


def read(path: Path, dialect: Dialect, wanted: Settings) -> Export:
    """`wanted` may have actions, bins or declared states, which the file is then fitted to."""
    with containers.opened(path) as raw, containers.explained(f"Cannot start from {path}"):
        containers.check_size(raw.seek(0, os.SEEK_END))
        try:
            return _fitted(_load(raw, dialect, wanted.actions), wanted)
        except (TypeError, AttributeError, OverflowError, RecursionError, LookupError):
            raise qtables.unreadable("it is no table of values") from None


def _load(raw: IO[bytes], dialect: Dialect, actions: tuple[Label, ...]) -> QTable:
    kind, content = containers.identify(raw)
    if kind is Kind.NPY:
        return QTable(arrays.widened(arrays.load_npy(content)))
    if kind is Kind.NPZ:
        with np.load(content, allow_pickle=False) as archive:
            found = {name: arrays.load_npy(archive.zip.open(f"{name}.npy")) for name in archive}
        values = {name: arrays.widened(array).tolist() for name, array in found.items()}
        if "settings" in values:
            with containers.damaged("export"):
                values["settings"] = json.loads(values["settings"])
        return qtables.from_json(
            values if len(values) > 1 else next(iter(values.values())), actions
        )
    if kind is Kind.PARQUET:
        return _from_parquet(content, actions)
    if kind is Kind.XLSX:
        with workbook.as_text(content, dialect.sheet) as text:
            return sheets.read(text, dialect.decimal or ".", actions)
    with decoded(content, dialect.encoding) as text:
        if text.head.lstrip().startswith(("{", "[[", "[{", "[\n", "[ ")):
            return qtables.from_json(_parsed(text), actions)
        return sheets.read(text, dialect.decimal, actions)


def _parsed(text: Text) -> object:
    whole = text.head + text.stream.read()
    try:
        return json.loads(whole)
    except ValueError as error:
        if (printed := reprs.unwrapped(whole.strip())) == whole.strip():
            raise ValueError(f"not valid JSON: {error}") from None
        return printed


def _from_parquet(content: IO[bytes], actions: tuple[Label, ...]) -> QTable:
    require_extra("parquet", "pyarrow")
    from pyarrow import parquet

    with containers.damaged("Parquet"):
        stored = parquet.read_table(content)
        summary = json.loads((stored.schema.metadata or {}).get(b"stream_q", "{}"))
        rows = arrays.python_rows(stored)
    return qtables.from_json(rows, actions)._replace(options=qtables.options_in(summary))


def _fitted(found: QTable, wanted: Settings) -> Export:
    q = np.nan_to_num(_numbers(found.q, found), posinf=np.inf, neginf=0.0)  # -inf is illegal
    visits = (
        np.zeros(q.shape, np.int64)
        if found.visits is None
        else _numbers(found.visits, found).astype(np.int64)
    )
    if found.states == [] and found.actions:
        visits = np.zeros((0, len(found.actions)), np.int64)
        q = visits.astype(float)
    if q.ndim < 2 or q.shape != visits.shape:
        raise qtables.unreadable(
            "it needs a row of values for each state, and a column for each action"
        )
    states, (*_, width) = _states(found, q.shape[:-1], wanted), q.shape
    actions = distinct_labels(range(width) if found.actions is None else found.actions)
    if (
        len(set(states)) != q.size // max(width, 1)
        or len(states) > len(set(states))
        or len(set(actions)) != width
    ):
        raise ValueError("it needs exactly one row for each state, and one column for each action")
    if not (np.abs(q) <= _LARGEST).all() or (visits < 0).any():
        raise ValueError("values must be finite, and visits at least 0")
    order, places = _places(actions, wanted.actions, bool(found.options))
    values = np.zeros((len(states), len(order)))
    counts = np.zeros((len(states), len(order)), np.int64)
    values[:, places], counts[:, places] = q.reshape(-1, width), visits.reshape(-1, width)
    return Export(
        states, values, counts, 0, Settings().updated({**(found.options or {}), "actions": order})
    )


def _numbers(rows: Any, found: QTable) -> NDArray[np.float64]:
    try:
        return np.array(rows, float)
    except (ValueError, TypeError):
        names = found.states or range(len(rows))
    lengths = {len(row): name for name, row in zip(names, rows, strict=False)}
    if len(lengths) > 1:
        (one, first), (other, second) = list(lengths.items())[:2]
        raise qtables.unreadable(
            f"its states differ in how many values they have: {brief(first)} has {one}, and "
            f"{brief(second)} has {other}"
        )
    raise qtables.unreadable("it has something else than a number where a value should be")


def _states(found: QTable, shape: tuple[int, ...], wanted: Settings) -> list[Label]:
    states: Iterable[Any]
    if found.states is not None:
        states = distinct_labels(found.states)
    elif wanted.bins:  # the axes of a bare array are the bins
        counts = tuple(each.count for each in wanted.bins)
        if shape not in (counts, (int(np.prod(counts)),)):
            raise ValueError(f"its states have the shape {shape}, but the bins {counts}")
        states = product(*(each.ranges for each in wanted.bins))
    else:
        states = np.ndindex(shape) if len(shape) > 1 else range(shape[0])
    states = [state_of(state, wanted.bins) for state in states] if wanted.bins else list(states)
    declared = Numbering(declared=wanted.states)
    for state in states if wanted.states else ():
        declared.check(state)
    return [str(state) for state in states] if wanted.bins else states


def _places(
    own: list[Label], wanted: tuple[Label, ...], exported: bool
) -> tuple[list[Label], list[int]]:
    """The table's actions, and where among them the file's belong."""
    if not wanted or exported:
        return own, list(range(len(own)))
    if set(own) <= set(wanted):
        return list(wanted), list(map(wanted.index, own))
    if len(own) == len(wanted) and set(own).isdisjoint(wanted):
        return list(wanted), list(range(len(own)))
    raise ValueError(f"its actions are {listing(own)}, which do not fit {listing(wanted)}")
