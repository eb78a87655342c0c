"""Transitions to score a policy on, each with a table that has not learned from it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_q.core import traits
from stream_q.core.arrays import Floats, Integers
from stream_q.core.events import Moment, Passes, SettingsChanged
from stream_q.core.settings import Settings
from stream_q.core.transitions import Batch
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.returns import Episodes
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Table
from stream_q.store import journal, labels, lineage, planning, replay
from stream_q.store.database import Stored
from stream_q.store.entries import Landmark
from stream_q.store.segments import RUN, Segment

_FOLDS = 10
_BLOCK = 50  # where episodes are few, they go to the folds so many steps at a time
_CHUNK = 200_000
MOST_SCORED, _SCORED_PER_CELL = 1_000_000, 20
_MODELS_SHARE = 0.25  # of that, as each of its fits takes only a sample


class Part(NamedTuple):
    table: Table
    sums: Floats  # of the outcomes that it has not seen
    rows: NDArray[np.bool_] | None = None  # which those are, if it has seen the others


class SentTransitions(NamedTuple):
    batch: Batch
    senders: Integers  # of each transition, as a place in `names`
    names: list[str]

    def only(self, chosen: NDArray[np.bool_]) -> "SentTransitions":
        return SentTransitions(self.batch.only(chosen), self.senders[chosen], self.names)


class Evidence:
    def __init__(
        self, history: SentTransitions, outcomes: Outcomes, parts: Callable[[], Iterable[Part]]
    ) -> None:
        self.records, self.outcomes, self.parts = history.batch.records, outcomes, parts
        self.senders, self.names, self._readings = (
            history.senders,
            history.names,
            history.batch.numbers,
        )
        self.batch = history.batch
        self.size, self.ends = len(self.records), bool(self.records["end"].any())

    def tell_readings_apart(self) -> None:
        """Give `records` a state for each distinct reading, by which steps are seen to follow."""
        self.records = by_reading(self.batch).records

    @cached_property
    def episodes(self) -> Episodes:
        """A file's rows may follow each other, or only those of one device among them."""
        sources = [traits.detached(name)[0] for name in self.names]
        whole_files = np.unique(sources, return_inverse=True)[1][self.senders]
        ways = [whole_files] if sources == self.names else [whole_files, self.senders]
        return max((Episodes.of(self.records, each) for each in ways), key=attrgetter("links"))

    @property
    def bin_halves(self) -> list[Integers]:
        """For each field of the readings, whether it was above the mean of its state."""
        readings, states = self._readings[:, 0], self.records["state"]
        counts = np.maximum(np.bincount(states), 1)
        return [
            (column > (np.bincount(states, column) / counts)[states]).astype(np.int64)
            for column in readings.T
            if not np.isnan(column).any()
        ]

    def surplus(self, rows: int) -> Floats:
        """For each state, the steps that left it less those that arrived and went on."""
        records = self.records
        arrived = np.bincount(records["next_state"][records["end"] == 0], minlength=rows)
        return (np.bincount(records["state"], minlength=rows) - arrived).astype(float)


class _Lesson(NamedTuple):
    """The rule went over these transitions, under these settings."""

    start: int
    stop: int
    settings: Settings
    again: bool = False
    earlier: range = range(0)  # of the journal: what a further pass goes over before `start`


def from_journal(stored: Stored, moment: Moment) -> Evidence:
    """Each tenth of the journal, with a table that has learned all the rest in the same way."""
    settings, spans = journal.settings_at(stored, moment), lineage.spans(stored, moment)
    rows = labels.count(stored)
    spans = _latest(stored, spans, most_scored(stored, settings))
    history, lessons = _history(stored, spans)
    batch, origin = history.batch, spans[0].origin.moment
    start = replay.table_at(stored, origin).arrays()
    counted = planning.outcomes_at(stored, origin, settings.half_life).pack()
    ends = batch.records["end"] != 0
    blocks = np.arange(batch.size) // _BLOCK if ends.sum() < 2 * _FOLDS else 0
    folds = (np.cumsum(ends) - ends + blocks) % _FOLDS
    outcomes = counted_into(Outcomes(len(settings.actions), settings.half_life), batch)

    def parts() -> Iterator[Part]:
        for fold in range(_FOLDS):
            table = Table.of({name: array.copy() for name, array in start.items()})
            table.reserve(rows)
            if settings.plans:
                _plan(table, batch, folds != fold, Outcomes.unpack(counted), settings)
            else:
                _learn(stored, table, batch, folds != fold, lessons)
            yield Part(table, outcomes.part(batch, folds == fold), folds == fold)

    return Evidence(history, outcomes, parts)


