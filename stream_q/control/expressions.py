"""Users' expressions, checked at the start. `logic.py` evaluates them."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from typing import NoReturn

from stream_q.control import arrays, logic
from stream_q.control.logic import Truth, Values
from stream_q.control.payloads import value_of
from stream_q.core.errors import UsageError
from stream_q.core.labels import Label, label, listing

_OF_AN_INPUT = ("delta", "mean", "sum", "stale")
_CONSTANTS = {"true": True, "false": False}
_LONGEST, _DEEPEST = 2000, 100
_ALLOWED = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Call, ast.Load, ast.IfExp, ast.Compare),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.BinOp, *logic.OPERATORS),
)


class Expression(ast.NodeTransformer):
    """`delta(x)` and its kin become names of their own, which the caller gives values for."""

    def __init__(
        self, place: str, text: str, inputs: Collection[str], others: Collection[str]
    ) -> None:
        self._place, self.text = place, " ".join(text.split())
        self._inputs, self._known = inputs, [*inputs, *others]
        self.named: set[str] = set()
        self.inputs: set[str] = set()  # whose value it needs
        self.spanned: set[str] = set()  # that need a value throughout the step
        self.differenced: set[str] = set()
        self.multiplied: set[str] = set()  # by another input, as a price is by a meter
        self.numeric: set[str] = set()
        self.thresholds: dict[str, set[float]] = defaultdict(set)
        self.equated: dict[str, list[Label]] = defaultdict(list)
        try:
            if len(self.text) > _LONGEST:
                raise UsageError(f"{place} is limited to {_LONGEST:,} characters.")
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text, mode="eval")
            if _depth(tree) > _DEEPEST:
                raise RecursionError
        except SyntaxError as error:
            self._refuse(max((error.offset or len(self.text)) - 1, 0), error.msg)
        except (RecursionError, MemoryError):
            self._refuse(0, "it is nested too deeply")
        self._tree = self.visit(tree).body
        self.quantities = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def value(self, values: Values) -> Label | None:
        return logic.value(self._tree, values)

    @cached_property
    def formula(self) -> arrays.Formula:
        return arrays.formula(self._tree)

    def truth(self, values: Values) -> Truth:
        return logic.truth(self._tree, values)

    def conditions(self, *, is_one: bool) -> set[str]:
        """The inputs that it takes as true or false. `is_one` if it is a condition itself."""
        nodes = [self._tree] if is_one else []
        for node in ast.walk(self._tree):
            match node:
                case ast.BoolOp():
                    nodes += node.values
                case ast.IfExp(test=operand) | ast.UnaryOp(op=ast.Not(), operand=operand):
                    nodes.append(operand)
        return {node.id for node in nodes if isinstance(node, ast.Name)} & self.inputs

    def check_actions(
        self, actions: Collection[Label], means: Callable[[Label], Label | None], *, is_one: bool
    ) -> None:
        """Its constants that stand for an action have to be one. `is_one` if its result does."""
        found = list(_results(self._tree)) if is_one else []
        for node in ast.walk(self._tree):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            if any(isinstance(side, ast.Name) and side.id == "last_action" for side in sides):
                found += [s for s in sides if isinstance(s, ast.Constant) and type(s.value) is str]
        for each in found:
            if isinstance(each, ast.Constant) and (
                each.value in (None, "") or means(label(each.value)) is None
            ):
                self._refuse(
                    each.col_offset, f"{each.value!r} is not one of the actions {listing(actions)}"
                )

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _CONSTANTS and node.id not in self._known:
            return ast.copy_location(ast.Constant(_CONSTANTS[node.id]), node)
        if node.id not in self._known:
            self._unknown(node, self._known, "Put text in quotes")
        self.named.add(node.id)
        self.inputs |= {node.id} & set(self._inputs)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        left, right = self._inputs_in(node.left), self._inputs_in(node.right)
        if isinstance(node.op, ast.Mult) and left and right and left != right:
            self.multiplied |= left | right
        return self.generic_visit(node)

    def _inputs_in(self, node: ast.expr) -> set[str]:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return names.intersection(self._inputs)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        for op, pair in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            for side, other in (pair, pair[::-1]):
                self._note_comparison(side, other, not isinstance(op, ast.Eq | ast.NotEq))
        return node

    def _note_comparison(self, side: ast.expr, other: ast.expr, is_ordered: bool) -> None:
        text = side.value if isinstance(side, ast.Constant) else None
        if isinstance(text, str) and (is_ordered or isinstance(value_of(text), int | float)):
            self._refuse(side.col_offset, "write a number here, without quotes")
        if not isinstance(side, ast.Name):
            return
        constant = logic.value(other, {})
        if is_ordered:
            self.numeric.add(side.id)
            if isinstance(constant, int | float):
                self.thresholds[side.id].add(constant)
        elif constant not in (None, ""):
            self.equated[side.id].append(label(constant))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not isinstance(node.func, ast.Name) or node.keywords:
            self._refuse(node.col_offset, "only plain calls such as max(a, b) are possible")
        name, arguments = node.func.id, node.args
        if name in logic.FUNCTIONS:
            if (len(arguments) == 1) != (name == "abs") or not arguments:
                self._refuse(node.col_offset, "abs takes one value, and min and max two or more")
            node.args = list(map(self.visit, arguments))
            return node
        if name not in _OF_AN_INPUT:
            self._unknown(node.func, [*_OF_AN_INPUT, *logic.FUNCTIONS], "There is no such function")
        if len(arguments) != 1 or not isinstance(of := arguments[0], ast.Name):
            self._refuse(node.col_offset, f"{name} takes the name of one input")
        if of.id not in self._inputs:
            self._unknown(of, self._inputs, "It has to be an input")
        self.named.add(of.id)
        if name in ("delta", "mean"):
            self.inputs.add(of.id)
            self.spanned.add(of.id)
        if name == "delta":
            self.differenced.add(of.id)
        return ast.copy_location(ast.Name(f"{name}({of.id})", ast.Load()), node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for each in [node, *ast.iter_child_nodes(node)]:
            if not isinstance(each, _ALLOWED):
                where = getattr(each, "col_offset", getattr(node, "col_offset", 0))
                self._refuse(
                    where, "only arithmetic, comparisons, and, or, not and if/else are possible"
                )
        return super().generic_visit(node)

    def _unknown(self, node: ast.Name, known: Collection[str], advice: str) -> NoReturn:
        near = get_close_matches(node.id, known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"{advice}, or use {', '.join(known)}"
        self._refuse(node.col_offset, f"{node.id!r} is not known. {advice}")

    def _refuse(self, offset: int, cause: str) -> NoReturn:
        end = "" if cause.endswith("?") else "."
        raise UsageError(
            f"{self._place} = {self.text!r}, at character {offset + 1}: {cause}{end}"
        ) from None


def _depth(node: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def _results(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.IfExp):
        yield from _results(node.body)
        yield from _results(node.orelse)
    else:
        yield node
