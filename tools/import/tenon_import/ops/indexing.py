"""Reading and writing at places that are data. Tenon's indices are never negative, so those that may be are wrapped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import sizes
from ..errors import require
from ..graph import Layer, Value, constant, emit, numbers, same_size
from ..sizes import Size, is_static, product, tidy
from . import shapes
from .elementwise import add, apply, broadcast, cast, is_small, multiply, where
from .matching import counted_axis
from .shapes import axis_of, expand, flatten, movedim, replaced, reshape


def is_never_negative(x: Any) -> bool:
    if not isinstance(x, Value) or x.array is not None:
        return all(sizes.at_most(0, each) for each in set(numbers(x)))
    if x.op in (*shapes.RESHAPES, "expand", "cast", "slice", "narrow", "+", "*"):
        return all(is_never_negative(each) for each in x.operands if isinstance(each, Value | int))
    return x.op in ("arange", "argmax", "argmin", "top_k", "sort")


def wrapped(indices: Value, extent: Size) -> Value:
    indices = indices if indices.dtype in ("int32", "int64") else cast(indices, "int64")
    return indices if is_never_negative(indices) else where(apply("<", indices, 0), add(indices, extent), indices)


def embedding(indices: Value, table: Value, padding: int = -1) -> Value:
    listed = f", nn::padding_idx<{padding}>" if padding >= 0 else ""
    layer = Layer(f"nn::embedding<{table.shape[0]}, {table.shape[1]}{listed}>", ["weight"])
    shape = [*indices.shape, table.shape[1]]
    kept = padding if padding >= 0 else None
    return emit("embedding", [indices, table], dtype=table.dtype, shape=shape, layer=layer, padding_idx=kept)


def take(x: Value, axis: int, indices: Value) -> Value:
    """NumPy's `take`: the axes of the indices stand in for one of x."""
    axis = axis_of(axis, x.rank)
    shape = replaced(x.shape, axis, *indices.shape)
    if indices.is_constant and product(indices.shape) == 1:
        return reshape(shapes.select(x, axis, numbers(indices)[0]), shape)
    if x.is_constant and indices.is_constant and is_static(numbers(indices)) and is_small(shape):
        return constant(np.take(np.asarray(x.array), np.asarray(indices.array), axis), x.dtype)
    chosen = wrapped(flatten(indices), x.shape[axis])
    return reshape(emit("index_select", [x, chosen], [axis], shape=replaced(x.shape, axis, *chosen.shape)), shape)


def cropped(x: Value, like: Value, but: int = -1) -> Value:
    for axis, extent in enumerate(like.shape):
        if axis != but and extent != x.shape[axis]:
            x = shapes.narrow(x, axis, 0, extent)
    return x


def gather(x: Value, axis: int, indices: Value) -> Value:
    axis = axis_of(axis, x.rank)
    return emit("gather", [cropped(x, indices, axis), indices], [axis], shape=indices.shape)


def scatter(x: Value, axis: int, indices: Value, source: Any, adds: bool = False) -> Value:
    source = cropped(source, indices) if isinstance(source, Value) else source
    return emit("scatter_add" if adds else "scatter", [x, indices, source], [axis_of(axis, x.rank)])


def flat_index(indices: Sequence[Value], extents: Sequence[Size]) -> Value:
    """One index for several axes. One that is past its own axis is put past them all, so that it throws."""
    total: Any = 0
    for number, (index, extent) in enumerate(zip(indices, extents, strict=True)):
        index = wrapped(index, extent)
        if number > 0:
            is_inside = apply("&", apply(">=", index, 0), apply("<", index, extent))
            index = where(is_inside, index, product(extents))
        total = add(multiply(total, extent), index) if number > 0 else index
    assert isinstance(total, Value)
    return total


def by_rows(x: Value, indices: Sequence[Value | None]) -> tuple[Value, Value, list[int], int]:
    """x with the indexed axes first and joined, the index into those, those axes, and where NumPy puts the result's."""
    axes = [axis for axis, each in enumerate(indices) if each is not None]
    given = [each for each in indices if each is not None]
    require(all(each.dtype != "bool" for each in given), "a mask as an index gives a size that depends on data")
    index = flat_index(given, [x.shape[axis] for axis in axes])
    rows = flatten(movedim(x, axes, range(len(axes))), 0, len(axes) - 1)
    return rows, index, axes, axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


