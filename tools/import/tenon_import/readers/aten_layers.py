"""PyTorch's ops for convolution, pooling, resizing, norms, attention and recurrence."""

from collections.abc import Callable
from typing import Any

from ..errors import require
from ..graph import CURRENT, Value, emit
from ..ops import layers, reductions, shapes, windows
from ..ops.elementwise import add, apply, divide, multiply, subtract
from ..ops.windows import Window
from ..sizes import tidy
from .source import Table

IN_TRAINING = "it is in training mode; export the model after model.eval()"


def batched(x: Value, spatial: int, op: Callable[[Value], Value]) -> Value:
    return op(x) if x.rank > spatial + 1 else shapes.squeeze(op(shapes.unsqueeze(x, 0)), 0)


def conv(x: Value, weight: Value, stride: Any, padding: Any, dilation: Any, groups: int, bias: Any = None) -> Value:
    widths = 0 if isinstance(padding, str) else padding
    window = Window.of(weight.shape[2:], stride, widths, widths, dilation)

    def convolved(x: Value) -> Value:
        return windows.conv(x, weight, bias, window.padded_to_same(x) if padding == "same" else window, groups)

    return batched(x, weight.rank - 2, convolved)


def conv_transpose(
    x: Value,
    weight: Value,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
    bias: Any = None,
) -> Value:
    window = Window.of(weight.shape[2:], stride, padding, padding, dilation)
    return batched(
        x, weight.rank - 2, lambda y: windows.conv_transpose(y, weight, bias, window, groups, output_padding)
    )


