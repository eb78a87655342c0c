"""Write the fixtures, by running each release from this clone's history.

    python -m tests.released.write format3

Name the ones to write. Add fixtures when a format is released, and leave the older ones as they
are. The releases need `pysimdjson`, and that of format 2 needs `simpleeval` too.
"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from stream_q import open_table
from tests.released import FOLDERS, SAID
from tests.support.reference import stream
from tests.support.release import FORMAT_1, FORMAT_2, FORMAT_3, Release

SCRIPTS = Path(__file__).parent / "scripts"


def script(release, name, *arguments):
    return release.python((SCRIPTS / f"{name}.py").read_text(), *arguments)


def copy_of(folder, release):
    """To ask questions of, since asking may tidy up after a kill."""
    return shutil.copytree(folder, release.folder / "copy")


def format1(ending, release, folder):
    reply = script(release, "format1", folder / "data", ending)
    copy = copy_of(folder, release) / "data"
    answers = script(release, "ask_format1", copy)
    release.run("train", "-", "--data", copy, input=json.dumps(stream(300)))
    return {"reply": reply, "answers": answers, "q after more": open_table(copy).q.tolist()}


def trained_on(rows, release, folder):
    release.run("train", "-", "--data", folder / "data", "--alpha", 1, input=json.dumps(rows))
    return rows


def format1_numpy_labels(release, folder):
    states = ["[0 1]", "(np.int64(2), np.int64(3))", "(2, 3)", "(0, {'prob': 1})"]
    rows = [[state, "np.int64(1)", number + 1, None, 1] for number, state in enumerate(states)]
    trained_on([*rows, [0, 1, 0, None, 1]], release, folder)
    return states


def format2_spaces(release, folder):
    states = ["a\u00a0b", "a b", "c\u00a0d"]
    rows = [[state, 0, number + 1, None, 1] for number, state in enumerate(states)]
    trained_on(rows, release, folder)
    return states


def format2(name, arguments, release, folder):
    return script(release, f"format2_{name}", folder / "data", *arguments)


def format2_backup(release, folder):
    data = release.folder / "data"
    script(release, "format2_controller", data, "auto")
    release.run("backup", folder / "backup", "--data", data)


def format2_config(release, folder):
    guide = (release.folder / "docs/equipment.md").read_text()
    return guide.split("```toml")[1].split("```")[0]


def format3(release, folder):
    data = folder / "data"
    script(release, "format3", data)
    release.run("tag", "good", "--at", 75, "--data", data)
    release.run("pin", 100, "--table", "planned", "--data", data)
    (folder / "policies").mkdir()
    for table in ("default", "planned", "binned", "modelled"):
        for ending in ("json", "npz"):
            path = folder / "policies" / f"{table}.{ending}"
            release.run("export", "-o", path, "--table", table, "--data", data)
    transitions = {
        table: release.run("export", "--transitions", "--table", table, "--data", data)
        for table in ("default", "planned", "binned", "modelled", "living")
    }
    answers = script(release, "ask_format3", copy_of(folder, release))
    return {"answers": answers, "transitions": transitions}


FIXTURES = {
    "format1-stopped": (FORMAT_1, partial(format1, "stopped")),
    "format1-killed": (FORMAT_1, partial(format1, "killed")),
    "format1-numpy-labels": (FORMAT_1, format1_numpy_labels),
    "format2-off": (FORMAT_2, partial(format2, "controller", ["off"])),
    "format2-trial": (FORMAT_2, partial(format2, "controller", ["trial"])),
    "format2-readings": (FORMAT_2, partial(format2, "readings", [])),
    "format2-unlearned": (FORMAT_2, partial(format2, "unlearned", [])),
    "format2-backup": (FORMAT_2, format2_backup),
    "format2-config": (FORMAT_2, format2_config),
    "format2-spaces": (FORMAT_2, format2_spaces),
    "format3": (FORMAT_3, format3),
}


def write(name):
    commit, fill = FIXTURES[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "fixture")
        folder.mkdir()
        said = fill(Release(Path(scratch, "release"), commit), folder)
        (folder / SAID).write_text(json.dumps(said))
        shutil.make_archive(FOLDERS / name, "zip", folder)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write(name)
