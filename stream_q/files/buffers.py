"""Replay buffers that were saved as they lay in memory: with unused rows, or by environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Flags
from stream_q.core.traits import STREAM
from stream_q.files.header import Header

Arrays = Mapping[str, NDArray[Any]]

_LEAST_UNUSED = 5  # rows; a few real steps in state 0 are likelier than so full a buffer


def as_log(arrays: Arrays, header: Header, *, is_saved: bool) -> Arrays:
    """Arrays of one length, but for states that have one more. Others come back as they are."""
    count = min(map(len, arrays.values()))
    paths, other_columns, _ = header.schema.keys(tuple(arrays))
    rewards = arrays.get(str(paths.get("reward")))
    if rewards is None or not count:
        return arrays
    streams = rewards.shape[1] if rewards.ndim > 1 else 1
    fields = [array for name, array in arrays.items() if name not in other_columns]
    unused = _unused_rows(fields, count, may_have_labels=is_saved and not header.one_step)
    if unused:
        header.unused_rows = unused * streams
        arrays = {name: array[:-unused] for name, array in arrays.items()}
    is_by_stream = all(array.shape[:2] == (count - unused, streams) for array in arrays.values())
    return _step_by_step(arrays, streams) if streams > 1 and is_by_stream else arrays


def _unused_rows(fields: list[NDArray[Any]], count: int, *, may_have_labels: bool) -> int:
    """The rows of zeros at the end.

    Readings are never all exactly 0. A grid world's real steps can be, so with labels the run has
    to be far longer than any earlier one, and in a file that NumPy saved.
    """
    if any(array.dtype.kind not in "biuf" or array[-1].any() for array in fields):
        return 0
    is_zero: Flags = np.ones(count, bool)
    for array in fields:
        is_zero &= ~array[-count:].reshape(count, -1).any(axis=1)
    used = np.flatnonzero(~is_zero)
    if not len(used):
        return 0
    trailing = count - 1 - int(used[-1])
    longest_earlier = int(np.diff(used, prepend=-1).max()) - 1
    has_readings = any(each.ndim > 1 and (each[used[-1]] % 1).any() for each in fields)
    if has_readings and not longest_earlier:
        return trailing
    return trailing if may_have_labels and trailing > 2 * longest_earlier + _LEAST_UNUSED else 0


def _step_by_step(arrays: Arrays, streams: int) -> Arrays:
    """From arrays by step and environment, as Stable-Baselines3 keeps them."""
    flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}
    steps = len(next(iter(arrays.values())))
    return {**flat, STREAM: np.tile(np.arange(streams), steps)}
