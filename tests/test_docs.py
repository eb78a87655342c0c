"""The guides' `sh` and `python` blocks run as written, on the test's broker."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stream_q import query
from tests.support.outputs import unmatched
from tests.support.processes import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = ["your-stream", "files", "planning", "gymnasium"]
SLOW_GUIDES = ["readings", "queries", "equipment", "devices"]
EXTRAS = {"readings": "gymnasium", "queries": "matplotlib", "gymnasium": "gymnasium"}
BLOCK = re.compile(r"```(sh|python)\n(.*?)```(?:\n\n```text( varies)?\n(.*?)```)?", re.S)


@pytest.mark.parametrize(
    ("printed", "passes"),
    [
        ("It cost 19.2, which is 11.8% less.", True),
        ("It cost 19.2, which is 11.8% more.", False),
        ("It cost 19.2, which is 80% less.", False),
        ("It cost -19.2, which is 11.8% less.", False),
        ("", False),
    ],
)
def test_output_that_varies_must_keep_its_words_signs_and_sizes(printed, passes):
    assert (unmatched(printed, "It cost 18.91, which is 13.5% less.") == []) == passes


@pytest.fixture
def follow(broker, spawn, need, tmp_path):
    """Run a guide, and return all that it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "STREAM_Q_BROKER": broker.url}
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    need("mosquitto_pub")

    def run(command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment(**env), capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    def follow(page):
        printed = []
        for kind, block, varies, shown in BLOCK.findall((ROOT / page).read_text()):
            block = block.replace("1883", str(broker.port)).replace("mqtt://localhost", broker.url)
            output = run([sys.executable, "-c", block]) if kind == "python" else shell(block)
            if varies:
                assert unmatched(output, shown) == [], output
            elif shown:
                assert output.strip() == shown.strip()
            printed.append(output)
        return printed

    def shell(block):
        printed = ""
        for line in block.replace("mosquitto_pub", f"mosquitto_pub -p {broker.port}").splitlines():
            if line.endswith("&"):
                follow.background.append(spawn(*shlex.split(line[:-1]), env=env, cwd=tmp_path))
            else:
                printed += run(["sh", "-c", line])
        return printed

    follow.run, follow.background = run, []
    return follow


def test_the_readme_shows_what_it_prints_and_its_tidying_leaves_no_session(follow):
    follow("README.md")
    for process in follow.background:
        process.stop()
    (tidy,) = re.findall(r"^rm -r .*", (ROOT / "README.md").read_text(), re.M)
    assert "Ended 1 session" in follow.run(["sh", "-c", tidy])
    assert follow.run(["stream-q", "sessions", "--json"]) == "[]\n"


@pytest.mark.parametrize(
    "guide", [*GUIDES, *(pytest.param(each, marks=pytest.mark.long) for each in SLOW_GUIDES)]
)
def test_a_guide_shows_what_its_commands_print(follow, guide):
    if guide in EXTRAS:
        pytest.importorskip(EXTRAS[guide])
    printed = follow(f"docs/{guide}.md")
    if guide == "devices":
        learned, chance = map(int, re.findall(r"(\d+)%", printed[0]))
        assert learned > chance + 25


def test_the_python_guide_works(follow, tmp_path):
    pytest.importorskip("gymnasium")
    follow("docs/python.md")
    assert query.status(tmp_path / "stream-q-data")["applied"] == 2


def test_the_asyncapi_file_is_what_the_models_give():
    made = subprocess.check_output([sys.executable, ROOT / "docs/asyncapi.py"])
    assert json.loads(made) == json.loads((ROOT / "docs/asyncapi.json").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                re.sub("[^-a-z0-9]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