def convolution(
    x: Value,
    weight: Value,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    if transposed:
        return conv_transpose(x, weight, stride, padding, output_padding, dilation, groups, bias)
    return conv(x, weight, stride, padding, dilation, groups, bias)


def pool(kind: str, spatial: int) -> Callable[..., Value]:
    def entry(
        x: Value,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        ceil_mode: bool,
        dilation: Any = 1,
        count_include_pad: bool = True,
    ) -> Value:
        cells = list(kernel_size) * (spatial // len(kernel_size))
        window = Window.of(cells, stride or cells, padding, padding, dilation, ceil_mode)
        for extent, step, width, span in zip(
            x.shape[-spatial:], window.stride, window.before, window.spans, strict=True
        ):
            CURRENT.get().pooled.add(tidy(extent + 2 * width - span + (step - 1) * ceil_mode))
        if kind == "max":
            return batched(x, spatial, lambda y: windows.max_pool(y, window))
        return batched(x, spatial, lambda y: windows.avg_pool(y, window, count_include_pad))

    return entry


def adaptive(kind: str, spatial: int) -> Callable[..., Value]:
    return lambda x, output_size: batched(x, spatial, lambda y: windows.adaptive_pool(kind, y, output_size))


def upsample(kind: str, *options: str) -> Callable[..., Value]:
    def entry(x: Value, output_size: Any = None, align_corners: bool = False, scale_factors: Any = None) -> Value:
        return windows.upsample(kind, x, output_size, scale_factors, *["align_corners"] * align_corners, *options)

    return entry


def grid_sampler(x: Value, grid: Value, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Value:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return windows.grid_sample(x, grid, mode, padding, align_corners)


def batch_norm(
    x: Value,
    running_mean: Any,
    running_var: Any,
    momentum: float,
    eps: float,
    weight: Any,
    bias: Any,
    training: bool = False,
) -> Value:
    require(not training or not running_mean, IN_TRAINING)
    if training:
        y = emit("batch_norm", [x], eps=layers.unusual(eps))
        return layers.affine(y, *(each and layers.along_channels(each, x) for each in (weight, bias)))
    return layers.batch_norm(x, weight, bias, running_mean, running_var, eps, momentum)


def instance_norm(
    x: Value,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Value:
    require(not use_input_stats or not running_mean, IN_TRAINING)
    if use_input_stats:
        return layers.channel_norm(x, None, weight, bias, eps)
    return layers.batch_norm(x, weight, bias, running_mean, running_var, eps, momentum)


def weight_norm(v: Value, g: Value, dim: int = 0) -> Value:
    axes = [axis for axis in range(v.rank) if axis != dim]
    return multiply(v, divide(g, reductions.norm(v, 2, axes, True)))


def dropout(op: str) -> Callable[..., Value]:
    def entry(x: Value, p: float, train: bool) -> Value:
        require(not train or p == 0, IN_TRAINING)
        return layers.dropout(x, p, op) if op else x

    return entry


def attention(
    q: Value, key: Value, value: Value, is_causal: bool, dropout_p: float, attn_mask: Any = None, scale: Any = None
) -> Value:
    require(dropout_p == 0, IN_TRAINING)
    return layers.attention(q, key, value, attn_mask, is_causal, scale)


def recurrent(kind: str, *options: str) -> Callable[..., list[Value]]:
    def entry(
        x: Value,
        hx: Any,
        params: list[Value],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Value]:
        require(not train or dropout == 0, IN_TRAINING)
        ends = [f"_l{layer}{end}" for layer in range(num_layers) for end in ("", "_reverse")[: 1 + bidirectional]]
        stems = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * has_biases, "weight_hr"]
        names = [stem + end for end in ends for stem in stems[: len(params) // len(ends)]]
        given = [*options, *[f"nn::dropout<{dropout}>"] * (dropout > 0 and num_layers > 1)]
        states, weights = hx if isinstance(hx, list) else [hx], dict(zip(names, params, strict=True))
        y, *last = layers.recurrent(kind, x if batch_first else shapes.transpose(x, 0, 1), states, weights, None, given)
        return [y if batch_first else shapes.transpose(y, 0, 1), *last]

    return entry


def lstm_cell(x: Value, hx: list[Value], w_ih: Value, w_hh: Value, b_ih: Any = None, b_hh: Any = None) -> list[Value]:
    sums = add(reductions.linear(x, w_ih, b_ih), reductions.linear(hx[0], w_hh, b_hh))
    i, f, g, o = (apply("tanh" if n == 2 else "sigmoid", each) for n, each in enumerate(shapes.chunk(sums, -1, 4)))
    c = add(multiply(f, hx[1]), multiply(i, g))
    return [multiply(o, apply("tanh", c)), c]


def gru_cell(x: Value, hx: Value, w_ih: Value, w_hh: Value, b_ih: Any = None, b_hh: Any = None) -> Value:
    new, old = (shapes.chunk(reductions.linear(*each), -1, 3) for each in ((x, w_ih, b_ih), (hx, w_hh, b_hh)))
    r, z = (apply("sigmoid", add(new[gate], old[gate])) for gate in (0, 1))
    n = apply("tanh", add(new[2], multiply(r, old[2])))
    return add(n, multiply(z, subtract(hx, n)))


LAYERS: Table = {
    **{f"conv{n}d": conv for n in (1, 2, 3)},
    **{f"conv_transpose{n}d": conv_transpose for n in (1, 2, 3)},
    "convolution": convolution,
    **{f"{kind}_pool{n}d": pool(kind, n) for kind in ("max", "avg") for n in (1, 2, 3)},
    "max_pool2d_with_indices": pool("max", 2),
    "_adaptive_avg_pool2d": adaptive("avg", 2),
    **{f"adaptive_{kind}_pool{n}d": adaptive(kind, n) for kind in ("max", "avg") for n in (1, 2, 3)},
    **{f"upsample_nearest{n}d": upsample("nearest") for n in (1, 2, 3)},
    **{f"upsample_{name}": upsample("linear") for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": upsample("bicubic"),
    "_upsample_bilinear2d_aa": upsample("linear", "antialias"),
    "_upsample_bicubic2d_aa": upsample("bicubic", "antialias"),
    "grid_sampler": grid_sampler,
    "im2col": lambda x, kernel_size, dilation, padding, stride: windows.unfold(
        x, Window.of(kernel_size, stride, padding, padding, dilation)
    ),
    "col2im": lambda x, output_size, kernel_size, dilation, padding, stride: windows.fold(
        x, output_size, Window.of(kernel_size, stride, padding, padding, dilation)
    ),
    "batch_norm": batch_norm,
    "_native_batch_norm_legit_no_training": batch_norm,
    "instance_norm": instance_norm,
    "group_norm": lambda x, num_groups, eps, weight=None, bias=None: layers.channel_norm(
        x, num_groups, weight, bias, eps
    ),
    "native_group_norm": lambda x, weight, bias, N, C, HxW, group, eps: layers.channel_norm(
        x, group, weight, bias, eps
    ),
    **dict.fromkeys(
        ["layer_norm", "native_layer_norm"],
        lambda x, normalized_shape, eps, weight=None, bias=None: layers.last_axes_norm(
            "layer_norm", x, len(normalized_shape), weight, bias, eps
        ),
    ),
    "rms_norm": lambda x, normalized_shape, weight=None, eps=None: layers.last_axes_norm(
        "rms_norm", x, len(normalized_shape), weight, None, eps
    ),
    "_weight_norm": weight_norm,
    "dropout": dropout("dropout"),
    "alpha_dropout": dropout(""),
    "lstm_cell": lstm_cell,
    "gru_cell": gru_cell,
    "feature_dropout": dropout("dropout_channels"),
    "scaled_dot_product_attention": attention,
    "lstm.input": recurrent("lstm"),
    "gru.input": recurrent("gru"),
    "rnn_tanh.input": recurrent("rnn"),
    "rnn_relu.input": recurrent("rnn", "nn::relu"),
}
