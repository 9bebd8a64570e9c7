"""Ops that move or make elements. Each picks the spelling that a person would."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .. import sizes
from ..errors import require
from ..graph import Array, Extent, Value, assume, constant, cpp_type, emit, is_local, same_size
from ..sizes import Size, at_most, is_negative, is_static, is_symbolic, product, tidy
from .elementwise import add, apply, as_number, broadcast, cast, is_small, lift, multiply, promoted

RESHAPES = ("reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
MOST_PARTS = 60
# Exporters write some huge number for the end of an axis.
HUGE = 2**31 - 1


def axis_of(axis: int, rank: int) -> int:
    require(-max(rank, 1) <= axis < max(rank, 1), f"there is no axis {axis} among {rank}")
    return axis % max(rank, 1)


def replaced(shape: Sequence[Size], axis: int, *extents: Size) -> list[Size]:
    return [*shape[:axis], *extents, *shape[axis + 1 :]]


def fold(x: Value, function: Callable[[Array], Any], shape: Sequence[Size]) -> Value | None:
    if x.is_constant and is_static(shape) and (is_small(shape) or product(shape) <= product(x.shape)):
        return constant(function(np.asarray(x.array)), x.dtype)
    return None


def reshape(x: Value, wanted: Sequence[Size]) -> Value:
    rest = product(each for each in wanted if each != -1)
    shape = tuple(sizes.floor_divide(product(x.shape), rest) if each == -1 else tidy(each) for each in wanted)
    if is_static(shape + x.shape):
        require(product(shape) == product(x.shape), f"{list(x.shape)} can't be reshaped to {list(shape)}")
    if x.op in RESHAPES and is_local(x):
        x = x.operands[0]
    if shape == x.shape:
        return x
    if known := fold(x, lambda array: array.reshape(shape), shape):
        return known
    longer, shorter = sorted((x.shape, shape), key=len, reverse=True)
    extra = len(longer) - len(shorter)
    for axis in range(len(longer) if extra == 1 else 0):
        if longer[axis] == 1 and tuple(replaced(longer, axis)) == shorter:
            return emit("unsqueeze" if longer is shape else "squeeze", [x], [axis], shape=shape)
    for axis in range(len(shorter) if extra > 0 and 0 not in shape else 0):
        parts = longer[axis : axis + extra + 1]
        if (*longer[:axis], product(parts), *longer[axis + extra + 1 :]) != shorter:
            continue
        if shorter is shape:
            ends = [axis, axis + extra] if axis + extra < x.rank - 1 else [axis] * (axis != 1)
            return emit("flatten", [x], ends, shape=shape)
        if sum(map(is_symbolic, parts)) <= 1:
            return emit("unflatten", [x], [axis, *(-1 if is_symbolic(n) else n for n in parts)], shape=shape)
    if sum(map(is_symbolic, shape)) <= int(0 not in shape):
        return emit("reshape", [x], [-1 if is_symbolic(each) else each for each in shape] or [""], shape=shape)
    return emit("reshape", [x, *map(Extent, shape)], shape=shape)


def flatten(x: Value, first: int = 0, last: int = -1) -> Value:
    first, last = axis_of(first, x.rank), axis_of(last, x.rank)
    return reshape(x, [*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :]])


def unflatten(x: Value, axis: int, parts: Sequence[Size]) -> Value:
    return reshape(x, replaced(x.shape, axis_of(axis, x.rank), *parts))


def unsqueeze(x: Value, *axes: int) -> Value:
    shape = list(x.shape)
    for axis in sorted(axis_of(each, x.rank + len(axes)) for each in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Value, *axes: int) -> Value:
    gone = {axis_of(each, x.rank) for each in axes}
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in gone])


def order_of(x: Value) -> list[int]:
    """Of the permutation that made x."""
    assert x.node is not None
    given: list[Any] = list(x.node.parameters)
    if x.op == "permute":
        return given
    return [given[1] if axis == given[0] else given[0] if axis == given[1] else axis for axis in range(x.rank)]


def permute(x: Value, axes: Sequence[int]) -> Value:
    order = [axis_of(each, x.rank) for each in axes]
    require(sorted(order) == list(range(x.rank)), "it must name each axis once")
    if x.op in ("permute", "transpose") and is_local(x):
        x, order = x.operands[0], [order_of(x)[each] for each in order]
    shape = [x.shape[each] for each in order]
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if not moved:
        return x
    op, parameters = ("transpose", moved) if len(moved) == 2 else ("permute", order)
    return fold(x, lambda array: array.transpose(order), shape) or emit(op, [x], parameters, shape=shape)


def transpose(x: Value, a: int = -2, b: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return permute(x, order)


def movedim(x: Value, sources: Sequence[int], targets: Sequence[int]) -> Value:
    moves = {axis_of(to, x.rank): axis_of(source, x.rank) for source, to in zip(sources, targets, strict=True)}
    rest = iter(axis for axis in range(x.rank) if axis not in moves.values())
    return permute(x, [moves[axis] if axis in moves else next(rest) for axis in range(x.rank)])


def expand(x: Value, wanted: Sequence[Size]) -> Value:
    shape = broadcast(x.shape, tuple(map(tidy, wanted)))
    if shape == x.shape:
        return x
    if x.is_constant and not isinstance(number := as_number(x, x.rank), Value):
        return full(number, shape, x.dtype)
    if known := fold(x, lambda array: np.broadcast_to(array, shape), shape):
        return known
    grown = [axis for axis in range(x.rank) if x.shape[axis] != shape[axis]]
    if len(shape) == x.rank and len(grown) == 1 and x.shape[grown[0]] == 1:
        return emit("expand", [x, Extent(shape[grown[0]])], grown, shape=shape)
    return emit("expand", [x, *map(Extent, shape)], shape=shape)


def repeat(x: Value, counts: Sequence[Size]) -> Value:
    x = reshape(x, [1] * (len(counts) - x.rank) + list(x.shape))
    shape = [tidy(extent * count) for extent, count in zip(x.shape, counts, strict=True)]
    if all(1 in pair for pair in zip(x.shape, counts, strict=True)):
        return expand(x, shape)
    return fold(x, lambda array: np.tile(array, counts), shape) or emit(
        "repeat", [x, *map(Extent, counts)], shape=shape
    )


def repeat_interleave(x: Value, axis: int, count: Size) -> Value:
    axis = axis_of(axis, x.rank)
    shape = replaced(x.shape, axis, x.shape[axis] * count)
    return emit("repeat_interleave", [x, Extent(count)], [axis], shape=shape)


def full(number: Any, shape: Sequence[Size], dtype: str) -> Value:
    if isinstance(number, Value) or is_symbolic(number):
        return expand(cast(lift(number), dtype), shape)
    if is_small(shape):
        return constant(np.full(shape, number).astype(dtype))
    return emit("full", [number, *map(Extent, shape)], [cpp_type(dtype)], dtype=dtype, shape=shape)


def arange(start: Any, stop: Any, step: Any, dtype: str) -> Value:
    if is_static([start, stop, step]) and is_small([count := max(math.ceil((stop - start) / step), 0)]):
        return constant(start + step * np.arange(count), dtype)
    require(not is_symbolic(step) and step == int(step), "beside a dynamic bound, the step must be a whole number")
    count = sizes.ceil_divide(tidy((stop - start) * (1 if step > 0 else -1)), abs(int(step)))
    steps = emit("arange", [Extent(count)], dtype="int64", shape=[count])
    return cast(add(multiply(steps, int(step)), start), dtype)


def places(x: Value, axis: int) -> Value:
    """0, 1, ... along one axis, to broadcast against x."""
    axis = axis_of(axis, x.rank)
    return reshape(arange(0, x.shape[axis], 1, "int64"), [x.shape[axis]] + [1] * (x.rank - axis - 1))


def from_front(place: Size, extent: Size) -> Size:
    """Tenon throws if a place that is taken to be positive is not."""
    if not is_negative(place):
        return place
    assume(place, "<=", -1)
    return tidy(place + extent)


def bound(place: Size, extent: Size) -> Size:
    """Where a slice starts or stops. A dynamic place must lie within a static axis, which Tenon checks."""
    if is_symbolic(place):
        if is_negative(place):
            return from_front(place, extent)
        return sizes.minimum(place, extent) if is_symbolic(extent) and -1 in sizes.signs(extent - place) else place
    if place == 0 or abs(place) >= HUGE:
        return extent if place > 0 else 0
    return sizes.maximum(tidy(extent + place), 0) if place < 0 else sizes.minimum(place, extent)


def slice_of(x: Value, axis: int, start: Size = None, stop: Size = None, step: int = 1) -> Value:
    """Python's slice along one axis."""
    axis = axis_of(axis, x.rank)
    require(not is_symbolic(step) and step != 0, "the step must be a number other than 0")
    if step < 0:
        start, stop = (None if each is None else tidy(-1 - each) for each in (start, stop))
        return slice_of(flip(x, [axis]), axis, start, stop, -step)
    extent = x.shape[axis]
    start, stop = 0 if start is None else tidy(start), HUGE if stop is None else tidy(stop)
    first, end = bound(start, extent), bound(stop, extent)
    span = tidy(end - first)
    span = span if is_symbolic(span) else max(span, 0)
    shape = replaced(x.shape, axis, sizes.ceil_divide(span, step))
    if (first, end, step) == (0, extent, 1):
        return x
    index = (*[slice(None)] * axis, slice(first, end, step))
    if is_static([first, end]) and (known := fold(x, lambda array: array[index], shape)):
        return known
    if is_static([start, stop]) and is_symbolic(span) == is_symbolic(extent):
        ends = [max(start, -HUGE), "to_end" if stop >= HUGE else max(stop, -HUGE), step]
        return emit("slice", [x], [axis, *ends[: 3 if step > 1 else 1 + (stop < HUGE)]], shape=shape)
    part = emit("narrow", [x, Extent(first), Extent(span)], [axis], shape=replaced(x.shape, axis, span))
    return slice_of(part, axis, step=step)


