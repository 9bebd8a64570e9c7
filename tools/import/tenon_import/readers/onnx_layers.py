"""ONNX's ops for products, convolution, pooling, norms and recurrence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import sizes
from ..errors import require
from ..graph import CURRENT, Value, elements, emit, numbers, weight
from ..ops import layers, reductions, shapes, windows
from ..ops.elementwise import add, apply, cast, short
from ..ops.windows import Window
from .source import Table


def learned(x: Value | None, transposed: bool = False) -> Any:
    """A constant that a layer takes as a weight becomes one, which the naming pass calls after its module."""
    if x and x.is_constant and x.is_floating and elements(x).dtype != object:
        return CURRENT.get().adopted.setdefault((x, transposed), weight(elements(x).T if transposed else elements(x)))
    return shapes.transpose(x) if x and transposed else x


def matmul(a: Value, b: Value) -> Value:
    if b.is_constant and b.is_floating and b.rank == 2:
        return reductions.linear(a, learned(b, True))
    return reductions.matmul(a, b)


def gemm(
    a: Value, b: Value, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Value:
    a = shapes.transpose(a) if transA else a
    if (alpha, beta) == (1, 1) and (transB or b.is_constant):
        return reductions.linear(a, learned(b, not transB), learned(c) if c and c.rank == 1 else c)
    return reductions.gemm(a, shapes.transpose(b) if transB else b, c, short(alpha), short(beta))


def window_of(cells: Any, strides: Any, pads: Any, dilations: Any, ceil_mode: bool = False) -> Window:
    before, after = (pads[: len(cells)], pads[len(cells) :]) if pads else (0, 0)
    return Window.of(cells, strides or 1, before, after, dilations or 1, ceil_mode)


def windowed(entry: Callable[..., Value]) -> Callable[..., Value]:
    """The entry gets its window's attributes as one argument. Those that only some ops have are passed on."""

    def with_window(
        x: Value,
        *rest: Any,
        kernel_shape: Any = None,
        strides: Any = None,
        pads: Any = None,
        dilations: Any = None,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        storage_order: int = 0,
        group: Any = None,
        count_include_pad: Any = None,
        p: Any = None,
    ) -> Value:
        cells = kernel_shape or next(each for each in rest if each and each.rank == x.rank).shape[2:]
        window = window_of(cells, strides, pads, dilations, ceil_mode > 0 and auto_pad == "NOTSET")
        if auto_pad.startswith("SAME"):
            window = window.padded_to_same(x, auto_pad == "SAME_UPPER")
        own = {"group": group, "count_include_pad": count_include_pad, "p": p}
        return entry(window, x, *rest, **{name: each for name, each in own.items() if each is not None})

    return with_window


def conv(window: Window, x: Value, w: Value, b: Any = None, group: int = 1) -> Value:
    return windows.conv(x, learned(w), learned(b), window, group)


def avg_pool(window: Window, x: Value, count_include_pad: int = 0) -> Value:
    overhangs = window.extents(x) != replace(window, ceil_mode=False).extents(x)
    is_disputed = count_include_pad and overhangs and set(window.dilation) != {1}
    require(not is_disputed, "ONNX and ONNX Runtime disagree on what a dilated window past the padding counts")
    return windows.avg_pool(x, window, bool(count_include_pad))


def lp_pool(window: Window, x: Value, p: int = 2) -> Value:
    return apply("pow", windows.sum_pool(apply("pow", apply("abs", x), p), window), 1 / p)


