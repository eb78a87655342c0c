"""One table's part of a draft: transitions that wait to be learned, and the changes so far."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from stream_q.control.devices import Device
from stream_q.control.orders import Standing
from stream_q.core import limits, policy
from stream_q.core.batching import to_batch
from stream_q.core.bins import Bin
from stream_q.core.columns import Columns
from stream_q.core.episodes import Run
from stream_q.core.errors import UsageError
from stream_q.core.events import ClockSetBack, Event, SettingsChanged
from stream_q.core.labels import Label
from stream_q.core.numbering import NO_ROOM
from stream_q.core.policy import Choice, RandomDraws
from stream_q.core.settings import Options
from stream_q.core.sources import Source
from stream_q.core.transitions import Transition
from stream_q.engine.live import LiveTable
from stream_q.engine.outputs import Notice, Reply
from stream_q.methods.health import may_lack_bins
from stream_q.methods.protocol import Situation
from stream_q.methods.rule import Compiler
from stream_q.store import ignored, log, senders
from stream_q.store.commit import Change, Commit, Reject, Signals
from stream_q.store.senders import Sender
from stream_q.wire import models
from stream_q.wire.schema import Bad, RowSchema, excerpt

_RECEIPT_CELLS = 4096


@dataclass
class FeedContext:
    """What all feeds of a draft have in common."""

    compiler: Compiler
    notices: list[Notice]
    free_cells: int
    cells_advice: str
    find_stray: Callable[[str, str], Sender | None]  # a source from before its table existed


@dataclass
class DueReceipt:
    source: Source
    gap: bool = False
    id: str | None = None
    states: dict[Label, None] = field(default_factory=dict)  # whose rows it is to carry


class RawMessage(NamedTuple):
    """A message, as a reject shows it."""

    time: float
    origin: str
    payload: bytes


class RawMessages(NamedTuple):
    """Messages whose rows follow each other."""

    time: float
    origin: str
    payloads: Sequence[bytes]
    starts: Sequence[int] = (0,)  # of each one's rows, counted from anywhere

    def holding(self, row: int) -> RawMessage:
        index = bisect_right(self.starts, self.starts[0] + row) - 1
        return RawMessage(self.time, self.origin, self.payloads[index])


class Feed:
    def __init__(self, live: LiveTable, shared: FeedContext) -> None:
        self.live, self._shared = live, shared
        self.waiting: list[Transition] = []
        self.received = 0
        self._raw_messages: list[tuple[int, RawMessages]] = []  # with where in `waiting` they begin
        self._runs: list[Run] = []
        self._changes: list[Change] = []
        self.touched: dict[str, Sender] = {}
        self.rejects: list[Reject] = []
        self.owed: dict[str, DueReceipt] = {}
        self._counted = self._has_thought = self.is_reconfigured = False
        self.signals: list[Signals] = []
        self.standing: Standing | None = None  # of its controller, if that has changed
        self._ignored_before = live.ignored

    @property
    def changed(self) -> bool:
        return bool(self._changes or self.standing) or self._counted

    @property
    def schema(self) -> RowSchema:
        return RowSchema.of(self.live.settings)

    def row(self, state: Label, time: float | None = None) -> models.StateRow:
        """With all that has arrived. `state` may be a reading, and an unknown one has zeros.

        Its method first thinks for a moment; or for a step at a `time`, as long as its pace allows.
        """
        self.learn()
        table = self.live.answering
        if time is not None:
            table.method.think_before_step(table.visits, time)
        elif not self._has_thought:
            self._has_thought = not table.method.is_solved
            table.method.think_before_answer(table.visits)
        q, visits = table.method.evidence(self._situation(state), table.visits)
        return models.StateRow(state=state, q=q, visits=visits)

    def choose(self, state: Label, legal: Sequence[int], time: float, draws: RandomDraws) -> Choice:
        """The next action for someone who is learning."""
        self.learn()
        live, table, situation = self.live, self.live.answering, self._situation(state)
        table.method.think_before_step(table.visits, time)
        q, visits = table.method.evidence(situation, table.visits)
        scores = table.method.exploring_scores(situation, visits)
        settings = live.settings
        if live.pinned and settings.explore == "ucb":  # whose counts would stand still
            settings = replace(settings, explore="epsilon")
        return policy.choose(q, visits, legal, settings, live.table.evidence, draws, scores)

    def exploring_scores(self, state: Label, visits: Sequence[int]) -> list[float] | None:
        return self.live.answering.method.exploring_scores(self._situation(state), visits)

    def errors(self, state: Label) -> list[float] | None:
        return self.live.answering.method.errors(self._situation(state))

    def _situation(self, state: Label) -> Situation:
        if self.live.settings.interpolates and isinstance(state, tuple):
            return Situation(None, state)
        number, pinned = self.live.states.get(state), self.live.pinned
        is_newer = pinned and number is not None and number >= len(pinned.table.seen)
        return Situation(None if is_newer else number)

    def adopt_fields(self, found: tuple[Bin, ...], time: float) -> None:
        self.note(SettingsChanged(self.live.settings.with_fields(found)), time)
        self.live.follow_method()

    def source(self, name: str) -> Source:
        """A source that this commit will change."""
        found = self.live.sender(name)
        if found is None and name.startswith(senders.SOURCE):
            found = self._shared.find_stray(self.live.name, name)
        source = found if isinstance(found, Source) else Source()
        self.touched[name] = self.live.senders[name] = source
        return source

    def device(self, name: str) -> Device:
        name = senders.DEVICE + name
        found = self.live.sender(name)
        device = found if isinstance(found, Device) else Device()
        self.touched[name] = self.live.senders[name] = device
        return device

    def _begin_run(self, name: str, time: float) -> None:
        live, runs, episode = self.live, self._runs, self.touched[name].episode
        if live.was_set_back(time):
            self.note(ClockSetBack(live.settings), time)
            runs = self._runs
        time = live.stamp(time)
        if episode.broken or not runs or runs[-1].episode is not episode or runs[-1].time != time:
            runs.append(Run(len(self.waiting), name, episode, time, episode.broken))
            episode.broken = False

    def add(self, name: str, items: Sequence[Transition | Bad], raw: RawMessage) -> None:
        """The rows of one message, from a sender that was touched."""
        rows = items if isinstance(items, Columns) else [r for r in items if not isinstance(r, Bad)]
        self.extend(name, rows, RawMessages(raw.time, raw.origin, [raw.payload]))
        for item in items if len(rows) < len(items) else ():
            if isinstance(item, Bad):
                self._reject_row(name, raw, item.reason, item.text)

    def extend(self, name: str, rows: Sequence[Transition], raws: RawMessages) -> None:
        """Rows wait to be learned together. Columns are enough work to be learned by themselves."""
        if is_bulk := isinstance(rows, Columns):
            self.learn()
        self._begin_run(name, raws.time)
        self._raw_messages.append((len(self.waiting), raws))
        self.received += len(rows)
        if is_bulk:
            self._learn(rows)
        else:
            self.waiting += rows

    def reject(self, raw: RawMessage, reason: str, row: str = "") -> None:
        """Keep the start of the message; or if that is too long to show the bad row, the row."""
        self.count("rejected", 1)
        if not self.rejects:
            text = f"Rejected on {raw.origin[:200]}: {reason}."
            self._shared.notices.append(Notice("rejected", text, self.live.name))
        if len(self.rejects) < limits.REJECTS_PER_TABLE:
            cut = row and len(raw.payload) > limits.REJECT_BYTES
            shown = row.encode() if cut else raw.payload[: limits.REJECT_BYTES]
            self.rejects.append(Reject(raw.time, raw.origin, reason, shown))

    def _reject_row(self, name: str, raw: RawMessage, reason: str, row: str) -> None:
        if isinstance(sender := self.touched[name], Source):
            sender.rejected += 1
        self.reject(raw, reason, row)

    def count(self, counter: str, amount: int, warning: str = "") -> None:
        if amount:
            self.live.counters[counter] += amount
            self._counted = True
            if warning:
                self._warn(counter, warning)

    def ignore(self, keys: Sequence[str]) -> None:
        """Remember keys that nothing was read from, as one of them may be misspelled."""
        self.live.ignored = ignored.merged(self.live.ignored, keys)

    def _warn(self, kind: str, text: str) -> None:
        self._shared.notices.append(Notice(kind, f"Table {self.live.name!r}: {text}"))

    def note(self, event: Event, time: float) -> None:
        self.learn()
        self._changes += self.live.note(event, time)

    def configure(self, options: Options, time: float) -> None:
        try:
            settings = self.live.settings.continued(options, self.live.name)
        except UsageError as error:
            return self.reject(RawMessage(time, "settings", b""), str(error))
        if settings != self.live.settings:
            self.note(SettingsChanged(settings), time)
            self.is_reconfigured = True
        return None

    def learn(self) -> None:
        """Number the transitions that wait, and update the table."""
        if self._runs:
            self._learn(self.waiting)

    def _learn(self, rows: Sequence[Transition]) -> None:
        live, shared, runs, before = self.live, self._shared, self._runs, self.live.cells
        live.states.room = (before + shared.free_cells) // live.table.width
        check = live.table.method.check
        batch, refused = to_batch(rows, live.states, live.actions, live.settings.bins, check)
        if refused:
            runs = self._refuse(list(rows), refused)
        if batch.facts:
            self._has_thought = False
            self._changes.append(live.learn(batch, runs, shared.compiler))
        else:
            for run in runs:
                run.episode.broken |= run.fresh
        self.waiting, self._raw_messages, self._runs = [], [], []
        if grown := live.cells - before:
            shared.free_cells -= grown
            self._hint()

    def _refuse(self, rows: list[Transition], refused: dict[int, str]) -> list[Run]:
        """Reject those that do not fit the table. Returns the runs without them."""
        for index, reason in refused.items():
            run = self._runs[bisect_right(self._runs, index, key=itemgetter(0)) - 1]
            start, raws = self._raw_messages[
                bisect_right(self._raw_messages, index, key=itemgetter(0)) - 1
            ]
            kept = len(self.rejects) < limits.REJECTS_PER_TABLE
            advice = f": {self._shared.cells_advice}" if reason.startswith(NO_ROOM) else ""
            shown = excerpt(rows[index]) if kept else ""
            self._reject_row(run.sender, raws.holding(index - start), reason + advice, shown)
        gone = list(refused)
        return [run._replace(start=run.start - bisect_left(gone, run.start)) for run in self._runs]

    def _hint(self) -> None:
        live = self.live
        is_suspect = not live.hinted and may_lack_bins(
            live.table.states, live.table.evidence, live.settings
        )
        if is_suspect and (hint := live.growth_hint):
            live.hinted = True
            self._warn("growth", hint)

    def finish(self, commit: Commit) -> None:
        self.learn()
        changes, table = self._changes, self.live.stored.id
        if self.touched:
            last = changes.pop() if changes else Change(table, self.live.tally)
            changes.append(
                last._replace(senders=last.senders + senders.lines(self.touched, commit.time))
            )
        commit.changes += changes if len(changes) < 2 else log.condensed(changes)
        commit.signals += self.signals
        if self.standing:
            commit.standings[table] = self.standing
        if self.rejects:
            commit.rejects[table] = self.rejects
        if self._counted:
            commit.counters[table] = self.live.counters
        if self.live.ignored != self._ignored_before:
            commit.ignored[table] = self.live.ignored
            if keys := ignored.worrying(self.live.ignored, self.live.tally.episodes):
                self._warn("ignored", ignored.warning(keys, self.live.tally.episodes))

    def receipts(self) -> Iterator[Reply]:
        """One for each numbered source in this commit."""
        live = self.live
        for name, due in self.owed.items():
            source = due.source
            receipt = models.Receipt(next=source.next, rejected=source.rejected)
            if due.id:
                receipt.id = due.id
            if source.run:
                receipt.run = source.run
            if due.gap:
                receipt.gap = True
            if due.states:
                most = max(_RECEIPT_CELLS // live.table.width, 1)
                receipt.rows = [self.row(state) for state in list(due.states)[-most:]]
            yield Reply(live.name, name, receipt)
