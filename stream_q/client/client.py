"""The client that actors and publishers use."""

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from typing import Any, Self, cast

from pydantic_core import to_json

from stream_q.client.channel import Channel
from stream_q.client.outbox import MESSAGE_BYTES, Forgotten, Outbox
from stream_q.client.view import LiveRow, RowCache
from stream_q.core.bins import Bin
from stream_q.core.discovery import fields_in
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.floats import without_numpy
from stream_q.core.labels import Label, label
from stream_q.core.policy import best_or_fallback, legal_labels, legal_numbers
from stream_q.core.settings import FIELDS, Settings
from stream_q.core.transitions import Transition
from stream_q.transport.mqtt.broker import Broker
from stream_q.transport.mqtt.topics import PREFIX, Topics
from stream_q.wire import models
from stream_q.wire.schema import RowSchema, as_json, under_paths

log = logging.getLogger("stream_q.client")

_LINGER_SECONDS = 0.01
_POLL_SECONDS = 0.1


class Client:
    """Records transitions exactly once, and reads the learner's live table, over MQTT alone.

        async with Client("mqtt://localhost") as client:
            await client.record(state=0, action=1, reward=10.0, next_state=1, done=True)
            action = await client.act(0)

    Leaving the block waits for every receipt. While the broker or the learner is away, calls
    that need them wait: bound them with `asyncio.timeout`.

    `source` names this run; with an earlier run's name, numbering goes on where that stopped,
    and if that run is still alive it gets an error. If the learner forgets what it had confirmed,
    the client logs that and goes on; or with `resendable` raises, so that you can start over.
    A row always shows this client's own transitions, and those of others within `max_age` seconds.
    """

    def __init__(
        self,
        broker: Broker | str = "mqtt://localhost:1883",
        *,
        table: str = "default",
        topic: str | None = None,
        prefix: str = PREFIX,
        source: str | None = None,
        max_age: float = 0.25,
        resendable: bool = False,
    ) -> None:
        if source is not None and not re.fullmatch(models.SOURCE_PATTERN, source):
            raise UsageError("A source has 1 to 64 letters, digits, dots, dashes and underscores.")
        self._broker, self._topics = Broker.of(broker), Topics(table, topic, prefix)
        self._outbox, self._view = Outbox(source), RowCache(max_age)
        self._settings: Settings | None = None
        self._schema = RowSchema()
        self._reading, self._resendable = False, resendable
        self._untracked = 0  # transitions recorded before the first read
        self._send_at: float | None = None
        self._last_record = 0.0

    async def __aenter__(self) -> Self:
        self._channel = Channel(
            self._broker, self._topics, self._outbox, self._confirm, self._forgot
        )
        await self._channel.open()
        return self

    async def __aexit__(self, kind: object, *error: object) -> None:
        try:
            if kind is None:
                await self.flush()
        finally:
            await self._channel.close()

    @property
    def table(self) -> str:
        return self._topics.table

    @property
    def confirmed(self) -> int:
        """How many of the recorded transitions have their receipt."""
        return self._outbox.confirmed

    @property
    def rejected(self) -> int:
        """How many of those the learner stored as rejects; `stream-q rejects` says why."""
        return self._outbox.rejected

    async def settings(self, timeout: float | None = 5.0) -> Settings:
        """The table's settings, such as its `actions`. Raises if no learner answers in time."""
        if self._settings is None:
            try:
                async with asyncio.timeout(timeout):
                    reply = await self._channel.read([])
            except TimeoutError:
                raise StreamQError(
                    f"No learner answers for table {self.table!r} on {self._broker}. "
                    "Start one with `stream-q serve --actions N`, or check --table and --prefix."
                ) from None
            self._settings = Settings().updated(reply.settings or {})
            self._schema = RowSchema(bins=self._settings.bins)
        return self._settings

    async def record(
        self,
        state: object,
        action: object,
        reward: float,
        next_state: object,
        done: bool = False,
        *,
        truncated: bool = False,
        next_actions: Iterable[object] | None = None,
    ) -> None:
        """Queue a transition. Waits only while too many others lack their receipt.

        If the call is cancelled, the transition is not recorded.
        """
        if self._settings is None and (isinstance(state, dict) or isinstance(next_state, dict)):
            await self.settings()  # a reading needs the table's bins
        try:
            legal = legal_labels(next_actions)
            values = map(_plain, (state, action, reward, next_state, done, truncated, legal))
            self._note_fields(state)
            row = self._schema.validated(dict(zip(FIELDS, values, strict=True), terminated=done))
        except ValueError as error:
            raise UsageError(f"Cannot record this transition: {models.reason(error)}.") from None
        await self.record_row(row)

    async def record_row(self, row: Transition | str) -> None:
        """`record`, for a row that is already validated. Text takes a number and is rejected."""
        item = row if isinstance(row, str) else as_json(self._named(row))
        if isinstance(item, dict):
            # The table may read these fields from other keys, which arrays do not have.
            item = under_paths(item, (await self.settings()).fields)
        if len(encoded := to_json(item)) > MESSAGE_BYTES:
            raise UsageError(f"A transition is limited to {MESSAGE_BYTES:,} bytes.")
        now = time.monotonic()
        overdue = self._send_at is not None and now >= self._send_at
        urgent = overdue or now - self._last_record > _LINGER_SECONDS
        # All waiting comes first, so that a call that is cancelled has recorded nothing.
        if urgent:
            await asyncio.sleep(0)
        if self._outbox.full:
            await self._channel.until(lambda: not self._outbox.full)
        self._outbox.add(encoded)
        if self._reading:
            key = row[0] if isinstance(row, str) else self._key(row[0])
            self._view.wrote(key, self._outbox.recorded)
        self._last_record = time.monotonic()
        if urgent:  # the caller may not let the loop run for a while
            self._channel.pump()
        elif self._send_at is None:
            self._send_at = now + _LINGER_SECONDS
            asyncio.get_running_loop().call_soon(self._send)

    def use_fields(self, fields: tuple[Bin, ...]) -> None:
        """Those of the rows that `record_row` gets, for a model that has had no reading yet."""
        self._schema = RowSchema(bins=fields)

    def _note_fields(self, state: object) -> None:
        if self._settings and self._settings.awaits_fields and not self._schema.bins:
            self.use_fields(fields_in(_plain(state)))

    def _key(self, state: object) -> Label:
        self._note_fields(state)
        valid = self._schema.measured("state", _plain(state))
        return self._settings.key_of(valid) if self._settings else valid

    def _named(self, row: Transition) -> Transition:
        """A model takes its fields' names from its first reading, which may be this one."""
        if not (self._settings and self._settings.awaits_fields):
            return row
        names, named = [each.field for each in self._schema.bins], list[Any](row)
        for place in (0, 3):
            named[place] = named[place] and dict(zip(names, named[place], strict=True))
        return cast(Transition, tuple(named))

    def _send(self) -> None:
        self._send_at = None
        self._channel.pump()

    async def flush(self) -> None:
        """Wait until all that was recorded is on the learner's disk and applied."""
        recorded = self._outbox.recorded
        await self._channel.until(lambda: self._outbox.confirmed >= recorded)

    async def caught_up(self) -> None:
        """As `flush`, and then wait until a plan or a model has been solved with all it has."""
        await self.flush()
        while (await self._channel.read([])).behind:
            await asyncio.sleep(_POLL_SECONDS)
        self._view.clear()

    async def resumed_at(self) -> int:
        """How many transitions earlier runs under this `source` had confirmed."""
        await self._channel.until(lambda: self._outbox.first is not None)
        return max(self._outbox.first or 0, 0)

    async def row(self, state: object) -> LiveRow:
        """A state's live values and visits, with all that this client has recorded."""
        if not self._reading:
            self._channel.extras["rows"] = not (await self.settings()).plans
            self._reading, self._untracked = True, self._outbox.recorded
        try:
            key = self._key(state)
        except ValueError as error:
            raise UsageError(f"Cannot read this {error}.") from None
        if (await self.settings()).plans and self._outbox.recorded > self._untracked:
            self._untracked = self._outbox.recorded  # any transition can move any of its rows
            self._view.clear()
        needed = max(self._view.needs(key), self._untracked)
        await self._channel.until(lambda: self._outbox.confirmed >= needed)
        if row := self._view.get(key):
            return row
        recorded = self._outbox.recorded
        (found,) = (await self._channel.read([key])).rows
        if not self._fits_table(found):
            raise StreamQError(
                f"The learner that now answers for table {self.table!r} has other actions than "
                "the one before it. Run one learner for the table, and make a new client."
            )
        row = LiveRow(tuple(found.q), tuple(found.visits))
        if self._outbox.recorded == recorded:
            self._view.keep(key, row)
        return row

    async def act(self, state: object, actions: Iterable[object] | None = None) -> Label | None:
        """The best tried action among the legal `actions`; else the table's fallback, or None."""
        row, settings = await self.row(state), await self.settings()
        try:
            legal = legal_numbers(settings, legal_labels(actions))
        except ValueError as error:
            raise UsageError(f"Cannot choose: {error}.") from None
        return best_or_fallback(row.q, row.visits, legal, settings)

    async def choose(self, state: object, actions: Iterable[object] | None = None) -> Label | None:
        """As `act`, but the learner explores, by the table's settings."""
        await self.settings()
        try:
            key = self._key(state)
            legal = legal_labels(actions)
        except ValueError as error:
            raise UsageError(f"Cannot choose: {error}.") from None
        await self.flush()
        chosen: Label | None = (await self._channel.choose(key, legal)).action
        return chosen

    def describe_grid(self, grid: str) -> None:
        """Tell the learner the table's layout, such as `S.H/..G`, so that queries can draw it."""
        self._channel.extras["grid"] = grid

    def _forgot(self, error: Forgotten) -> None:
        if self._resendable:
            raise error
        log.warning("%s They are lost. Going on under a new source.", error)

    def _fits_table(self, row: models.StateRow) -> bool:
        width = len(self._settings.actions) if self._settings else None
        return len(row.q) == len(row.visits) == width

    def _confirm(self, receipt: models.Receipt) -> None:
        self._view.confirm(self._outbox.confirmed)
        if self._outbox.confirmed >= self._untracked:
            for row in filter(self._fits_table, receipt.rows):
                self._view.keep(label(row.state), LiveRow(tuple(row.q), tuple(row.visits)))


def _plain(value: object) -> object:
    """Without NumPy's scalars and arrays, as Gymnasium returns them."""
    if type(value) in (int, float, str, bool):
        return value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return without_numpy(value)
