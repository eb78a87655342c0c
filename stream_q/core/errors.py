"""Errors meant for users: each names its cause and the next step."""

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
