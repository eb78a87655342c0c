"""The steps of a commit, as `docs/durability.md` numbers them. A test kills the learner at each."""

from collections.abc import Callable
from enum import Enum
from typing import TypeAlias


class CommitStep(Enum):
    ADMITTED = 1
    LEARNED = 2
    WRITTEN = 3
    SYNCED = 4
    ANSWERED = 5
    ACKNOWLEDGED = 6


Watcher: TypeAlias = Callable[[CommitStep], None]


def unwatched(step: CommitStep) -> None:
    """The default `Watcher`."""
