"""Messages in, one transaction, and what to publish out. No network, and one thread at a time."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from operator import attrgetter

from stream_q.core import limits, rule
from stream_q.formats import messages
from stream_q.formats.rows import Shape
from stream_q.learner.config import Config
from stream_q.learner.feed import Feed
from stream_q.learner.notices import Notices
from stream_q.learner.requests import Reply, Requests
from stream_q.learner.schedule import Schedule
from stream_q.learner.session import SessionRecord
from stream_q.learner.tables import Tables
from stream_q.mqtt.messages import Message
from stream_q.mqtt.redelivery import TAIL
from stream_q.store import deliveries, rejects, sources
from stream_q.store.database import Database, WriteFailed
from stream_q.store.rejects import Reject

_topic = attrgetter("topic")
_TIDY_AFTER = 5_000
_STATUSES_PER_TURN = 200
_SNAPSHOT_TURN_SECONDS = 0.02
# With fewer rows to a message, the rule is too small a part of the work to be worth compiling.
_LARGE_MESSAGE = 50


class Engine:
    def __init__(self, db: Database, config: Config, notices: Notices) -> None:
        self._db, self._topics = db, config.topics
        self._schedule = Schedule(config.snapshot_every, config.snapshot_interval)
        self._untidy = self._batched = 0
        self.needs_tending = False
        with db.transaction():
            # This write also syncs what a killed learner left unsynced, before we build on it.
            db.set("started", time.time())
            self._tables = Tables(db, config, notices)
            self.session = SessionRecord(db, config.topics, config.persistent, notices)
        self._requests = Requests(self._tables, config.topics)
        self._unpublished: dict[str, None] = {}
        for feed in self._tables.feeds.values():
            self._changed(feed)

    def begin_session(self, present: bool) -> tuple[list[int], bool]:
        """Note a new connection, and return what `SessionRecord.resume` does."""
        self.missed_requests()
        self._unpublished = dict.fromkeys(self._tables.feeds)
        resumed = self.session.resume(present)
        with suppress(WriteFailed), self._transaction():  # a full disk must not stop us subscribing
            pass
        return resumed

    def note_subscribed(self) -> None:
        with self._transaction():
            self.session.note_subscribed()

    def note_dropped(self, total: int, retained: bool) -> None:
        with self._transaction():
            self.session.note_dropped(total, retained)

    def commit(self, new: Sequence[Message], again: Sequence[Message] = ()) -> list[Reply]:
        """Steps 1 to 4 of `docs/durability.md`. Returns the receipts, which are now true."""
        replies: list[Reply] = []
        with self._transaction():
            self._decode(new, again, replies)  # 1. Decode, and drop duplicates.
            self._apply(len(new))  # 2. Compute the updates, and write the journal.
            self.session.note_delivered(new)  # 3. Write what spots a duplicate.
            feeds = list(self._tables.touched.values())
        # 4. The transaction has been synced to disk.
        self._untidy += len(new)
        for feed in feeds:
            for source, receipt in feed.receipts().items():
                replies.append(Reply(self._topics.of(feed.name, "receipts", source), receipt))
        return replies

    def answer(self, requests: Sequence[Message]) -> list[Reply]:
        try:
            with self._transaction():
                return self._requests.answer(requests)
        except WriteFailed:
            self.missed_requests()
            raise

    def withhold(self, replies: Sequence[Reply]) -> None:
        """These replies were too late to send."""
        with self._transaction():
            self._requests.withhold(replies)

    def missed_requests(self) -> None:
        self._requests.listening_since = time.time()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db.transaction():
                self.session.catch_up()
                yield
                for feed in self._tables.touched.values():
                    self._untidy += feed.save()
        except BaseException:
            self._tables.discard()
            self.session.discard()
            raise
        if self.session.settle():
            self._unpublished = dict.fromkeys(self._tables.feeds)
        for feed in self._tables.touched.values():
            self._changed(feed)
        self._tables.settle()
        self.needs_tending = self._untidy >= _TIDY_AFTER or self._schedule.due() is not None

    def _changed(self, feed: Feed) -> None:
        self._unpublished[feed.name] = None
        self._schedule.note(feed.name, feed.writer.head.applied - feed.writer.saved.applied)

    def _decode(
        self, new: Sequence[Message], again: Sequence[Message], replies: list[Reply]
    ) -> None:
        for feed, arrived in self._by_table(again)[0].items():
            for message in arrived:
                feed.skip(message)
        routed, unrouted = self._by_table(new)
        for feed, arrived in routed.items():
            for topic, group in groupby(arrived, _topic):
                feed.take(topic, group)
        if unrouted:
            rejects.append(self._db, None, unrouted[: limits.REJECTS_PER_TABLE])
            text = f"Rejected on {unrouted[0].topic[:200]}: {unrouted[0].reason}."
            self.session.count("unrouted", len(unrouted), text)
            replies += self._refusals(unrouted)

    def _by_table(
        self, arrived: Sequence[Message]
    ) -> tuple[dict[Feed, list[Message]], list[Reject]]:
        """Each table's messages in their order, and those that no table can take."""
        routed: dict[Feed, list[Message]] = defaultdict(list)
        unrouted: list[Reject] = []
        feeds: dict[str, Feed] = {}
        for message in arrived:
            topic = message.topic
            try:
                if feed := feeds.get(topic) or self._route(topic):
                    feeds[topic] = feed
                    routed[feed].append(message)
            except ValueError as error:
                unrouted.append(Reject(time.time(), topic, str(error), message.payload))
        return routed, unrouted

    def _refusals(self, unrouted: list[Reject]) -> Iterator[Reply]:
        """A numbered source would otherwise wait for its receipt, and resend, for ever."""
        for reject in unrouted:
            table = self._topics.table_of(reject.topic)
            if table and (numbered := messages.decode(reject.payload, Shape()).numbered):
                topic = self._topics.of(table, "receipts", numbered.source)
                yield Reply(topic, {"next": 0, "error": reject.reason})

    def _route(self, topic: str) -> Feed | None:
        """The table of a topic; None for our own. Raises ValueError if no table can take it."""
        if self._topics.is_own(topic):
            return None
        table = self._topics.table_of(topic)
        if table is None and self.session.earlier:
            table = self.session.earlier.table_of(topic)
        if table is None:
            raise ValueError(f"the topic does not match {self._topics.pattern}")
        return self._tables.get(table)

    def _apply(self, messages: int) -> None:
        rows = sum(feed.waiting for feed in self._tables.touched.values())
        if rows >= _LARGE_MESSAGE * messages:
            self._batched += rows
            rule.expect(2 * self._batched)  # a stream is likely to go on as long again
        for feed in self._tables.touched.values():
            self._tables.apply(feed)

    def tend(self) -> None:
        """Take the snapshots that are due, and keep what is remembered within its bounds."""
        with self._schedule.timed(), self._transaction():
            if self._untidy >= _TIDY_AFTER:
                self._untidy = 0
                deliveries.trim(self._db, TAIL)
                sources.forget_oldest(self._db)
            until = time.monotonic() + _SNAPSHOT_TURN_SECONDS
            while time.monotonic() < until and (name := self._schedule.due()):
                self._snapshot(name)

    def finish(self) -> None:
        with self._transaction():
            for name in self._schedule.waiting:
                self._snapshot(name)

    def _snapshot(self, name: str) -> None:
        self._schedule.done(name)
        self._tables.get(name).writer.snapshot()

    def statuses(self) -> list[Reply]:
        """The counters of some tables that changed since they were last published."""
        replies: list[Reply] = []
        for name in list(islice(self._unpublished, _STATUSES_PER_TURN)):
            del self._unpublished[name]
            if feed := self._tables.feeds.get(name):
                replies.append(
                    Reply(self._topics.of(name, "status"), feed.status() | self.session.counters)
                )
        return replies
