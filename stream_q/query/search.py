"""Finding states by what a user types: part of a label, or for a table with bins a reading."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from stream_q.core.bins import Bin, measured

_SEPARATORS = re.compile(r"\s*[,;]\s*|(?<=\d)\s+(?=[-+.\d]|\w+\s*=)")
_ACCENTS = re.compile("[\u0300-\u036f]")


def folded(text: str) -> str:
    """Without letter case, accents, or spaces around it."""
    if text.isascii():
        return text.strip().lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).strip().casefold()


def bins_of(search: str, bins: Sequence[Bin]) -> list[str]:
    """Each field's part of the state, for a reading as `best` takes it, or for some of its fields.

    None at all if the text is anything else.
    """
    if not (bins and search.strip()):
        return []
    terms = [term for term in _SEPARATORS.split(search.strip("[]() ")) if term]
    for reading in (search.strip(), terms) if not any("=" in each for each in terms) else ():
        with suppress(ValueError):
            valid = measured(reading, bins)
            if isinstance(valid, tuple) and any(each.count for each in bins):
                return [each.place(value) for each, value in zip(bins, valid, strict=True)]
    free, found = list(bins), []
    for name, _, value in (term.rpartition("=") for term in terms):
        places = {each: _place(each, value.strip()) for each in free}
        fitting = [
            each
            for each in free
            if places[each] and (folded(each.field) == folded(name) if name else each.count)
        ]
        if not fitting:
            return []
        holding = [each for each in fitting if not name and _holds(each, value)]
        free.remove(chosen := (holding or fitting)[0])
        found.append(places[chosen])
    return found


def _holds(field: Bin, value: str) -> bool:
    number = field.measure(value.strip())
    return isinstance(number, str) or field.low <= number <= field.high


def _place(field: Bin, value: str) -> str:
    try:
        return field.place(field.measure(value))
    except ValueError:
        return ""
