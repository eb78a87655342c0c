"""A table at one moment: its values, and the evidence behind them."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core.bins import Measured, measured, placed, sort_key, spelled
from stream_q.core.discovery import fields_in
from stream_q.core.errors import UsageError
from stream_q.core.events import Moment
from stream_q.core.labels import Label, order, spell
from stream_q.core.policy import best_actions, margins, tried
from stream_q.core.settings import Settings
from stream_q.files.tables import Export
from stream_q.methods.protocol import Evidence, NodeValues, Situation
from stream_q.query.search import bins_of, folded
from stream_q.store import database, journal, labels, moments, pins, planning
from stream_q.store.database import Stored
from stream_q.store.moments import When

SORTS = ("state", "value", "visits", "margin")


def open_table(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None
) -> "TableAt":
    """Read a table as it is now, or at a transition count, time, age or tag."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        return TableAt(stored, moments.resolve(stored, at))


def demand_values(settings: Settings) -> None:
    if settings.plans_ahead:
        raise UsageError(
            "This controller plans ahead, so it has no table of values: its best action depends "
            "on the time and the forecasts. `stream-q status` shows its plan."
        )


def find_state(lines: bytes, state: object, settings: Settings) -> tuple[Label, Situation]:
    """The label that a user means, and what a method needs to know of it."""
    demand_values(settings)
    is_text = isinstance(state, str) and not settings.interpolates
    if is_text and (number := labels.find(lines, str(state))) is not None:
        return str(state), Situation(number)
    if isinstance(state, str) and len(settings.bins) > 1 and not set(state) & set("=[({"):
        state = [each.strip() for each in state.split(",")]
    try:
        bins = fields_in(state) if settings.awaits_fields else settings.bins
        valid = measured(state, bins)
        key = placed(valid, bins)
    except ValueError as error:
        raise UsageError(f"That is not a state of this table: {error}.") from None
    if settings.interpolates and isinstance(valid, tuple):
        return spelled(valid, bins), Situation(None, valid)
    number = labels.find(lines, key)
    return key, Situation(labels.find_respelled(lines, key) if number is None else number)


