"""JSON rows that hold nothing but numbers, read straight into arrays.

The text is parsed without its brackets, as one flat list. So the rows' shape is checked on their
skeleton, which is the text without its numbers.
"""

import re
import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from msgspec import DecodeError, json
from numpy.typing import NDArray

from stream_q.core.column import EXACT, Column, Irregular
from stream_q.wire.bulk import Cells

_OF_NUMBERS = b"0123456789+-.eE \r\n"
_ROW = re.compile(rb"(\[(\[,{0,63}\]|),,,\2,)(?:tru|fals)?\]")  # both states have one shape
_BETWEEN = b"\t,"  # the tab is only white space to the parser, and marks where a payload ends
_FIRST_BYTES = 2**13
_WITHOUT_BRACKETS = bytes.maketrans(b"[]", b"  ")
_parse_numbers = json.Decoder(tuple[float, ...]).decode


def columns(
    payloads: Sequence[bytes], *, are_batches: bool
) -> tuple[dict[str, Cells], Sequence[int]]:
    """The cells of each field, and where each payload's rows start. Raises ValueError."""
    opening = payloads[0][:_FIRST_BYTES].translate(None, _OF_NUMBERS)
    single = None if are_batches else _ROW.fullmatch(opening)
    if not (first := single or _ROW.match(opening, 1)):
        raise Irregular
    row, state = first[1] + b"]", first[2]
    text = _BETWEEN.join(payloads)
    skeleton = text.translate(None, _OF_NUMBERS)
    if b"u" in skeleton or b"l" in skeleton:
        for word, digit in ((b"true]", b" 1]"), (b"false]", b" 0]")):
            text = text.replace(word, digit)
            skeleton = skeleton.replace(first[1] + word.replace(b"e", b""), row)
    starts: Sequence[int] = range(len(payloads) + 1)
    expected = [row] * len(payloads)
    if not single:
        sizes = [len(each) // (len(row) + 1) for each in skeleton.split(_BETWEEN)]
        batches = {size: b"[%s]" % b",".join([row] * max(size, 1)) for size in set(sizes)}
        starts, expected = [*accumulate(sizes, initial=0)], [batches[size] for size in sizes]
    if len(expected) != len(payloads) or skeleton != _BETWEEN.join(expected):
        raise Irregular
    _check_brackets_touch_numbers(text)
    width = state.count(b",") + 1
    numbers = _flat(text.translate(_WITHOUT_BRACKETS)).reshape(starts[-1], 2 * width + 3).T.copy()
    action, reward, done = _column(numbers[width]), Column(numbers[width + 1]), _column(numbers[-1])
    before, after = (tuple(map(_column, numbers[at : at + width])) for at in (0, width + 2))
    states = (
        {"state": before, "next_state": after}
        if state
        else {"state": before[0], "next_state": after[0]}
    )
    return {**states, "action": action, "reward": reward, "done": done}, starts


def table(lines: bytes, delimiter: bytes, width: int) -> list[Column]:
    """The columns of lines that each have so many of JSON's numbers. Raises ValueError.

    A column has whole numbers only if they are all spelled so.
    """
    marks, row = lines.translate(None, b"0123456789+-"), delimiter * (width - 1)
    if marks.translate(None, b".eE") != b"\n".join([row] * (count := marks.count(b"\n") + 1)):
        raise Irregular
    text = lines.translate(bytes.maketrans(delimiter + b"\n", b",,"))
    numbers = _flat(text).reshape(count, width).T.copy()
    codes = np.frombuffer(marks, np.uint8)
    places = np.flatnonzero((codes != ord(delimiter)) & (codes != ord("\n")))
    fractions = np.bincount((places - np.arange(len(places))) % width, minlength=width)
    return [Column(n) if f else _column(n) for n, f in zip(numbers, fractions, strict=True)]


def _check_brackets_touch_numbers(text: bytes) -> None:
    """`5[,1]` has the skeleton and the numbers of `[5,1]`, but is no JSON.

    Of the bytes in these rows, only white space and the comma come before the minus sign.
    """
    codes = np.frombuffer(text, np.uint8)
    is_separator = codes < ord("-")
    is_opening = codes == ord("[")
    is_closing = codes == ord("]")
    opens_on_nothing = is_opening[:-1] & (is_separator[1:] | is_closing[1:])
    closes_on_nothing = is_separator[:-1] & is_closing[1:]
    if opens_on_nothing.any() or closes_on_nothing.any():
        raise Irregular


def _flat(comma_separated: bytes) -> NDArray[np.float64]:
    try:
        numbers = _parse_numbers(b"[%s]" % comma_separated)
    except DecodeError:
        raise Irregular from None
    # A tuple becomes the arguments with no copy, so this is faster than np.fromiter.
    return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))


def _column(numbers: NDArray[np.float64]) -> Column:
    if np.abs(numbers).max() >= EXACT:
        raise Irregular
    whole = numbers.astype(np.int64)
    return Column(whole if (whole == numbers).all() else numbers)
