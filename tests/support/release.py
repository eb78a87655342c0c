"""The released stream-q, from this clone's history."""

import io
import json
import subprocess
import sys
import tarfile

from tests.support.processes import ROOT, STREAM_Q, environment

FORMAT_1 = "b76b6c1"
FORMAT_2 = "b0ad10d"
FORMAT_3 = "bfcf915"


class Release:
    """Raises OSError or CalledProcessError where the history is not at hand."""

    def __init__(self, folder, commit=FORMAT_1):
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        self.folder, self.env = folder, {"PYTHONPATH": str(folder)}

    def run(self, *arguments, **options):
        return self._output([*STREAM_Q, *arguments], **options)

    def python(self, script, *arguments):
        return json.loads(self._output([sys.executable, "-c", script, *arguments]))

    def _output(self, command, **options):
        env = environment(**self.env)
        return subprocess.check_output(
            [*map(str, command)], cwd=self.folder, env=env, text=True, **options
        )
