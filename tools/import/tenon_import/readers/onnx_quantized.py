"""ONNX's quantised ops, computed exactly and in wider types. For speed, import the floating model and quantise that."""

from typing import Any

from .. import sizes
from ..graph import Value
from ..ops import reductions, shapes, windows
from ..ops.elementwise import add, apply, cast, divide, multiply, subtract
from ..ops.shapes import axis_of, reshape
from ..ops.windows import Window
from .onnx_layers import windowed
from .onnx_types import dtype_of
from .source import Table


def along_axis(x: Value, given: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, to broadcast against x."""
    if block_size:
        return shapes.narrow(shapes.repeat_interleave(given, axis, block_size), axis, 0, x.shape[axis])
    if sizes.product(given.shape) == 1:
        return reshape(given, [])
    return reshape(given, [-1] + [1] * (x.rank - axis_of(axis, x.rank) - 1))


def quantize(
    x: Value,
    scale: Value,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else "uint8"
    steps = apply("round", divide(x, along_axis(x, scale, axis, block_size)))
    steps = add(steps, along_axis(x, zero, axis, block_size)) if zero else steps
    return cast(apply("clamp", steps, reductions.extreme(dtype, False), reductions.extreme(dtype, True)), dtype)


def dequantize(x: Value, scale: Value, zero: Any = None, axis: int = 1, block_size: int = 0) -> Value:
    steps = subtract(cast(x, "int32"), along_axis(x, zero, axis, block_size)) if zero else x
    return multiply(cast(steps, scale.dtype), along_axis(x, scale, axis, block_size))


def centred(x: Value, zero: Value | None, axis: int, dtype: str) -> Value:
    return subtract(cast(x, dtype), along_axis(x, zero, axis, 0) if zero and zero.rank < 2 else zero or 0)


def matmul_integer(a: Value, b: Value, a_zero: Any = None, b_zero: Any = None) -> Value:
    """A `double` holds each sum exactly."""
    return cast(reductions.matmul(centred(a, a_zero, -2, "float64"), centred(b, b_zero, -1, "float64")), "int32")


def quantized_matmul(a: Value, a_scale: Value, a_zero: Value, b: Value, *rest: Value) -> Value:
    b_scale, b_zero, scale, zero = rest
    factors = multiply(cast(along_axis(a, a_scale, -2, 0), "float32"), cast(along_axis(b, b_scale, -1, 0), "float32"))
    return quantize(multiply(matmul_integer(a, b, a_zero, b_zero), factors), scale, zero)


def conv_integer(window: Window, x: Value, w: Value, x_zero: Any = None, w_zero: Any = None, group: int = 1) -> Value:
    """A `double` holds each sum exactly."""
    w_zero = w_zero and shapes.reshape(w_zero, [-1] + [1] * (w.rank - 1))
    x, w = subtract(cast(x, "float64"), x_zero or 0), subtract(cast(w, "float64"), w_zero or 0)
    return cast(apply("round", windows.conv(x, w, None, window, group)), "int32")


def quantized_conv(window: Window, x: Value, *given: Any, group: int = 1) -> Value:
    x_scale, x_zero, w, w_scale, w_zero, scale, zero = given[:7]
    bias = given[7] if given[7:] else None
    sums = conv_integer(window, x, w, x_zero, w_zero, group)
    sums = add(sums, along_axis(sums, bias, 1, 0)) if bias else sums
    return quantize(multiply(sums, multiply(x_scale, along_axis(sums, w_scale, 1, 0))), scale, zero)


QUANTIZED: Table = {
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "MatMulInteger": matmul_integer,
    "ConvInteger": windowed(conv_integer),
    "QLinearMatMul": quantized_matmul,
    "QLinearConv": windowed(quantized_conv),
}
