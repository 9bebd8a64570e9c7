"""A model as a list of calls to Tenon's functions. The readers make it, and the printer spells it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  # it teaches NumPy the name bfloat16
import numpy as np
from numpy.typing import NDArray

from .errors import require
from .sizes import Shape, Size, at_most, is_static, is_symbolic, negative_part, numerator, tidy

Array: TypeAlias = NDArray[Any]
Path: TypeAlias = tuple[str, ...]

FLOATING = {"float32": "float", "float64": "double", "float16": "float16", "bfloat16": "bfloat16"}
TYPES = FLOATING | {name: f"std::{name}_t" for name in ("int8", "uint8", "int32", "int64")} | {"bool": "bool"}
MAX_RANK = 8
MAX_PATH = 24


@dataclass(frozen=True)
class Frame:
    """One call of a module."""

    path: Path
    kind: str = ""
    call: str = ""


UNKNOWN_SCOPE = (Frame((), call="unknown"),)


@dataclass(eq=False)
class Value:
    """An input, a weight, a constant, or the result of a node."""

    dtype: str
    shape: Shape
    node: Node | None = None
    name: str = ""
    # A constant's elements, which may be sizes; or a weight's.
    array: Array | None = None
    is_weight: bool = False
    is_trained: bool = False
    # All the weights that are this one under some name.
    aliases: Sequence[Value] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.array is not None and not self.is_weight

    @property
    def is_floating(self) -> bool:
        return self.dtype in FLOATING

    @property
    def op(self) -> str:
        return self.node.op if self.node else ""

    @property
    def operands(self) -> list[Any]:
        return self.node.operands if self.node else []


@dataclass(frozen=True)
class Extent:
    """An operand that is a size, and not a number beside tensors."""

    size: Size
    source: tuple[Value, int] | None = None  # the value and the axis that it must be read from


@dataclass
class Layer:
    """What can stand for a node whose last operands are the weights of one module, under these names."""

    type: str
    roles: Sequence[str]
    # How the layer takes the other operands, if not just in a list.
    arguments: str = ""


@dataclass(eq=False)
class Node:
    """op<parameters...>(operands..., {.option = ...}). An operand is a Value, an Extent or a number."""

    op: str
    operands: list[Any]
    parameters: Sequence[object] = ()
    options: dict[str, object] = field(default_factory=dict)
    layer: Layer | None = None
    scope: tuple[Frame, ...] = ()
    outputs: list[Value] = field(default_factory=list)

    @property
    def inputs(self) -> list[Value]:
        return [each for each in self.operands if isinstance(each, Value)]

    @property
    def path(self) -> Path:
        return self.scope[-1].path if self.scope else ()


@dataclass
class Graph:
    kind: str = ""
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    # These are members even if nothing reads them, so that the source's checkpoints load.
    weights: list[Value] = field(default_factory=list)
    # Where new nodes go.
    scope: tuple[Frame, ...] = ()
    # What the ops have shown of the inputs' axes: a symbol, and the symbol or number that it must equal.
    equalities: dict[Size, Size] = field(default_factory=dict)
    # What the source assumes of sizes: (a, "<=" or "==", b).
    guards: list[tuple[Size, str, Size]] = field(default_factory=list)
    # The weight that each constant has become, as it is or transposed.
    adopted: dict[tuple[Value, bool], Value] = field(default_factory=dict)
    # What PyTorch's pooling divides by its stride, and so has a guard on.
    pooled: set[Size] = field(default_factory=set)
    # The type that the model computes in, if no input has it and so an argument must say.
    precision: str = ""


CURRENT: ContextVar[Graph] = ContextVar("graph")


@contextmanager
def building(graph: Graph) -> Iterator[Graph]:
    token = CURRENT.set(graph)
    try:
        yield graph
    finally:
        CURRENT.reset(token)


def cpp_type(dtype: str) -> str:
    require(dtype in TYPES, f"Tenon has no element type {dtype}")
    return TYPES[dtype]


def fresh(dtype: str, shape: Sequence[Size], **fields: Any) -> Value:
    cpp_type(dtype)
    require(len(shape) <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes")
    return Value(dtype, tuple(map(tidy, shape)), **fields)


def constant(elements: Any, dtype: str = "") -> Value:
    array = np.asarray(elements)
    if array.dtype == object:
        array = np.asarray(np.frompyfunc(tidy, 1, 1)(array), dtype=object)
    dtype = dtype or ("int64" if array.dtype == object else array.dtype.name)
    if array.dtype != object or is_static(array.flat):
        array = array.astype(dtype, copy=False)
    return fresh(dtype, array.shape, array=array)


def weight(array: Array, name: str = "", is_trained: bool = True) -> Value:
    is_trained = is_trained and array.dtype.name in FLOATING
    return fresh(array.dtype.name, array.shape, name=name, array=array, is_weight=True, is_trained=is_trained)


def elements(x: Any) -> Array:
    """Of an operand that must be known when the model is imported."""
    if not isinstance(x, Value):
        return np.asarray(x)
    require(x.array is not None, "a size or an option must be a constant, but depends on data")
    return np.asarray(x.array)


def numbers(x: Any) -> list[Any]:
    return list(elements(x).reshape(-1).tolist())


def nearest_alias(x: Any, path: Path) -> Any:
    """A tied weight goes by the name that it has in the module that uses it."""
    if not isinstance(x, Value) or not x.aliases:
        return x
    return max([x, *x.aliases], key=lambda each: tuple(each.name.split("."))[: len(path)] == path)


def add_node(node: Node, results: Sequence[tuple[str, Sequence[Size]]]) -> list[Value]:
    graph = CURRENT.get()
    node.scope = graph.scope
    node.operands = [nearest_alias(each, node.path) for each in node.operands]
    node.outputs = [fresh(dtype, shape, node=node) for dtype, shape in results]
    graph.nodes.append(node)
    return node.outputs


def emit(
    op: str,
    operands: Sequence[Any],
    parameters: Sequence[object] = (),
    *,
    dtype: str = "",
    shape: Sequence[Size] | None = None,
    layer: Layer | None = None,
    **options: object,
) -> Value:
    """A node with one result, which unless told is like the first operand. Options that are None are left out."""
    given = {name: option for name, option in options.items() if option is not None}
    result = dtype or operands[0].dtype, operands[0].shape if shape is None else shape
    return add_node(Node(op, list(operands), tuple(parameters), given, layer), [result])[0]


def same_size(a: Size, b: Size) -> Size:
    """Of two extents that an op needs to be equal, the one that says more."""
    if not is_symbolic(a) and not is_symbolic(b):
        require(a == b, f"the extents {a} and {b} don't match")
    sure, other = (b, a) if is_symbolic(a) and not is_symbolic(b) else (a, b)
    if is_symbolic(other) and other.is_Symbol and other != sure and (not is_symbolic(sure) or sure.is_Symbol):
        if is_symbolic(sure):
            sure, other = sorted((a, b), key=str)
        CURRENT.get().equalities[other] = sure
    return sure


def assume(left: Size, relation: str, right: Size) -> None:
    """The model is to throw unless `left <= right`, or `left == right`."""
    gap = tidy(right - left)
    if is_symbolic(gap):
        gap = numerator(gap)
    guards, taken = CURRENT.get().guards, negative_part(gap)
    guard = taken, relation, tidy(gap + taken)
    if gap != 0 and not (relation == "<=" and at_most(0, gap)) and guard not in guards:
        guards.append(guard)


def is_local(x: Value) -> bool:
    """Whether the current call made it, so that looking through its node changes no module's signature."""
    return x.node is not None and x.node.scope == CURRENT.get().scope


def remove_dead_nodes(graph: Graph) -> None:
    live, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]


def rewrite(graph: Graph, rule: Callable[[Node], Value | None]) -> None:
    """Visits the nodes in order. What the rule gives replaces the node's result, and may read it."""
    old, graph.nodes = graph.nodes, []
    replaced: dict[Value, Value] = {}
    with building(graph):
        for node in old:
            graph.scope = node.scope
            node.operands = [replaced.get(each, each) if isinstance(each, Value) else each for each in node.operands]
            start = len(graph.nodes)
            result = rule(node)
            readers = (n for n in range(start, len(graph.nodes)) if node.outputs[0] in graph.nodes[n].inputs)
            graph.nodes.insert(next(readers, len(graph.nodes)), node)
            if result is not None:
                replaced[node.outputs[0]] = result
    graph.scope = ()
    graph.outputs = [replaced.get(each, each) for each in graph.outputs]
    remove_dead_nodes(graph)
