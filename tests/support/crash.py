"""A learner that kills itself the Nth time that it passes a step of the commit.

python crash.py STEP N DATA BROKER [PROTOCOL]
"""

import asyncio
import os
import signal
import sys

from stream_q import Broker, Learner
from stream_q.engine.steps import CommitStep


def die_at(step, times):
    passed = []

    def watcher(each):
        passed.append(each)
        if passed.count(step) == times:
            os.kill(os.getpid(), signal.SIGKILL)

    return watcher


if __name__ == "__main__":
    name, count, data, url, protocol, *_ = *sys.argv[1:], "auto"
    learner = Learner(
        data, Broker(url, protocol=protocol), watcher=die_at(CommitStep[name], int(count))
    )
    asyncio.run(learner.run())
