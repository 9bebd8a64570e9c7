"""Turns each constant that a node reads into a formula, or else into a state of the module that reads it."""

from collections.abc import Callable

import numpy as np

from ..graph import Extent, Graph, Node, Value, building, constant, cpp_type, elements, emit, rewrite
from ..ops import shapes
from ..ops.elementwise import apply, as_number, cast
from ..ops.reductions import total
from ..sizes import Size, is_symbolic, negative_part


def number_of(size: Size, dtype: str) -> Value:
    """As a tensor with no axes. A size can't be negative, so what it subtracts is a tensor of its own."""
    if not is_symbolic(size):
        return spelled(constant(size, dtype), lambda same: same)
    if size.is_Pow and not size.is_integer:
        return apply("pow", number_of(size.base, dtype), float(size.exp))
    if not size.is_integer and (size.is_Add or size.is_Mul):
        parts = [number_of(each, dtype) if is_symbolic(each) else float(each) for each in size.args]
        return total("+" if size.is_Add else "*", parts)
    taken = negative_part(size)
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
