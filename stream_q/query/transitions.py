"""The transitions that a table rests on, by column, with all that the journal knows of them."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from operator import itemgetter, methodcaller

import numpy as np

from stream_q.core import traits
from stream_q.core.arrays import Flags, Integers
from stream_q.core.bins import places_in
from stream_q.core.column import Column
from stream_q.core.events import Moment
from stream_q.core.labels import Label, label
from stream_q.core.transitions import DONE, TRUNCATED
from stream_q.files.logs_out import Layout, Part
from stream_q.store import journal, labels, lineage
from stream_q.store.database import Stored
from stream_q.store.segments import RUN, Segment

_NONE_OPEN = -1


class Transitions:
    def __init__(self, stored: Stored, moment: Moment) -> None:
        self._stored, self.spans = stored, lineage.spans(stored, moment)
        self.settings = journal.settings_at(stored, moment)
        self._states: list[Label | None] = [*labels.parse(labels.read(stored)), None]
        self._open_episodes: dict[str, int] = {}  # by source
        self._episodes = 0

    @cached_property
    def layout(self) -> Layout:
        """It takes a pass over the journal, as a file's columns come before its rows."""
        senders, has_ranges, bins = dict[str, None](), False, self.settings.bins
        for segment in self._segments():
            senders |= dict.fromkeys(segment.senders.decode().split("\0"))
            batch = segment.batch
            is_given = np.column_stack(
                (np.ones(batch.size, bool), batch.records["next_state"] >= 0)
            )
            has_ranges |= bool(np.isnan(batch.numbers[is_given]).any()) or not batch.readings
        others = {name: None for each in senders for name in traits.detached(each)[1]}
        known = self._states[:-1]
        fields = {
            each.field: []
            if each.count and not has_ranges
            else [_part(state, place) for state in known]
            for place, each in enumerate(bins)
        }
        return Layout(
            known,
            fields,
            self.settings.actions,
            [name for name in others if name not in traits.ORIGIN],
        )

    def parts(self) -> Iterator[Part]:
        return (self._part(segment) for segment in self._segments() if segment.size)

    def _segments(self) -> Iterator[Segment]:
        for origin, upto in self.spans:
            yield from lineage.segments(self._stored, origin.moment.applied, upto.applied)

    def _part(self, segment: Segment) -> Part:
        batch, runs = segment.batch, np.frombuffer(segment.runs, RUN)
        records, of_run = batch.records, np.arange(len(runs)).repeat(runs["count"])
        senders = Column.coding(segment.senders.decode().split("\0")[:-1])[of_run].mapped(
            traits.detached
        )
        sources = senders.mapped(lambda each: each[1].get("source") or each[0] or None)
        is_fresh = runs["fresh"][of_run] & (np.diff(of_run, prepend=-1) > 0)
        legal = iter([self.settings.actions[each] for each in batch.choices.tolist()])
        named = (
            [tuple(next(legal) for _ in range(n)) or None for n in records["choices"].tolist()]
            if batch.legal
            else [None] * batch.size
        )
        return Part(
            state=self._readings(segment, 0),
            action=Column(records["action"].astype(np.int64), self.settings.actions),
            reward=Column(records["reward"]),
            next_state=self._readings(segment, 1),
            done=Column(records["end"] == DONE),
            truncated=Column(records["end"] == TRUNCATED),
            next_actions=Column.coding(named),
            milliseconds=Column(runs["milliseconds"][of_run]),
            source=sources,
            episode=Column(self._number_episodes(sources, is_fresh, records["end"] != 0)),
            others=[
                senders.mapped(itemgetter(1)).mapped(methodcaller("get", name))
                for name in self.layout.others
            ],
        )

    def _readings(self, segment: Segment, side: int) -> list[Column]:
        """The labels, or a column for each field. Where no reading was kept, it has its range."""
        batch = segment.batch
        states = Column(batch.records[("state", "next_state")[side]].astype(np.int64), self._states)
        found, kept = [], iter(batch.numbers[:, side].T)
        for place, each in enumerate(self.settings.bins):
            numbers = next(kept, np.full(batch.size, np.nan)) if each.count else None
            if numbers is not None and not np.isnan(numbers[states.numbers >= 0]).any():
                found.append(Column(numbers))
                continue
            texts = states.mapped(partial(_part, place=place))
            if numbers is not None:
                pairs = zip(numbers.tolist(), texts.tolist(), strict=True)
                texts = Column.coding(
                    [text if math.isnan(number) else number for number, text in pairs]
                )
            found.append(texts)
        return found or [states]

    def _number_episodes(self, sources: Column, is_fresh: Flags, ends: Flags) -> Integers:
        """From 0, in the order in which they begin. Each source has its own."""
        names = Column.coding(sources.distinct)
        codes = names.numbers[sources.numbers]
        order = np.argsort(codes, kind="stable")
        is_first = np.diff(codes[order], prepend=-1) != 0
        carried = np.array([self._open_episodes.get(name, _NONE_OPEN) for name in names.distinct])[
            codes
        ]
        begins = is_fresh.copy()
        begins[order] |= np.where(is_first, carried[order] == _NONE_OPEN, np.roll(ends[order], 1))
        own = np.where(begins, self._episodes + np.cumsum(begins) - 1, carried)[order]
        latest = np.maximum.accumulate(np.arange(len(order)) * (is_first | begins[order]))
        numbers = np.empty(len(order), np.int64)
        numbers[order] = own[latest]
        for row in order[np.roll(is_first, -1)].tolist():
            self._open_episodes[names.distinct[codes[row]]] = (
                _NONE_OPEN if ends[row] else int(numbers[row])
            )
        self._episodes += int(begins.sum())
        return numbers


def _part(state: Label | None, place: int) -> Label | None:
    return state and label(places_in(str(state))[place])
