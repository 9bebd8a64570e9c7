"""Turns each constant that a node reads into a formula, or else into a state of the module that reads it."""

from collections.abc import Callable

import numpy as np
import sympy

from ..graph import Extent, Graph, Node, Value, building, constant, cpp_type, elements, emit, rewrite
from ..ops import shapes
from ..ops.elementwise import apply, as_number, cast
from ..sizes import Size, is_symbolic, tidy


def number_of(size: Size, dtype: str) -> Value:
    """As a tensor with no axes. A size can't be negative, so what it subtracts is a tensor of its own."""
    if not is_symbolic(size):
        return spelled(constant(size, dtype), lambda same: same)
    top, bottom = sympy.fraction(sympy.together(size))
    if bottom != 1:
        return apply("/", number_of(tidy(top), dtype), number_of(tidy(bottom), dtype))
    taken = tidy(-sum(term for term in sympy.Add.make_args(size) if term.could_extract_minus_sign()))
    if taken != 0:
        return apply("-", *(number_of(each, dtype) if is_symbolic(each) else each for each in (size + taken, taken)))
    return emit("cast", [Extent(size)], [cpp_type(dtype)], dtype=dtype, shape=[])


def spelled(x: Value, store: Callable[[Value], Value]) -> Value:
    array = elements(x)
    flat = array.reshape(-1)
    if array.dtype == object:
        parts = [number_of(each, x.dtype) for each in flat]
        return shapes.reshape(shapes.stack(parts) if len(parts) > 1 else parts[0], x.shape)
    if flat.size == 0 or flat.tobytes() == flat[:1].tobytes() * flat.size:
        number = as_number(constant(flat[:1]), 1) if flat.size else 0
        return emit("full", [number, *map(Extent, x.shape)], [cpp_type(x.dtype)], dtype=x.dtype, shape=x.shape)
    if x.dtype != "bool" and np.array_equal(flat.astype(float), np.arange(flat.size)):
        return shapes.reshape(
            cast(emit("arange", [Extent(flat.size)], dtype="int64", shape=flat.shape), x.dtype), x.shape
        )
    return store(x)


def spell_constants(graph: Graph, store: Callable[[Value, Node | None], Value]) -> None:
    def visit(node: Node) -> None:
        for place, x in enumerate(node.operands):
            if isinstance(x, Value) and x.is_constant:
                node.operands[place] = spelled(x, lambda known: store(known, node))

    rewrite(graph, visit)
    with building(graph):
        graph.outputs = [spelled(x, lambda known: store(known, None)) if x.is_constant else x for x in graph.outputs]
