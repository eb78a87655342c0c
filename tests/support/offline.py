"""The learner with no network around it, for tests of what it stores."""

import itertools
import json
from contextlib import contextmanager

from stream_q.advice import flag
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.service.config import Config
from stream_q.service.dispatcher import Dispatcher
from stream_q.service.notices import Notices
from stream_q.store import database
from stream_q.transport.mqtt.messages import Received
from stream_q.transport.mqtt.topics import Topics
from tests.support.wire import TOPIC, encoded


class Offline:
    def __init__(self, dispatcher):
        self.dispatcher, self._ids = dispatcher, itertools.cycle(range(1, 65536))

    def commit(self, *payloads, topic=TOPIC):
        """One commit of these messages. Returns the receipts."""
        name = topic if callable(topic) else lambda _: topic
        receipts = self.dispatcher.commit(
            [
                Received(name(i), encoded(p), next(self._ids), False, False)
                for i, p in enumerate(payloads)
            ]
        )
        while self.dispatcher.needs_tending:
            self.dispatcher.run_upkeep()
        return [json.loads(receipt.payload) for receipt in receipts]

    def ask(self, kind, *payloads, device="d", table="default"):
        topic = f"stream-q/{table}/{kind}/{device}"
        asked = [Received(topic, encoded(p), None, False, False) for p in payloads]
        replies = [json.loads(reply.payload) for reply in self.dispatcher.answer(asked)]
        return replies if len(replies) > 1 else replies[0]

    def finish(self):
        """What a clean stop does."""
        self.dispatcher.upkeep.finish()


@contextmanager
def offline(data, config=None, **options):
    """Leaving the block is like a kill: no last snapshot is taken."""
    config = dict(config or {})
    topics, tables = config.pop("topics", Topics()), TableOptions(options, config.pop("tables", {}))
    engine = EngineConfig(tables, topics.table, topics.many_tables, spell=flag, **config)
    with database.writing(data, create=True) as db:
        yield Offline(Dispatcher(db, Config(data, topics, engine), Notices()))
