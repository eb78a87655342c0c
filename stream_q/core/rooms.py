"""One section of a config for many tables: `[tables."{room}"]` with `room = ["hall", "study"]`."""

import re
from collections.abc import Mapping
from typing import Any

from stream_q.core.errors import UsageError

Sections = Mapping[str, Mapping[str, Any]]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def expanded(sections: Sections) -> dict[str, dict[str, Any]]:
    """A table's own section overrides single keys of the shared one."""
    found = {name: dict(own) for name, own in sections.items() if not _PLACEHOLDER.search(name)}
    for pattern, section in sections.items():
        if not (placeholder := _PLACEHOLDER.search(pattern)):
            continue
        shared = dict(section)
        if not isinstance(rooms := shared.pop(key := placeholder[1].lower(), None), list):
            raise UsageError(f'[tables."{pattern}"] needs a list, as in {key} = ["hall", "study"].')
        for room in map(str, rooms):
            name = pattern.replace(placeholder[0], room)
            found[name] = _overridden(_filled(shared, placeholder[0], room), found.get(name, {}))
    return found


def _filled(value: Any, placeholder: str, room: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _filled(each, placeholder, room) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, placeholder, room) for each in value]
    return value.replace(placeholder, room) if isinstance(value, str) else value


def _overridden(shared: Any, own: Any) -> Any:
    if not (isinstance(shared, Mapping) and isinstance(own, Mapping)):
        return own
    return {**shared, **{key: _overridden(shared.get(key), each) for key, each in own.items()}}
