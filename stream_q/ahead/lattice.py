"""A regular grid of states, and linear interpolation on it."""

import numpy as np

from stream_q.methods.outcomes import Floats, Integers


class Lattice:
    def __init__(self, lows: Floats, highs: Floats, counts: list[int]) -> None:
        self.shape, self._lows, self._last = tuple(counts), lows, np.array(counts) - 1
        self.spacing = (highs - lows) / self._last
        self.axes = [np.linspace(*each) for each in zip(lows, highs, counts, strict=True)]
        self.states = np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(
            -1, len(counts)
        )
        self._strides = np.cumprod([1, *counts[:0:-1]])[::-1]
        self._corners = np.indices([2] * len(counts)).reshape(len(counts), -1).T @ self._strides

    def around(self, states: Floats) -> tuple[Integers, Floats]:
        """The nodes around each state and their weights, along a new first axis."""
        places = np.moveaxis((states - self._lows) / self.spacing, -1, 0)
        first, weights = 0, np.ones((1, *places.shape[1:]), np.float32)
        for place, last, stride in zip(
            places[::-1], self._last[::-1], self._strides[::-1], strict=True
        ):
            below = np.minimum(np.maximum(place, 0), last - 1).astype(np.int64)
            upper = weights * np.minimum(np.maximum(place - below, 0), 1).astype(np.float32)
            first, weights = first + stride * below, np.concatenate((weights - upper, upper))
        return self._corners.reshape(-1, *[1] * (places.ndim - 1)) + first, weights

    def read(self, values: np.typing.NDArray[np.float32], states: Floats) -> Floats:
        """`values` have a row for each node."""
        nodes, weights = self.around(states)
        found: Floats = (values[nodes] * weights[..., None]).sum(axis=0)
        return found
