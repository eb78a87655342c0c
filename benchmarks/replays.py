"""Times each way of going through a journal again, in a process that is or is not `fast`.

python -m benchmarks.replays DATA default|fast
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from stream_q.engine.live import LiveTable
from stream_q.files.logs_in import no_progress
from stream_q.jobs import passes
from stream_q.jobs.editing import Editor
from stream_q.jobs.retrain import retrain
from stream_q.store import database, journal
from stream_q.store.replay import Replay

data, fast = Path(sys.argv[1]), sys.argv[2] == "fast"
if not fast:
    sys.modules["numba"] = None  # type: ignore[assignment]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


with database.reading(data) as db:
    stored = db.table("default")
    replay, head = Replay(stored, journal.first(stored)), journal.head(stored)
    editor = Editor(LiveTable.open(stored))
    found = {"recovery": seconds(lambda: replay.advance(head))}
    assert (replay.table.q[:100] == editor.live.table.q[:100]).all()
    loading = seconds(lambda: (editor.compiler.expect(10**9), editor.repeat_pass(1, 1)))
    found["passes"] = seconds(
        lambda: passes.repeat(editor, head.applied, passes.Repeats(2), no_progress)
    )
found["retrain"] = seconds(lambda: retrain(data, "default", "again", {}))
print(
    json.dumps(
        {name: head.applied / s for name, s in found.items()} | {"loading numba, s": loading * fast}
    )
)
