"""Reductions, sorting and products."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..errors import require
from ..graph import Layer, Node, Value, add_node, constant, emit, same_size
from ..sizes import Size, is_static, is_symbolic
from . import shapes
from .elementwise import add, apply, broadcast, cast, lift, multiply, promoted
from .shapes import axis_of, replaced

FOLDS: dict[str, Callable[..., Any]] = {"sum": np.sum, "prod": np.prod}
FOLDS_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **FOLDS,
    "amax": np.max,
    "amin": np.min,
    "any": np.any,
    "all": np.all,
}


def axes_of(x: Value, axes: int | Sequence[int] | None) -> list[int]:
    """None and an empty list mean all."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return sorted({axis_of(each, x.rank) for each in listed}) if x.rank > 0 else []


def reduced(op: str, x: Value, axes: int | Sequence[int] | None, keep: bool, *settings: Any, **options: Any) -> Value:
    gone = axes_of(x, axes)
    shape = [1 if axis in gone else extent for axis, extent in enumerate(x.shape) if keep or axis not in gone]
    dtype = "int64" if op in FOLDS and not x.is_floating else "bool" if op in ("any", "all") else x.dtype
    if x.is_constant and x.array is not None and op in (FOLDS if x.array.dtype == object else FOLDS_OF_NUMBERS):
        return constant(FOLDS_OF_NUMBERS[op](x.array, axis=tuple(gone), keepdims=keep), dtype)
    if op == "mean" and keep and x.rank > 3 and gone == list(range(2, x.rank)):
        return emit("global_avg_pool", [x], shape=shape)
    if op in ("amax", "amin", "logsumexp") and any(x.shape[axis] == 0 for axis in gone):
        return shapes.full(extreme(x.dtype, op == "amin"), shape, x.dtype)
    parameters = [*gone, "keep_dims"] if keep and gone else gone
    dtype = "int32" if op.startswith("arg") else dtype
    return emit(op, [x, *settings], parameters, dtype=dtype, shape=shape, **options)


def extreme(dtype: str, largest: bool) -> Any:
    if dtype == "bool":
        return largest
    if "int" in dtype:
        return int(np.iinfo(dtype).max if largest else np.iinfo(dtype).min)
    return np.inf if largest else -np.inf


def place_of(op: str, x: Value, axis: int | None, keep: bool) -> Value:
    """argmax or argmin."""
    return cast(reduced(op, x, axis, keep), "int64")


def norm(x: Value, p: float | None, axes: Sequence[int] | None, keep: bool) -> Value:
    if p in (np.inf, -np.inf):
        return reduced("amax" if p == np.inf else "amin", apply("abs", x), axes, keep)
    return reduced("norm", x, axes, keep, *([] if p in (None, 2) else [p]))


def along(op: str, x: Value, axis: int) -> Value:
    """softmax, log_softmax, cumsum or cumprod."""
    if x.rank == 0:
        return shapes.squeeze(along(op, shapes.unsqueeze(x, 0), 0), 0)
    axis = axis_of(axis, x.rank)
    return emit(op, [x], [-1 if axis == x.rank - 1 else axis], dtype=x.dtype if x.is_floating else "int64")


def top_k(x: Value, count: Size, axis: int, largest: bool) -> list[Value]:
    axis = axis_of(axis, x.rank)
    if is_symbolic(count):
        return [shapes.narrow(each, axis, 0, count) for each in sort(x, axis, largest)]
    shape = replaced(x.shape, axis, count)
    node = Node("top_k", [x], [count, axis], {} if largest else {"largest": False})
    values, places = add_node(node, [(x.dtype, shape), ("int32", shape)])
    return [values, cast(places, "int64")]


