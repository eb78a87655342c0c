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


def as_log(arrays: Arrays, header: Header) -> Arrays:
    """Arrays of one length, but for states that have one more. Others come back as they are."""
    count = min(map(len, arrays.values()))
    reward = header.schema.keys(tuple(arrays)).paths.get("reward")
    rewards = arrays.get(str(reward))
    if rewards is None or not count:
        return arrays
    streams = rewards.shape[1] if rewards.ndim > 1 else 1
    unused = _unused_rows(arrays, count)
    if unused:
        header.unused_rows = unused * streams
        arrays = {name: array[:-unused] for name, array in arrays.items()}
    is_by_stream = all(array.shape[:2] == (count - unused, streams) for array in arrays.values())
    return _one_after_another(arrays, streams) if streams > 1 and is_by_stream else arrays


def _unused_rows(arrays: Arrays, count: int) -> int:
    """The rows of zeros at the end. A grid world's real steps can be all zeros too, so the run has
    to be far longer than any earlier one.
    """
    if any(array.dtype.kind not in "biuf" or array[-1].any() for array in arrays.values()):
        return 0
    is_zero: Flags = np.ones(count, bool)
    for array in arrays.values():
        is_zero &= ~array[-count:].reshape(count, -1).any(axis=1)
    used = np.flatnonzero(~is_zero)
    if not len(used):
        return 0
    trailing = count - 1 - int(used[-1])
    longest_earlier = int(np.diff(used, prepend=-1).max()) - 1
    has_readings = any(each.ndim > 1 and (each[used[-1]] % 1).any() for each in arrays.values())
    if has_readings and not longest_earlier:
        return trailing
    return trailing if trailing > 2 * longest_earlier + _LEAST_UNUSED else 0


def _one_after_another(arrays: Arrays, streams: int) -> Arrays:
    """From arrays by step and environment, as Stable-Baselines3 keeps them."""
    flat = {
        name: array.swapaxes(0, 1).reshape(-1, *array.shape[2:]) for name, array in arrays.items()
    }
    steps = len(next(iter(arrays.values())))
    return {**flat, STREAM: np.arange(streams).repeat(steps)}