def most_scored(stored: Stored, settings: Settings) -> int:
    """This bounds the memory."""
    if settings.interpolates:
        return int(_MODELS_SHARE * MOST_SCORED)
    return max(MOST_SCORED, _SCORED_PER_CELL * labels.count(stored) * len(settings.actions))


def _latest(stored: Stored, spans: list[lineage.Span], most: int) -> list[lineage.Span]:
    """Those with the last so many transitions, further passes not counted."""
    for index, (origin, upto) in reversed(list(enumerate(spans))):
        cut = upto.applied - most
        for at, event in journal.landmarks(stored, upto):
            if isinstance(event, Passes) and at.applied > max(cut, origin.moment.applied):
                cut -= at.applied - event.origin
        if cut > origin.moment.applied:
            start = journal.at_count(stored, cut)
            first = Landmark(start, SettingsChanged(journal.settings_at(stored, start)))
            return [lineage.Span(first, upto), *spans[index + 1 :]]
        most = origin.moment.applied - cut
    return spans


def _history(stored: Stored, spans: list[lineage.Span]) -> tuple[SentTransitions, list[_Lesson]]:
    segments: list[Segment] = []
    lessons: list[_Lesson] = []
    size, oldest = 0, journal.first(stored).applied
    for origin, upto in spans:
        settings = origin.event.settings
        for item in journal.read(stored, origin.moment, upto):
            if isinstance(item, journal.Stretch):
                segments.append(item.segment._replace(results=b""))
                lessons.append(_Lesson(size, size := size + item.segment.size, settings))
                continue
            settings = item.event.settings
            if isinstance(item.event, Passes):
                times = round((item.moment.applied - item.event.origin) / item.event.span)
                start, end = max(size - item.event.span, 0), item.event.origin
                earlier = range(max(end - item.event.span, oldest), end - (size - start))
                lessons += [_Lesson(start, size, settings, True, earlier)] * times
    whole = Segment.join(segments) if segments else Segment()
    names: dict[str, int] = {}
    by_run = [
        names.setdefault(name, len(names)) for name in whole.senders.decode().split("\0")[:-1]
    ]
    senders = np.array(by_run, np.int64).repeat(np.frombuffer(whole.runs, RUN)["count"])
    return SentTransitions(whole.batch, senders, list(names)), lessons


def _learn(
    stored: Stored, table: Table, batch: Batch, kept: NDArray[np.bool_], lessons: list[_Lesson]
) -> None:
    compiler, own, before = Compiler(), batch.only(kept), np.append(0, np.cumsum(kept))
    compiler.expect(_FOLDS * sum(lesson.stop - lesson.start for lesson in lessons))
    for start, stop, settings, again, earlier in lessons:
        for part in lineage.batches(stored, earlier.start, earlier.stop) if earlier else ():
            table.repeat_pass(part, settings, compiler)
        if (part := own.cut(int(before[start]), int(before[stop]))).size:
            (table.repeat_pass if again else table.learn)(part, settings, compiler)


def _plan(
    table: Table, batch: Batch, kept: NDArray[np.bool_], outcomes: Outcomes, settings: Settings
) -> None:
    outcomes.half_life = settings.half_life * (1 - 1 / _FOLDS)
    own = batch.only(kept)
    table.count(own)
    table.follow(settings, lambda: counted_into(outcomes, own))
    table.method.think(table.visits)


def by_reading(batch: Batch) -> Batch:
    records = batch.records.copy()
    for side, field in enumerate(("state", "next_state")):
        hashes = records[field].astype(np.uint64)
        for column in batch.numbers[:, side].view(np.uint64).T:
            hashes = (hashes ^ column ^ column >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        records[field] = hashes >> np.uint64(33)
    return batch._replace(facts=records.tobytes())


def counted_into(outcomes: Outcomes, batch: Batch) -> Outcomes:
    for part in batch.parts(_CHUNK):
        outcomes.add(part)
    return outcomes.merge()
