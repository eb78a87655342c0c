"""A payload to validated rows, or a request. `decoders.py` reads many at once, and has to agree."""

import csv
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, compress
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from stream_q.control.devices import Observation
from stream_q.core import limits, reprs
from stream_q.core.bins import Bin, dig, placed
from stream_q.core.columns import Columns
from stream_q.core.transitions import Transition
from stream_q.wire import columns, models
from stream_q.wire.schema import Bad, RowSchema, excerpt

_PYTHON_WORD = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|True|False|None')
_JSON_WORDS = {b"True": b"true", b"False": b"false", b"None": b"null"}
_REASONS_PER_MESSAGE = 100
_NEARBY = 100  # rows that are made from columns at once
_ANOTHER = Bad("one of many bad rows in this message")
_OBSERVED = frozenset(models.Observe.model_fields)
_ENVELOPE = ("source", "seq", "ordered")
_JSON = re.compile(rb"(?:%s)?\s*(?:[\[{]|(?:\w*\(.*\)\s*$))" % BOM_UTF8)

TOO_DEEP = f"nested deeper than {limits.NESTING} levels"
TOO_LARGE = "the message is over the limit of 16 MiB"


class Decoded(NamedTuple):
    rows: Sequence[Transition | Bad]
    numbered: models.Numbered | None = None
    ignored: tuple[str, ...] = ()  # keys of its first or last transition

    def checksums(self, schema: RowSchema) -> Callable[[int], int]:
        """By a row's index, the checksum of what it means, however it was spelled."""
        if not isinstance(rows := self.rows, Columns):
            return lambda index: _checksum(rows[index], schema)
        nearby = cache(lambda part: list(rows[part * _NEARBY : (part + 1) * _NEARBY]))
        return lambda index: _checksum(nearby(index // _NEARBY)[index % _NEARBY], schema)


def _checksum(row: Transition | Bad, schema: RowSchema) -> int:
    if isinstance(row, Bad):
        return 0
    row = schema.labelled(row)
    return zlib.crc32(to_json((*row[:4], bool(row[4]), *row[5:])))


def decode(payload: bytes, schema: RowSchema, first_row: int = 0) -> Decoded:
    """The rows of a message in any form. A message that cannot be read is one bad row."""
    try:
        items, numbered = _items(payload, schema)
        rows = _rows(items, schema, first_row)
        return Decoded(rows, numbered, _ignored(items, rows, schema))
    except Exception as error:  # whatever it is, it would come again after every restart
        return Decoded([Bad(models.reason(error))])


def _items(payload: bytes, schema: RowSchema) -> tuple[list[Any], models.Numbered | None]:
    if not _JSON.match(payload):
        return _text_lines(payload), None
    value = parse_json(payload)
    if not isinstance(value, dict):
        return value if is_batch(value) else [value], None
    if "transitions" in value:
        return value["transitions"], numbered_in(value)
    return list(columns.rows_in(value, schema) or [value]), None


def fields_in(payload: bytes, schema: RowSchema) -> tuple[Bin, ...]:
    """Those of a message's first valid transition. Raises ValueError with the first one's fault."""
    faults = []
    try:
        items = _items(payload, schema)[0][:_REASONS_PER_MESSAGE]
    except Exception as error:  # as in `decode`
        raise ValueError(models.reason(error)) from None
    for item in items:
        try:
            schema._replace(bins=(found := schema.fields_in(item))).row(item)
        except ValueError as error:
            faults.append(models.reason(error))
        else:
            return found
    raise ValueError(faults[0] if faults else "the message has no transition")


def fields_in_request(request: dict[str, Any], schema: RowSchema) -> tuple[Bin, ...]:
    schema, named = _for_request(request, schema)
    return schema.fields_in(named)


def _ignored(
    items: list[Any], rows: Sequence[Transition | Bad], schema: RowSchema
) -> tuple[str, ...]:
    found: tuple[str, ...] = ()
    for index in (0, -1)[: len(items)]:
        if type(items[index]) is dict and not isinstance(rows[index], Bad):
            found += schema.keys(tuple(items[index])).unused
    return found


def numbered_in(value: dict[str, Any]) -> models.Numbered | None:
    """An object with `transitions` is a numbered message, or else only wraps a batch."""
    if isinstance(value["transitions"], list) and not any(key in value for key in _ENVELOPE):
        return None
    return models.Numbered.model_validate(value)


def _rows(items: list[Any], schema: RowSchema, first_row: int) -> Sequence[Transition | Bad]:
    rows: list[Transition | Bad] = []
    bad = 0
    for index, item in enumerate(items, first_row):
        explain = bad < _REASONS_PER_MESSAGE
        if not explain and not (item and _like_a_row(item)):
            rows.append(_ANOTHER)
            continue
        try:
            rows.append(schema.row(item))
        except ValueError as error:
            bad += 1
            where = f"row {index}: " if len(items) > 1 or first_row else ""
            rows.append(Bad(where + models.reason(error), excerpt(item)) if explain else _ANOTHER)
    return rows


def is_batch(items: list[Any]) -> bool:
    """Whether an array holds transitions, rather than being one whose states are lists."""
    if len(items) == 5 and {type(items[2]), type(items[4])}.isdisjoint((list, tuple, dict)):
        return _like_a_row(items[0]) and _like_a_row(items[1])
    return any(map(_like_a_row, items)) or all(isinstance(item, list) for item in items)


def _like_a_row(item: object) -> bool:
    return isinstance(item, dict) or (isinstance(item, list | tuple) and len(item) == 5)


def _text(payload: bytes) -> str:
    try:
        text = payload.removeprefix(BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (byte {error.start})") from None
    if not text or text.isspace():
        raise ValueError("the message is empty")
    return text


def _text_lines(payload: bytes) -> list[list[str]]:
    lines = (line for line in _text(payload).splitlines() if line.strip())
    try:
        rows = [[c.strip() for c in row] for row in csv.reader(lines, skipinitialspace=True)]
    except csv.Error as error:
        raise ValueError(f"not a line of five values: {error}") from None
    if not any(len(row) == 5 for row in rows):
        raise ValueError("neither JSON nor a line of state,action,reward,next_state,done")
    return rows


def parse_json(payload: bytes) -> Any:
    """JSON within the limits, or such a value as Python prints it."""
    if len(payload) > limits.MESSAGE_BYTES:
        raise ValueError(TOO_LARGE)
    payload = payload.removeprefix(BOM_UTF8)
    try:
        value = from_json(payload)
    except ValueError as error:
        if "recursion" in str(error):
            raise ValueError(TOO_DEEP) from None
        _text(payload)
        try:
            value = _from_python(payload)
        except ValueError:
            raise ValueError(f"not valid JSON: {error}") from None
    if payload.count(b"[") + payload.count(b"{") > limits.NESTING:
        _check_nesting(value)
    return value


def _from_python(payload: bytes) -> object:
    with suppress(ValueError):  # this way has no limit on the length
        return from_json(_PYTHON_WORD.sub(lambda m: _JSON_WORDS.get(m[0], m[0]), payload))
    value = reprs.parse(payload.decode())
    return list(value) if isinstance(value, tuple) else value


def _check_nesting(value: object) -> None:
    level: list[Any] = [value] if type(value) in (list, dict) else []
    for _ in range(limits.NESTING):
        children = [*chain.from_iterable(p.values() if type(p) is dict else p for p in level)]
        level = [*compress(children, map({list, dict}.__contains__, map(type, children)))]
    if level:
        raise ValueError(TOO_DEEP)


def parse_request(payload: bytes) -> dict[str, Any]:
    request = parse_json(payload)
    if not isinstance(request, dict):
        raise ValueError('a request is an object, such as {"state": 0}')
    return request


def act(request: dict[str, Any], schema: RowSchema) -> models.Act:
    """Its state is as `measured` gives it."""
    asked = models.Act.model_validate(request | _request_fields(request, schema))
    asked.state = schema.measured("state", asked.state)
    return asked


def observation(request: dict[str, Any], schema: RowSchema) -> Observation:
    named = request if _is_usual(request, schema) else request | _request_fields(request, schema)
    seen: models.Observe = models.Observe.__pydantic_validator__.validate_python(named)
    done, truncated = seen.ending(can_go_on=seen.state is not None and seen.actions != [])
    valid = None if done and seen.state is None else schema.measured("state", seen.state)
    state = None if valid is None else placed(valid, schema.bins)
    reading = valid if schema.bins and isinstance(valid, tuple) else None
    if seen.actions == [] and not done:
        raise ValueError("actions is empty, but the episode is not done")
    actions = tuple(seen.actions) if seen.actions else None
    return Observation(
        state, seen.reward, done, truncated, seen.step, seen.action, actions, reading
    )


def ignored_in(request: dict[str, Any], schema: RowSchema) -> tuple[str, ...]:
    """The keys of an observation that mean nothing to the learner."""
    if _is_usual(request, schema):
        return ()
    schema, named = _for_request(request, schema)
    return tuple(key for key in schema.keys(tuple(named)).unused if key not in ("step", "id"))


def _is_usual(request: dict[str, Any], schema: RowSchema) -> bool:
    """Whether an observation's keys are the fields' own names."""
    return "state" in request and request.keys() <= _OBSERVED and not schema.fields


def _request_fields(request: dict[str, Any], schema: RowSchema) -> dict[str, Any]:
    schema, named = _for_request(request, schema)
    return schema.values(named)


def _for_request(request: dict[str, Any], schema: RowSchema) -> tuple[RowSchema, dict[str, Any]]:
    # A request may lack any field, so a mapping counts only where it leads to a value.
    present = tuple(
        (f, path) for f, path in schema.fields if dig(request, path.split(",")[0]) is not None
    )
    # In a request, `actions` lists the legal ones and is no spelling of `action`.
    named = {key: value for key, value in request.items() if key != "actions"}
    return schema._replace(fields=present), named
