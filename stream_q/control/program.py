"""A controller's settings, checked against each other and ready to evaluate."""

from datetime import datetime
from zoneinfo import ZoneInfo

from stream_q.control.expressions import Expression
from stream_q.control.logic import Truth, Values, as_number
from stream_q.control.vocabulary import Vocabulary
from stream_q.control.words import meaning
from stream_q.core import limits
from stream_q.core.bins import Bin, measured, placed, spelled
from stream_q.core.controls import BUILT_IN, Input
from stream_q.core.errors import UsageError
from stream_q.core.labels import Label, label, listing
from stream_q.core.settings import Settings

_SHORTEST_PLANNED, _LONGEST_PLANNED = 60, 7200  # seconds of a step
_MOST_PLANNED, _MOST_RECORDED = 8, 36  # actions, and fields


class Program:
    """Raises UsageError for a mistake in the settings."""

    def __init__(self, table: str, settings: Settings) -> None:
        self.table, self._place = table, f"tables.{table}"
        if not (settings.control and settings.inputs and settings.bins and settings.actions):
            raise UsageError(
                f"[{self._place}] needs all of actions, inputs, control, and affects or bins."
            )
        self.settings, self.control = settings, settings.control
        self.inputs = {each.name: each for each in settings.inputs}
        self._others = [name for name in (*BUILT_IN, "minute") if name not in self.inputs]
        self.affects = self.control.affects or () if settings.plans_ahead else ()
        self._state_fields = [Bin.of(name, ()) for name in self.affects] or settings.bins
        self._check()
        control, expression = self.control, self._expression
        try:
            self.vocabulary = Vocabulary(settings.actions, control)
        except ValueError as error:
            raise UsageError(f"{self._place}.control.commands: {error}.") from None
        self.zone = ZoneInfo(control.timezone) if control.timezone else None
        self.reward = expression("reward", control.reward)
        self.baseline_expression = (
            expression("baseline", control.baseline) if control.baseline else None
        )
        self._done = expression("done", control.done) if control.done else None
        self.rules = [
            expression(f"rules[{n}].when", r.when) for n, r in enumerate(control.rules, 1)
        ]
        self.deciders = [*self.rules, *filter(None, [self.baseline_expression])]
        self.expressions = [*self.deciders, self.reward, *filter(None, [self._done])]
        self.state_inputs = {each.field for each in self._state_fields} & self.inputs.keys()
        self.end_inputs = self._done.named & self.inputs.keys() if self._done else set()
        users = [*self.deciders, self.reward]
        self.needed = sorted(self.state_inputs.union(*(each.inputs for each in users)))
        self.numeric = {
            each.field for each in self._state_fields if each.count
        } | self.reward.spanned
        self.numeric.update(*(each.numeric for each in users))
        self.conditions = set[str]().union(
            *(each.conditions(is_one=each in self.rules) for each in users)
        )

    def _expression(self, key: str, text: str) -> Expression:
        made = Expression(f"{self._place}.control.{key}", text, self.inputs, self._others)
        made.check_actions(self.settings.actions, self.vocabulary.named, is_one=key == "baseline")
        return made

    def _check(self) -> None:
        control, actions = self.control, self.settings.actions
        timed = (action for action, _ in (*control.hold.named, *control.longest.named))
        others = [rule.action for rule in control.rules] + [c.action for c in control.commands]
        for action in (control.safe, *timed, *others):
            if action not in actions:
                raise UsageError(
                    f"{self._place}.control has the action {action!r}, "
                    f"which is not one of {listing(actions)}."
                )
        names = [*self.inputs, *self._others]
        if self.affects:
            self._check_planning()
        for each in self._state_fields:
            if each.field not in names:
                raise UsageError(
                    f"{self._place}.bins.{each.field} is not one of {listing(names, 30)}."
                )
        if control.on and control.on not in self.inputs:
            raise UsageError(
                f"{self._place}.control.on is not one of the inputs {listing(self.inputs, 30)}."
            )

    def _check_planning(self) -> None:
        control, place = self.control, f"{self._place}.control"
        for name in self.affects:
            if name not in self.inputs or self.inputs[name].forecast:
                sensed = [n for n, each in self.inputs.items() if not each.forecast]
                raise UsageError(f"{place}.affects: {name} is not one of {listing(sensed, 30)}.")
        if control.done or not _SHORTEST_PLANNED <= (control.every or 0) <= _LONGEST_PLANNED:
            raise UsageError(
                f'To plan ahead, {place} needs an `every` from "1m" to "2h", and no `done`. '
                "For a faster task, or one with episodes, give the table bins."
            )
        if not control.baseline:
            raise UsageError(
                f"To plan ahead, {place} needs a baseline: it runs the device while the model "
                "is unsure, and savings are measured against it."
            )
        if len(self.settings.actions) > _MOST_PLANNED or len(self.settings.bins) > _MOST_RECORDED:
            raise UsageError(
                f"To plan ahead, [{self._place}] takes at most {_MOST_PLANNED} actions, and "
                "about 16 inputs."
            )

    def demand_time_limits(self) -> None:
        """For running it. A stored table opens without them."""
        read = set[str]().union(*(each.named for each in self.deciders)) - {self.control.on}
        lacking = [
            name
            for name, each in self.inputs.items()
            if name in read and each.stale is None and not each.forecast
        ]
        if lacking:
            raise UsageError(
                f"[{self._place}.inputs] A rule or the baseline reads {listing(lacking)}, so say "
                f"how long a reading stays true. Write {lacking[0]} = {{ topic = "
                f'"{self.inputs[lacking[0]].topic}", stale = "70m" }}, with a little more than '
                'the sensor\'s longest silence, or stale = "never" if it reports only changes.'
            )

    def is_counter(self, source: Input) -> bool:
        if source.counter is not None:
            return source.counter
        return source.name in self.reward.differenced and source.name not in self.state_inputs

    def words_for(self, name: str) -> set[Label]:
        """The meanings that expressions compare an input with."""
        return {meaning(word) for each in self.expressions for word in each.equated.get(name, ())}

    def calendar(self, time: float) -> dict[str, Label]:
        local = datetime.fromtimestamp(time, self.zone)
        found: dict[str, Label] = {"hour": local.hour, "weekday": local.weekday()}
        return found if "minute" in self.inputs else found | {"minute": local.minute}

    def step_end(self, time: float) -> float:
        """The next time after this one at which a step of `every` ends on the local clock."""
        every = self.control.every
        assert every
        offset = datetime.fromtimestamp(time, self.zone).astimezone(self.zone).utcoffset()
        shift = offset.total_seconds() if offset else 0.0
        return ((time + shift + 1e-4) // every + 1) * every - shift

    def state(self, values: Values) -> Label | None:
        reading = self.reading(values)
        if self.affects and isinstance(reading, tuple):
            return spelled(reading, self._state_fields)
        return reading and placed(reading, self.settings.bins)

    def reading(self, values: Values) -> Label | None:
        try:
            return measured(values, self._state_fields)
        except ValueError:
            return None

    def is_done(self, values: Values) -> bool:
        if not self._done:
            return False
        found = self._done.value(values)
        if isinstance(found, str):  # such as `goal`
            return meaning(found) not in (0, "no")
        return bool(self._done.truth(values))

    def baseline(self, values: Values) -> Label | None:
        try:
            expression = self.baseline_expression
            return self.vocabulary.named(label(expression and expression.value(values)))
        except ValueError:
            return None

    def truths(self, values: Values) -> list[Truth]:
        return [rule.truth(values) for rule in self.rules]


def as_reward(value: Label | None) -> float | None:
    number = as_number(value)
    return number + 0.0 if number is not None and abs(number) <= limits.REWARD else None
