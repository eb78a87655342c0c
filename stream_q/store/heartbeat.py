"""A file that a learner with controllers keeps touching. A frozen learner still holds its lock,
so only this tells a query that nothing is in control.
"""

import time
from contextlib import suppress
from pathlib import Path

FILE = "heartbeat"
EVERY_SECONDS, _MISSED_AFTER = 1.5, 6.0


def beat(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE).touch(0o600)


def end(folder: Path) -> None:
    with suppress(OSError):
        (folder / FILE).unlink()


def is_missed(folder: Path) -> bool:
    try:
        return time.time() - (folder / FILE).stat().st_mtime > _MISSED_AFTER
    except OSError:
        return False
