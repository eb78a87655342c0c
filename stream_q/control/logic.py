"""Evaluating an expression in three-valued logic, where None stands for unknown.

A result is unknown only if it depends on something unknown: `true or unknown` is true.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

from stream_q.control.words import meaning
from stream_q.core.labels import Label

Truth: TypeAlias = bool | None
Values: TypeAlias = Mapping[str, Label]  # what is unknown is left out

FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # on floats, so that a huge power fails at once
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def value(node: ast.expr, values: Values) -> Label | None:
    match node:
        case ast.Name():
            return values.get(node.id)
        case ast.Constant(value=str() | int() | float() as constant):
            return constant
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return truth(node, values)
        case ast.BinOp():
            return _calculate(OPERATORS[type(node.op)], [node.left, node.right], values)
        case ast.UnaryOp():
            return _calculate(OPERATORS[type(node.op)], [node.operand], values)
        case ast.Call(func=ast.Name(id=name)):
            return _calculate(FUNCTIONS[name], node.args, values)
        case ast.IfExp():
            results = {value(each, values) for each in _possible_branches(node, values)}
            return results.pop() if len(results) == 1 else None
        case ast.BoolOp():
            return _deciding_operand(node, values)
    return None


def truth(node: ast.expr, values: Values) -> Truth:
    match node:
        case ast.Compare():
            pairs = pairwise(value(side, values) for side in (node.left, *node.comparators))
            found = [_compare(op, *pair) for op, pair in zip(node.ops, pairs, strict=True)]
            return _combine(found, decisive=False)
        case ast.BoolOp():
            found = [truth(each, values) for each in node.values]
            return _combine(found, decisive=isinstance(node.op, ast.Or))
        case ast.UnaryOp(op=ast.Not()):
            inner = truth(node.operand, values)
            return None if inner is None else not inner
        case ast.IfExp():
            results = {truth(each, values) for each in _possible_branches(node, values)}
            return results.pop() if len(results) == 1 else None
        case ast.Constant():  # as in Python, so that `cold and 'ON' or 'OFF'` works
            return bool(node.value)
    number = as_number(value(node, values))
    return None if number is None else number != 0


def as_number(found: Label | None) -> float | None:
    number = None if found is None else meaning(found)
    return number if isinstance(number, int | float) else None


def _combine(truths: list[Truth], *, decisive: bool) -> Truth:
    if decisive in truths:
        return decisive
    return None if None in truths else not decisive


def _compare(op: ast.cmpop, left: Label | None, right: Label | None) -> Truth:
    if isinstance(op, ast.Eq | ast.NotEq):
        sides = [None if side is None else meaning(side) for side in (left, right)]
    else:
        sides = [as_number(left), as_number(right)]
    return None if None in sides else bool(OPERATORS[type(op)](*sides))


def _calculate(
    function: Callable[..., Any], operands: list[ast.expr], values: Values
) -> float | None:
    numbers = [as_number(value(each, values)) for each in operands]
    if None in numbers:
        return None
    try:
        result: float = function(*numbers)
        return result if math.isfinite(result) else None
    except (ArithmeticError, ValueError):
        return None


def _possible_branches(node: ast.IfExp, values: Values) -> list[ast.expr]:
    condition = truth(node.test, values)
    if condition is None:
        return [node.body, node.orelse]
    return [node.body if condition else node.orelse]


def _deciding_operand(node: ast.BoolOp, values: Values) -> Label | None:
    for operand in node.values[:-1]:
        found = truth(operand, values)
        if found is None:
            return None
        if found == isinstance(node.op, ast.Or):
            return value(operand, values)
    return value(node.values[-1], values)
