"""The config of a controller that plans ahead, and its expressions."""

import itertools
import tomllib

import numpy as np
import pytest

from stream_q.control.arrays import code
from stream_q.control.expressions import Expression
from stream_q.core.errors import UsageError
from stream_q.core.settings import TableOptions
from stream_q.service.controllers import programs
from tests.support.plant import planning
from tests.support.processes import ROOT


def read(tables, data):
    return {each.table: each for each in programs(TableOptions({}, tables), data)}


@pytest.mark.parametrize("example", ["house", "tank"])
def test_the_examples_plan_ahead(example, data):
    tables = tomllib.loads((ROOT / f"examples/{example}.toml").read_text())["tables"]
    assert [each.affects for each in read(tables, data).values()] == [("temp",)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"affects": ["tmp"]}, "tmp is not one of"),
        ({"affects": ["temp", "price", "energy"]}, "name 1 to 2 inputs"),
        ({"baseline": None}, "needs a baseline"),
        ({"every": "1s"}, 'from "1m" to "2h"'),
        ({"done": "temp > 30"}, "no `done`"),
    ],
)
def test_a_mistake_is_named(change, words, data):
    with pytest.raises(UsageError, match=words):
        read({"living": planning(**change)}, data)


def test_rooms_share_a_section_and_override_single_keys(data):
    shared = planning(output="cmnd/{room}/POWER") | {"room": ["hall", "study"]}
    shared["inputs"]["temp"]["topic"] = "sensors/{room}"
    found = read({"{room}": shared, "study": {"control": {"every": "5m"}}}, data)
    assert {
        name: (each.control.output, each.inputs["temp"].topic, each.control.every)
        for name, each in found.items()
    } == {
        "hall": ("cmnd/hall/POWER", "sensors/hall", 600),
        "study": ("cmnd/study/POWER", "sensors/study", 300),
    }


def test_rooms_need_their_list(data):
    with pytest.raises(UsageError, match=r'room = \["hall", "study"\]'):
        read({"{room}": planning()}, data)


@pytest.mark.parametrize(
    "text",
    [
        "'ON' if a <= 1 else 'OFF' if a >= 2 else word",
        "0 < a <= b < 3",
        "not a or b > 1 and word == 'open'",
        "word != 'on'",
        "min(a, b, 1.5) - max(a, -b) * abs(a - b) ** 2 / 4",
        "a % 2 + b // 2",
    ],
)
def test_a_plan_reads_an_expression_as_the_guard_does(text):
    expression = Expression("here", text, ["a", "b", "word"], [])
    rows = list(itertools.product([-1, 0, 1, 2.5], [0, 1, 2], ["ON", "off", "Open"]))
    columns = {
        n: np.array([code(row[i]) for row in rows]) for i, n in enumerate(("a", "b", "word"))
    }
    assert expression.formula(columns).tolist() == [
        code(expression.value(dict(zip(columns, row, strict=True)))) for row in rows
    ]
