"""The calls of a connection that store messages. They run one at a time, off the event loop.

Here messages get their time, and the session's record joins their commit. A learner stores them
in its tables, and a bridge in its spool.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from stream_q.engine.envelopes import Envelope, Loss
from stream_q.engine.outputs import Outputs
from stream_q.service.config import Config
from stream_q.service.notices import Notices
from stream_q.service.routing import Large, Outgoing, Router
from stream_q.service.session import News, Resumed, SessionRecord
from stream_q.store.commit import Position
from stream_q.store.database import Database
from stream_q.store.errors import WriteFailed
from stream_q.transport.mqtt.messages import Message
from stream_q.transport.mqtt.redelivery import fingerprints
from stream_q.transport.mqtt.rivals import Answerer


class Recorder(ABC):
    def __init__(self, db: Database, config: Config, notices: Notices) -> None:
        self._persistent, self._notices = config.persistent, notices
        self.session = SessionRecord(db, config)
        self.router = Router(config.topics, self.session.earlier)
        self._unrecorded: News | None = None  # of a connection that began on a full disk
        self.needs_tending = False
        self.started = time.time()
        self._record(self.session.started())
        self.note_connected(False)

    @abstractmethod
    def _store(self, envelopes: Sequence[Envelope], position: Position) -> Outputs:
        """In one commit."""

    @abstractmethod
    def _has_heard(self, table: str, origin: str) -> bool:
        """Whether a table has had plain messages from there."""

    @abstractmethod
    def run_upkeep(self) -> bool:
        """Work between commits. Returns whether it should go straight on."""

    def tables(self) -> frozenset[str] | None:
        """Those that it can answer for. None if it makes any table that is asked for."""
        return None

    def statuses(self) -> list[Outgoing]:
        return []

    def commit(self, new: Sequence[Message], again: Sequence[Message] = ()) -> list[Outgoing]:
        """Returns the receipts."""
        now = time.time()
        envelopes = self.router.transitions(again, now, again=True)
        envelopes += self.router.transitions(new, now)
        return self._deliver(envelopes, Position(deliveries=fingerprints(new)))

    def pieces_stored(self, large: Large) -> int:
        """How far a large message got before. A retained copy of an old one is all stored."""
        if done := self.session.pieces_stored(large.digest):
            return done
        topic = large.message.topic
        table = self.router.table_of(topic) if large.message.retain else None
        return len(large.pieces) if table and self._has_heard(table, topic) else 0

    def commit_piece(self, large: Large, number: int, again: bool) -> list[Outgoing]:
        """A large message counts as delivered only with its last piece."""
        position = Position({"pieces": (large.digest, number + 1)})
        if number + 1 == len(large.pieces):
            position = Position({"pieces": None}, fingerprints([large.message]))
        envelopes = self.router.piece(large, number, time.time(), again=again)
        return self._deliver(envelopes, Position() if again else position)

    def _deliver(self, envelopes: list[Envelope], position: Position) -> list[Outgoing]:
        self._record_pending()
        return list(map(self.router.outgoing, self._process(envelopes, position).receipts))

    def begin_session(self, present: bool, filters: Sequence[str]) -> Resumed:
        # If the last connection's new session is not on record yet, neither is this one.
        renewed = self._unrecorded is not None and self._unrecorded.position.new_session
        resumed, self._unrecorded = self.session.resume(
            present and not renewed, filters, time.time()
        )
        with suppress(WriteFailed):  # a full disk must not stop us subscribing
            self._record_pending()
        return resumed

    def note_subscribed(self, filters: Sequence[str]) -> None:
        self._record_pending()
        self._record(self.session.subscribed(filters))

    def note_last_run(self, run: str, where: str) -> None:
        self._record(self.session.last_run(run, where, time.time()))

    def note_marked(self, mark: int) -> None:
        self._record(self.session.marked(mark))

    def note_went_back(self) -> None:
        self._record(self.session.went_back(time.time()))

    def note_dropped(self, total: int, retained: bool) -> None:
        self._record(self.session.dropped(total, retained, time.time()))

    def note_connected(self, connected: bool) -> None:
        """For `status`, so a full disk need not stop us."""
        with suppress(WriteFailed):
            self._store([], Position({"connected": connected or None}))

    def note_rivals(self, rivals: Sequence[Answerer]) -> None:
        """For `status`: the hosts that answer in our place, by table. "+" is for every table."""
        hosts = {table: each.host for each in rivals for table in each.tables or "+"}
        with suppress(WriteFailed):
            self._store([], Position({"rivals": hosts or None}))

    def note_doubtful(self, count: int) -> None:
        text = f"The broker sent {count:,} messages again. Plain ones may now count twice."
        self._record(News(Position(), [Loss(time.time(), "maybe_doubled", count, text)]))

    def _record_pending(self) -> None:
        if self._unrecorded:
            self._record(self._unrecorded)
            self._unrecorded = None

    def _record(self, news: News) -> None:
        """A session that is not persistent leaves the record of the persistent one alone."""
        if self._persistent:
            self._process(news.losses, news.position)

    def _process(self, envelopes: Sequence[Envelope], position: Position) -> Outputs:
        outputs = self._store(envelopes, position if self._persistent else Position())
        for notice in outputs.notices:
            self._notices.show(notice)
        return outputs