def conv_transpose(
    x: Value,
    w: Value,
    b: Any = None,
    kernel_shape: Any = None,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Any = None,
    output_shape: Any = None,
) -> Value:
    count = x.rank - 2
    window, extra = window_of(w.shape[2:], strides, pads, dilations), output_padding or [0] * count
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape or [n * step for n, step in zip(x.shape[2:], window.stride, strict=True)]
        parts = zip(x.shape[2:], window.stride, window.spans, extra, wanted[-count:], strict=True)
        totals = [sizes.tidy(step * (n - 1) + span + more - size) for n, step, span, more, size in parts]
        require(sizes.is_static(totals), "its padding must be static")
        extra = [more - min(each, 0) for more, each in zip(extra, totals, strict=True)]
        less, most = [max(each, 0) // 2 for each in totals], [(max(each, 0) + 1) // 2 for each in totals]
        window = replace(window, before=less, after=most)
        window = window if auto_pad == "SAME_UPPER" else replace(window, before=most, after=less)
    return windows.conv_transpose(x, learned(w), learned(b), window, group, extra)


def batch_norm(
    x: Value, *given: Value, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0, spatial: int = 1
) -> Value:
    require(not training_mode, "it is in training mode")
    scale, bias, mean, variance = map(learned, given)
    mean.is_trained = variance.is_trained = False
    return layers.batch_norm(x, scale, bias, mean, variance, epsilon, round(1 - momentum, 6))


def group_norm(
    x: Value, scale: Value, bias: Value, num_groups: int, opset: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    if opset < 21 and num_groups != x.shape[1]:
        scale, bias = (shapes.repeat_interleave(each, 0, x.shape[1] // num_groups) for each in (scale, bias))
    return layers.channel_norm(x, num_groups, learned(scale), learned(bias), epsilon)


def layer_norm(
    x: Value,
    scale: Value,
    bias: Any = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axes = range(shapes.axis_of(axis, x.rank), x.rank)
    y = layers.last_axes_norm("layer_norm", x, len(axes), learned(scale), learned(bias), epsilon)
    if outputs == 1:
        return [y]
    wide = cast(x, "float32")
    variance = reductions.reduced("var", wide, axes, True, correction=0)
    return [y, reductions.reduced("mean", wide, axes, True), apply("rsqrt", add(variance, short(epsilon)))]


def lrn(x: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Value:
    # ONNX's even window reaches further towards the higher channels, and Tenon's towards the lower.
    mirrored = [1] * (size % 2 == 0)
    y = emit("lrn", [shapes.flip(x, mirrored)], [size], alpha=short(alpha), beta=short(beta), k=short(bias))
    return shapes.flip(y, mirrored)


def grid_sample(
    x: Value, grid: Value, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Value:
    return windows.grid_sample(x, grid, mode.removeprefix("bi"), padding_mode, bool(align_corners))


def roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    opset: int,
    coordinate_transformation_mode: str = "half_pixel",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    mode: str = "avg",
) -> Value:
    require(mode == "avg", f"it has the option mode={mode}")
    boxes = shapes.concat([shapes.unsqueeze(cast(images, boxes.dtype), 1), boxes], 1)
    aligned = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    return windows.roi_align(x, boxes, output_height, output_width, short(spatial_scale), sampling_ratio, aligned)


def col2im(x: Value, image: Value, block: Value, dilations: Any = None, pads: Any = None, strides: Any = None) -> Value:
    return windows.fold(x, numbers(image), window_of(numbers(block), strides, pads, dilations))


def recurrent(kind: str, gates: list[int], usual: list[str]) -> Callable[..., list[Value]]:
    """`gates` has ONNX's place for each of PyTorch's."""

    def reordered(stacked: Any) -> Value:
        return weight(np.concatenate([np.split(stacked, len(gates))[each] for each in gates]))

    def entry(
        x: Value,
        w: Value,
        r: Value,
        b: Any = None,
        lengths: Any = None,
        *first: Any,
        hidden_size: int = 0,
        direction: str = "forward",
        layout: int = 0,
        activations: Any = None,
        linear_before_reset: int = 0,
        input_forget: int = 0,
    ) -> list[Value]:
        count = w.shape[0]
        is_relu = kind == "rnn" and set(activations or []) == {"Relu"}
        require(is_relu or (activations or usual * count)[: len(usual) * count] == usual * count, "other activations")
        require(kind != "gru" or linear_before_reset, "Tenon's GRU is PyTorch's, which has linear_before_reset=1")
        require(not input_forget and not any(first[2:]), "it has peepholes, or joins two gates")
        require(direction != "reverse" or not lengths, "it runs backwards alone, with lengths")
        weights = {}
        for number, end in enumerate(("_l0", "_l0_reverse")[:count]):
            parts = [elements(w)[number], elements(r)[number], *(np.split(elements(b)[number], 2) if b else [])]
            for name, each in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), parts, strict=False):
                weights[name + end] = reordered(each)
        backwards = [1] * (direction == "reverse")
        x = shapes.flip(x if layout else shapes.transpose(x, 0, 1), backwards)
        given = [each and (shapes.transpose(each, 0, 1) if layout else each) for each in (*first, None, None)]
        zeros = shapes.full(0, [count, x.shape[0], r.shape[2]], x.dtype)
        states = [each or zeros for each in given[: 1 + (kind == "lstm")]]
        y, *last = layers.recurrent(kind, x, states, weights, lengths, ["nn::relu"] * is_relu)
        y = shapes.unflatten(shapes.flip(y, backwards), 2, [count, r.shape[2]])
        if layout:
            return [y, *(shapes.transpose(each, 0, 1) for each in last)]
        return [shapes.permute(y, [1, 2, 0, 3]), *last]

    return entry


LAYERS: Table = {
    "MatMul": matmul,
    "Gemm": gemm,
    "Conv": windowed(conv),
    "ConvTranspose": conv_transpose,
    "MaxPool": windowed(lambda window, x: windows.max_pool(x, window)),
    "AveragePool": windowed(avg_pool),
    "LpPool": windowed(lp_pool),
    "GlobalAveragePool": lambda x: windows.adaptive_pool("avg", x, [1] * (x.rank - 2)),
    "GlobalLpPool": lambda x, p=2: reductions.norm(x, p, range(2, x.rank), True),
    "GlobalMaxPool": lambda x: windows.adaptive_pool("max", x, [1] * (x.rank - 2)),
    "BatchNormalization": batch_norm,
    "InstanceNormalization": lambda x, scale, bias, epsilon=1e-5: layers.channel_norm(
        x, None, learned(scale), learned(bias), epsilon
    ),
    "GroupNormalization": group_norm,
    "LayerNormalization": layer_norm,
    "RMSNormalization": lambda x, scale, axis=-1, epsilon=1e-5, stash_type=1: layers.last_axes_norm(
        "rms_norm", x, x.rank - shapes.axis_of(axis, x.rank), learned(scale), None, epsilon
    ),
    "LRN": lrn,
    "GridSample": grid_sample,
    "RoiAlign": roi_align,
    "Col2Im": col2im,
    "RNN": recurrent("rnn", [0], ["Tanh"]),
    "GRU": recurrent("gru", [1, 0, 2], ["Sigmoid", "Tanh"]),
    "LSTM": recurrent("lstm", [0, 2, 3, 1], ["Sigmoid", "Tanh", "Tanh"]),
}
