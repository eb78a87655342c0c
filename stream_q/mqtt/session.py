"""What the learner's subscription asks of the broker."""

from typing import NamedTuple

# The broker's window for the learner. It replaces Mosquitto's default of 20, so that a burst
# waits in flight and not in a queue that drops past 1,000.
RECEIVE_MAXIMUM = 45_000


class Session(NamedTuple):
    """The learner's subscription, whose messages are acknowledged by hand."""

    identity: str
    persistent: bool = True

    @property
    def expiry(self) -> int:
        return 0xFFFF_FFFF if self.persistent else 0  # never, or on disconnecting
