from contextlib import contextmanager

import pytest

from stream_q.simulator.house import CONFIRM, PRICE, START
from tests.support.plant import living, meter, plant, temp


@pytest.fixture
def start(data):
    @contextmanager
    def start(settings=None, first=(), degrees=20.4, **control):
        """At a decision, with all readings in, and the heater on by the baseline."""
        with plant(data, living(settings, **{"clock": None} | control), START + 2) as running:
            running.say(*first, meter(100), (PRICE, 0.3), temp(degrees))
            if running.commands:
                running.say((CONFIRM, running.commands[-1]))
            yield running

    return start