def as_reshape(x: Value, indices: Sequence[Value | None]) -> Value | None:
    """Indices that count through each axis in turn only add axes. That is how transformers spreads a padding mask."""
    found = list(filter(None, map(counted_axis, indices)))
    places, counts = [place for place, _ in found], [count for _, count in found]
    if not len(found) == len(indices) == x.rank or places != sorted(set(places)):
        return None
    # An exporter gives a mask's batch a name of its own.
    if counts[0] not in x.shape and all(getattr(each, "is_Symbol", False) for each in (counts[0], x.shape[0])):
        same_size(counts[0], x.shape[0])
    for axis, count in enumerate(counts):
        x = shapes.narrow(x, axis, 0, count)
    return reshape(x, broadcast(*(each.shape for each in indices if each)))


def index(x: Value, indices: Sequence[Value | None]) -> Value:
    """NumPy's x[indices], where None is a whole axis."""
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if spread := as_reshape(x, indices):
        return spread
    if len(given) == 1 and given[0][1].dtype != "bool":
        return take(x, *given[0])
    rows, chosen, _, place = by_rows(x, indices)
    taken = emit("index_select", [rows, flatten(chosen)], [0], shape=[product(chosen.shape), *rows.shape[1:]])
    return movedim(reshape(taken, chosen.shape + rows.shape[1:]), range(chosen.rank), range(place, place + chosen.rank))


def put(x: Value, indices: Sequence[Value | None], source: Value, adds: bool = False) -> Value:
    """x after NumPy's x[indices] = source."""
    source = cast(source, x.dtype)
    mask = indices[-1]
    if mask is not None and mask.dtype == "bool" and not any(indices[:-1]) and product(source.shape) == 1:
        mask = reshape(mask, mask.shape + (1,) * (x.rank - mask.rank - len(indices) + 1))
        return where(mask, add(x, reshape(source, [])) if adds else reshape(source, []), x)
    rows, chosen, axes, place = by_rows(x, indices)
    rest = rows.shape[1:]
    source = expand(source, rest[:place] + chosen.shape + rest[place:])
    source = movedim(source, range(place, place + chosen.rank), range(chosen.rank))
    source = reshape(source, [product(chosen.shape), *rest])
    if adds:
        rows = emit("index_add", [rows, flatten(chosen), source], [0])
    else:
        rows = scatter(rows, 0, expand(reshape(chosen, [-1] + [1] * len(rest)), source.shape), source)
    return movedim(reshape(rows, [*(x.shape[axis] for axis in axes), *rest]), range(len(axes)), axes)


def put_slice(x: Value, source: Value, axis: int, start: Size = None, stop: Size = None, step: int = 1) -> Value:
    axis = axis_of(axis, x.rank)
    first = shapes.bound(start or 0, x.shape[axis])
    end = x.shape[axis] if stop is None else shapes.bound(stop, x.shape[axis])
    if step != 1:
        return put(x, [*[None] * axis, shapes.arange(first, end, step, "int64")], source)
    end = tidy(first + source.shape[axis])
    after = shapes.narrow(x, axis, end, tidy(x.shape[axis] - end))
    return shapes.concat([shapes.narrow(x, axis, 0, first), cast(source, x.dtype), after], axis)


def diagonal(x: Value, offset: int, rows: int, columns: int) -> Value:
    x = movedim(x, [rows, columns], [-2, -1])
    height, width = x.shape[-2:]
    count = sizes.minimum(height + min(offset, 0), width - max(offset, 0))
    places = add(multiply(shapes.arange(0, count, 1, "int64"), width + 1), offset if offset > 0 else -offset * width)
    return take(flatten(x, -2), -1, places)


def put_at(x: Value, source: Value, axis: int, place: Size) -> Value:
    return put_slice(x, shapes.unsqueeze(source, axis_of(axis, x.rank)), axis, place)


def one_hot(indices: Value, classes: Size, axis: int = -1) -> Value:
    """As bools, which are all false for an index out of range."""
    spread = shapes.unsqueeze(indices, axis)
    axis = axis_of(axis, spread.rank)
    every = reshape(shapes.arange(0, classes, 1, "int64"), [classes] + [1] * (spread.rank - axis - 1))
    return apply("==", spread, every)