class TableAt:
    """A copy in memory, which later transitions do not change.

    `q` and `visits` have a row for each of `states` and a column for each of `actions`. States
    are in the order in which they first appeared, or 0..N-1 if the table declares them. A model's
    states are the nodes of its grid, and their visits are the real transitions near them.
    """

    def __init__(self, stored: Stored, moment: Moment) -> None:
        self.name, self.moment, self.applied = stored.name, moment, moment.applied
        self.settings = journal.settings_at(stored, moment)
        self.actions = list(self.settings.actions)
        self._table = planning.table_at(stored, moment)
        self.pin = pins.in_force(stored)
        self.is_pinned = bool(self.pin and self.pin.moment[:2] == moment[:2])
        self._lines, self.nodes = labels.read(stored), self._table.method.grid()

    def is_like(self, other: "TableAt") -> bool:
        """Whether its states mean the same."""
        own, theirs = self.settings, other.settings
        return (own.bins, own.interpolates) == (theirs.bins, theirs.interpolates)

    def at_readings(self, readings: Sequence[Measured]) -> NodeValues | None:
        """If it is a model."""
        return self._table.method.grid(readings)

    def at_state(self, state: object) -> Evidence:
        return self._table.method.evidence(
            find_state(self._lines, state, self.settings)[1], self._table.visits
        )

    @cached_property
    def _seen(self) -> list[Label]:
        known = labels.parse(self._lines)
        return [known[number] for number in np.flatnonzero(self._table.seen).tolist()]

    @cached_property
    def states(self) -> list[Label]:
        if self.nodes:
            return [spelled(each, self.settings.bins) for each in self.nodes.readings]
        return list(range(self.settings.states)) if self.settings.states else self._seen

    @cached_property
    def q(self) -> NDArray[np.float64]:
        return self.nodes.q if self.nodes else self._by_state(self._table.q)

    @cached_property
    def visits(self) -> NDArray[np.int64]:
        return self.nodes.visits if self.nodes else self._by_state(self._table.visits)

    @cached_property
    def policy(self) -> NDArray[np.int64]:
        """Each state's best tried action, as an index into `actions`; -1 where none was tried."""
        return best_actions(self.q, self.visits)

    @cached_property
    def tried(self) -> NDArray[np.bool_]:
        """Which actions have visits, or an imported value."""
        return tried(self.q, self.visits)

    def columns(self) -> dict[str, NDArray[Any]]:
        """A row for each state and action, as in the CSV export. `pandas.DataFrame` takes them."""
        return self.whole().columns()

    def whole(self) -> Export:
        demand_values(self.settings)
        model = self.nodes.model if self.nodes else None
        return Export(self.states, self.q, self.visits, self.applied, self.settings, model)

    def _by_state(self, array: NDArray[Any]) -> NDArray[Any]:
        rows = array[: len(self._table.seen)][self._table.seen]
        if not self.settings.states:
            return rows
        padded = np.zeros((self.settings.states, len(self.actions)), array.dtype)
        padded[np.array(self._seen, np.int64)] = rows
        return padded

    def best(self, state: object) -> dict[str, Any]:
        """The best tried action in a state, and its evidence.

        `known` is false for a new state, and for a reading that is far from a model's data.
        """
        (key, situation), table = find_state(self._lines, state, self.settings), self._table
        known = situation.state is not None and bool(table.seen[situation.state])
        evidence = Evidence.none(table.width)
        if known or situation.reading:
            evidence = table.method.evidence(situation, table.visits)
        q, visits = np.array(evidence.q), np.array(evidence.visits)
        found = self._evidence(key, q, visits) | {"known": known or bool(visits.any())}
        best, name = int(best_actions(q, visits)), partial(labels.at, self._lines)
        return found | dict(table.method.expectation(situation, best, name) or {})

    def _evidence(
        self, state: Label, q: NDArray[np.float64], visits: NDArray[np.int64]
    ) -> dict[str, Any]:
        best, margin = int(best_actions(q, visits)), float(margins(q, visits))
        known = tried(q, visits)
        return {
            "state": state,
            "action": self.actions[best] if best >= 0 else None,
            "value": float(q[best]) if best >= 0 else None,
            "visits": int(visits[best]),
            "margin": None if math.isnan(margin) else margin,
            "untried": [self.actions[index] for index in np.flatnonzero(~known)],
            "imported": [self.actions[index] for index in np.flatnonzero(known & (visits == 0))],
            "q": q.tolist(),
            "action_visits": visits.tolist(),
        }

    def show(
        self,
        *,
        search: str | None = None,
        min_visits: int = 0,
        sort: str = "state",
        reverse: bool = False,
        limit: int = 50,
        page: int = 1,
    ) -> dict[str, Any]:
        """One page of states with their evidence. Figures sort largest first; limit 0 is all."""
        demand_values(self.settings)
        if sort not in SORTS:
            raise UsageError(f"Sort by {', '.join(SORTS)}; not by {sort!r}.")
        if limit < 0 or page < 1:
            raise UsageError("The limit must be at least 0, and the page at least 1.")
        chosen = self._ranked(sort, reverse)
        if min_visits:
            chosen = chosen[self.visits.sum(axis=1)[chosen] >= min_visits]
        ranges = [] if self.nodes else bins_of(search or "", self.settings.bins)
        if search and (nearest := self._nearest_first(search)) is not None:
            chosen = nearest[np.isin(nearest, chosen)]
        elif search:
            chosen = chosen[self._matching(search, ranges)[chosen]]
        shown = chosen[(page - 1) * limit : page * limit] if limit else chosen
        return {
            "table": self.name,
            "applied": self.applied,
            "actions": self.actions,
            "matching": len(chosen),
            "bin": ",".join(ranges) or None,
            "page": page,
            "pages": max(math.ceil(len(chosen) / limit), 1) if limit else 1,
            "rows": [self._evidence(self.states[i], self.q[i], self.visits[i]) for i in shown],
        }

    def _nearest_first(self, search: str) -> NDArray[np.int64] | None:
        """A model's nodes, if that is a reading."""
        if not (self.nodes and self.nodes.readings):
            return None
        try:
            reading = find_state(b"", search, self.settings)[1].reading or ()
        except UsageError:
            return None
        used, every = self.nodes.used, [*self.nodes.readings, reading]
        if any(isinstance(reading[place], str) for place in used):
            return None
        numbers = np.array([[each[place] for place in used] for each in every])
        gaps = (numbers[:-1] - numbers[-1]) / (numbers[:-1].std(axis=0) + 1e-300)
        return np.argsort(np.abs(gaps).sum(axis=1), kind="stable")

    def _matching(self, search: str, ranges: list[str]) -> NDArray[np.bool_]:
        if ranges:
            parts = set(map(folded, ranges))
            return np.array([parts <= set(text.split(",")) for text in self._texts], bool)
        wanted = folded(search)
        return np.array([wanted in text for text in self._texts], bool)

    @cached_property
    def _texts(self) -> list[str]:
        return [folded(spell(state)) for state in self.states]

    @cached_property
    def _alphabetical(self) -> NDArray[np.int64]:
        states: list[Any] = self.states
        if self.settings.bins:
            states = [sort_key(str(state)) for state in states]
        try:
            return np.array(sorted(range(len(states)), key=states.__getitem__), np.int64)
        except TypeError:  # labels of several kinds
            return np.array(sorted(range(len(states)), key=lambda i: order(states[i])), np.int64)

    def _ranked(self, sort: str, reverse: bool) -> NDArray[np.int64]:
        if sort == "state":
            return self._alphabetical[::-1] if reverse else self._alphabetical
        figures: NDArray[Any]
        if sort == "value":
            figures = self.values
        else:
            figures = self.visits.sum(axis=1) if sort == "visits" else margins(self.q, self.visits)
        return np.argsort(figures if reverse else -figures, kind="stable")

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The value of each state's best tried action; NaN where none was tried."""
        return np.where(self.policy >= 0, self.q[np.arange(len(self.q)), self.policy], np.nan)
