"""One spelling for each word in a state, so that `on` from a history is the live `ON`."""

from collections.abc import Iterable

from stream_q.control.logic import Values
from stream_q.control.program import Program
from stream_q.control.words import meaning
from stream_q.core.bins import places_in
from stream_q.core.labels import Label, label


class Spellings:
    """The table's own spelling comes first, then the config's, and then the first one heard."""

    def __init__(self, program: Program, states: Iterable[Label]) -> None:
        bins = program.settings.bins
        self._usual: dict[str, dict[Label, Label]] = {
            each.field: {} for each in bins if not each.count and each.field in program.inputs
        }
        self._stored: set[tuple[str, Label]] = set()
        for state in states if self._usual else ():
            for each, place in zip(bins, places_in(str(state)), strict=False):
                if each.field in self._usual:
                    self._stored.add((each.field, label(place)))
                    self._spelled(each.field, label(place))
        for expression in program.expressions:
            for name in self._usual:
                for word in expression.equated.get(name, ()):
                    self._spelled(name, word)

    def apply(self, values: Values) -> Values:
        words = {
            name: self._spelled(name, values[name])
            for name in self._usual
            if name in values and (name, values[name]) not in self._stored
        }
        return {**values, **words}

    def _spelled(self, name: str, word: Label) -> Label:
        return self._usual[name].setdefault(meaning(word), word)
