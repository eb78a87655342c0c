"""Naming moments: by transition count, time, age or tag."""

import re
import time
from datetime import UTC, datetime
from typing import TypeAlias

from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.labels import listing
from stream_q.store import journal
from stream_q.store.database import Stored
from stream_q.store.journal import Moment

When: TypeAlias = int | str | datetime | Moment | None

_COUNT = re.compile(r"[0-9]{1,18}|[0-9]{1,3}([,_][0-9]{3}){1,5}")
_AGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_TAG = re.compile(r"[^\W\d][\w.-]{0,63}")


def resolve(stored: Stored, when: When) -> Moment:
    """The moment that a user's `--at` means. None and `now` mean the latest."""
    if isinstance(when, Moment):
        return when
    head = journal.head(stored)
    text = "now" if when is None else str(when).strip()
    if text == "now":
        return head
    if _COUNT.fullmatch(text):
        count, first = int(text.replace(",", "")), journal.first(stored)
        if not first.applied <= count <= head.applied:
            pruned = " (earlier history was pruned)" if first.applied else ""
            raise StreamQError(
                f"Table {stored.name!r} has no moment {count:,}. Choose a count from "
                f"{first.applied:,}{pruned} to {head.applied:,}."
            )
        return journal.at_count(stored, count)
    known = tags(stored)
    if text in known:
        return known[text]
    try:
        if age := _AGE.fullmatch(text):
            instant = time.time() - float(age[1]) * _SECONDS[age[2]]
        else:
            instant = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a moment. Give a transition count, a time (2026-05-01T08:00), an "
            f"age (10m, 2h, 1d) or a tag ({listing(known) or 'there are none'})."
        ) from None
    if moment := journal.at_time(stored, instant):
        return moment
    raise StreamQError(
        f"The history of table {stored.name!r} begins at {iso(journal.first(stored).time)}, "
        f"after {text}. Choose a later moment."
    )


def iso(seconds: float) -> str:
    """A time in the form that `resolve` reads."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def tags(stored: Stored) -> dict[str, Moment]:
    query = "SELECT name, entry, applied, time FROM tags WHERE table_id = ? ORDER BY entry, applied"
    return {row[0]: Moment(*row[1:]) for row in stored.run(query)}


def add_tag(stored: Stored, name: str, moment: Moment) -> None:
    if not _TAG.fullmatch(name) or name == "now":
        raise UsageError(
            "A tag starts with a letter, has up to 64 letters, digits, dots, dashes and "
            "underscores, and is not 'now'."
        )
    if name in tags(stored):
        raise StreamQError(f"The tag {name!r} exists. Choose another, or --delete it first.")
    stored.run("INSERT INTO tags VALUES (?, ?, ?, ?, ?)", name, *moment)


def delete_tag(stored: Stored, name: str) -> None:
    if not stored.run("DELETE FROM tags WHERE table_id = ? AND name = ?", name).rowcount:
        raise StreamQError(f"There is no tag {name!r}. `stream-q snapshots` lists the tags.")
