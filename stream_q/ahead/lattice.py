"""A regular grid of states, and linear interpolation on it."""

import numpy as np

from stream_q.core.arrays import Floats, Integers, Singles


class Lattice:
    def __init__(self, axes: list[Floats]) -> None:
        """Each is evenly spaced. Nothing depends on one with a single point."""
        self.axes, self.shape = axes, tuple(map(len, axes))
        self.states = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        self._used = [place for place, count in enumerate(self.shape) if count > 1]
        self._strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        corners = np.indices([2] * len(self._used)).reshape(len(self._used), -1)
        self._corners = corners.T @ self._strides[self._used]

    def around(self, states: Floats) -> tuple[Integers, Singles]:
        """The nodes around each state and their weights, along a new first axis."""
        first, weights = 0, np.ones((1, *states.shape[:-1]), np.float32)
        for used in reversed(self._used):
            axis = self.axes[used]
            place = (states[..., used] - axis[0]) / (axis[1] - axis[0])
            below = np.minimum(np.maximum(place, 0), len(axis) - 2).astype(np.int64)
            upper = weights * np.minimum(np.maximum(place - below, 0), 1).astype(np.float32)
            first = first + self._strides[used] * below
            weights = np.concatenate((weights - upper, upper))
        return self._corners.reshape(-1, *[1] * (states.ndim - 1)) + first, weights

    def read(self, values: Singles, states: Floats) -> Floats:
        """`values` have a row for each node."""
        nodes, weights = self.around(states)
        found: Floats = (values[nodes] * weights[..., None]).sum(axis=0)
        return found
