"""Readings as points, between which distance means something whatever the fields' units."""

from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.methods.model.kernels import Points

# A label is a scrambled place along further axes, so far from any other that nothing is shared.
_LABEL_AXES = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])
_LABEL_REACH = 1.5
_FARTHEST = 1e3


class Space(NamedTuple):
    """The numbers that it uses have the mean 0, and together the standard deviation 1."""

    numbers: Integers  # which fields
    labels: Integers
    centres: Floats
    scales: Floats

    @classmethod
    def of(cls, readings: Floats, numbers: Integers, labels: Integers) -> "Space":
        own = readings[:, numbers]
        return cls(numbers, labels, own.mean(axis=0), own.std(axis=0) * len(numbers) ** 0.5)

    def points(self, readings: Floats) -> Points:
        found = (readings[:, self.numbers] - self.centres) / self.scales
        if len(self.labels):
            codes = readings[:, self.labels] + self.labels
            places = _LABEL_REACH * np.sin(codes[:, :, None] * _LABEL_AXES).sum(axis=1)
            found = np.hstack((found, places))
        points: Points = found.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        return points

    def label_count(self, readings: Floats) -> int:
        """Of the different combinations of labels among them."""
        return len(np.unique(readings[:, self.labels], axis=0)) if len(self.labels) else 1

    def readings(self, points: Points, like: Floats) -> Floats:
        """Labels, and the fields that it does not use, are those of `like`."""
        found = like.copy()
        found[:, self.numbers] = points[:, : len(self.numbers)] * self.scales + self.centres
        return found
