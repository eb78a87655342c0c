"""Q-learning: each transition moves one value, by the rule."""

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Floats
from stream_q.core.bins import Measured
from stream_q.core.labels import Label
from stream_q.core.settings import Settings
from stream_q.core.transitions import DONE, FEW, Batch
from stream_q.methods import rule
from stream_q.methods.protocol import Evidence, Situation
from stream_q.methods.rule import Compiler
from stream_q.methods.trail import LENGTH, Trail, earlier_equals

RESULT = np.dtype("<f8")  # a cell's value just after a transition
_INTERPRETED = 2048  # as many transitions as stay in the processor's cache as Python objects
_CELLS_PER_TRANSITION = 8  # a table with no more is copied whole
_NARROW = 8  # copying single rows into lists beats viewing them, unless they are wide

Numbers = NDArray[np.integer]
Counts = NDArray[np.int64]


class QLearning:
    """It learns through `learn`, whatever a table's method, so that a table can switch back."""

    outcomes = check = None
    is_solved, accuracy = True, ()

    def __init__(self, q: NDArray[np.float64], rehearsed: Counts | None = None) -> None:
        self.q, self.width = q, q.shape[1]
        self.rehearsed = rehearsed  # updates by further passes, which lower the rate as visits do
        self.trail = Trail()

    def reserve(self, rows: int) -> None:
        self.q = grown(self.q, rows)
        self.rehearsed = None if self.rehearsed is None else grown(self.rehearsed, rows)

    def evidence(self, situation: Situation, visits: Counts) -> Evidence:
        if (state := situation.state) is None:
            return Evidence.none(self.width)
        return Evidence(self.q[state].tolist(), visits[state].tolist())

    def grid(self, readings: Sequence[Measured] | None = None) -> None:
        """Its values are by state."""

    def assess(self) -> None:
        """It predicts nothing."""

    def add(self, batch: Batch, visits: Counts) -> None:
        """`learn` has done it."""

    def think(self, visits: Counts, work: float = 0) -> int:
        return 0

    def think_before_step(self, visits: Counts, time: float = 0.0) -> None:
        """Its values are never behind."""

    think_at_start = think_before_answer = think_before_step

    def exploring_scores(self, situation: Situation, visits: Sequence[int]) -> None:
        """It leaves that to the settings."""

    def errors(self, situation: Situation) -> None:
        """It keeps no spreads."""

    def reward_spread(self) -> None:
        """It keeps no rewards."""

    def expectation(self, situation: Situation, best: int, name: Callable[[int], Label]) -> None:
        """It keeps no outcomes."""

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"q": self.q} | ({} if self.rehearsed is None else {"rehearsed": self.rehearsed})

    def learn(self, batch: Batch, visits: Counts, settings: Settings, compiler: Compiler) -> bytes:
        """Apply the rule, and return its results. `visits` does not count the batch yet."""
        if 0 < batch.size <= FEW and not settings.alpha_decay:
            return self._learn_few(batch, settings)
        cells = self.cells(batch)
        alphas, values = self._alphas(cells, visits, settings), np.empty(batch.size, RESULT)
        # The trail needs the table as it is just before the updates that it keeps.
        early = max(batch.size - LENGTH, 0)
        if early:
            self._update(batch.cut(0, early), cells, settings, alphas, values, compiler)
            batch, cells = batch.cut(early, batch.size), cells[early:]
        initial, rest = self.q.take(cells), None if alphas is None else alphas[early:]
        self._update(batch, cells, settings, rest, values[early:], compiler)
        self.trail.extend(cells, values[early:], initial)
        return values.tobytes()

    def restore(self, batch: Batch, results: bytes) -> None:
        """Repeat what `learn` did, from its results."""
        cells, values = self.cells(batch), np.frombuffer(results, RESULT)
        self.q.put(cells[:-LENGTH], values[:-LENGTH])  # in order, so a cell keeps its last value
        cells, values = cells[-LENGTH:], values[-LENGTH:]
        self.trail.extend(cells, values, self.q.take(cells))
        self.q.put(cells, values)

    def repeat_pass(
        self, batch: Batch, visits: Counts, settings: Settings, compiler: Compiler
    ) -> None:
        """Apply the rule to transitions that were learned before."""
        cells = self.cells(batch)
        alphas = self._alphas(cells, visits, settings)
        self._update(batch, cells, settings, alphas, np.empty(batch.size), compiler)
        if self.rehearsed is None:
            self.rehearsed = np.zeros(self.q.shape, "<i8")
        np.add.at(self.rehearsed.reshape(-1), cells, 1)

    def cells(self, batch: Batch) -> Counts:
        """Where in the flat table each transition's update goes."""
        records = batch.records
        cells: Counts = records["state"].astype(np.int64) * self.width
        cells += records["action"]
        return cells

    def updates(self, cells: Counts, visits: Counts) -> Counts:
        """How often the rule has moved each of these cells."""
        return visits.take(cells) + (0 if self.rehearsed is None else self.rehearsed.take(cells))

    def _learn_few(self, batch: Batch, settings: Settings) -> bytes:
        states, following, actions, counts, ends, rewards = zip(*batch.one_by_one(), strict=True)
        if DONE in ends:
            following = tuple(-1 if e == DONE else n for n, e in zip(following, ends, strict=True))
        q, values = self.q, [0.0] * len(states)
        rows = {state: q[state].data for state in states + following}
        latest = {(s, a): rows[s][a] for s, a in zip(states, actions, strict=True)}
        legal, alphas = batch.choices.tolist() if batch.legal else (), repeat(settings.alpha)
        columns = states, actions, rewards, following, counts
        rule.update(rows, settings.gamma, legal, values, alphas, *columns)
        for state, action, value in zip(states, actions, values, strict=True):
            self.trail.add(state * self.width + action, latest[state, action])
            latest[state, action] = value
        return struct.pack(f"<{len(values)}d", *values)

    def _alphas(self, cells: Counts, visits: Counts, settings: Settings) -> Floats | None:
        """The rate of each update, unless it is the same for all."""
        if not settings.alpha_decay:
            return None
        return rates(self.updates(cells, visits) + earlier_equals(cells), settings)

    def _update(
        self,
        batch: Batch,
        cells: Counts,
        settings: Settings,
        alphas: Floats | None,
        values: Floats,
        compiler: Compiler,
    ) -> None:
        """Fills in the start of `values`."""
        if compiler.update:
            alphas = np.full(batch.size, settings.alpha) if alphas is None else alphas
            # Copies, as numba compiles again for each layout that an array comes in.
            columns = (column.copy() for column in _columns(batch))
            compiler.update(self.q, settings.gamma, batch.choices.copy(), values, alphas, *columns)
            return
        done = 0
        for part in batch.parts(_INTERPRETED):
            span = slice(done, done := done + part.size)
            some = repeat(settings.alpha) if alphas is None else alphas[span].tolist()
            values[span] = self._interpret(part, settings.gamma, some)
            self.q.put(cells[span], values[span])  # as the rule may have worked on copies

    def _interpret(
        self, batch: Batch, gamma: float, alphas: Iterable[float]
    ) -> NDArray[np.float64]:
        states, actions, rewards, next_states, choices = _columns(batch)
        q, states, next_states = self._python_rows(states, next_states)
        values = [0.0] * batch.size
        columns = [column.tolist() for column in (states, actions, rewards, next_states, choices)]
        rule.update(q, gamma, batch.choices.tolist(), values, alphas, *columns)
        return np.frombuffer(struct.pack(f"{batch.size}d", *values))

    def _python_rows(self, states: Numbers, next_states: Numbers) -> tuple[Any, Numbers, Numbers]:
        """Rows in the form that Python is fastest on, and where among them these states are."""
        count = len(states)
        if self.q.size <= _CELLS_PER_TRANSITION * count:
            return self.q.tolist(), states, next_states
        both = np.concatenate((states, next_states))
        if self.width > _NARROW or count <= FEW:
            return {state: self.q[state].data for state in both.tolist()}, states, next_states
        wanted, places = np.unique(both, return_inverse=True)
        places[both < 0] = -1
        return self.q.take(wanted, axis=0).tolist(), places[:count], places[count:]


def rates(updates: Counts, settings: Settings) -> NDArray[np.float64]:
    """The learning rate of cells that were moved so often before."""
    floor = min(settings.alpha_min, settings.alpha)
    return np.maximum(settings.alpha / (1.0 + settings.alpha_decay * updates), floor)


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _columns(batch: Batch) -> tuple[NDArray[Any], ...]:
    """The arguments of `rule.update` from `states` on."""
    records = batch.records
    next_states = records["next_state"].copy()
    next_states[records["end"] == DONE] = -1
    return records["state"], records["action"], records["reward"], next_states, records["choices"]
