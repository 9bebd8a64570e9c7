"""What an exported program assumes of its inputs' sizes.

A Python `if` on a size leaves only the branch that was taken, so other sizes must be refused. But PyTorch also notes
what its own kernels asked while it traced them, which has no bearing on the result.
"""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from .. import sizes
from ..graph import Graph
from ..ops.shapes import HUGE
from ..sizes import Size, is_symbolic, tidy

OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: lambda base, exponent: base ** min(exponent, 64),
    ast.FloorDiv: sizes.floor_divide,
    ast.Mod: sizes.remainder,
    ast.USub: operator.neg,
    "max": sizes.maximum,
    "min": sizes.minimum,
}


def size_of(tree: ast.expr, graph: Graph) -> Size:
    match tree:
        case ast.Constant(int(number)):
            return number
        case ast.BinOp(left, op, right):
            return tidy(OPERATORS[type(op)](size_of(left, graph), size_of(right, graph)))
        case ast.UnaryOp(sign, operand):
            return OPERATORS[type(sign)](size_of(operand, graph))
        case ast.Call(ast.Name(name), operands):
            return OPERATORS[name](*(size_of(each, graph) for each in operands))
        case ast.Subscript(ast.Call(ast.Attribute(argument, "size")), ast.Constant(int(axis))):
            # L['images'][0] is the input images_0.
            name = "_".join(re.findall(r"\w+", ast.unparse(argument))[1:]).lower()
            return {each.name: each for each in graph.inputs}[name].shape[axis]
    raise KeyError(tree)


def is_asked_by_pooling(size: Size, graph: Graph) -> bool:
    pooled = [node.inputs[0] for node in graph.nodes if node.op in ("max_pool", "avg_pool")]
    return any(not is_symbolic(tidy(size - extent)) for each in pooled for extent in each.shape[2:])


def add_guard(graph: Graph, left: Size, relation: str, right: Size) -> None:
    if relation in (">", ">="):
        left, relation, right = right, relation.replace(">", "<"), left
    if relation == "!=":
        left, relation, right = 1, "<=", sizes.maximum(left, right) - sizes.minimum(left, right)
    if relation == "<":
        left, relation = left + 1, "<="
    guard = tidy(left), relation, tidy(right)
    holds = guard[0] == guard[2] or (relation == "<=" and sizes.at_most(left, right))
    # Tracing treats extents of 0 and 1 apart, and kernels ask whether 32 bits will do.
    is_limit = relation == "<=" and ((left in (0, 1, 2) and "Min" not in str(right)) or sizes.at_most(HUGE, right))
    if not holds and not is_limit and guard not in graph.guards:
        graph.guards.append(guard)


RELATIONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def read_guard(graph: Graph, code: str) -> None:
    tree = ast.parse(code, mode="eval").body
    if not isinstance(tree, ast.Compare):
        return
    try:
        left, right, relation = size_of(tree.left, graph), size_of(tree.comparators[0], graph), type(tree.ops[0])
        is_remainder = isinstance(tree.left, ast.BinOp) and isinstance(tree.left.op, ast.Mod)
        whole, divisor = (size_of(getattr(tree.left, side), graph) if is_remainder else 0 for side in ("left", "right"))
    except KeyError:
        return  # it is about strides, or storage
    if is_remainder and (is_asked_by_pooling(whole, graph) or (is_symbolic(divisor) and relation is ast.NotEq)):
        return
    if relation is ast.NotEq and not is_remainder and (is_symbolic(right) or right <= 2):
        return
    if relation is ast.NotEq and is_remainder and divisor == 2:
        relation, right = ast.Eq, 1 - right
    # The ranges have these.
    if relation in (ast.Eq, ast.NotEq) or is_symbolic(right) or not getattr(left, "is_Symbol", False):
        add_guard(graph, left, RELATIONS[relation], right)
