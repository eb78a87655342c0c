"""What the data folder remembers of the learner's MQTT session, and of loss outside any table.

The methods that write are called inside a transaction, which `settle` or `discard` follows.
"""

import secrets
from collections.abc import Sequence

from stream_q.learner.notices import Notices
from stream_q.mqtt.messages import Message
from stream_q.mqtt.redelivery import TAIL, fingerprints
from stream_q.mqtt.topics import Topics
from stream_q.store import deliveries
from stream_q.store.database import LINK_COUNTERS, Database


class SessionRecord:
    """A session that is not `persistent` leaves the record of the persistent one alone."""

    def __init__(self, db: Database, topics: Topics, persistent: bool, notices: Notices) -> None:
        self._db, self._topics, self._persistent, self._notices = db, topics, persistent, notices
        self.identity = f"stream-q-{secrets.token_hex(5)}"
        self.earlier: Topics | None = None  # a pattern whose messages the broker may still hold
        if persistent:
            self.identity = db.get("identity", self.identity)
            db.set("identity", self.identity)
            self.earlier = self._change_topics()
        self.counters: dict[str, int] = {name: db.get(name, 0) for name in LINK_COUNTERS}
        self._committed = dict(self.counters)
        self._is_new = False

    def _change_topics(self) -> Topics | None:
        now = [self._topics.table, self._topics.pattern, self._topics.prefix]
        if (last := self._db.get("topics", now))[1] != now[1]:
            self._db.set("earlier_topics", last)
        self._db.set("topics", now)
        earlier = self._db.get("earlier_topics")
        return Topics(*earlier) if earlier else None

    @property
    def stale_subscription(self) -> str | None:
        earlier = self.earlier.subscription if self.earlier else None
        return None if earlier == self._topics.subscription else earlier

    def resume(self, present: bool) -> tuple[list[int], bool]:
        """The fingerprints that the broker may send again, and whether we are subscribed."""
        self._is_new |= self._persistent and not present
        if self._is_new or not present:
            return [], False
        subscribed = self._db.get("subscription") == self._topics.subscription
        return deliveries.tail(self._db, TAIL), subscribed

    def catch_up(self) -> None:
        """Record a new session. On a full disk that has to wait for a later transaction."""
        if not self._is_new:
            return
        deliveries.trim(self._db, 0)
        self._db.set("subscription", None)
        if self._db.get("had_session"):
            self.count(
                "sessions_lost",
                1,
                "The broker lost this learner's session, with any plain messages that waited in "
                "it. Run it with `persistence true`, or number your messages.",
            )
        self._db.set("had_session", True)

    def note_subscribed(self) -> None:
        if self._persistent:
            self._db.set("subscription", self._topics.subscription)

    def note_delivered(self, messages: Sequence[Message]) -> None:
        if self._persistent:
            deliveries.append(self._db, fingerprints(messages))

    def note_dropped(self, total: int, retained: bool) -> None:
        """Follow the broker's count of dropped messages, which restarts when the broker does."""
        last = self._db.get("broker_dropped_seen")
        if total != last:
            self._db.set("broker_dropped_seen", total)
        if last is None:
            # Mosquitto before 2.0.16 retains it for only a minute, so its first news can be a rise.
            last = total if retained else 0
        if more := total - last if total >= last else total:
            text = f"The broker dropped {more:,} messages (it counts all its clients)."
            self.count("broker_dropped", more, f"{text} Raise its max_queued_messages.")

    def count(self, counter: str, amount: int, warning: str) -> None:
        self.counters[counter] += amount
        self._db.set(counter, self.counters[counter])
        self._notices.warn(counter, warning)

    def settle(self) -> bool:
        """The transaction is on disk. Returns whether it changed a counter."""
        changed, self._is_new = self.counters != self._committed, False
        self._committed = dict(self.counters)
        return changed

    def discard(self) -> None:
        self.counters = dict(self._committed)
