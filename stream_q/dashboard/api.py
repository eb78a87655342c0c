"""The JSON API: each function is a route under /api/, and its arguments are the query string's."""

import math
import threading
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from stream_q import query

_MOST_ROWS = 1000
_MOST_DRAWN_CELLS = 10_000
_REST = 4  # the overview is made anew only after so many times as long as making it took

Json = dict[str, Any]


class Api:
    ROUTES = (
        *("tables", "overview", "status", "landmarks", "curves", "rejects"),
        *("grid", "bins", "states", "best", "history", "timeline", "days", "evaluate"),
    )

    def __init__(self, data: Path) -> None:
        self._data = data
        # One refresh of the page asks several questions of the same moment.
        self._opened = lru_cache(maxsize=2)(partial(query.open_table, data))
        self._evaluated = lru_cache(maxsize=16)(
            lambda table, at, pins: query.evaluate(data, table, at)
        )
        self._lines: list[query.OverviewRow] = []
        self._lines_until, self._lines_lock = 0.0, threading.Lock()

    def _table(self, table: str, at: str | None) -> query.TableAt:
        return self._opened(table, query.moment(self._data, table, at))

    def tables(self) -> list[str]:
        return query.table_names(self._data)

    def overview(self, search: str = "", page: int = 1, limit: int = 50) -> Json:
        with self._lines_lock:
            if (started := time.monotonic()) >= self._lines_until:
                self._lines = query.overview(self._data)
                self._lines_until = started + _REST * (time.monotonic() - started)
            lines = self._lines
        wanted, limit = query.folded(search), min(max(limit, 1), _MOST_ROWS)
        found = [
            each
            for each in lines
            if wanted in query.folded(" ".join([each["table"], *each["trouble"]]))
        ]
        pages = max(math.ceil(len(found) / limit), 1)
        page = min(max(page, 1), pages)
        return query.folder_status(self._data) | {
            "tables": len(lines),
            "in_trouble": sum(bool(each["trouble"]) for each in lines),
            "matching": len(found),
            "page": page,
            "pages": pages,
            "rows": found[(page - 1) * limit : page * limit],
        }

    def status(self, table: str = "default", at: str | None = None) -> Json:
        found, latest = query.status(self._data, table, at), query.moment(self._data, table)
        return found | {"latest": latest.applied, "revision": f"{latest.applied}+{latest.event}"}

    def landmarks(self, table: str = "default", at: str | None = None) -> Json:
        return query.snapshots(self._data, table, at)

    def curves(self, table: str = "default", at: str | None = None) -> Json:
        found = query.curves(self._data, table, at, points=400)
        by_episode = {name: array.tolist() for name, array in found._asdict().items()}
        if len(found.episode):
            return by_episode
        applied, reward, window = query.rewards(self._data, table, at, points=100)
        return by_episode | {
            "by_step": {"applied": applied.tolist(), "reward": reward.tolist(), "window": window}
        }

    def grid(self, table: str = "default", at: str | None = None) -> Json | None:
        opened = self._table(table, at)
        if not (on := query.layout(opened)) or on.grid.width * on.grid.height > _MOST_DRAWN_CELLS:
            return None
        values = on.spread(opened.values).tolist()
        return {
            "picture": on.picture,
            "path": on.path,
            "arrows": list(zip(opened.actions, on.arrows, strict=True)),
            "values": [[None if math.isnan(value) else value for value in row] for row in values],
            "states": [
                [_text(on.state((row, column))) for column in range(on.grid.width)]
                for row in range(on.grid.height)
            ],
        }

    def bins(
        self,
        table: str = "default",
        at: str | None = None,
        across: str = "",
        down: str = "",
        near: str = "",
    ) -> query.BinMap | None:
        return query.bin_map(self._table(table, at), across, down, near)

    def states(
        self,
        table: str = "default",
        at: str | None = None,
        search: str = "",
        sort: str = "state",
        page: int = 1,
        limit: int = 50,
    ) -> Json:
        show = partial(
            self._table(table, at).show,
            search=search,
            sort=sort,
            limit=min(limit or _MOST_ROWS, _MOST_ROWS),
        )
        if (found := show(page=page))["pages"] < page:
            found = show(page=found["pages"])
        return found | {"rows": [row | {"text": _text(row["state"])} for row in found["rows"]]}

    def best(self, state: str, table: str = "default", at: str | None = None) -> Json:
        return self._table(table, at).best(state)

    def history(
        self, state: str, table: str = "default", at: str | None = None, limit: int = 8
    ) -> Json:
        return query.history(self._data, table, state, at, min(limit, _MOST_ROWS))

    def rejects(self, table: str = "default", at: str | None = None) -> list[Json]:
        return query.rejects(self._data, table, at, limit=8)

    def timeline(
        self, table: str = "default", at: str | None = None, hours: float = 24
    ) -> query.Timeline:
        return query.timeline(self._data, table, at, hours)

    def days(self, table: str = "default", at: str | None = None) -> list[query.DayReward]:
        return query.days(self._data, table, at)

    def evaluate(self, table: str = "default", at: str | None = None) -> query.Evaluation:
        pins = query.pins_changed(self._data)  # which changes no moment
        return self._evaluated(table, query.moment(self._data, table, at), pins)


def _text(state: Any) -> str | None:
    return None if state is None else query.spell(state)
