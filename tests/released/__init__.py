"""Folders that each release wrote itself, with what it said of them. `write.py` made them."""

import json
import shutil
from pathlib import Path

FOLDERS = Path(__file__).parent / "folders"
SAID = "said.json"


def unpack(name, folder):
    """Put the fixture's files, such as `data`, into a folder. Returns what the release said."""
    shutil.unpack_archive(FOLDERS / f"{name}.zip", folder)
    return json.loads((folder / SAID).read_text())