def sort(x: Value, axis: int, descending: bool) -> list[Value]:
    node = Node("sort", [x], [axis_of(axis, x.rank)], {"descending": True} if descending else {})
    return add_node(node, [(x.dtype, x.shape), ("int64", x.shape)])


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank != 2 or not x.is_floating or (bias and bias.shape != weight.shape[:1]):
        result = matmul(x, shapes.transpose(weight) if weight.rank == 2 else weight, False)
        return add(result, bias) if bias else result
    outputs, inputs = weight.shape
    same_size(x.shape[-1], inputs)
    layer = Layer(f"nn::linear<{inputs}, {outputs}{'' if bias else ', no_bias'}>", ["weight", "bias"][: 1 + bool(bias)])
    return emit("linear", [x, weight, *([bias] if bias else [])], shape=[*x.shape[:-1], outputs], layer=layer)


def matmul(a: Value, b: Value, finds_layers: bool = True) -> Value:
    if finds_layers and b.op == "transpose" and b.rank == 2 and b.operands[0].is_weight:
        return linear(a, b.operands[0])
    same_size(a.shape[-1], b.shape[-min(b.rank, 2)])
    shape = [*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else [])]
    if a.is_floating:
        return emit("matmul", [a, b], shape=shape)
    # Tenon multiplies only floating matrices.
    rows = shapes.unsqueeze(a if a.rank > 1 else shapes.unsqueeze(a, 0), -1)
    columns = shapes.unsqueeze(b if b.rank > 1 else shapes.unsqueeze(b, 1), -3)
    return cast(shapes.reshape(reduced("sum", multiply(rows, columns), -2, False), shape), a.dtype)


def gemm(a: Value, b: Value, added: Value | None, alpha: float = 1, beta: float = 1) -> Value:
    result = multiply(matmul(a, b), alpha)
    return add(result, multiply(added, beta)) if added and beta != 0 else result


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """Each `...` is spelled out, and axes of extent 1 that broadcast are dropped, since Tenon's letters don't."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    require(all((each.isascii() and each.isalpha()) or each in ".," for each in left + result), "a malformed equation")
    spare = [each for each in "zyxwvutsrqponm" if each not in equation][:8]
    pairs = list(zip(left.split(","), operands, strict=True))
    counts = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in pairs]
    if not arrow:
        result = "..." + "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    terms = [term.replace("...", "".join(spare[:count][::-1])) for (term, _), count in zip(pairs, counts, strict=True)]
    result = result.replace("...", "".join(spare[: max(counts)][::-1]))
    seen: dict[str, list[tuple[Size]]] = {}
    for term, x in zip(terms, operands, strict=True):
        for letter, extent in zip(term, x.shape, strict=True):
            seen.setdefault(letter, []).append((extent,))
    extents = {letter: broadcast(*each)[0] for letter, each in seen.items()}
    require(len(extents) <= 8 and len(operands) <= 8, "it has more than 8 axes or operands")
    dtype = promoted(operands)
    wide = dtype if operands[0].is_floating else "float64"
    kept = []
    for number, (term, x) in enumerate(zip(terms, operands, strict=True)):
        gone = [axis for axis, letter in enumerate(term) if x.shape[axis] == 1 and extents[letter] != 1]
        terms[number] = "".join(letter for axis, letter in enumerate(term) if axis not in gone)
        kept.append(cast(shapes.squeeze(x, *gone), wide))
    require(wide == dtype or dtype != "int64", "it takes no 64-bit integers")
    spelled = f'"{",".join(terms)}->{result}"'
    return cast(emit("einsum", kept, [spelled], shape=[extents[letter] for letter in result]), dtype)


def total(op: str, operands: Sequence[Any]) -> Value:
    return lift(reduce(lambda a, b: apply(op, a, b), operands))


def matrix_op(op: str, a: Value, *rest: Value) -> Value:
    """inverse, cholesky or solve."""
    require(is_static(a.shape[-1:]) and a.shape[-1] <= 256, "its matrices must be static, with at most 256 rows")
    shape = [*broadcast(a.shape[:-2], rest[0].shape[:-2]), *rest[0].shape[-2:]] if rest else a.shape
    return emit(op, [a, *rest], shape=shape)
