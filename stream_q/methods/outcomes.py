"""What followed each action: counts, which are all that a plan knows, and a sample for a model."""

import json
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Floats, Integers
from stream_q.core.policy import tried
from stream_q.core.transitions import DONE, Batch
from stream_q.methods.sample import Sample

# What follows an action is a node: the end, a state, or a state with only some actions legal.
END, BELIEF, FIRST_STATE, FIRST_LIMITED = 0, 1, 2, 2**31
_NODE_BITS = 32
_BELIEF_WEIGHT = 5  # an imported value counts as at most so many outcomes
_FORGOTTEN = 1e-9  # the share of its action's outcomes below which a faded one is dropped
_FAINTEST = 1e-100
_UNMERGED = 50_000

Limited = tuple[int, tuple[int, ...]]


class Outcomes:
    """For each distinct state, action and node: how often, and the rewards' sum and sum of squares.

    `merge` replaces the arrays and never writes to them, so a solve can go on using the old ones.
    """

    def __init__(self, width: int, half_life: float = 0.0) -> None:
        self.width, self.sample = width, Sample(width, half_life)
        self.keys: Integers = np.empty(0, np.int64)  # the cell and then the node, in order
        self.sums: Floats = np.empty((3, 0))
        self.limited: dict[Limited, int] = {}  # each one's number, from FIRST_LIMITED
        self._waiting: list[Batch] = []
        self._unmerged = 0

    @classmethod
    def believing(cls, q: Floats, visits: Integers, half_life: float) -> "Outcomes":
        """From values whose transitions are not at hand. Real outcomes soon outweigh them."""
        made, cells = cls(q.shape[1], half_life), np.flatnonzero(tried(q, visits))
        counts, values = visits.take(cells), q.take(cells)
        weights = np.where(counts > 0, np.minimum(counts, _BELIEF_WEIGHT), _BELIEF_WEIGHT)
        made.keys, made.sums = cells << _NODE_BITS | BELIEF, weights * _powers(values)
        return made

    @property
    def half_life(self) -> float:
        return self.sample.half_life

    @half_life.setter
    def half_life(self, half_life: float) -> None:
        self.sample.half_life = half_life

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def cells(self) -> Integers:
        return self.keys >> _NODE_BITS

    @property
    def nodes(self) -> Integers:
        return self.keys - (self.cells << _NODE_BITS)

    def add(self, batch: Batch) -> None:
        self.sample.add(batch)
        self._waiting.append(batch._replace(readings=b"") if batch.readings else batch)
        self._unmerged += batch.size
        if self._unmerged >= max(_UNMERGED, len(self.keys) // 4):
            self.merge()

    def has(self, state: int, action: int, following: int, legal: Sequence[int]) -> bool:
        """Whether it has merged such an outcome. `following` is -1 at the end."""
        node = FIRST_STATE + following if following >= 0 else END
        if legal:
            node = FIRST_LIMITED + self.limited.get((following, tuple(sorted(legal))), -1 - node)
        key = (state * self.width + action) << _NODE_BITS | node
        place = int(np.searchsorted(self.keys, key))
        return place < len(self.keys) and bool(self.keys[place] == key)

    def merge(self) -> "Outcomes":
        if not self._unmerged:
            return self
        batch = Batch.join(self._waiting)
        self._waiting, self._unmerged, sums = [], 0, _powers(batch.records["reward"])
        if self.half_life:
            sums *= self._fading(np.arange(batch.size)[::-1])
            self._fade(float(self._fading(batch.size)))
        self._include(self._keys_of(batch), sums)
        return self

    def part(self, batch: Batch, chosen: NDArray[np.bool_]) -> Floats:
        """The sums that some of its transitions account for, if it counted just this batch."""
        own = batch.only(chosen)
        keys, sums = self._keys_of(own), _powers(own.records["reward"])
        if self.half_life:
            sums *= self._fading(batch.size - 1 - np.flatnonzero(chosen))
        places = np.searchsorted(self.keys, keys).clip(max=len(self) - 1)
        sums *= self.keys[places] == keys  # or else it has faded away
        return np.array([np.bincount(places, each, len(self)) for each in sums])

    def renumbered(self, numbers: Integers) -> "Outcomes":
        """With other numbers for the states."""
        made = Outcomes(self.width, self.half_life)
        made.sample = self.sample.renumbered(numbers)
        states, actions = np.divmod(self.cells, self.width)
        nodes = self.nodes
        plain = (nodes >= FIRST_STATE) & (nodes < FIRST_LIMITED)
        nodes[plain] = FIRST_STATE + numbers[nodes[plain] - FIRST_STATE]
        keys = (numbers[states] * self.width + actions) << _NODE_BITS | nodes
        order = keys.argsort(kind="stable")
        made.keys, made.sums = keys[order], self.sums[:, order]
        made.limited = {(int(numbers[s]), legal): n for (s, legal), n in self.limited.items()}
        return made

    def pack(self) -> bytes:
        self.merge()
        sample = self.sample.pack()
        head = json.dumps([self.width, self.half_life, list(self.limited), len(sample)]).encode()
        steps = np.diff(self.keys, prepend=0).astype("<i8")
        sums = self.sums.astype("<f8", "C")
        return zlib.compress(b"%s\n%s%s%s" % (head, sample, steps.data, sums.data), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> "Outcomes":
        """Raises zlib.error if they are damaged."""
        head, _, arrays = zlib.decompress(packed).partition(b"\n")
        width, half_life, limited, *sampled = json.loads(head)  # format 2 kept no sample
        sample, arrays = arrays[: sum(sampled)], arrays[sum(sampled) :]
        made, count = cls(width, half_life), len(arrays) // 32
        made.sample = Sample.unpack(sample, width, half_life)
        made.keys = np.cumsum(np.frombuffer(arrays, "<i8", count))
        made.sums = np.frombuffer(arrays, "<f8", offset=8 * count).reshape(3, count)
        made.limited = {(state, tuple(legal)): n for n, (state, legal) in enumerate(limited)}
        return made

    def _keys_of(self, batch: Batch) -> Integers:
        records = batch.records
        nodes = np.where(
            records["end"] == DONE, END, records["next_state"].astype(np.int64) + FIRST_STATE
        )
        if batch.legal:
            named, legal, used = np.flatnonzero(records["choices"]), batch.choices.tolist(), 0
            numbers = []
            for state, count in records[["next_state", "choices"]][named].tolist():
                key = state, tuple(sorted(legal[used : (used := used + count)]))
                numbers.append(self.limited.setdefault(key, len(self.limited)))
            nodes[named] = FIRST_LIMITED + np.array(numbers, np.int64)
        cells = records["state"].astype(np.int64) * self.width + records["action"]
        keys: Integers = cells << _NODE_BITS | nodes
        return keys

    def _fading(self, ages: Integers | int) -> Floats:
        faded: Floats = np.maximum(0.5 ** (np.asarray(ages) / self.half_life), _FAINTEST)
        return faded

    def _fade(self, factor: float) -> None:
        """An action that is no longer tried keeps its proportions, however faint they get."""
        if len(self.keys):
            firsts = np.flatnonzero(np.diff(self.cells, prepend=-1))
            totals = np.add.reduceat(self.sums[0], firsts).repeat(np.diff(firsts, append=len(self)))
            kept = self.sums[0] >= _FORGOTTEN * totals
            factors = np.maximum(factor, _FAINTEST / totals)
            self.keys, self.sums = self.keys[kept], (self.sums * factors)[:, kept]

    def _include(self, keys: Integers, sums: Floats) -> None:
        keys, which = np.unique(keys, return_inverse=True)
        sums = np.array([np.bincount(which, each, len(keys)) for each in sums])
        places = np.searchsorted(self.keys, keys)
        known = self.keys.take(places, mode="clip") == keys if len(self) else places < 0
        merged = self.sums.copy()
        merged[:, places[known]] += sums[:, known]
        if not known.all():
            self.keys = np.insert(self.keys, places[~known], keys[~known])
            merged = np.insert(merged, places[~known], sums[:, ~known], axis=1)
        self.sums = merged


def _powers(rewards: Floats) -> Floats:
    return np.array([np.ones(len(rewards)), rewards, np.square(np.clip(rewards, -1e140, 1e140))])
