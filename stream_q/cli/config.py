"""The `--config` file: any option by its name, sections for single commands, and for tables."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_q.core import rooms
from stream_q.core.errors import UsageError
from stream_q.core.settings import TableOptions

_SECTIONS = {"bins", "fields", "tables"}
_NOT_OPTIONS = _SECTIONS | {"password", "token"}


@dataclass
class ConfigFile:
    values: dict[str, Any] = field(default_factory=dict)
    commands: dict[str, dict[str, Any]] = field(default_factory=dict)
    overridden: set[str] = field(default_factory=set)  # the settings that a flag or variable set

    @classmethod
    def read(cls, path: Path, options: Mapping[str, set[str]]) -> "ConfigFile":
        """`options` has the names that each command takes."""
        import tomllib

        try:
            values = _plain(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the config file {path}: {error}.") from None
        sections = [name for name in options if isinstance(values.get(name), dict)]
        commands = {name: _plain(values.pop(name)) for name in sections}
        _check(path, values, _NOT_OPTIONS.union(*options.values()))
        for name, section in commands.items():
            _check(path, section, options[name])
        tables = values.get("tables", {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise UsageError(f"In {path}, put each table's settings under [tables.NAME].")
        values["tables"] = rooms.expanded({name: _plain(own) for name, own in tables.items()})
        return cls(values, commands)

    def defaults(self, command: str) -> dict[str, Any]:
        """The values that a command's options take unless a flag or variable sets them."""
        values = {"table": self.only_table} if self.only_table else {}
        values |= self.values | self.commands.get(command, {})
        if isinstance(values.get("actions"), list):
            values["actions"] = json.dumps(values["actions"], default=str)
        return values

    def for_table(self, table: str, given: dict[str, Any]) -> dict[str, Any]:
        """Settings for one table: its section beats the rest of the file, and a flag both."""
        flags = {name: value for name, value in given.items() if name in self.overridden}
        return {**TableOptions(given, self.tables).of(table), **flags}

    @property
    def only_table(self) -> str | None:
        return next(iter(self.tables)) if len(self.tables) == 1 else None

    @property
    def tables(self) -> dict[str, dict[str, Any]]:
        return dict(self.values.get("tables", {}))


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {name.lower().replace("-", "_"): value for name, value in values.items()}


def _check(path: Path, values: Mapping[str, Any], known: set[str]) -> None:
    for name, value in values.items():
        if isinstance(value, dict) and name in known - _SECTIONS:
            advice = " Did you mean [tables.NAME]?" if name == "table" else ""
            raise UsageError(f"In {path}, {name} takes one value and is no section.{advice}")
    for name in sorted(values.keys() - known):
        from difflib import get_close_matches

        advice = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, 1))
        raise UsageError(f"{path} has the unknown setting {name!r}.{advice or ' Remove it.'}")
