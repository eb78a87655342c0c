"""Errors meant for users: each names its cause and the next step."""

import shlex
from importlib.util import find_spec


class StreamQError(Exception):
    """Something that the user can act on went wrong."""


class UsageError(StreamQError, ValueError):
    """The call itself is wrong: an option, a setting or an argument."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise with the install command unless the modules of an extra are installed."""
    if not all(map(find_spec, modules)):
        raise StreamQError(
            f"This needs the '{extra}' extra. In the stream_q checkout, run: "
            f"pip install '.[{extra}]'"
        )


def see_rejects(table: str) -> str:
    """Where to read why something was rejected."""
    option = "" if table == "default" else f" --table {shlex.quote(table)}"
    return f"See `stream-q rejects{option}`."