def narrow(x: Value, axis: int, start: Size, length: Size) -> Value:
    """Unlike a slice, it must lie within the axis."""
    axis = axis_of(axis, x.rank)
    start = from_front(start, x.shape[axis])
    if is_static([start, length, x.shape[axis]]):
        require(0 <= start <= x.shape[axis] - length, "the part doesn't lie within the axis")
        return slice_of(x, axis, start, start + length)
    if (start, length) == (0, x.shape[axis]):
        return x
    return emit("narrow", [x, Extent(start), Extent(length)], [axis], shape=replaced(x.shape, axis, length))


def select(x: Value, axis: int, index: Size) -> Value:
    axis = axis_of(axis, x.rank)
    if x.is_constant or x.shape[axis] == 1:
        return squeeze(narrow(x, axis, index, 1), axis)
    index = from_front(index, x.shape[axis])
    require(not at_most(x.shape[axis], index), "the index is out of range")
    return emit("select", [x, Extent(index)], [axis], shape=replaced(x.shape, axis))


def split(x: Value, axis: int, lengths: Sequence[Size]) -> list[Value]:
    return [narrow(x, axis, tidy(sum(lengths[:number])), length) for number, length in enumerate(lengths)]


def chunk(x: Value, axis: int, count: int, length: Size = None) -> list[Value]:
    """So many parts, of which the last may be shorter."""
    length = sizes.ceil_divide(x.shape[axis], count) if length is None else length
    return split(x, axis, [length] * (count - 1) + [tidy(x.shape[axis] - length * (count - 1))])


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    dtype = promoted(parts)
    parts = [each for each in parts if each.shape != (0,)] or parts[:1]
    axis = axis_of(axis, parts[0].rank)
    parts = [cast(each, dtype) for each in parts if each.shape[axis] != 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if all(each.is_constant for each in parts):
        return constant(np.concatenate([np.asarray(each.array) for each in parts], axis), dtype)
    if len(parts) > MOST_PARTS:
        return concat([concat(parts[:MOST_PARTS], axis), *parts[MOST_PARTS:]], axis)
    columns = zip(*(each.shape for each in parts), strict=True)
    shape = [sum(each) if place == axis else reduce(same_size, each) for place, each in enumerate(columns)]
    return emit("concat", parts, [axis], shape=shape)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([unsqueeze(each, axis) for each in parts], axis)


def flip(x: Value, axes: Sequence[int]) -> Value:
    axes = [axis_of(each, x.rank) for each in axes]
    return fold(x, lambda array: np.flip(array, tuple(axes)), x.shape) or (emit("flip", [x], axes) if axes else x)


def roll(x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    require(is_static(shifts), "its shifts must be static")
    if not axes:
        return reshape(roll(flatten(x), shifts, [0]), x.shape)
    return fold(x, lambda array: np.roll(array, shifts, axes), x.shape) or emit("roll", [x, *shifts], axes)


def pad(x: Value, widths: Sequence[tuple[Size, Size]], mode: str = "constant", filler: Any = 0) -> Value:
    """`widths` has the cells before and after, for each of the last axes."""
    while widths and tuple(widths[0]) == (0, 0):
        widths = widths[1:]
    if not widths:
        return x
    axis = x.rank - len(widths)
    filler = as_number(filler, filler.rank) if isinstance(filler, Value) else filler
    numbers = [each for pair in reversed(widths) for each in pair]
    is_direct = not isinstance(filler, Value) if mode == "constant" else mode != "wrap" and len(widths) <= 3
    if is_direct and is_static(numbers):
        for extent, pair in zip(x.shape[axis:], widths, strict=True):
            require(not at_most(extent + 1, -sum(min(each, 0) for each in pair)), "it crops more cells than there are")
        shape = [*x.shape[:axis], *(n + sum(pair) for n, pair in zip(x.shape[axis:], widths, strict=True))]
        named = [] if mode == "constant" else [f"pad_mode::{mode}"]
        return emit("pad", [x, filler] if filler and not named else [x], numbers + named, shape=shape)
    extent = x.shape[axis]
    before, after = (sizes.maximum(each, 0) if -1 in sizes.signs(each) else each for each in widths[0])

    def margin(count: Size, at_end: bool) -> Value:
        shape = replaced(x.shape, axis, count)
        if mode == "constant":
            return full(filler, shape, x.dtype)
        if mode == "replicate":
            return expand(narrow(x, axis, -1 if at_end else 0, 1), shape)
        if mode == "wrap":
            return narrow(x, axis, 0 if at_end else tidy(extent - count), count)
        require(at_most(count, extent - 1) or not is_static([count, extent]), "it reflects more than the axis has")
        return flip(narrow(x, axis, tidy(extent - 1 - count) if at_end else 1, count), [axis])

    parts = [margin(before, False)] if before != 0 else []
    parts += [x, margin(after, True)] if after != 0 else [x]
    kept = narrow(concat(parts, axis), axis, tidy(before - widths[0][0]), tidy(extent + sum(widths[0])))
    return pad(kept, widths[1:], mode, filler)


def crop_and_pad(x: Value, widths: Sequence[tuple[Size, Size]], mode: str) -> Value:
    """The new cells copy only those that negative widths leave."""
    x = pad(x, [(sizes.minimum(before, 0), sizes.minimum(after, 0)) for before, after in widths])
    return pad(x, [(sizes.maximum(before, 0), sizes.maximum(after, 0)) for before, after in widths], mode)


def triangle(x: Value, upper: bool, diagonal: Any = 0) -> Value:
    diagonal = as_number(lift(diagonal), 1)
    if isinstance(diagonal, Value) or x.is_constant:
        kept = apply(">=" if upper else "<=", places(x, -1), add(places(x, -2), diagonal))
        return apply("where", kept, x, constant(0, x.dtype))
    return emit("triu" if upper else "tril", [x, diagonal] if diagonal else [x])


def unfold(x: Value, axis: int, length: int, step: int) -> Value:
    axis = axis_of(axis, x.rank)
    require(is_static([length, step]), "its window must be static")
    count = sizes.floor_divide(x.shape[axis] - length, step) + 1
    return emit("unfold", [x], [axis, length, step], shape=[*replaced(x.shape, axis, count), length])


def depth_to_space(x: Value, factor: int, channels_first: bool = True) -> Value:
    n, channels, height, width = x.shape
    shape = [n, sizes.floor_divide(channels, factor**2), height * factor, width * factor]
    if channels_first:
        return emit("pixel_shuffle", [x], [factor], shape=shape)
    return reshape(permute(reshape(x, [n, factor, factor, shape[1], height, width]), [0, 3, 4, 1, 5, 2]), shape)


def space_to_depth(x: Value, factor: int, channels_first: bool = True) -> Value:
    n, channels = x.shape[:2]
    height, width = (sizes.floor_divide(each, factor) for each in x.shape[2:])
    order = [0, 1, 3, 5, 2, 4] if channels_first else [0, 3, 5, 1, 2, 4]
    return flatten(permute(reshape(x, [n, channels, height, factor, width, factor]), order), 1, 3)
