"""Reading JSON: lines and arrays an item at a time, and an object of columns whole."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

from pydantic_core import from_json

from stream_q.core import limits
from stream_q.core.sources import Source
from stream_q.files.blocks import Named
from stream_q.files.text import Text
from stream_q.wire import columns, decoders, models
from stream_q.wire.messages import is_batch, parse_json
from stream_q.wire.schema import Bad, RowSchema

_CHUNK = 2**16
_WRAPPER = re.compile(r'"transitions"\s*:\s*\[')
_SPACE = re.compile(r"\s*")

Items = Iterator[tuple[int, Any]]


def read(text: Text, schema: RowSchema) -> Iterator[Named | tuple[int, Any]]:
    """Line numbers and items. In an object of columns, a row's number stands for its line."""
    if _is_lines(text.head):
        return _from_blocks(text.blocks(), schema)
    if re.match(r"\s*\[\s*[\[{\]]", text.head):
        return _from_array(text.stream, text.head, text.head.index("[") + 1)
    if not text.head.lstrip().startswith("{"):
        return _from_blocks(text.blocks(), schema)
    if wrapper := _WRAPPER.search(text.head):
        return _from_array(text.stream, text.head, wrapper.end())
    return _from_object(text, schema)


def _from_object(text: Text, schema: RowSchema) -> Iterator[Named | tuple[int, Any]]:
    if len(whole := text.head + text.stream.read(limits.JSON_BYTES)) > limits.JSON_BYTES:
        raise ValueError("it is one JSON object, which is limited to 128 MiB; write JSON Lines")
    try:
        value = from_json(whole)
    except ValueError as error:
        if whole.lstrip().partition("\n")[2].startswith("{"):  # lines, of which the first is bad
            return _from_blocks([whole], schema)
        raise ValueError(f"not valid JSON: {error}") from None
    return enumerate(columns.rows_in(value, schema) or [value], 1)


def _from_blocks(blocks: Iterable[str], schema: RowSchema) -> Iterator[Named | tuple[int, Any]]:
    """Each line is a message: a transition or a batch."""
    sources: dict[str, Source] = {}
    first = 1
    for block in blocks:
        lines = block.encode().removesuffix(b"\n").split(b"\n")
        numbers = range(first, first := first + len(lines))
        try:
            items, named = decoders.single_transitions(lines, schema)
        except ValueError:
            yield from _from_lines(zip(numbers, lines, strict=True), schema, sources)
        else:
            yield Named(numbers, named, items.copy, type(items[0]) is dict)


def _from_lines(
    lines: Iterable[tuple[int, bytes]], schema: RowSchema, sources: dict[str, Source]
) -> Items:
    for number, line in lines:
        if text := line.decode().strip():
            try:
                items = _items(parse_json(line), schema, sources)
            except ValueError as error:
                items = [Bad(models.reason(error), text)]
            for item in items:
                yield number, item


def _items(value: Any, schema: RowSchema, sources: dict[str, Source]) -> Iterable[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) and is_batch(value) else [value]
    if not isinstance(value.get("transitions"), list):
        return columns.rows_in(value, schema) or [value]
    items: list[Any] = value["transitions"]
    if "seq" not in value:
        return items
    # A capture of numbered messages holds their resends too.
    sent = models.Numbered.model_validate(value)
    known = sent.source in sources
    verdict = sources.setdefault(sent.source, Source()).admit(
        sent.seq,
        len(items),
        sent.ordered and known,
        lambda index: zlib.crc32(json.dumps(items[index]).encode()),
    )
    return [] if verdict.held else items[verdict.duplicates :]


def _is_lines(head: str) -> bool:
    """Whether the file has a message to a line, rather than being one long value."""
    first, _, rest = head.lstrip().partition("\n")
    if not rest.strip() and len(first) >= _CHUNK:
        return False
    if first.count("[") + first.count("{") == first.count("]") + first.count("}"):
        return True
    with suppress(ValueError):  # the brackets may be inside a label
        parse_json(first.encode())
        return True
    return False


def _from_array(stream: IO[str], head: str, start: int) -> Items:
    """The items of the array that opens just before `head[start]`, and their line numbers."""
    decoder = json.JSONDecoder()
    text, at, line = head, start, head.count("\n", 0, start) + 1
    expect_item = True
    while True:
        try:
            begin = _skip_space(text, at)
            if text[begin] == "]":
                break
            if expect_item:
                item, end = decoder.raw_decode(text, begin)
                text[end]  # a number at the end of the buffer may go on
            elif text[begin] == ",":
                end = begin + 1
            else:
                raise json.JSONDecodeError("Expecting ',' or ']'", text, begin)
        except (json.JSONDecodeError, IndexError, RecursionError) as error:
            rest = text[at:]
            more = stream.read(max(_CHUNK, len(rest))) if len(rest) <= limits.MESSAGE_BYTES else ""
            if not more:
                line += text.count("\n", at, getattr(error, "pos", at))
                cause = getattr(error, "msg", "it is cut short or nested too deeply")
                raise ValueError(f"line {line}: not valid JSON: {cause}") from None
            text, at = rest + more, 0
            continue
        if expect_item:
            yield line + text.count("\n", at, begin), item
        line += text.count("\n", at, end)
        at, expect_item = end, not expect_item
    try:
        json.loads(head[:start] + text[begin:] + stream.read(limits.MESSAGE_BYTES))
    except (ValueError, RecursionError):
        raise ValueError(
            f"line {line}: what follows the array is not the end of the JSON; keep one array to "
            "a file, or write JSON Lines"
        ) from None


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
