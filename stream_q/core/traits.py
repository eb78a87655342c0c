"""A log's other columns with few values, such as which robot a row is from.

The journal keeps them with the name of each row's sender, so that `evaluate` can tell whether one
of them matters.
"""

import json
from collections.abc import Mapping

ORIGIN = ("time", "source", "episode")  # the columns that an export adds to each transition
STREAM = "env"  # the column that tells which of several environments a row is from
_MARK = "\x1f"


def attached(sender: str, traits: Mapping[str, str]) -> str:
    return f"{sender}{_MARK}{json.dumps(traits, separators=(',', ':'))}" if traits else sender


def detached(name: str) -> tuple[str, dict[str, str]]:
    sender, _, traits = name.partition(_MARK)
    return (sender, json.loads(traits)) if traits and name.startswith("file/") else (name, {})
