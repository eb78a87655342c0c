"""Plain messages under learner kills and cut connections; short in a test, long in a benchmark."""

import random
import sys
import time

from stream_q import open_table, query
from stream_q.engine.steps import CommitStep
from tests.support.processes import ROOT, STREAM_Q, Process, applied, wait_for
from tests.support.reference import as_dict, fold
from tests.support.wire import Relay, send

CRASH = [sys.executable, ROOT / "tests/support/crash.py"]
FAULTS = [*(step.name for step in CommitStep), "random", "cut"]


def torment(broker, folder, rows, rounds, protocol="5", seed=0):
    """Returns how many were applied, whether the table is right, and how many were redelivered."""
    rng, data, log = random.Random(seed), folder / "data", folder / "learner.log"
    share = len(rows) // rounds
    with Relay(broker.port) as relay:

        def learner(*launcher, url=broker.url):
            options = ["--data", data, "--broker", url, "--actions", 4, "--protocol", protocol]
            return Process([*launcher, "serve", *options], log)

        with learner(*STREAM_Q) as first:
            first.expect("ready").stop()
        sent = 0
        for number in range(rounds):
            # Always a backlog, so that every fault strikes a learner at work.
            upto = min((number + 3) * share, len(rows) - (rounds - number - 1) * 10)
            send(broker.port, rows[sent:upto])
            sent, fault, before = upto, FAULTS[number % len(FAULTS)], applied(data)
            if fault not in ("random", "cut"):
                with Process([*CRASH, fault, 1, data, broker.url, protocol], log) as doomed:
                    assert doomed.popen.wait(120) == -9, doomed.log
                continue
            with learner(*STREAM_Q, url=relay.url if fault == "cut" else broker.url) as running:
                # Catching up keeps the faults spread over the whole stream.
                goal = max(before, sent - 4 * share) if fault == "random" else before
                wait_for(lambda goal=goal: applied(data) > goal, "progress", 120)
                relay.swallow = fault == "cut"  # acknowledgements are lost on the way
                time.sleep(rng.random() * 0.03)
                if fault == "cut":
                    relay.cut()
                    running.expect("Trying again")
                    time.sleep(rng.random() * 0.3)
        send(broker.port, [*rows[sent:], ["last", 0, 0, "last", 1]])
        with learner(*STREAM_Q):
            wait_for(lambda: open_table(data).best("last")["known"], "the last message", 600)
    table = open_table(data, at=applied(data) - 1)
    return table.applied, as_dict(table) == fold(rows, range(4)), query.status(data)["duplicates"]
