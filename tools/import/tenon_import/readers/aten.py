"""PyTorch's ops. An entry names its arguments as the op's schema does; `name.overload` goes before `name`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from .. import sizes
from ..errors import require
from ..graph import Value, emit
from ..ops import elementwise as el
from ..ops import indexing, layers, reductions, shapes
from ..ops.elementwise import activation, add, apply, cast, divide, multiply, subtract, where
from ..ops.reductions import reduced
from ..ops.shapes import reshape
from .aten_layers import LAYERS
from .source import Table


def typed(x: Value, dtype: str | None) -> Value:
    return cast(x, dtype or x.dtype)


def binary(op: str) -> Callable[..., Value]:
    return lambda x, other: apply(op, x, other)


def unary(op: str) -> Callable[..., Value]:
    return lambda x: apply(op, x)


def quotient(x: Value, other: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "trunc":
        return el.truncating_divide(x, other)
    return apply("floor_divide" if rounding_mode else "/", x, other)


def glu(x: Value, dim: int) -> Value:
    signal, gate = shapes.chunk(x, dim, 2)
    return multiply(signal, apply("sigmoid", gate))


def nan_to_num(x: Value, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Value:
    largest = float(torch.finfo(getattr(torch, x.dtype)).max)
    y = where(apply("==", x, math.inf), largest if posinf is None else posinf, x)
    return where(apply("isnan", x), nan, where(apply("==", x, -math.inf), -largest if neginf is None else neginf, y))


def cosine_similarity(x: Value, x2: Value, dim: int, eps: float) -> Value:
    both = [shapes.expand(each, el.broadcast(x.shape, x2.shape)) for each in (x, x2)]
    a, b = (divide(each, apply("maximum", reductions.norm(each, 2, [dim], True), eps)) for each in both)
    return reduced("sum", multiply(a, b), dim, False)


def take_along(x: Value, indices: Value, dim: int) -> Value:
    shape = el.broadcast(*(tuple(shapes.replaced(each.shape, dim % x.rank, 1)) for each in (x, indices)))
    return indexing.gather(shapes.expand(x, shape), dim, shapes.expand(indexing.wrapped(indices, x.shape[dim]), shape))


def filled(number: Any, shape: Sequence[Any], dtype: str | None) -> Value:
    return shapes.full(number, shape, dtype or el.type_of(number))


def arange(start: Any, end: Any, step: Any, dtype: str | None) -> Value:
    return shapes.arange(start, end, step, dtype or el.promoted([start, end, step]))


def linspace(start: float, end: float, steps: int, dtype: str | None = None) -> Value:
    return cast(
        add(multiply(shapes.arange(0, steps, 1, "float64"), (end - start) / max(steps - 1, 1)), start),
        dtype or "float32",
    )


def squeeze(x: Value, dim: int | list[int] | None = None) -> Value:
    axes = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    return shapes.squeeze(x, *(each for each in axes if x.shape[each:][:1] == (1,)))


def split(x: Value, split_size: Any, dim: int = 0) -> list[Value]:
    count = sizes.ceil_divide(x.shape[dim], split_size)
    require(not sizes.is_symbolic(count), "the number of its parts is dynamic")
    return shapes.chunk(x, dim, max(count, 1), split_size)


def chunk(x: Value, chunks: int, dim: int = 0) -> list[Value]:
    if sizes.is_symbolic(x.shape[dim]):
        return shapes.chunk(x, dim, chunks)
    return split(x, sizes.ceil_divide(x.shape[dim], chunks), dim)


def tensor_split(x: Value, dim: int, indices: Any = None, sections: int = 0) -> list[Value]:
    if indices is None:
        length, longer = sizes.floor_divide(x.shape[dim], sections), sizes.remainder(x.shape[dim], sections)
        indices = [each * length + sizes.minimum(each, longer) for each in range(1, sections)]
    return [shapes.slice_of(x, dim, *ends) for ends in zip([0, *indices], [*indices, None], strict=True)]


def unbind(x: Value, dim: int = 0) -> list[Value]:
    require(not sizes.is_symbolic(x.shape[dim]), "the number of its parts is dynamic")
    return [shapes.select(x, dim, each) for each in range(x.shape[dim])]


def meshgrid(vectors: list[Value], indexing: str = "ij") -> list[Value]:
    order = [1, 0, *range(2, len(vectors))] if indexing == "xy" and len(vectors) > 1 else list(range(len(vectors)))
    shape = [vectors[each].shape[0] for each in order]
    spread = [reshape(x, [-1 if each == n else 1 for each in order]) for n, x in enumerate(vectors)]
    return [shapes.expand(each, shape) for each in spread]


def difference(x: Value, n: int = 1, dim: int = -1, prepend: Value | None = None, append: Value | None = None) -> Value:
    x = shapes.concat([each for each in (prepend, x, append) if each], dim)
    for _ in range(n):
        length = x.shape[dim] - 1
        x = apply("^" if x.dtype == "bool" else "-", shapes.narrow(x, dim, 1, length), shapes.narrow(x, dim, 0, length))
    return x


def pad(x: Value, pad: list[Any], mode: str = "constant", value: Any = None) -> Value:
    widths = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    filler = value if x.is_floating else int(value or 0)
    return shapes.crop_and_pad(x, widths, "wrap") if mode == "circular" else shapes.pad(x, widths, mode, filler or 0)


def reduction(op: str) -> Callable[..., Value]:
    return lambda x, dim=None, keepdim=False, dtype=None: typed(reduced(op, typed(x, dtype), dim, keepdim), dtype)


def spread(op: str) -> Callable[..., Value]:
    def entry(x: Value, dim: Any = None, unbiased: bool = True, correction: Any = None, keepdim: bool = False) -> Value:
        correction = int(unbiased) if correction is None else correction
        return reduced(op, x, dim, keepdim, correction=None if correction == 1 else correction)

    return entry


def extreme(op: str) -> Callable[..., list[Value]]:
    return lambda x, dim, keepdim: [
        reduced("a" + op, x, dim, keepdim),
        reductions.place_of("arg" + op, x, dim, keepdim),
    ]


def same(x: Value) -> Value:
    return x


UNARY = "abs ceil floor round trunc sign square relu exp expm1 log log1p log2 log10 sqrt rsqrt reciprocal erf sigmoid"
UNARY += " sin cos tan asin acos atan sinh cosh tanh isnan isfinite"
BINARY = {"mul": "*", "multiply": "*", "true_divide": "/", "remainder": "%", "min.other": "minimum"}
BINARY |= {"max.other": "maximum", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
BINARY |= {"greater": ">", "less": "<", "greater_equal": ">=", "less_equal": "<=", "not_equal": "!="}
BINARY |= {name: name for name in ("minimum", "maximum", "floor_divide", "atan2")}
BITS = {"and": "&", "or": "|", "xor": "^"}

ELEMENTWISE: Table = {
    **{name: unary(name) for name in UNARY.split()},
    **{name: binary(op) for name, op in BINARY.items()},
    **{form.format(name): binary(op) for name, op in BITS.items() for form in ("bitwise_{}", "__{}__")},
    **{f"logical_{name}": partial(lambda op, x, other: el.logical(op, x, other), op) for name, op in BITS.items()},
    **{name: partial(lambda op, x: activation(op, x), name) for name in ("silu", "hardswish", "hardsigmoid", "relu6")},
    "__lshift__": binary("<<"),
    "__rshift__": binary(">>"),
    "neg": unary("negate"),
    "add": lambda x, other, alpha=1: add(x, other if alpha == 1 else multiply(other, alpha)),
    "sub": lambda x, other, alpha=1: subtract(x, other if alpha == 1 else multiply(other, alpha)),
    "rsub": lambda x, other, alpha=1: subtract(other, multiply(x, alpha)),
    "div": quotient,
    "fmod": lambda x, other: el.fmod(x, other),
    "pow": lambda x, exponent: apply("pow", x, exponent),
    "addcmul": lambda x, tensor1, tensor2, value: add(x, multiply(multiply(tensor1, tensor2), value)),
    "lerp": lambda x, end, weight: add(x, multiply(subtract(end, x), weight)),
    "logical_not": lambda x: el.logical("!", x),
    "bitwise_not": el.invert,
    "nan_to_num": nan_to_num,
    "isinf": el.isinf,
    "isneginf": lambda x: apply("==", x, -math.inf),
    "asinh": el.asinh,
    "acosh": el.acosh,
    "atanh": el.atanh,
    "exp2": lambda x: apply("pow", 2.0, x),
    "where": lambda condition, self, other: where(condition, self, other),
    "masked_fill": lambda x, mask, value: where(mask, cast(el.lift(value, x.dtype), x.dtype), x),
    "clamp": lambda x, min=None, max=None: el.clamp(x, min, max),
    "clip": lambda x, min=None, max=None: el.clamp(x, min, max),
    "clamp_min": lambda x, min: el.clamp(x, min),
    "clamp_max": lambda x, max: el.clamp(x, None, max),
    "hardtanh": lambda x, min_val, max_val: el.clamp(x, min_val, max_val),
    "threshold": lambda x, threshold, value: where(apply("<=", x, threshold), value, x),
    "leaky_relu": lambda x, negative_slope: activation("leaky_relu", x, negative_slope),
    "elu": lambda x, alpha: activation("elu", x, alpha),
    "selu": lambda x: el.selu(x),
    "celu": lambda x, alpha: multiply(activation("elu", divide(x, alpha)), alpha),
    "softplus": lambda x, beta, threshold: activation("softplus", x, beta=beta, threshold=threshold),
    "log_sigmoid": lambda x: apply("negate", activation("softplus", apply("negate", x))),
    "mish": el.mish,
    "gelu": el.gelu,
    "glu": glu,
    "prelu": lambda x, weight: layers.prelu(x, weight),
    "to": lambda x, dtype=None, other=None: typed(x, other.dtype if other else dtype),
    "_to_copy": lambda x, dtype=None: typed(x, dtype),
    "type_as": lambda x, other: cast(x, other.dtype),
    "copy": lambda x, src: shapes.expand(cast(src, x.dtype), x.shape),
    "detach": lambda x: emit("detach", [x]) if x.is_floating and not x.is_constant else x,
    **dict.fromkeys(["clone", "contiguous", "alias", "lift_fresh_copy"], same),
}

MAKERS: Table = {
    "arange": lambda end, dtype=None: arange(0, end, 1, dtype),
    "arange.start": lambda start, end, dtype=None: arange(start, end, 1, dtype),
    "arange.start_step": lambda start, end, step, dtype=None: arange(start, end, step, dtype),
    "linspace": linspace,
    "eye": lambda n, m=None, dtype=None: cast(indexing.one_hot(arange(0, n, 1, None), m or n), dtype or "float32"),
    "full": lambda size, fill_value, dtype=None: filled(fill_value, size, dtype),
    "full_like": lambda x, fill_value, dtype=None: filled(fill_value, x.shape, dtype or x.dtype),
    "new_full": lambda x, size, fill_value, dtype=None: filled(fill_value, size, dtype or x.dtype),
    "scalar_tensor": lambda s, dtype=None: filled(s, [], dtype or "float32"),
    "fill": lambda x, value: filled(value, x.shape, x.dtype),
    "zero": lambda x: filled(0, x.shape, x.dtype),
}
for stem, number in (("zeros", 0), ("empty", 0), ("ones", 1)):
    MAKERS |= {
        stem: partial(lambda n, size, dtype=None: filled(n, size, dtype or "float32"), number),
        f"{stem}_like": partial(lambda n, x, dtype=None: filled(n, x.shape, dtype or x.dtype), number),
        f"new_{stem}": partial(lambda n, x, size, dtype=None: filled(n, size, dtype or x.dtype), number),
    }

SHAPES: Table = {
    "sym_size": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: sizes.product(x.shape),
    "view": lambda x, size: reshape(x, size),
    "_unsafe_view": lambda x, size: reshape(x, size),
    "reshape": lambda x, shape: reshape(x, shape),
    "view_as": lambda x, other: reshape(x, other.shape),
    "reshape_as": lambda x, other: reshape(x, other.shape),
    "flatten": lambda x, start_dim, end_dim: shapes.flatten(x, start_dim, end_dim),
    "unflatten": lambda x, dim, sizes: shapes.unflatten(x, dim, sizes),
    "squeeze": squeeze,
    "unsqueeze": lambda x, dim: shapes.unsqueeze(x, dim),
    "permute": lambda x, dims: shapes.permute(x, dims),
    "transpose": lambda x, dim0, dim1: shapes.transpose(x, dim0, dim1),
    "swapdims": lambda x, dim0, dim1: shapes.transpose(x, dim0, dim1),
    "swapaxes": lambda x, axis0, axis1: shapes.transpose(x, axis0, axis1),
    "t": lambda x: shapes.transpose(x, 0, -1),
    "mT": lambda x: shapes.transpose(x),
    "numpy_T": lambda x: shapes.permute(x, range(x.rank)[::-1]),
    "movedim.int": lambda x, source, destination: shapes.movedim(x, [source], [destination]),
    "movedim": lambda x, source, destination: shapes.movedim(x, source, destination),
    "expand": lambda x, size: shapes.expand(x, [1 if each == -1 else each for each in size]),
    "broadcast_to": lambda x, size: shapes.expand(x, size),
    "expand_as": lambda x, other: shapes.expand(x, other.shape),
    "broadcast_tensors": lambda xs: [shapes.expand(x, el.broadcast(*(each.shape for each in xs))) for x in xs],
    "meshgrid": meshgrid,
    "repeat": lambda x, repeats: shapes.repeat(x, repeats),
    "tile": lambda x, dims: shapes.repeat(x, [1] * (x.rank - len(dims)) + dims),
    "repeat_interleave.self_int": lambda x, repeats, dim=None: shapes.repeat_interleave(
        shapes.flatten(x) if dim is None else x, dim or 0, repeats
    ),
    "slice": lambda x, dim, step, start=None, end=None: shapes.slice_of(x, dim, start, end, step),
    "narrow": lambda x, dim, start, length: shapes.narrow(x, dim, start, length),
    "select": lambda x, dim, index: shapes.select(x, dim, index),
    "split": split,
    "split_with_sizes": lambda x, split_sizes, dim: shapes.split(x, dim, split_sizes),
    "chunk": chunk,
    "tensor_split.indices": tensor_split,
    "tensor_split.sections": tensor_split,
    "unsafe_split": split,
    "unsafe_chunk": chunk,
    "unbind": unbind,
    "hstack": lambda parts: shapes.concat(parts, int(parts[0].rank > 1)),
    "vstack": lambda parts: shapes.concat([shapes.unsqueeze(x, 0) if x.rank == 1 else x for x in parts]),
    **dict.fromkeys(["cat", "concat", "concatenate"], lambda parts, dim: shapes.concat(parts, dim)),
    "stack": lambda parts, dim: shapes.stack(parts, dim),
    "flip": lambda x, dims: shapes.flip(x, dims),
    "roll": lambda x, shifts, dims: shapes.roll(x, shifts, dims),
    "pad": pad,
    "constant_pad_nd": pad,
    "tril": lambda x, diagonal: shapes.triangle(x, False, diagonal),
    "triu": lambda x, diagonal: shapes.triangle(x, True, diagonal),
    "unfold": lambda x, dimension, size, step: shapes.unfold(x, dimension, size, step),
    "pixel_shuffle": lambda x, upscale_factor: shapes.depth_to_space(x, upscale_factor),
    "pixel_unshuffle": lambda x, downscale_factor: shapes.space_to_depth(x, downscale_factor),
    "diff": difference,
}

INDEXING: Table = {
    "embedding": lambda table, indices, padding_idx: indexing.embedding(indices, table, padding_idx),
    "index": lambda x, indices: indexing.index(x, indices),
    "index_select": lambda x, dim, index: indexing.take(x, dim, shapes.flatten(index)),
    "gather": lambda x, dim, index: indexing.gather(x, dim, index),
    "take_along_dim": take_along,
    "diagonal": lambda x, offset, dim1, dim2: indexing.diagonal(x, offset, dim1, dim2),
    "index_put": lambda x, indices, values, accumulate: indexing.put(x, indices, values, accumulate),
    "index_add": lambda x, dim, index, source, alpha: emit("index_add", [x, index, multiply(source, alpha)], [dim]),
    "index_copy": lambda x, dim, index, source: indexing.put(x, [*[None] * (dim % x.rank), index], source),
    "scatter.src": lambda x, dim, index, src: indexing.scatter(x, dim, index, src),
    "scatter.value": lambda x, dim, index, value: indexing.scatter(x, dim, index, value),
    "scatter_add": lambda x, dim, index, src: indexing.scatter(x, dim, index, src, True),
    "slice_scatter": lambda x, src, dim, step, start=None, end=None: indexing.put_slice(x, src, dim, start, end, step),
    "select_scatter": lambda x, src, dim, index: indexing.put_at(x, src, dim, index),
    "one_hot": lambda x, num_classes: emit("one_hot", [x], [num_classes], shape=[*x.shape, num_classes]),
}

REDUCTIONS: Table = {
    **{name: reduction(name) for name in ("sum", "mean", "prod", "amax", "amin", "any", "all", "logsumexp")},
    "max": reduction("amax"),
    "min": reduction("amin"),
    "max.dim": extreme("max"),
    "min.dim": extreme("min"),
    "argmax": lambda x, keepdim, dim=None: reductions.place_of("argmax", x, dim, keepdim),
    "argmin": lambda x, keepdim, dim=None: reductions.place_of("argmin", x, dim, keepdim),
    "var": spread("var"),
    "std": spread("stddev"),
    "var_mean": lambda x, dim=None, unbiased=True, correction=None, keepdim=False: [
        spread("var")(x, dim, unbiased, correction, keepdim),
        reduced("mean", x, dim, keepdim),
    ],
    "linalg_vector_norm": lambda x, ord, keepdim, dim=None: reductions.norm(x, ord, dim, keepdim),
    "norm": lambda x, p=2, dim=None, keepdim=False: reductions.norm(x, p, dim, keepdim),
    **{
        name: partial(lambda op, x, dim, dtype=None: typed(reductions.along(op, typed(x, dtype), dim), dtype), name)
        for name in ("softmax", "log_softmax", "cumsum", "cumprod")
    },
    "_softmax": lambda x, dim, half_to_float: reductions.along("softmax", x, dim),
    "_log_softmax": lambda x, dim, half_to_float: reductions.along("log_softmax", x, dim),
    "cosine_similarity": cosine_similarity,
    "cdist": lambda x, x2, p: reductions.norm(
        subtract(shapes.unsqueeze(x, -2), shapes.unsqueeze(x2, -3)), p, [-1], False
    ),
    "topk": lambda x, k, dim, largest: reductions.top_k(x, k, dim, largest),
    "sort": lambda x, dim, descending: reductions.sort(x, dim, descending),
    "argsort": lambda x, dim, descending: reductions.sort(x, dim, descending)[1],
    "linear": lambda x, weight, bias=None: reductions.linear(x, weight, bias),
    "matmul": lambda x, other: reductions.matmul(x, other),
    "mm": lambda x, mat2: reductions.matmul(x, mat2),
    "bmm": lambda x, mat2: reductions.matmul(x, mat2),
    "mv": lambda x, vec: reductions.matmul(x, vec),
    "dot": lambda x, tensor: reductions.matmul(x, tensor),
    "outer": lambda x, vec2: multiply(shapes.unsqueeze(x, 1), vec2),
    "addmm": lambda x, mat1, mat2, beta, alpha: reductions.gemm(mat1, mat2, x, alpha, beta),
    "baddbmm": lambda x, batch1, batch2, beta, alpha: reductions.gemm(batch1, batch2, x, alpha, beta),
    "einsum": lambda equation, tensors: reductions.einsum(equation, tensors),
    "linalg_inv": lambda x: reductions.matrix_op("inverse", x),
    "linalg_cholesky": lambda x: reductions.matrix_op("cholesky", x),
}

ATEN = ELEMENTWISE | MAKERS | SHAPES | INDEXING | REDUCTIONS | LAYERS
