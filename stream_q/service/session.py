"""What the data folder remembers of the learner's MQTT session.

It only reads. What is to change, it returns for the engine to commit.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from stream_q.core import limits
from stream_q.engine.envelopes import Loss
from stream_q.service.config import Config
from stream_q.store import deliveries
from stream_q.store.commit import Position
from stream_q.store.database import Database
from stream_q.transport.mqtt.session import NEVER, Session, new_client_id
from stream_q.transport.mqtt.topics import Topics

_RUNS_KEPT = 50  # a broker that crashed may remember an older one than the last


class Resumed(NamedTuple):
    tail: list[int]  # the fingerprints of what the broker may send again
    subscribed: bool
    stale_filters: list[str]


class News(NamedTuple):
    position: Position
    losses: Sequence[Loss] = ()


class SessionRecord:
    def __init__(self, db: Database, config: Config) -> None:
        self._db, self._topics = db, config.topics
        self.run = secrets.token_hex(8)
        self.mark: int = db.get("mark", 0)  # the last that the broker is known to have had
        remembered = db.get("identity") if config.persistent else None
        client_id = config.client_id or remembered or new_client_id()
        self.mqtt = Session(client_id, NEVER if config.persistent else 0)
        last = db.get("topics")
        earlier = last if last and last[1] != config.topics.pattern else db.get("earlier_topics")
        # A pattern whose messages the broker may still hold.
        self.earlier = Topics(*earlier) if earlier and config.persistent else None

    def started(self) -> News:
        values: dict[str, object] = {
            "identity": self.mqtt.client_id,
            "runs": [*self._db.get("runs", [])[-_RUNS_KEPT:], self.run],
            "topics": _listed(self._topics),
            "earlier_topics": self.earlier and _listed(self.earlier),
        }
        if self.mqtt.client_id != self._db.get("identity"):
            values["had_session"] = values["mark"] = None
            self.mark = 0
        return News(Position(values))

    def resume(self, present: bool, filters: Sequence[str], time: float) -> tuple[Resumed, News]:
        """For a new connection, which is about to ask for these topic filters."""
        # The filters that the session has, or may have if we died while changing them.
        standing = [
            *(self._db.get("subscription") or "").splitlines(),
            *self._db.get("asked_for", []),
        ]
        stale = [each for each in dict.fromkeys(standing) if each not in filters and present]
        values: dict[str, object] = {"had_session": True, "asked_for": [*stale, *filters]}
        if present:
            subscribed = self._db.get("subscription") == "\n".join(filters) and not stale
            tail = deliveries.tail(self._db, limits.DELIVERIES)
            return Resumed(tail, subscribed, stale), News(Position(values))
        text = (
            "The broker lost this learner's session, with any plain messages that waited in it. "
            "It keeps sessions over a restart only with `persistence true` and a "
            "`persistence_location` that its own user can write: see its log. Or number your "
            "messages."
        )
        lost = [Loss(time, "sessions_lost", 1, text)] if self._db.get("had_session") else []
        position = Position(values | {"subscription": None}, new_session=True)
        return Resumed([], False, []), News(position, lost)

    def subscribed(self, filters: Sequence[str]) -> News:
        return News(Position({"subscription": "\n".join(filters), "asked_for": None}))

    def last_run(self, run: str, where: str, time: float) -> News:
        """The broker says which run had the session last, and a copy's runs are not ours."""
        text = (
            f"Another data folder ({where}) has used this folder's MQTT session. The plain "
            "messages that it took are missing here. Copy a folder with `stream-q backup`."
        )
        ours = run in self._db.get("runs", [])
        return News(Position(), [] if ours else [Loss(time, "sessions_shared", 1, text)])

    def marked(self, mark: int) -> News:
        self.mark = mark
        return News(Position({"mark": mark}))

    def went_back(self, time: float) -> News:
        text = (
            "The broker has gone back in time: it was killed, and has returned from an older save. "
            "Plain messages that it sends again are dropped where they can be recognised. Those "
            "that it took after that save, and had not passed on, are lost. Numbered messages are "
            "exact."
        )
        return News(Position(), [Loss(time, "broker_went_back", 1, text)])

    def dropped(self, total: int, retained: bool, time: float) -> News:
        """Follow the broker's count of dropped messages, which restarts when the broker does."""
        last = self._db.get("broker_dropped_seen")
        position = Position({} if total == last else {"broker_dropped_seen": total})
        if last is None:
            # Mosquitto before 2.0.16 retains it for only a minute, so its first news can be a rise.
            last = total if retained else 0
        more = total - last if total >= last else total
        text = f"The broker dropped {more:,} messages (it counts all its clients)."
        loss = Loss(time, "broker_dropped", more, f"{text} Raise its max_queued_messages.")
        return News(position, [loss] if more else [])

    def pieces_stored(self, digest: str) -> int:
        known, done = self._db.get("pieces", ("", 0))
        return int(done) if known == digest else 0


def _listed(topics: Topics) -> list[str]:
    return [topics.table, topics.pattern, topics.prefix]
