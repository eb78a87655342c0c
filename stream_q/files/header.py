"""What the columns of a log are taken for."""

import re
from collections.abc import Sequence
from functools import lru_cache

from stream_q.core.labels import listing
from stream_q.core.settings import FIELDS, NO_COLUMN
from stream_q.core.traits import STREAM
from stream_q.files.traits import Traits
from stream_q.wire.fields import Paths, columns_of, field_of, plain
from stream_q.wire.schema import RowSchema, root_of

# What orders the rows of a log that has no next state. Names are as `plain` makes them.
_NUMBERED = "(id|ids|number|num|no|nr|index|idx)?"
SEQUENCE = {
    "episode": re.compile(f"(episodes?|eps?|trajectory|traj|rollout|game|run|session){_NUMBERED}"),
    "device": re.compile(
        f"(device|agent|robot|env|actor|sensor|machine|user|patient|subject|seed){_NUMBERED}"
    ),
    "step": re.compile(f"(steps?|timesteps?|t|tick|frame){_NUMBERED}"),
    "time": re.compile("time|timestamp|ts|date|datetime"),
    "first": re.compile("episodestarts?|isfirst"),
}
_EARLIER = re.compile("(prev|previous|old|last|prior|from)(state|obs|observation|s)")
_LIKE_NEXT = re.compile(r"next|successor|following|(\b|_)(new|prime|after|to)(\b|_)|'$", re.I)
_LIKE_END = re.compile("(is|game|episode)?(over|end|ended|finished|final|last|done|endofepisode)")


class Header:
    """Readers ask it, and it remembers the answers, to say what was read."""

    def __init__(self, schema: RowSchema, *, one_step: bool) -> None:
        self.schema, self.one_step = schema, one_step
        self.paths: Paths = {}
        self.is_by_position = False
        self.unused_rows = 0  # of a replay buffer, which were left out
        self._names: dict[str, None] = {}
        self.traits = Traits(merges_tasks="task" in dict(schema.fields))
        self.others = lru_cache(64)(self._others)
        self.take = lru_cache(64)(self._take)

    @property
    def unused(self) -> list[str]:
        used = _used(self.paths, list(self._names)) | {STREAM}
        return [name for name in self._names if name and name not in used]

    def lacking(self, names: Sequence[str]) -> list[str]:
        """The required fields that columns with these names do not provide."""
        paths = self.schema.keys(tuple(names)).paths
        found = {f for f, path in paths.items() if all(root_of(c, names) for c in columns_of(path))}
        chosen = [field for field, path in self.schema.fields if path != NO_COLUMN]
        return [f for f in dict.fromkeys((*FIELDS[self.one_step : 3], *chosen)) if f not in found]

    def why_lacking(self, names: Sequence[str]) -> str:
        lacking, chosen = self.lacking(names), dict(self.schema.fields)
        wanted = (f"{f} (mapped to {chosen[f]!r})" if f in chosen else f for f in lacking)
        bandit = ", or pass --one-step if it is a bandit's log" if lacking == ["state"] else ""
        return (
            f"no column for {', '.join(wanted)} among {listing(map(repr, names), 20)}. "
            f"Name it with --field {lacking[0]}=COLUMN{bandit}"
        )

    def needed(self, names: Sequence[str]) -> list[str]:
        """Those of a file's columns that have to be loaded."""
        if self.lacking(names):
            raise ValueError(self.why_lacking(names))
        used = _used(self.take(tuple(names)), names)
        return [name for name in names if name in used]

    def _others(self, names: tuple[str, ...]) -> list[str]:
        """The columns that are no part of a transition. A device's is one, though it is used."""
        paths = {field: path for field, path in self.take(names).items() if field != "device"}
        used = _used(paths, names)
        return [name for name in names if name not in used and not _is_later(name)]

    def check_joinable(self) -> None:
        """Rows are not joined if another column seems to know better."""
        chosen, has_end = dict(self.schema.fields), self.paths.keys() & {"done", "terminated"}
        for name in self.unused:
            like_next = _LIKE_NEXT.search(name) or field_of(name) == "next_state"
            field = "next_state" if like_next and "action" not in name.lower() else None
            if _LIKE_END.fullmatch(plain(name)) and not has_end:
                field = "done"
            if field and field not in chosen:
                raise ValueError(
                    f"it has no {field} column, unless that is {name!r}. If so, pass --field "
                    f"{field}={name}. If not, pass --field {field}={NO_COLUMN}"
                )

    def _take(self, names: tuple[str, ...]) -> Paths:
        paths, unused, _ = self.schema.keys(names)
        if "next_state" not in paths and "next_state" not in dict(self.schema.fields):
            paths = paths | _before_and_after(paths.get("state"), unused)
        if "next_state" not in paths and not self.one_step:
            for field, usual in SEQUENCE.items():
                found = tuple(name for name in unused if usual.fullmatch(plain(name)))
                if found and field not in dict(self.schema.fields):
                    keyed = field in ("episode", "device") and len(found) > 1
                    paths = paths | {field: found if keyed else max(found, key=len)}
        if len(self._names) < 1000:
            self._names |= dict.fromkeys(names)
        self.paths |= {field: path for field, path in paths.items() if field not in self.paths}
        return paths


def _before_and_after(state: object, unused: Sequence[str]) -> Paths:
    """Beside `prev_state`, `state` is the next state. So is `s1` beside `s`."""
    for name in unused if isinstance(state, str) else ():
        if _EARLIER.fullmatch(plain(name)):
            return {"state": name, "next_state": str(state)}
        if plain(name) == f"{plain(str(state))}1":
            return {"next_state": name}
    return {}


def _is_later(name: str) -> bool:
    return bool(_LIKE_NEXT.search(name)) or plain(name) in ("return", "returns")


def _used(paths: Paths, names: Sequence[str]) -> set[str | None]:
    return {root_of(column, names) for path in paths.values() for column in columns_of(path)}
