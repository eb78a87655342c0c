"""Connecting again after a failure, a little later each time."""

import asyncio
from contextlib import suppress

from stream_q.service.notices import Notices
from stream_q.transport.errors import Refused

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 2.0


class Retries:
    def __init__(self, notices: Notices) -> None:
        self._notices, self._seconds, self._has_succeeded = notices, _FIRST_WAIT, False

    def note_success(self) -> None:
        self._seconds, self._has_succeeded = _FIRST_WAIT, True

    async def wait(self, error: Exception, stop: asyncio.Event) -> None:
        # At the start a refusal is a mistake to mend; later, the broker may be mid-change.
        if isinstance(error, Refused) and not self._has_succeeded:
            raise error
        self._notices.warn(str(error)[:24], f"{error} Trying again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await stop.wait()
        self._seconds = min(2 * self._seconds, _LONGEST_WAIT)
