"""ONNX's Fourier transforms, from Tenon's real ones."""

from typing import Any

from .. import sizes
from ..graph import Extent, Value, constant, emit, numbers
from ..ops import shapes
from ..ops.elementwise import add, divide, multiply
from ..ops.shapes import axis_of


def fourier(
    x: Value, length: Any = None, axis: Any = None, *, opset: int, inverse: int = 0, onesided: int = 0
) -> Value:
    """A complex signal is the sum of two real ones, each of whose spectra mirrors its first half."""
    own = axis_of(numbers((1 if opset < 20 else -2) if axis is None else axis)[0], x.rank)
    if inverse and onesided:
        count = numbers(length)[0] if length else 2 * (x.shape[own] - 1)
        shape = shapes.replaced(x.shape[:-1], own, count)
        return shapes.unsqueeze(emit("irfft", [x, Extent(count)], [own], shape=shape), -1)
    count = numbers(length)[0] if length else x.shape[own]
    x = shapes.pad(x, [(0, count - x.shape[own])] + [(0, 0)] * (x.rank - own - 1))
    half = emit("rfft", [x], [own], shape=[*shapes.replaced(x.shape, own, sizes.floor_divide(count, 2) + 1), 2])
    conjugate = constant([1, -1], x.dtype)
    if not onesided:
        mirror = shapes.flip(shapes.narrow(half, own, 1, count - half.shape[own]), [own])
        half = shapes.concat([half, multiply(mirror, conjugate)], own)
    half = divide(multiply(half, conjugate), count) if inverse else half
    result = shapes.select(half, -2, 0)
    if x.shape[-1] == 1:
        return result
    return add(result, shapes.flip(multiply(shapes.select(half, -2, 1), conjugate), [-1]))


def short_fourier(
    x: Value, step: Value, window: Any = None, length: Any = None, *, opset: int, onesided: int = 1
) -> Value:
    frames = shapes.transpose(shapes.unfold(x, 1, numbers(length)[0] if length else window.shape[0], numbers(step)[0]))
    frames = multiply(frames, shapes.unsqueeze(window, 1)) if window else frames
    return fourier(frames, None, 2, opset=opset, onesided=onesided)
