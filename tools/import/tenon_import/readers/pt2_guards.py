"""What an exported program assumes of its inputs' sizes.

A Python `if` on a size leaves only the branch that was taken, so other sizes must be refused. But PyTorch also notes
what its own kernels asked while it traced them, which has no bearing on the result.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy

from .. import sizes
from ..errors import ModelError, printable
from ..graph import Graph, assume
from ..ops.elementwise import truncated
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
    ast.Div: operator.truediv,
    "abs": lambda size: sizes.maximum(size, -size),
    "math.floor": sizes.floor,
    "math.ceil": sizes.ceil,
    "math.trunc": truncated,
    "math.sqrt": sympy.sqrt,
    "torch._sym_sqrt": sympy.sqrt,
    "torch.sym_float": lambda size: size,
    "max": sizes.maximum,
    "min": sizes.minimum,
}


def size_of(tree: ast.expr, graph: Graph) -> Size:
    match tree:
        case ast.Constant(int(number) | float(number)):
            return sizes.exact(number)
        case ast.BinOp(left, op, right):
            return sizes.exact(tidy(OPERATORS[type(op)](size_of(left, graph), size_of(right, graph))))
        case ast.UnaryOp(sign, operand):
            return OPERATORS[type(sign)](size_of(operand, graph))
        case ast.Call(function, operands):
            return OPERATORS[ast.unparse(function)](*(size_of(each, graph) for each in operands))
        case ast.Subscript(ast.Call(ast.Attribute(argument, "size")), ast.Constant(int(axis))):
            # L['images'][0] is the input images_0.
            name = "_".join(re.findall(r"\w+", ast.unparse(argument))[1:]).lower()
            inputs = {each.name: each for each in graph.inputs}
            return inputs[name if name in inputs else name.removeprefix("kwargs_")].shape[axis]
    raise KeyError(tree)


def is_limit(low: Size, high: Size) -> bool:
    """Tracing treats extents of 0 and 1 apart, and kernels ask whether 32 bits will do."""
    return low in (0, 1, 2) or sizes.at_most(HUGE, high)


def is_about_ones(a: Size, b: Size) -> bool:
    """Whether one is a product with the other in it, so that they are equal only if some extent is 1."""
    ratios = [sympy.cancel(sympy.sympify(x) / y) for x, y in ((a, b), (b, a)) if y != 0]
    return any(is_symbolic(each) and sympy.fraction(each)[1] == 1 for each in ratios)


def is_from_a_kernel(tree: ast.Compare, graph: Graph) -> bool:
    left, right, relation = size_of(tree.left, graph), size_of(tree.comparators[0], graph), type(tree.ops[0])
    if isinstance(tree.left, ast.BinOp) and isinstance(tree.left.op, ast.Mod):
        is_about_strides = relation is ast.NotEq and is_symbolic(size_of(tree.left.right, graph))
        return is_about_strides or size_of(tree.left.left, graph) in graph.pooled
    if relation is ast.NotEq:
        # A slice asks whether it is the whole.
        slices = [node for node in graph.nodes if node.op in ("slice", "narrow")]
        pairs = [{a, b} for node in slices for a, b in zip(node.inputs[0].shape, node.outputs[0].shape, strict=True)]
        return right in (0, 1) or is_about_ones(left, right) or {left, right} in pairs
    low, high = (right, left) if relation in (ast.Gt, ast.GtE) else (left, right)
    if relation in (ast.Lt, ast.Gt):
        return low in (0, 1) or is_about_ones(low, high)
    # The ranges have those of single axes.
    is_range = any(getattr(a, "is_Symbol", False) and not is_symbolic(b) for a, b in ((low, high), (high, low)))
    return relation is not ast.Eq and (is_range or (is_limit(low, high) and sympy.sympify(high).is_integer))


def miss(tree: ast.expr, graph: Graph, holds: bool = True) -> Size:
    """A size that is at most 0 just where the condition holds, or where it doesn't."""
    match tree:
        case ast.UnaryOp(ast.Not(), inner):
            return miss(inner, graph, not holds)
        case ast.BoolOp(op, parts):
            worst = sizes.maximum if isinstance(op, ast.And) == holds else sizes.minimum
            return reduce(worst, (miss(each, graph, holds) for each in parts))
        case ast.Compare(left, [op], [right]):
            gap = sizes.numerator(size_of(left, graph) - size_of(right, graph))
            size = sizes.maximum(gap, -gap)
            found = {ast.LtE: gap, ast.Lt: gap + 1, ast.GtE: -gap, ast.Gt: 1 - gap, ast.Eq: size, ast.NotEq: 1 - size}
            return tidy(found[type(op)] if holds else 1 - found[type(op)])
    raise KeyError(tree)


def read_guard(graph: Graph, code: str) -> None:
    if re.search(r"\.(stride|storage_offset)\(", code):
        return
    tree = ast.parse(code, mode="eval").body
    try:
        if isinstance(tree, ast.Compare) and is_from_a_kernel(tree, graph):
            return
        if isinstance(tree, ast.Compare) and isinstance(tree.ops[0], ast.Eq):
            assume(size_of(tree.left, graph), "==", size_of(tree.comparators[0], graph))
        else:
            assume(miss(tree, graph), "<=", 0)
    except KeyError:
        raise ModelError(
            f"it holds only if {printable(code)}, which can't be checked; make those axes static"
        ) from None
