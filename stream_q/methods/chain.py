"""The values of one fixed policy: a sparse linear system.

Every value is found to a share of its own size, so a huge reward in one place cannot drown a
small one elsewhere. The solvers yield the work of each step, so that they can be run in turns.
"""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.methods.empirical import stretches

T = TypeVar("T")
Steps: TypeAlias = Generator[int, None, T]

SMALL = 150  # nodes up to which a direct solve is the quickest
_DIRECT = 1000  # and up to which it is the last resort
_SWEEPS = 8  # between two extrapolations
_QUICK_CYCLES, _MOST_CYCLES = 25, 2000
_FILL = 4  # times its links, to which a chain may grow by squaring


class Tolerance(NamedTuple):
    share: float  # of the terms that make up a value
    floor: float  # a term below this counts as this, or a value of 0 would never be reached


class Chain(NamedTuple):
    """Nodes whose values are `base`, plus for each link its weight times its target's value."""

    base: Floats
    origins: Integers
    targets: Integers
    weights: Floats

    @property
    def work(self) -> int:
        return 4_000 + len(self.origins) + 2 * len(self.base)

    def onward(self, values: Floats) -> Floats:
        sums = np.bincount(self.origins, self.weights * values[self.targets], len(values))
        return np.asarray(sums, float)

    def step(self, values: Floats) -> Floats:
        return self.base + self.onward(values)

    def squared(self, most_links: int) -> "Chain | None":
        """With the same values, and two steps in one. None if it would have too many links."""
        size, order = len(self.base), np.argsort(self.origins, kind="stable")
        lengths = np.bincount(self.origins, minlength=size)
        seconds = lengths[self.targets]
        if seconds.sum() > most_links:
            return None
        onward = order[stretches((np.cumsum(lengths) - lengths)[self.targets], seconds)]
        keys = self.origins.repeat(seconds) * size + self.targets[onward]
        keys, which = np.unique(keys, return_inverse=True)
        weights = np.bincount(which, self.weights.repeat(seconds) * self.weights[onward], len(keys))
        return Chain(self.step(self.base), *np.divmod(keys, size), weights.astype(float))


class Evaluated(NamedTuple):
    values: Floats
    is_solved: bool


def finish(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def tolerance_for(share: float, terms: Floats) -> Tolerance:
    sizes = np.abs(terms[np.isfinite(terms) & (terms != 0)])
    return Tolerance(share, max(1e-9 * float(sizes.min()), 1e-290) if len(sizes) else 1e-290)


def approach(chain: Chain, values: Floats, tolerance: Tolerance) -> Steps[Evaluated]:
    """With a bounded effort."""
    if len(values) <= SMALL:
        return Evaluated((yield from _directly(chain)), True)
    return (yield from _iterate(chain, values, tolerance, _QUICK_CYCLES))


def evaluate(chain: Chain, values: Floats, tolerance: Tolerance) -> Steps[Evaluated]:
    """Also where sweeps hardly move, as around a long loop with little discount."""
    found = yield from approach(chain, values, tolerance)
    if found.is_solved:
        return found
    if len(values) <= _DIRECT:
        return Evaluated((yield from _directly(chain)), True)
    most_links = _FILL * max(len(chain.origins), 100_000)
    while chain.weights.max(initial=0) > 1e-20 and (squared := chain.squared(most_links)):
        chain = squared
        yield 30 * chain.work
    return (yield from _iterate(chain, found.values, tolerance, _MOST_CYCLES))


def _directly(chain: Chain) -> Steps[Floats]:
    size = len(chain.base)
    yield 4_000 + size**3 // 40
    links = np.bincount(chain.targets * size + chain.origins, chain.weights, size * size)
    # Transposed, its diagonal dominates its columns, so elimination swaps no rows. A reward then
    # leaves no rounding error in a node that cannot reach it.
    values: Floats = chain.base @ np.linalg.inv(np.eye(size) - links.reshape(size, size))
    return values


def _iterate(chain: Chain, values: Floats, tolerance: Tolerance, cycles: int) -> Steps[Evaluated]:
    for _ in range(cycles):
        sweeps = [values]
        sizes = np.abs(chain.base) + chain.onward(np.abs(values)) + tolerance.floor
        for _ in range(_SWEEPS):
            sweeps.append(chain.step(sweeps[-1]))
            yield chain.work
            if is_close(sweeps[-1], sweeps[-2], tolerance.share * sizes):
                return Evaluated(sweeps[-1], True)
        values = _extrapolated(np.array(sweeps), sizes)
        yield _SWEEPS * chain.work
    return Evaluated(values, False)


def _extrapolated(sweeps: Floats, sizes: Floats) -> Floats:
    """The mix of the last sweeps that changes least (reduced rank extrapolation), if it helps."""
    last: Floats = sweeps[-1]
    changes = np.diff(sweeps, axis=0) / np.maximum(sizes, np.abs(sweeps).max(axis=0))
    apart = changes[-1] - changes[:-1]
    shares = np.linalg.lstsq(apart @ apart.T, apart @ changes[-1], rcond=1e-14)[0]
    left = changes[-1] - shares @ apart
    helps = np.abs(left).max() < 0.5 * np.abs(changes[-1]).max()
    return last + shares @ (sweeps[1:-1] - last) if helps else last


def is_close(new: Floats, old: Floats, allowed: Floats) -> bool:
    """A far-off reward is tiny by the time that it reaches a state, and yet decides its action."""
    is_small = (np.abs(new - old) <= allowed).all()
    return bool(is_small and np.count_nonzero(new) <= np.count_nonzero(old))
