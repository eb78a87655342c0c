"""Finding states by what a user types: part of a label, or for a table with bins a reading."""

import re
import unicodedata
from collections.abc import Sequence

from stream_q.core.bins import Bin

_TERM = re.compile(r"(?:([^\s,=]+)\s*=\s*)?([-+]?(?:\d+\.?\d*|\.\d+))(?:[\s,;]+|$)")
_ACCENTS = re.compile("[\u0300-\u036f]")


def folded(text: str) -> str:
    """Without letter case, accents, or spaces around it."""
    if text.isascii():
        return text.strip().lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).strip().casefold()


def bins_of(search: str, bins: Sequence[Bin]) -> list[str]:
    """The `field=range` of each number in such as `19.5`, `19.5, 3` or `temp=19.5`.

    None at all if the text is anything else.
    """
    text, free, found = search.strip("[]() "), [each for each in bins if each.count], []
    if _TERM.sub("", text):
        return []
    for name, digits in _TERM.findall(text):
        number = float(digits)
        named = [each for each in free if folded(each.field) == folded(name)]
        holding = [each for each in free if each.low <= number <= each.high]
        if not (fitting := named if name else holding or free):
            return []
        free.remove(fitting[0])
        found.append(fitting[0].place(number))
    return found
