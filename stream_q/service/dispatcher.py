"""The calls that a learner's connection makes of the engine."""

import logging
import time
from collections.abc import Sequence

from stream_q.core import limits
from stream_q.core.labels import listing
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import (
    AnswerDropped,
    Controlled,
    Envelope,
    Request,
    RequestsMissed,
)
from stream_q.engine.outputs import Advised, Outputs
from stream_q.engine.steps import Watcher, unwatched
from stream_q.jobs.upkeep import Upkeep
from stream_q.service.config import Config
from stream_q.service.notices import Notices
from stream_q.service.recorder import Recorder
from stream_q.service.routing import Outgoing, answer_sent
from stream_q.service.session import Resumed
from stream_q.store import guards, signals
from stream_q.store.commit import Position
from stream_q.store.database import Database
from stream_q.transport.mqtt.messages import Message

log = logging.getLogger("stream_q")


class Dispatcher(Recorder):
    def __init__(
        self, db: Database, config: Config, notices: Notices, watcher: Watcher = unwatched
    ) -> None:
        self._topics = config.topics
        self._watching = self._deaf = False
        self._unanswered: dict[tuple[str, str], Request] = {}  # overheard, by table and device
        self.engine = Engine(
            db, config.engine, time.time(), lambda step: watcher(step) if self._watching else None
        )
        self._db, self.upkeep = db, Upkeep(db, self.engine, notices.show)
        if kept := self.engine.unnamed:
            log.info(
                "These tables keep their own settings, as --table names none: %s.", listing(kept)
            )
        if left_out := [*filter(db.find, db.get(guards.LEFT_OUT, []))]:
            log.warning(
                "These controllers do not run, as no --config has them: %s.", listing(left_out)
            )
        super().__init__(db, config, notices)

    def _store(self, envelopes: Sequence[Envelope], position: Position) -> Outputs:
        outputs = self.engine.process(envelopes, position)
        self.needs_tending = self.upkeep.urgent
        return outputs

    def _has_heard(self, table: str, origin: str) -> bool:
        return self.engine.has_heard(table, origin)

    def tables(self) -> frozenset[str] | None:
        if self.engine.catalogue.defaults.actions:
            return None
        return frozenset(stored.name for stored in self._db.tables())

    def has_had_controllers(self) -> bool:
        return bool(self._db.get(guards.GUARDED)) or signals.are_any(self._db)

    def _deliver(self, envelopes: list[Envelope], position: Position) -> list[Outgoing]:
        self._record_pending()
        self._watching = True
        try:
            return super()._deliver(envelopes, position)
        finally:
            self._watching = False

    def begin_session(self, present: bool, filters: Sequence[str]) -> Resumed:
        self._deaf = True
        self.engine.republish()
        return super().begin_session(present, filters)

    def answer(self, requests: Sequence[Message]) -> list[Outgoing]:
        now = time.time()
        outputs = self._process_requests([self.router.request(each, now) for each in requests], now)
        return [self.router.outgoing(answer) for answer in outputs.answers]

    def overhear(self, messages: Sequence[Message]) -> None:
        """Devices' observations, and another learner's answers to them."""
        now = time.time()
        envelopes: list[Envelope] = []
        for message in messages:
            table, kind, device = self._topics.split(message.topic)
            if kind == "observe":
                if len(self._unanswered) >= limits.SOURCES:
                    self._unanswered.clear()
                request = self.router.request(message, now)._replace(is_relayed=True)
                self._unanswered[table, device] = request._replace(payload=b"")
                envelopes.append(request)
            elif asked := self._unanswered.pop((table, device), None):
                envelopes += filter(None, [answer_sent(asked, message.payload)])
        self._process_requests(envelopes, now)

    def _process_requests(self, envelopes: Sequence[Envelope], now: float) -> Outputs:
        missed = [RequestsMissed(now)] if self._deaf else []
        self._deaf = True  # unless the commit succeeds
        outputs = self._process([*missed, *envelopes], Position())
        self._deaf = False
        return outputs

    def control(self, envelopes: Sequence[Controlled]) -> list[Advised]:
        return self._process(envelopes, Position()).advice

    def missed_requests(self) -> None:
        self._deaf = True

    def withhold(self, requests: Sequence[Message]) -> None:
        """The answers to these were too late to send."""
        asked = (self._topics.split(request.topic) for request in requests)
        unsent = [
            AnswerDropped(time.time(), table, to) for table, kind, to in asked if kind == "observe"
        ]
        self._process(unsent, Position())

    def run_upkeep(self) -> bool:
        self._record_pending()
        more = self.upkeep.take_turn()
        self.needs_tending = self.upkeep.urgent
        return more if self.needs_tending else self.upkeep.think() or more

    def statuses(self) -> list[Outgoing]:
        return list(map(self.router.status, self.engine.statuses()))
