"""Recognising the fields of a transition by their usual names in RL code and data sets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from stream_q.core.settings import NO_COLUMN

Path: TypeAlias = str | tuple[str, ...]  # several, for a state that is spread over columns
Paths: TypeAlias = dict[str, Path]

_STATE = ("state", "obs", "observation", "s", "o")
_AFTER = ("next{}", "new{}", "{}next", "{}prime", "{}'", "{}t1", "{}t+1", "{}tp1", "{}new")

# Names in lower case without separators, in tiers: a match in an earlier tier wins.
_TIERS: dict[str, list[list[str]]] = {
    "state": [
        ["state", "states"],
        ["obs", "observation", "observations", "currentstate", "curstate", "currstate"],
        ["s", "st", "o", "statet", "obst", "prevstate", "oldstate", "context"],
    ],
    "action": [
        ["action", "actions"],
        ["act", "acts", "actiont", "actiontaken"],
        ["a", "at", "arm"],
    ],
    "reward": [["reward", "rewards"], ["rew", "rews", "rwd", "rewardt"], ["r", "rt"]],
    "next_state": [
        ["nextstate", "nextstates"],
        [form.format(name) for form in (*_AFTER, "{}2") for name in _STATE]
        + ["nextobservations", "sp", "ns"],
    ],
    # `done` often includes time limits, and these never do.
    "terminated": [
        ["terminated", "terminateds", "terminations"],
        ["terminal", "terminals", "isterminal"],
    ],
    "done": [["done", "dones", "isdone"], ["d"]],
    "truncated": [
        ["truncated", "truncateds", "truncations", "trunc", "timeout", "timeouts", "istruncated"],
        ["timelimittruncated", "infotimelimittruncated", "infostimelimittruncated"],
    ],
    "info": [["info"], ["infos"]],  # where old Gym put its time limit
    "next_actions": [["nextactions", "nextlegalactions", "legalnextactions", "nextvalidactions"]],
}
_NAMES = {
    name: (field, rank)
    for field, tiers in _TIERS.items()
    for rank, names in reversed(list(enumerate(tiers)))
    for name in names
}
_MOST_SPREAD = 1000  # columns among which states are looked for
_PART = re.compile(r"(.+?)(?:[\s_.:\[-]*(\d+)\]?|[\s_.:-]([^\s_.:-]+))")


def plain(name: str) -> str:
    name = re.sub("[_\u2019\u2032]$", "'", name.strip().lower())
    return re.sub(r"[\s_.(){}-]", "", name)


def field_of(name: str) -> str | None:
    """The field that usually has this name."""
    return _NAMES.get(plain(name), (None, 0))[0]


def columns_of(path: Path) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else path


def recognise(names: Sequence[str], chosen: Mapping[str, str], binned: Sequence[str] = ()) -> Paths:
    """Which name or path holds each field. What the user has `chosen` comes first."""
    paths = {field: _chosen(path, names) for field, path in chosen.items()}
    given = {column for path in paths.values() for column in columns_of(path)}
    free = [name for name in names if name not in given]
    matches: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in free:
        field, rank = _NAMES.get(plain(name), ("", 0))
        if field and field not in paths:
            matches[field].append((rank, name))
    if "action" not in paths and "action" not in matches and (lone := _lone_action(free)):
        matches["action"].append((0, lone))
    if "done" in chosen:
        matches.pop("terminated", None)
    spread = _Spread(names if len(names) <= _MOST_SPREAD else ())
    if "state" not in paths and "state" not in matches:
        taken = {min(found)[1] for field, found in matches.items() if field != "next_state"}
        taken -= {"r", "d"} & set(spread.paired(free))  # beside `next_r`, that is a row
        if state := spread.state([name for name in free if name not in taken], binned):
            paths["state"] = state
    if "state" in paths and (following := spread.following(paths["state"])):
        paths.setdefault("next_state", following)
    in_states = {c for field in ("state", "next_state") for c in columns_of(paths.get(field, ()))}
    for field, found in matches.items():
        found = [m for m in found if m[1] not in in_states and not spread.contradicts(m[1])]
        if found and field not in paths:
            paths[field] = _best(field, found, matches)
    if "reward" not in paths and "visits" in names and ("q" in names or "best" in names):
        raise ValueError("this is an exported table and no log; give it to `train --from`")
    return {field: path for field, path in paths.items() if path != NO_COLUMN}


def _lone_action(names: Sequence[str]) -> str | None:
    """`action:0` is the action, if it is the only column of a vector of actions."""
    parts = (_PART.fullmatch(name.strip()) for name in names[:_MOST_SPREAD])
    found = [
        (name, part[2])
        for name, part in zip(names, parts, strict=False)
        if part and part[2] and plain(part[1]) in ("action", "actions")
    ]
    return found[0][0] if len(found) == 1 and found[0][1] == "0" else None


def _chosen(path: str, names: Sequence[str]) -> Path:
    exact = {name.strip().lower(): name for name in names}
    parts = [path] if path.lower() in exact else [part.strip() for part in path.split(",")]
    found = tuple(part if part in names else exact.get(part.lower(), part) for part in parts)
    return found[0] if len(found) == 1 else found


def _best(
    field: str, found: list[tuple[int, str]], matches: Mapping[str, list[tuple[int, str]]]
) -> str:
    (rank, name), *others = sorted(found)
    # `state` beside `obs` and `next_obs` may well be something else.
    paired = field != "state" or not rank < min(matches.get("next_state", [(0, "")]))[0]
    if others and (others[0][0] == rank or (others[0][0] == 1 and not paired)):
        raise ValueError(
            f"both {name!r} and {others[0][1]!r} could be the {field}; "
            f"choose with --field {field}=NAME"
        )
    return name


class _Spread:
    """States that are spread over columns: `s0, s1`, `state_x, state_y`, or `x` beside `next_x`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._by_plain = list(names), {plain(name): name for name in names}
        self._parts: dict[str, dict[str, str]] = {"state": {}, "next_state": {}}  # name: suffix
        for name in names:
            part = _PART.fullmatch(name.strip())
            if (
                part
                and (field := field_of(part[1])) in self._parts
                and (part[2] or not field_of(name))
            ):
                self._parts[field][name] = (part[2] or part[3]).lower()
        self._nexts = {suffix: name for name, suffix in self._parts["next_state"].items()}
        for later in list(map(self._partner, self._parts["state"])):  # such as `s0_next`
            self._parts["state"].pop(later or "", None)

    def paired(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self._partner(name)]

    def state(self, names: Sequence[str], binned: Sequence[str]) -> Path | None:
        if binned and set(binned) <= set(names):
            return tuple(binned)
        parts = [name for name in self._parts["state"] if name in names]
        if self._is_before_and_after(parts):
            return parts[0]
        if len(parts) == 2 and field_of(parts[1]) and not self.paired(parts):
            raise ValueError(
                f"{parts[1]!r} could be the next state, or a part of the state; say which with "
                f"--field state={','.join(parts)} or --field state={parts[0]} --field "
                f"next_state={parts[1]}"
            )
        if all(self._parts["state"][name].isdecimal() for name in parts):
            parts.sort(key=lambda name: int(self._parts["state"][name]))
        elif not binned:
            parts = self.paired(parts) or parts
        if not (parts := parts or self.paired(names)):
            return None
        return tuple(parts) if len(parts) > 1 else parts[0]

    def following(self, state: Path) -> Path | None:
        parts = list(self._parts["state"])
        if self._is_before_and_after(parts) and state == parts[0]:
            return parts[1]
        found = tuple(filter(None, map(self._partner, columns_of(state))))
        if len(found) < len(columns_of(state)):
            return None
        return found if isinstance(state, tuple) else found[0]

    def contradicts(self, name: str) -> bool:
        """`s2` is the next state only if no `s0`, `s1` or `s3` stands beside it."""
        parts = self._parts["state"]
        return name in parts and (
            bool(self._partner(name)) or sum(map(str.isdecimal, parts.values())) > 1
        )

    def _is_before_and_after(self, parts: Sequence[str]) -> bool:
        """As in `s1, action, reward, s2`."""
        if len(parts) != 2 or self.paired(parts):
            return False
        first, second = map(self._names.index, parts)
        return "action" in map(field_of, self._names[first:second])

    def _partner(self, name: str) -> str | None:
        """The column that holds what this one does, a step later."""
        if following := self._nexts.get(self._parts["state"].get(name, "")):
            return following
        forms = (form.format(plain(name)) for form in _AFTER)
        return next((self._by_plain[form] for form in forms if form in self._by_plain), None)
