"""The advisors of an engine's controllers: records in, and their part of the commit and outputs."""

from stream_q.ahead import past
from stream_q.ahead.past import Past
from stream_q.ahead.planner import Planner
from stream_q.control.advisor import Advisor
from stream_q.control.choice import StateValues
from stream_q.control.orders import BY_POLICY, Advice, Standing, StepEnd
from stream_q.control.program import Program
from stream_q.control.turns import BLOCKS_KEPT
from stream_q.core.events import Moment
from stream_q.core.labels import Label
from stream_q.core.signals import Signal
from stream_q.core.transitions import Transition
from stream_q.engine.draft import Draft
from stream_q.engine.envelopes import Controlled
from stream_q.engine.feed import Feed, RawMessage
from stream_q.engine.live import LiveTable
from stream_q.engine.outputs import Advised, Notice
from stream_q.store import journal, lineage, signals
from stream_q.store.commit import Signals

SENDER = "control"
_MOST_STEPS = 100_000


class _Table:
    """A feed, as an advisor sees it."""

    def __init__(self, feed: Feed, time: float) -> None:
        self._feed, self._time = feed, time

    def learn(self, transition: Transition, *, follows: bool) -> None:
        self._feed.source(SENDER).episode.broken |= not follows
        self._feed.add(SENDER, [transition], RawMessage(self._time, SENDER, b""))

    def evidence(self, state: Label, now: float) -> StateValues:
        row, spread = self._feed.row(state, now), self._feed.live.answering.method.reward_spread()
        spread = max(row.q) - min(row.q) if spread is None else spread
        scores = self._feed.exploring_scores(state, row.visits)
        return StateValues(row.q, row.visits, spread, scores, self._feed.errors(state))


class Running:
    """An advisor, for as long as its table is open."""

    def __init__(self, live: LiveTable) -> None:
        program, stored = Program(live.name, live.settings), live.stored
        most = min(BLOCKS_KEPT * program.control.block_steps, _MOST_STEPS)
        steps = signals.steps(stored, most=most)
        self.planner = None
        self._program, self.live = program, live
        if program.affects:
            self.planner = Planner(program, self._past_at(journal.head(stored)), steps)
            self.follow_pin()
        self.advisor = Advisor(
            program, signals.latest(stored), steps, live.states.labels, self.planner
        )
        self.standing: Standing | None = None  # as last stored

    def follow_pin(self) -> None:
        if self.planner:
            self.planner.pin(self.live.pinned and self._past_at(self.live.pinned.pin.moment))

    def _past_at(self, moment: Moment) -> Past:
        most = past.most_steps(self._program)
        return Past.of(self._program, lineage.latest(self.live.stored, moment, most))


class Advisors:
    def __init__(self) -> None:
        self._running: dict[str, Running] = {}

    def follow_pin(self, table: str) -> None:
        if running := self._running.get(table):
            running.follow_pin()

    def is_planning(self, table: str) -> bool:
        running = self._running.get(table)
        return bool(running and running.planner and running.planner.is_busy)

    def think(self, table: str, work: float) -> None:
        if (running := self._running.get(table)) and running.planner:
            running.planner.think(work)

    def take(self, draft: Draft, envelope: Controlled) -> None:
        if not (feed := draft.feed(envelope.table)):
            return
        running = self._running.get(envelope.table)
        if not running or running.live is not feed.live:  # a failed commit closes its tables
            running = self._running[envelope.table] = Running(feed.live)
        advisor = running.advisor
        heard: list[Signal] = []
        for record in envelope.records:
            if isinstance(record, StepEnd):
                _journal(feed, heard)
                step, advice = advisor.end_step(record, _Table(feed, envelope.time))
                if pinned := feed.live.pinned:
                    advice = _as_pinned(advice, pinned.pin.name)
                draft.outputs.advice.append(Advised(envelope.table, advice))
                heard = [step]
                if planner := running.planner:
                    heard += [each._replace(time=step.time) for each in planner.predictions]
                    planner.predictions = []
            else:
                advisor.take(record)
                heard.append(record)
        _journal(feed, heard)
        for origin, payload, reason in envelope.refused:
            feed.reject(RawMessage(envelope.time, origin, payload), reason)
        standing, earlier = advisor.complete(envelope.standing), running.standing
        if standing != earlier:
            running.standing = feed.standing = standing
        for problem in advisor.problems:
            if not earlier or problem not in earlier.problems:
                text = f"Table {envelope.table!r}: {problem}."
                draft.outputs.notices.append(Notice(f"{envelope.table} {problem[:16]}", text))


def _as_pinned(advice: Advice, name: str) -> Advice:
    if (proposal := advice.proposal) and proposal.by == BY_POLICY:
        proposal = proposal._replace(reason=f"{proposal.reason} (pinned at {name})")
    return advice._replace(proposal=proposal, pinned=name)


def _journal(feed: Feed, heard: list[Signal]) -> None:
    if heard:
        applied = feed.live.tally.applied + len(feed.waiting)
        feed.signals.append(Signals(feed.live.stored.id, applied, heard))
