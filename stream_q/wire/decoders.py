"""Many messages of one form, decoded together.

Where these give an answer, `messages.decode` gives the same for each message, except that `done`
may be 0 or 1 here. In any doubt they give none.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import DecodeError, Meta, Raw, defstruct, json

from stream_q.core import limits
from stream_q.core.batching import MANY
from stream_q.core.column import Irregular
from stream_q.core.labels import label
from stream_q.core.settings import FIELDS
from stream_q.core.transitions import Transition
from stream_q.wire import bulk, numeric
from stream_q.wire.messages import is_batch
from stream_q.wire.models import SOURCE_PATTERN, Numbered
from stream_q.wire.schema import RowSchema

_Reward = Annotated[float, Meta(ge=-limits.REWARD, le=limits.REWARD)]
_Done = Annotated[int, Meta(ge=0, le=1)] | bool
_State = int | str | tuple[int, ...]
_NAMED = tuple[_State, int | str, _Reward, _State, _Done]
_Short = Annotated[str, Meta(max_length=64)] | None
_HEADER = [  # as in `models.Numbered`
    ("source", Annotated[str, Meta(pattern=SOURCE_PATTERN.replace("$", r"\Z"))]),
    ("seq", Annotated[int, Meta(ge=0, lt=2**62)]),
    ("ordered", bool, False),
    ("rows", bool, False),
    ("id", _Short, None),
    ("run", _Short, None),
]
_NESTED = re.compile(rb"\s*\[\s*[\[{]")
_labels_of = itemgetter(0, 1, 3)
_HEAD_BYTES = 1000
_KINDS, _MOST_KEYS = 64, 64
_LINES = re.compile(r"(?:[\w.+-]++(?:,[\w.+-]++){4}\r?\n)++")
_OF_COLUMNS = {"transitions", "data", "policy_batches"}  # keys; see `columns.rows_in`
_DEPTHS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_NOT_BRACKETS = bytes(byte for byte in range(256) if not _DEPTHS[byte])


class Messages(NamedTuple):
    rows: Sequence[Transition]  # of them all
    starts: Sequence[int]  # of each one's rows, and last their end
    headers: Sequence[Numbered] = ()
    ignored: tuple[str, ...] = ()


def decode(payloads: Sequence[bytes], schema: RowSchema) -> Messages | None:
    if not payloads or max(map(len, payloads)) > limits.MESSAGE_BYTES:
        return None
    first = payloads[0]
    decoders: tuple[Callable[[Sequence[bytes], RowSchema], Messages], ...] = (_of_lines,)
    if first.lstrip(b" ")[:1] in (b"[", b"{"):
        is_much = len(payloads) >= MANY or len(first) >= _HEAD_BYTES
        decoders = (_of_numbers, _of_labels, _of_any_json)[not is_much :]
    for decoder in decoders:
        try:
            return decoder(payloads, schema)
        except (DecodeError, ValueError, RecursionError):
            continue
    return None


def _of_numbers(payloads: Sequence[bytes], schema: RowSchema) -> Messages:
    headers = []
    if _is_numbered(payloads[0]):
        headers = list(map(_numbered_parser(Raw), payloads))
        payloads = [bytes(each.transitions) for each in headers]
    cells, starts = numeric.columns(payloads, are_batches=bool(headers))
    return Messages(bulk.validated(cells, schema), starts, headers)


def _of_labels(payloads: Sequence[bytes], schema: RowSchema) -> Messages:
    if schema.bins:
        raise Irregular
    found = _parsed(payloads, _NAMED)
    labels = list(set(chain.from_iterable(map(_labels_of, found.rows))))
    if "nan" in labels or list(map(label, labels)) != labels:  # it may stand for none
        raise Irregular
    return found


def _of_any_json(payloads: Sequence[bytes], schema: RowSchema) -> Messages:
    _check_brackets(payloads)
    first: Any = _parsed(payloads[:1], Raw).rows[0]
    if type(example := json.decode(first)) is not dict:
        found = _parsed(payloads, Any)
        return found._replace(rows=bulk.validated(_by_name(found.rows), schema))
    if len(example) > _MOST_KEYS or example.keys() & _OF_COLUMNS:
        raise Irregular
    found = _parsed(payloads, _object_with(tuple(example)))
    named = {key: list(map(attrgetter(f"f{i}"), found.rows)) for i, key in enumerate(example)}
    paths, ignored, _ = schema.keys(tuple(named))
    rows = bulk.validated(bulk.by_field(named, paths), schema)
    return found._replace(rows=rows, ignored=ignored)


@lru_cache(_KINDS)
def _object_with(keys: tuple[str, ...]) -> Any:
    names = {f"f{place}": key for place, key in enumerate(keys)}
    return defstruct("Row", list(names), rename=names, forbid_unknown_fields=True, gc=False)


def single_transitions(
    lines: Sequence[bytes], schema: RowSchema
) -> tuple[list[Any], dict[str, list[Any]]]:
    """What each line holds, and the same by column. Raises ValueError unless all are alike."""
    _check_brackets(lines)
    items = list(map(_parser(Any), lines))
    named = _by_name(items)
    reward = schema.keys(tuple(named)).paths.get("reward")
    if not reward or {list, dict} & set(map(type, named.get(str(reward), ()))):  # a batch by column
        raise Irregular
    return items, named


def _check_brackets(payloads: Sequence[bytes]) -> None:
    """That there are enough rows to repay making columns, and that none is nested too deeply."""
    brackets = np.frombuffer(b"".join(payloads).translate(None, _NOT_BRACKETS), np.uint8)
    if len(brackets) < MANY or _DEPTHS[brackets].cumsum().max() > limits.NESTING:
        raise Irregular


def _by_name(items: Sequence[Any]) -> dict[str, list[Any]]:
    """The columns of objects that all have the same keys, or of arrays of the five fields."""
    kinds = set(map(type, items))
    if kinds == {dict} and len(set(map(tuple, items))) == 1 and not items[0].keys() & _OF_COLUMNS:
        return {name: list(map(itemgetter(name), items)) for name in items[0]}
    if kinds != {list} or set(map(len, items)) != {5}:
        raise Irregular
    named = {field: list(map(itemgetter(i), items)) for i, field in enumerate(FIELDS[:5])}
    has_lists = any(list in map(type, named[field]) for field in ("action", "reward", "done"))
    if has_lists and any(map(is_batch, items)):
        raise Irregular
    return named


def _of_lines(payloads: Sequence[bytes], schema: RowSchema) -> Messages:
    lines = [each.removesuffix(b"\n") for each in payloads]
    text = b"\n".join([*lines, b""]).decode()
    if text.count("\n") < MANY or not _LINES.fullmatch(text):
        raise Irregular
    cells = text.replace("\r", "").replace("\n", ",").split(",")
    named = {field: cells[place:-1:5] for place, field in enumerate(FIELDS[:5])}
    rewards = json.decode(f"[{','.join(named['reward'])}]", type=list[float])
    starts = [*accumulate((each.count(b"\n") + 1 for each in lines), initial=0)]
    return Messages(bulk.validated({**named, "reward": rewards}, schema), starts)


def _parsed(payloads: Sequence[bytes], row: Any) -> Messages:
    """The first message tells whether they are numbered, batches, or single transitions."""
    head, headers = payloads[0][:_HEAD_BYTES], []
    if _is_numbered(head):
        headers = list(map(_numbered_parser(list[row]), payloads))
        batches = list(map(attrgetter("transitions"), headers))
    elif _NESTED.match(head) and (len(head) == _HEAD_BYTES or is_batch(json.decode(head))):
        batches = list(map(_parser(list[row]), payloads))
    else:
        return Messages(list(map(_parser(row), payloads)), range(len(payloads) + 1))
    if not all(batches):
        raise Irregular
    rows = batches[0] if len(batches) == 1 else list(chain.from_iterable(batches))
    return Messages(rows, [*accumulate(map(len, batches), initial=0)], headers)


def _is_numbered(payload: bytes) -> bool:
    return payload.startswith(b"{") and b'"transitions"' in payload[:_HEAD_BYTES]


@lru_cache(_KINDS)
def _parser(kind: Any) -> Callable[[bytes], Any]:
    return json.Decoder(kind).decode


@lru_cache(_KINDS)
def _numbered_parser(rows: Any) -> Callable[[bytes], Any]:
    fields: Any = [("transitions", rows), *_HEADER]
    kind = defstruct("Numbered", fields, namespace={"grid": None}, forbid_unknown_fields=True)
    return _parser(kind)
