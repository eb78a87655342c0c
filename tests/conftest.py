import os
import shutil
import signal
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import HealthCheck, settings

from stream_q import StreamQError
from stream_q.brokers import mosquitto
from tests.support.processes import ROOT, STREAM_Q, TUNED, Mosquitto, Process

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def lacking():
    """Call it for what is not installed: the test is skipped, or in CI fails."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture
def need(lacking):
    """The path of a program."""

    def need(program):
        try:
            return shutil.which(program) or mosquitto.find(program)
        except StreamQError:
            return lacking(f"{program} is not installed")

    return need


@pytest.fixture
def reference_data():
    """Public logs and their right answers, which are not part of the project."""
    if not (folder := ROOT.parent / "shared" / "expected").is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder.parent


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start_broker(need, stack, tmp_path):
    need("mosquitto")
    return lambda *config, **options: stack.enter_context(Mosquitto(tmp_path, *config, **options))


@pytest.fixture
def broker(start_broker):
    return start_broker(TUNED)


@pytest.fixture
def spawn(stack, tmp_path):
    numbers = count()

    def spawn(*command, **options):
        return stack.enter_context(Process(command, tmp_path / f"{next(numbers)}.log", **options))

    return spawn


@pytest.fixture
def serve(spawn, data):
    """Start a learner on the test's data folder, and wait until it is ready."""

    def serve(broker, *options, actions=4, **more):
        declared = ["--actions", actions] if actions else []
        command = [*STREAM_Q, "serve", "--data", data, "--broker", getattr(broker, "url", broker)]
        return spawn(*command, *declared, *options, **more).expect("ready")

    return serve
