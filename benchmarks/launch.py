"""`stream-q` as a default or a `fast` install, printing how long each turn of upkeep takes."""

import sys
import time

from stream_q.cli.main import main
from stream_q.jobs.upkeep import Upkeep

take_turn = Upkeep.take_turn


def timed(self: Upkeep) -> bool:
    started = time.perf_counter()
    more = take_turn(self)
    print(f"tended {time.time():.3f} {time.perf_counter() - started:.6f}", flush=True)
    return more


if sys.argv.pop(1) != "fast":
    sys.modules["numba"] = None  # type: ignore[assignment]
Upkeep.take_turn = timed  # type: ignore[method-assign]
main()
