"""The choices in a plant's model that are no weights: its memory, and its errors' colour."""

import math
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from stream_q.ahead import bayes
from stream_q.ahead.bayes import Posterior, Sums
from stream_q.ahead.data import Data
from stream_q.ahead.memory import Averages, Memory, accumulated
from stream_q.ahead.terms import Group, Pairs
from stream_q.core.arrays import Floats, Integers
from stream_q.core.kinds import HOUR
from stream_q.methods.chain import Steps

_HOURS = {"lag": (0.1, 0.2, 0.5, 1.5, 4), "slow": (2, 5, 10, 20, 40)}
_USUAL = Averages(10 * HOUR, 0.2 * HOUR)
# The log evidence of each step that another needs. A short one would never be put to the test.
_SLOW_DOUBT = 0.1
_ROUNDINGS, _SPELLS = (0.0, 0.3, 0.55, 0.75, 0.88, 0.95), (0.0, 0.6, 0.9)
_LEAK = 1e-5  # the widest prior: use that the model cannot see would otherwise pass for a leak
_MAIN_PRIOR, _FIRST_PRIOR = 100.0, 0.01
_ROUNDS, _FURTHER_ROUNDS = 12, 2


class Colour(NamedTuple):
    """How the errors of a reading's changes hang together, as ARMA(1, 1).

    A sensor's rounding is undone by its next readings, and a disturbance lasts for a spell. Unless
    both are filtered out, a controller's own reactions to them pass for the plant's behaviour.
    """

    rounding: float = 0.55
    spell: float = 0.6

    def whitened(self, rows: Floats) -> Floats:
        news = rows.copy()
        news[1:] -= self.spell * rows[:-1]
        return accumulated(news, np.float64(self.rounding))


# Rare large jumps, such as draws from a tank, mislead the evidence. Sums over hours still give the
# balance between what goes in and what goes out.
_LONG_RUN = Colour(0.95, 0.0)


class Form(NamedTuple):
    memory: Memory = _USUAL
    colour: Colour = Colour()


def chosen(data: Data, pairs: Pairs, earlier: Form, *, is_jumpy: bool) -> Steps[Form]:
    """By the evidence for a plain model of the first reading, one choice at a time."""
    plain, first = pairs.only(pairs.groups <= Group.ACTION), len(data.flow_names)
    size, rows = len(plain.groups), cache(lambda memory: data.rows(memory, plain))
    scores, start = dict[Form, float](), None

    def best(forms: list[Form]) -> Steps[Form]:
        nonlocal start
        for each in (other for other in forms if other not in scores):
            white = each.colour.whitened(rows(each.memory))
            start = start and start._replace(priors=start.priors.clip(1e-4))
            sums = Sums.of(white.T @ white, size, size + first, len(white))
            start = posterior(sums, plain.groups, start, is_flow=False)
            exchange = start.weights[plain.groups == Group.EXCHANGE][0] * data.units[first]
            scores[each] = start.log_evidence - _oddness(data, each.memory, exchange)
            yield 20 * white.size
        return max(forms, key=scores.__getitem__)

    memory = earlier.memory if isinstance(earlier.memory, Averages) else _USUAL
    for _ in range(2):
        form = yield from best([Form(memory, Colour(*c)) for c in product(_ROUNDINGS, _SPELLS)])
        colour = _LONG_RUN if is_jumpy else form.colour
        for name, choices in _HOURS.items():
            memories = [replace(memory, **{name: HOUR * hours}) for hours in choices]
            forms = [Form(each, colour) for each in memories]
            memory = memories[forms.index((yield from best(forms)))]
    if shortfall := data.shortfall():
        rival = Form(shortfall, Colour(0.0, 0.0))
        if (yield from best([*scores, rival])) is rival:
            return rival
    return Form(memory, colour)


def _oddness(data: Data, memory: Memory, exchange: float) -> float:
    """What counts against a memory, in log evidence."""
    if not isinstance(
        memory, Averages
    ):  # a shortfall's fit is told in which steps the drive showed
        return math.log(2) * float(np.sum(data.drive > 0))
    # Two time constants can trade places. The plan needs the lag to be the shorter.
    if exchange / data.terms.spans[0] > -np.expm1(-data.every / memory.lag):
        return 1e9
    return _SLOW_DOUBT * data.past.size * math.log(memory.slow / _USUAL.slow) ** 2


def posterior(sums: Sums, groups: Integers, start: Posterior | None, *, is_flow: bool) -> Posterior:
    widest = np.full(len(Group), _MAIN_PRIOR)
    widest[[Group.MAIN, Group.EXCHANGE]], widest[Group.LEAK] = (
        np.inf,
        _MAIN_PRIOR if is_flow else _LEAK,
    )
    priors = start.priors.copy() if start else np.minimum(widest, _FIRST_PRIOR)
    priors[[Group.MAIN, Group.EXCHANGE]], noise = _MAIN_PRIOR, start.noise if start else 0.1
    found = bayes.fitted(sums, groups, priors, widest, noise, _FURTHER_ROUNDS if start else _ROUNDS)
    if is_flow or found.weights[groups == Group.EXCHANGE] >= 0:
        return found
    priors[Group.EXCHANGE] = 1e-12  # a reading that fled its own average would run away
    return bayes.fitted(sums, groups, priors, widest, noise, _FURTHER_ROUNDS if start else _ROUNDS)
