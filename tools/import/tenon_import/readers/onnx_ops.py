"""ONNX's ops. An entry takes the inputs in order and the attributes by name; it may ask for `opset` and `outputs`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import sizes
from ..errors import require
from ..graph import Value, constant, numbers
from ..ops import elementwise as el
from ..ops import indexing, reductions, shapes
from ..ops.elementwise import activation, add, apply, cast, divide, multiply, short, subtract, where
from ..ops.reductions import reduced, total
from ..ops.shapes import axis_of, reshape
from .onnx_fourier import fourier, short_fourier
from .onnx_layers import LAYERS
from .onnx_quantized import QUANTIZED
from .onnx_resize import resize
from .onnx_types import dtype_of
from .source import Table


def plain(op: str) -> Callable[..., Value]:
    return lambda *operands: apply(op, *operands)


def literal(
    value: Value | None = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Value:
    real, whole = (a if b is None else b for a, b in ((value_float, value_floats), (value_int, value_ints)))
    return value or (constant(real, "float32") if whole is None else constant(whole, "int64"))


def scalar(x: Any) -> Any:
    """A bound or a filler, as a number if the file has one."""
    return short(x) if isinstance(x, float) else el.as_number(x, x.rank) if isinstance(x, Value) else x


def power(x: Value, y: Value) -> Value:
    return cast(apply("pow", x, cast(y, x.dtype) if x.is_floating else y), x.dtype)


def hard_sigmoid(x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    if (short(alpha), beta) == (short(1 / 6), 0.5):
        return activation("hardsigmoid", x)
    return apply("clamp", add(multiply(x, short(alpha)), short(beta)), 0, 1)


def is_infinite(x: Value, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return el.isinf(x)
    return apply("==", x, math.inf if detect_positive else -math.inf if detect_negative else math.nan)


def dropout(x: Value, ratio: Any = None, training: Value | None = None, seed: int = 0) -> list[Value]:
    require(not training or not numbers(training)[0] or numbers(ratio or 0.5)[0] == 0, "it is in training mode")
    return [x, shapes.full(True, x.shape, "bool")]


def reshaped(x: Value, shape: Any, allowzero: int = 0) -> Value:
    return reshape(x, [x.shape[n] if each == 0 and not allowzero else each for n, each in enumerate(numbers(shape))])


def as_matrix(x: Value, axis: int = 1) -> Value:
    return reshape(x, [sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:])])


def squeeze(x: Value, axes: Any = None) -> Value:
    """Without axes, a dynamic one stays, even when its extent is 1."""
    return shapes.squeeze(x, *([n for n in range(x.rank) if x.shape[n] == 1] if axes is None else numbers(axes)))


def sliced(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    count = len(numbers(starts))
    given = range(count) if axes is None else numbers(axes), numbers(starts), numbers(ends)
    for axis, start, end, step in zip(*given, numbers(steps) if steps else [1] * count, strict=True):
        x = shapes.slice_of(x, axis, start, end, step)
    return x


def split(x: Value, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int = 0) -> list[Value]:
    return shapes.chunk(x, axis, outputs) if split is None else shapes.split(x, axis, numbers(split))


def split_to_sequence(x: Value, split: Any = None, axis: int = 0, keepdims: int = 1) -> tuple[Value, ...]:
    """A sequence is a tuple, whose length must be known here."""
    if split and split.rank == 1:
        return tuple(shapes.split(x, axis, numbers(split)))
    length = numbers(split)[0] if split else 1
    count = sizes.ceil_divide(x.shape[axis], length)
    require(not sizes.is_symbolic(count), "the number of its parts is dynamic")
    return tuple(x if split or keepdims else shapes.squeeze(x, axis) for x in shapes.chunk(x, axis, count, length))


def pad(x: Value, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant") -> Value:
    given = numbers(pads)
    listed = range(x.rank) if axes is None else [axis_of(each, x.rank) for each in numbers(axes)]
    widths = dict(zip(listed, zip(given[: len(listed)], given[len(listed) :], strict=True), strict=True))
    every = [widths.get(axis, (0, 0)) for axis in range(x.rank)]
    if mode == "constant":
        return shapes.pad(x, every, mode, scalar(value) or 0)
    return shapes.crop_and_pad(x, every, "replicate" if mode == "edge" else mode)


def gather(x: Value, indices: Value, axis: int = 0) -> Value:
    if x.is_weight and x.rank == 2 and axis == 0 and not indices.is_constant:
        return indexing.embedding(indices, x)
    return indexing.take(x, axis, indices)


def columns(indices: Value) -> list[Value]:
    return [shapes.select(indices, -1, each) for each in range(indices.shape[-1])]


def gather_nd(x: Value, indices: Value, batch_dims: int = 0) -> Value:
    given = columns(indices)
    return indexing.index(x, [*(shapes.places(given[0], axis) for axis in range(batch_dims)), *given])


def adds(reduction: str) -> bool:
    require(reduction in ("none", "add"), f"it has the option reduction={reduction}")
    return reduction == "add"


def scatter(x: Value, indices: Value, updates: Value, axis: int = 0, reduction: str = "none") -> Value:
    return indexing.scatter(x, axis, indexing.wrapped(indices, x.shape[axis]), updates, adds(reduction))


def tensor_scatter(past: Value, new: Value, starts: Any = None, axis: int = -2, mode: str = "linear") -> Value:
    places = shapes.places(new, axis)
    places = add(places, reshape(starts, [-1] + [1] * (new.rank - 1))) if starts else places
    places = apply("%", places, past.shape[axis]) if mode == "circular" else places
    return indexing.scatter(past, axis, shapes.expand(places, new.shape), new)


def one_hot(indices: Value, depth: Value, values: Value, axis: int = -1) -> Value:
    classes = sizes.floor(numbers(depth)[0])
    is_hot = indexing.one_hot(indexing.wrapped(cast(indices, "int64"), classes), classes, axis)
    return where(is_hot, shapes.select(values, 0, 1), shapes.select(values, 0, 0))


def eye_like(x: Value, dtype: int = 0, k: int = 0) -> Value:
    is_one = apply("==", add(shapes.places(x, 0), k), shapes.places(x, 1))
    return cast(is_one, dtype_of(dtype) if dtype else x.dtype)


def reverse_sequence(x: Value, lengths: Value, batch_axis: int = 1, time_axis: int = 0) -> Value:
    steps, ends = shapes.places(x, time_axis), reshape(lengths, [-1] + [1] * (x.rank - batch_axis - 1))
    chosen = where(apply("<", steps, ends), subtract(subtract(ends, 1), steps), steps)
    return indexing.gather(x, time_axis, shapes.expand(chosen, x.shape))


def reduction(op: str, before: str = "", after: str = "") -> Callable[..., Value]:
    def entry(x: Value, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        listed = [] if axes is None else numbers(axes)
        y = apply(before, x) if before else x
        if listed or not noop_with_empty_axes:
            own = {"amax": "any", "amin": "all"}[op] if x.dtype == "bool" else op
            y = reduced(own, cast(y, "float64") if op == "mean" and not x.is_floating else y, listed, bool(keepdims))
        return cast(apply(after, y) if after else y, x.dtype)

    return entry


def place_of(op: str) -> Callable[..., Value]:
    def entry(x: Value, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        if select_last_index:
            return subtract(x.shape[axis] - 1, entry(shapes.flip(x, [axis]), axis, keepdims))
        return reductions.place_of(op, x, axis, bool(keepdims))

    return entry


def hardmax(x: Value, axis: int) -> Value:
    return cast(apply("==", reductions.place_of("argmax", x, axis, True), shapes.places(x, axis)), x.dtype)


def log_softmax(x: Value, axis: int) -> Value:
    """In `double`, ONNX has a result near 0 keep its digits, so the 1 of the largest is kept out of the sum."""
    if x.dtype != "float64":
        return reductions.along("log_softmax", x, axis)
    shifted = subtract(x, reduced("amax", x, axis, True))
    others = subtract(apply("exp", shifted), hardmax(x, axis))
    return subtract(shifted, apply("log1p", reduced("sum", others, axis, True)))


def over_rows(op: Callable[[Value, int], Value]) -> Callable[..., Value]:
    """Before version 13, a row runs from the axis to the end."""

    def entry(x: Value, opset: int, axis: int | None = None) -> Value:
        if opset >= 13 or axis_of(1 if axis is None else axis, x.rank) == x.rank - 1:
            return op(x, -1 if axis is None else axis)
        return reshape(op(as_matrix(x, 1 if axis is None else axis), 1), x.shape)

    return entry


def running(op: str) -> Callable[..., Value]:
    def entry(x: Value, axis: Value, exclusive: int = 0, reverse: int = 0) -> Value:
        own = axis_of(numbers(axis)[0], x.rank)
        y = shapes.flip(x, [own] * reverse)
        if exclusive:
            y = shapes.pad(y, [(1, -1)] + [(0, 0)] * (x.rank - own - 1), filler=int(op == "cumprod"))
        return shapes.flip(cast(reductions.along(op, y, own), x.dtype), [own] * reverse)

    return entry


def lp_normalize(x: Value, axis: int = -1, p: int = 2) -> Value:
    size = reductions.norm(x, p, [axis], True)
    return where(apply("==", size, 0), 0, divide(x, size))


FUNCTIONS = (
    "Abs Ceil Floor Round Sign Relu Exp Log Sqrt Reciprocal Erf Sigmoid Tanh Sin Cos Tan Asin Acos Atan Sinh Cosh"
)
FUNCTIONS += " Expm1 Log1p"
OPERATORS = {"Add": "+", "Sub": "-", "Mul": "*", "Neg": "negate", "And": "&", "Or": "|", "Xor": "^", "Not": "!"}
OPERATORS |= {"BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^", "BitwiseNot": "~", "Equal": "==", "Less": "<"}
OPERATORS |= {"Greater": ">", "LessOrEqual": "<=", "GreaterOrEqual": ">=", "IsNaN": "isnan", "Where": "where"}

ELEMENTWISE: Table = {
    **{name: plain(name.lower()) for name in FUNCTIONS.split()},
    **{name: plain(op) for name, op in OPERATORS.items()},
    "Div": lambda a, b: divide(a, b) if a.is_floating else el.truncating_divide(a, b),
    "Mod": lambda a, b, fmod=0: el.fmod(a, b) if fmod else apply("%", a, b),
    "Pow": power,
    "BitShift": lambda a, b, direction: apply({"LEFT": "<<", "RIGHT": ">>"}[direction], a, b),
    "Sum": lambda *operands: total("+", operands),
    "Mean": lambda *operands: divide(total("+", operands), len(operands)),
    "Max": lambda *operands: total("maximum", operands),
    "Min": lambda *operands: total("minimum", operands),
    "Clip": lambda x, min=None, max=None: el.clamp(x, scalar(min), scalar(max)),
    "Asinh": el.asinh,
    "Acosh": el.acosh,
    "Atanh": el.atanh,
    "IsInf": is_infinite,
    "LeakyRelu": lambda x, alpha=0.01: activation("leaky_relu", x, short(alpha)),
    "Elu": lambda x, alpha=1.0: activation("elu", x, short(alpha)),
    "Selu": el.selu,
    "Softplus": lambda x: activation("softplus", x),
    "Mish": el.mish,
    "Gelu": el.gelu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: activation("hardswish", x),
    "PRelu": lambda x, slope: where(apply("<", x, 0), multiply(x, slope), x),
    "Cast": lambda x, to, saturate=1, round_mode="up": cast(x, dtype_of(to)),
    "CastLike": lambda x, like, saturate=1, round_mode="up": cast(x, like.dtype),
    "Identity": lambda x: x,
    "Dropout": dropout,
}

SHAPES: Table = {
    "Constant": literal,
    "ConstantOfShape": lambda shape, value=None: shapes.full(
        numbers(value)[0] if value else 0, numbers(shape), value.dtype if value else "float32"
    ),
    "Range": lambda start, limit, delta, stash_type=1: shapes.arange(
        numbers(start)[0], numbers(limit)[0], numbers(delta)[0], start.dtype
    ),
    "EyeLike": eye_like,
    "Shape": lambda x, start=0, end=None: constant(np.array(x.shape[start:end], dtype=object)),
    "Size": lambda x: constant(sizes.product(x.shape), "int64"),
    "Reshape": reshaped,
    "Flatten": as_matrix,
    "Squeeze": squeeze,
    "Unsqueeze": lambda x, axes: shapes.unsqueeze(x, *numbers(axes)),
    "Transpose": lambda x, perm=None: shapes.permute(x, perm or range(x.rank)[::-1]),
    "Expand": lambda x, shape: shapes.expand(x, numbers(shape)),
    "Tile": lambda x, repeats: shapes.repeat(x, numbers(repeats)),
    "Slice": sliced,
    "Split": split,
    "Concat": lambda *parts, axis: shapes.concat(parts, axis),
    "SplitToSequence": split_to_sequence,
    "SequenceAt": lambda items, place: items[numbers(place)[0]],
    "Pad": pad,
    "Trilu": lambda x, k=None, upper=1: shapes.triangle(x, upper, k or 0),
    "DepthToSpace": lambda x, blocksize, mode="DCR": shapes.depth_to_space(x, blocksize, mode == "CRD"),
    "SpaceToDepth": lambda x, blocksize, mode="DCR": shapes.space_to_depth(x, blocksize, mode == "CRD"),
    "Resize": resize,
    "Upsample": lambda x, scales, mode="nearest": resize(x, scales, opset=10, mode=mode),
    "Gather": gather,
    "GatherElements": lambda x, indices, axis=0: indexing.gather(x, axis, indexing.wrapped(indices, x.shape[axis])),
    "GatherND": gather_nd,
    "Scatter": scatter,
    "ScatterElements": scatter,
    "ScatterND": lambda x, indices, updates, reduction="none": indexing.put(
        x, columns(indices), updates, adds(reduction)
    ),
    "TensorScatter": tensor_scatter,
    "OneHot": one_hot,
    "ReverseSequence": reverse_sequence,
}

REDUCTIONS: Table = {
    "ReduceSum": reduction("sum"),
    "ReduceMean": reduction("mean"),
    "ReduceProd": reduction("prod"),
    "ReduceMax": reduction("amax"),
    "ReduceMin": reduction("amin"),
    "ReduceL1": reduction("sum", "abs"),
    "ReduceL2": reduction("sum", "square", "sqrt"),
    "ReduceSumSquare": reduction("sum", "square"),
    "ReduceLogSum": reduction("sum", after="log"),
    "ReduceLogSumExp": reduction("logsumexp"),
    "ArgMax": place_of("argmax"),
    "ArgMin": place_of("argmin"),
    "Softmax": over_rows(partial(reductions.along, "softmax")),
    "LogSoftmax": over_rows(log_softmax),
    "Hardmax": over_rows(hardmax),
    "CumSum": running("cumsum"),
    "CumProd": running("cumprod"),
    "TopK": lambda x, k, axis=-1, largest=1, sorted=1: reductions.top_k(x, numbers(k)[0], axis, bool(largest)),
    "LpNormalization": lp_normalize,
    "DFT": fourier,
    "STFT": short_fourier,
    "Einsum": lambda *operands, equation: reductions.einsum(equation, operands),
}

ONNX = ELEMENTWISE | SHAPES | REDUCTIONS | LAYERS | QUANTIZED
