"""The client for a plain loop or a notebook."""

import asyncio
import atexit
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, Self, TypeVar

from stream_q.client.client import Client, log
from stream_q.client.view import LiveRow
from stream_q.core.errors import StreamQError
from stream_q.core.labels import Label
from stream_q.core.settings import Settings
from stream_q.transport.mqtt.broker import Broker

T = TypeVar("T")

_EXIT_SECONDS = 5.0


class SyncClient:
    """`Client`'s calls and keywords, with no `await`.

        with SyncClient("mqtt://localhost") as client:
            client.record(state=0, action=1, reward=10.0, next_state=1, done=True)
            action = client.act(0)

    It connects at once, and keeps its connection on a thread of its own. So it also works where an
    event loop is running. A call that has waited for `timeout` seconds raises.
    """

    def __init__(
        self,
        broker: Broker | str = "mqtt://localhost:1883",
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        self._client, self.timeout = Client(broker, **options), timeout
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="stream-q-client", daemon=True
        )
        self._thread.start()
        try:
            self._run(self._client.__aenter__())
        except BaseException:
            self._stop()
            raise
        atexit.register(self._close_at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        if self._loop.is_closed():
            return
        try:
            if kind is None:
                self.flush()
        finally:
            atexit.unregister(self._close_at_exit)
            try:
                self._run(self._client.__aexit__(asyncio.CancelledError))
            finally:
                self._stop()

    def close(self) -> None:
        """Wait for every receipt, and disconnect."""
        self.__exit__(None)

    @property
    def table(self) -> str:
        return self._client.table

    @property
    def confirmed(self) -> int:
        return self._client.confirmed

    @property
    def rejected(self) -> int:
        return self._client.rejected

    def settings(self, timeout: float | None = 5.0) -> Settings:
        return self._run(self._client.settings(timeout))

    def record(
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
        self._run(
            self._client.record(
                state,
                action,
                reward,
                next_state,
                done,
                truncated=truncated,
                next_actions=next_actions,
            )
        )

    def flush(self) -> None:
        self._run(self._client.flush())

    def caught_up(self) -> None:
        self._run(self._client.caught_up())

    def resumed_at(self) -> int:
        return self._run(self._client.resumed_at())

    def row(self, state: object) -> LiveRow:
        return self._run(self._client.row(state))

    def act(self, state: object, actions: Iterable[object] | None = None) -> Label | None:
        return self._run(self._client.act(state, actions))

    def choose(self, state: object, actions: Iterable[object] | None = None) -> Label | None:
        return self._run(self._client.choose(state, actions))

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        if self._loop.is_closed():
            call.close()
            raise StreamQError("This client is closed. Make a new one.")
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result(self.timeout)
        except TimeoutError:
            raise StreamQError(
                f"No answer came within {self.timeout:g} s. Are the broker and the learner running?"
            ) from None
        finally:
            future.cancel()  # after a timeout or Ctrl-C

    def _close_at_exit(self) -> None:
        self.timeout = _EXIT_SECONDS
        try:
            self.close()
        except StreamQError:
            log.warning("The program ended before all its transitions had a receipt.")

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
