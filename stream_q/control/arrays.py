"""Evaluating an expression for many imagined situations at once.

Everything is a number here: a word is a code that stands for its meaning, and unknown is NaN,
which counts as false.
"""

import ast
import math
import zlib
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from stream_q.control.logic import OPERATORS
from stream_q.control.words import meaning
from stream_q.core.labels import Label

Numbers: TypeAlias = Mapping[str, Any]  # floats, or arrays that broadcast together
Formula: TypeAlias = Callable[[Numbers], Any]

_WORDS = 2.0**40  # far from any reading
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *each: reduce(np.minimum, each),
    "max": lambda *each: reduce(np.maximum, each),
    "abs": np.abs,
}


def code(value: Label | None) -> float:
    if value is None:
        return math.nan
    meant = meaning(value)
    return (
        float(meant) if isinstance(meant, int | float) else _WORDS + zlib.crc32(str(meant).encode())
    )


def is_true(values: Any) -> Any:
    return np.abs(values) > 0


def formula(node: ast.expr) -> Formula:
    match node:
        case ast.Name(id=name):
            return lambda numbers: numbers.get(name, math.nan)
        case ast.Constant(value=str() | int() | float() as constant):
            fixed = np.float64(code(constant))
            return lambda _: fixed
        case ast.UnaryOp(op=ast.Not()):
            return _applied(lambda each: 1.0 - is_true(each), node.operand)
        case ast.UnaryOp():
            return _applied(OPERATORS[type(node.op)], node.operand)
        case ast.BinOp():
            operator = np.power if isinstance(node.op, ast.Pow) else OPERATORS[type(node.op)]
            return _applied(lambda a, b: operator(np.asarray(a, float), b), node.left, node.right)
        case ast.Call(func=ast.Name(id=name)):
            return _applied(_FUNCTIONS[name], *node.args)
        case ast.IfExp():
            parts = node.test, node.body, node.orelse
            return _applied(lambda test, one, other: np.where(is_true(test), one, other), *parts)
        case ast.BoolOp():
            return _applied(lambda *each: _decided(isinstance(node.op, ast.Or), each), *node.values)
        case ast.Compare():
            return _applied(lambda *sides: _compared(node.ops, sides), node.left, *node.comparators)
    return lambda _: math.nan


def _applied(function: Callable[..., Any], *operands: ast.expr) -> Formula:
    parts = list(map(formula, operands))
    return lambda numbers: function(*[part(numbers) for part in parts])


def _decided(decisive: bool, operands: tuple[Any, ...]) -> Any:
    return reduce(lambda one, other: np.where(is_true(one) == decisive, one, other), operands)


def _compared(operators: list[ast.cmpop], sides: tuple[Any, ...]) -> Any:
    pairs = zip(operators, pairwise(sides), strict=True)
    return 1.0 * reduce(np.logical_and, [OPERATORS[type(op)](*pair) for op, pair in pairs])
