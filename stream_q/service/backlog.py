"""What controllers have recorded, and the engine has yet to store and learn."""

import asyncio
import time
from collections import defaultdict

from stream_q.control.orders import Record, Standing
from stream_q.core import limits
from stream_q.core.signals import Gap
from stream_q.engine.envelopes import Controlled, RefusedMode

_QUIET_SECONDS = 0.5
_MOST_RECORDS = 100_000  # of one controller, while the engine is busy or the disk is full


class Backlog:
    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._refused: dict[str, list[RefusedMode]] = defaultdict(list)
        self.standings: dict[str, Standing] = {}
        self._quiet_until: dict[str, float] = {}
        self.has_news = asyncio.Event()

    def add(self, table: str, records: list[Record], standing: Standing) -> None:
        earlier, now = self.standings.get(table), time.monotonic()
        # A flapping sensor must not cost a commit at each flap.
        is_due = not earlier or earlier[:2] != standing[:2] or now >= self._quiet_until[table]
        if records or (is_due and standing != earlier):
            self.standings[table], self._quiet_until[table] = standing, now + _QUIET_SECONDS
            waiting = self._waiting(table)
            waiting += records
            if len(waiting) > _MOST_RECORDS:
                waiting[: _MOST_RECORDS // 2] = [Gap(waiting[_MOST_RECORDS // 2].time, "outage")]

    def refuse(self, table: str, refused: RefusedMode) -> None:
        self._waiting(table)
        self._refused[table] = [*self._refused[table], refused][: limits.REJECTS_PER_TABLE]

    def take(self) -> list[Controlled]:
        now, records, self._records = time.time(), self._records, {}
        self.has_news.clear()
        return [
            Controlled(now, table, own, self.standings[table], self._refused.pop(table, []))
            for table, own in records.items()
        ]

    def put_back(self, envelopes: list[Controlled]) -> None:
        for each in envelopes:
            self._waiting(each.table)[:0] = each.records

    def note_lost(self, envelopes: list[Controlled]) -> None:
        """So that no step is learned across the records that were in them."""
        for each in envelopes:
            if each.records:
                self._waiting(each.table).insert(0, Gap(each.records[-1].time, "outage"))

    def _waiting(self, table: str) -> list[Record]:
        self.has_news.set()
        return self._records.setdefault(table, [])
