"""Next steps that name a command or a flag, of which the core and the engine know nothing."""

import shlex
from importlib.util import find_spec

from stream_q.core.errors import StreamQError
from stream_q.core.labels import printable


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def require_extra(extra: str, *modules: str) -> None:
    """Raise with the install command unless the modules of an extra are installed."""
    if not all(map(find_spec, modules)):
        raise StreamQError(
            f"This needs the '{extra}' extra. Install stream-q again with it; in a clone, run: "
            f"pip install '.[{extra}]'"
        )


def see_rejects(table: str) -> str:
    """Where to read why something was rejected."""
    option = "" if table == "default" else f" --table {shlex.quote(table)}"
    return f"See `stream-q rejects{option}`."


def yielded_to(host: str) -> str:
    return (
        f"an earlier learner, on {printable(host[:60])}, answers devices and clients, so this one "
        "only learns. To answer too, give it another --prefix"
    )
