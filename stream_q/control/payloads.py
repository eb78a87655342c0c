"""The value that a stock device's message holds for an input."""

import csv
import json
import re
from datetime import datetime, tzinfo

from stream_q.control.words import meaning
from stream_q.core import limits
from stream_q.core.bins import dig
from stream_q.core.controls import Input
from stream_q.core.labels import Label, label

_LONGEST = 2**18
LATEST_SECONDS = 2e11  # about the year 8000; more is a time in milliseconds
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.ASCII | re.I)


class NotThere(Exception):
    """The message is about something else, as many on a shared topic are."""


def value_in(payload: bytes, source: Input) -> Label | None:
    """None if it cannot be read. A word such as `unavailable` comes back as it is."""
    try:
        text = payload.decode().strip() if len(payload) <= _LONGEST else ""
        if source.field:
            return _field(json.loads(text), source.field)
        if source.column:
            delimiter = next((each for each in "\t;," if each in text), " ")
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            text = cells[source.column - 1]
            return value_of(text if delimiter == "," else text.replace(",", "."))
        return value_of(json.loads(text) if text.startswith('"') else text)
    except (ValueError, IndexError, RecursionError, csv.Error):
        return None


def time_in(payload: bytes, field: str, zone: tzinfo | None) -> float | None:
    try:
        return time_of(value_in(payload, Input("", "", field)), zone)
    except NotThere:
        return None


def time_of(given: object, zone: tzinfo | None, *, fold: int = 0) -> float | None:
    """From ISO 8601, or Unix seconds or milliseconds. A time with no zone is in `zone`.

    With `fold` 1, a time in autumn's repeated hour is that of its second pass.
    """
    try:
        if isinstance(found := value_of(given), int | float):
            return found / 1000 if found >= LATEST_SECONDS else found
        time = datetime.fromisoformat(str(found))
        return time.replace(tzinfo=time.tzinfo or zone, fold=fold).timestamp()
    except (ValueError, OverflowError):
        return None


def is_online(payload: bytes) -> bool | None:
    """What a last-will topic says; None if it is neither."""
    try:
        found = value_in(payload, Input("", "", "state" if payload.startswith(b"{") else None))
    except NotThere:
        return None
    words: dict[Label, bool] = {"online": True, 1: True, "offline": False, 0: False}
    return None if found is None else words.get(meaning(found))


def _field(message: object, path: str) -> Label | None:
    if (found := dig(message, path)) is not None:
        return value_of(found)
    parent, _, key = path.rpartition(".")
    holder = dig(message, parent) if parent else message
    if isinstance(message, dict) and not (isinstance(holder, dict) and key in holder):
        raise NotThere
    return None


def value_of(given: object) -> Label | None:
    if isinstance(given, str):
        given = given.strip()
        if _NUMBER.fullmatch(given):
            given = float(given)
    try:
        found = label(given)
        return None if isinstance(found, int | float) and abs(found) > limits.REWARD else found
    except (ValueError, OverflowError):
        return None
