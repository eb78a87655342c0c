"""What the order of a log's rows gives away: that they cannot be joined, or are of SARSA."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from stream_q.core.settings import FIELDS
from stream_q.files.blocks import Block, Row, one_by_one
from stream_q.files.numbers import NUMBER

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TELLING_EPISODES, _TELLING_ROWS = 3, 1000


class RowOrder:
    def __init__(self, *, trusts_episodes: bool) -> None:
        self._episodes = self._rises = self._falls = 0
        self._first_owner = self._owner = self._doubt = ""
        self._time: Any = None
        self.watches_episodes = not trusts_episodes

    def note(self, owner: str, values: dict[str, Any], row: int, line: int) -> None:
        """`owner` is the row's episode and device."""
        if not row and values.get("action") in (None, ""):
            self._doubt = (
                "its first row has no action, so each state seems to come after its action. "
                "Move the actions and rewards up by one row"
            )
        time: Any = _time(values.get("time"))
        if owner == self._owner and time is not None and type(time) is type(self._time):
            self._rises += time > self._time
            self._falls += time < self._time
        if owner != self._owner:
            self._note_other_owner(owner, values, row, line)
        self._owner, self._time = owner, time

    def check(self) -> None:
        if self._doubt:
            raise ValueError(self._doubt)
        if self._falls > max(self._rises, 1):
            raise ValueError("its times fall. Put the oldest row first, or pass --field time=-")

    def _note_other_owner(self, owner: str, values: dict[str, Any], row: int, line: int) -> None:
        if owner == self._first_owner and self.watches_episodes:
            self.watches_episodes = False
            in_blocks = self._episodes >= _TELLING_EPISODES and row >= 2 * self._episodes
            if in_blocks and not values.keys() & {"step", "device", "done", "terminated"}:
                self._doubt = (
                    f"line {line} goes back to the first episode. If a new run begins there, "
                    "split the file. If that episode goes on, pass --field episode=COLUMN"
                )
        self._first_owner, self._episodes = self._first_owner or owner, self._episodes + 1


def refuse_sarsa(records: Sequence[Row | Block]) -> None:
    """For rows of five unnamed values, whose last is taken for `done`."""
    rows = [
        [values[field] for field in FIELDS[:5]]
        for _, values in islice(one_by_one(records), _TELLING_ROWS)
        if isinstance(values, dict) and set(FIELDS[:5]) <= values.keys()
    ]
    texts = [[_plain(value) for value in row] for row in rows]
    chained = [
        (row[4], following[1]) for row, following in pairwise(texts) if row[3] == following[0]
    ]
    are_alike = all(fifth == action for fifth, action in chained)
    if are_alike and len(chained) >= 3 and len(set(chained)) > 1:
        raise ValueError(
            "each fifth cell is the next row's action, as in a SARSA log, and would be taken for "
            "`done`. Add a header such as state,action,reward,next_state,next_action"
        )


def _plain(value: object) -> str:
    text = str(value).removesuffix(".0")
    return {"false": "0", "true": "1"}.get(text.lower(), text)


def _time(value: object) -> float | str | None:
    if NUMBER.fullmatch(text := str(value).strip()):
        return float(text.replace(",", ".").replace("\u2212", "-"))
    return text if _ISO_DATE.match(text) else None
