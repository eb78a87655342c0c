"""Distances between points, and work on many points in slices that an answer can come between."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Integers, Singles
from stream_q.methods.chain import Steps

Points: TypeAlias = NDArray[np.float32]  # a row for each

_SLICE = 500_000  # of work: a millisecond or two
_CALL = 3_000  # the work of any NumPy call
_CACHED = 2**17  # distances that fit the processor's cache
_FINEST = 0.03
SAME_LABEL = 1e-2  # a squared distance on the label axes, well above rounding


def slices(count: int, work_per_row: float) -> list[slice]:
    size = max(int(_SLICE / (work_per_row + 1)), 32)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def by_slice(
    call: Callable[..., NDArray[Any]], work_per_row: float, *arrays: NDArray[Any]
) -> Steps[NDArray[Any]]:
    """`call` on the rows of the arrays."""
    whole = None
    for rows in slices(len(arrays[0]), work_per_row):
        part = call(*(array[rows] for array in arrays))
        whole = np.empty((len(arrays[0]), *part.shape[1:]), part.dtype) if whole is None else whole
        whole[rows] = part
        yield int(len(part) * work_per_row) + 10 * _CALL
    assert whole is not None
    return whole


def gram(features: Points) -> Steps[NDArray[np.float64]]:
    size = features.shape[1]
    total = np.zeros((size, size))
    for rows in slices(len(features), min(size**2 / 100, _SLICE / 256)):
        part = features[rows].astype(float)
        total += part.T @ part
        yield len(part) * size**2 // 100 + size**2
    return total


def squared_distances(points: Points, others: Points) -> Points:
    found: Points = points @ (-2 * others.T)
    found += np.square(points).sum(axis=1)[:, None]
    found += np.square(others).sum(axis=1)
    return np.maximum(found, 0, out=found)


def gaussians(points: Points, centres: Points, widths: Singles) -> Points:
    found = squared_distances(points, centres)
    found *= -0.5 / widths**2
    return np.exp(np.maximum(found, -25, out=found), out=found)  # tinier numbers are slow


class Neighbours:
    """Finds the nearest of some points, by trying them all."""

    def __init__(self, points: Points) -> None:
        self.points, self.work_per_row = points, len(points) / 4
        self._across, self._lengths = -2 * points.T.copy(), np.square(points).sum(axis=1)

    def nearest(self, points: Points) -> Integers:
        found, size = np.empty(len(points), np.int64), max(_CACHED // len(self.points), 1)
        for start in range(0, len(points), size):
            distances = points[start : start + size] @ self._across
            distances += self._lengths
            found[start : start + size] = distances.argmin(axis=1)
        return found


def spread_out(
    points: Points, most: int, units: Singles | float = 1.0
) -> Steps[tuple[Integers, Singles]]:
    """Farthest-point sampling: the places of those chosen, and the widest gap left after each.

    Each point's gap is measured in its own unit.
    """
    weights = np.float32(1) / np.square(units, dtype=np.float32)
    lengths, across = np.square(points).sum(axis=1), -2 * points.T.copy()
    gaps, place = np.full(len(points), np.inf, np.float32), int(lengths.argmin())
    chosen, widest = list[int](), [np.inf]
    while len(chosen) < most and widest[-1] > _FINEST**2:
        chosen.append(place)
        np.minimum(gaps, (points[place] @ across + lengths + lengths[place]) * weights, out=gaps)
        place = int(gaps.argmax())
        widest.append(float(gaps[place]))
        if not len(chosen) % 50:
            yield 50 * (len(points) + _CALL)
    return np.array(chosen), np.sqrt(np.maximum(widest[1:], _FINEST**2), dtype=np.float32)
