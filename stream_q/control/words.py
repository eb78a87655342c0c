"""What a word means. Devices spell one thing in many ways: `on`, `ON`, `true` and 1."""

from stream_q.core.labels import Label

NO_VALUE = frozenset({"nan", "unavailable", "unknown", "none", "null", "offline"})
_SWITCHES = {"on": 1, "true": 1, "off": 0, "false": 0}


def meaning(value: Label) -> Label:
    """Two values are the same if their meanings are equal."""
    if not isinstance(value, str):
        return value
    word = value.casefold()
    return _SWITCHES.get(word, word)
