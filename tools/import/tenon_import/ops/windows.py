"""Convolution, pooling, resizing and sampling, over [N, C, spatial...]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import sizes
from ..errors import require
from ..graph import Extent, Layer, Value, emit, same_size
from ..sizes import Size, is_static
from . import shapes
from .elementwise import divide
from .reductions import extreme


def option(name: str, numbers: Sequence[Any]) -> str:
    return f"{name}<{', '.join(map(str, numbers if len(set(numbers)) > 1 else numbers[:1]))}>"


def usual(name: str, numbers: Sequence[int]) -> str:
    """The printer drops an option with this mark if it has its default in every use of a struct."""
    return "?" + option(name, numbers)


@dataclass(frozen=True)
class Window:
    cells: Sequence[int]
    stride: Sequence[int]
    before: Sequence[Size]
    after: Sequence[Size]
    dilation: Sequence[int]
    ceil_mode: bool = False

    @staticmethod
    def of(cells: Sequence[int], stride: Any, before: Any, after: Any, dilation: Any, ceil: bool = False) -> "Window":
        """One number stands for all axes."""
        require(1 <= len(cells) <= 3, "it takes one to three spatial axes")
        given = [[each] if isinstance(each, int) else list(each) for each in (stride, before, after, dilation)]
        stride, before, after, dilation = (each * len(cells) if len(each) == 1 else each for each in given)
        require(is_static([*cells, *stride, *dilation]), "its window must be static")
        return Window(cells, stride, before, after, dilation, bool(ceil))

    @property
    def spans(self) -> list[int]:
        return [(cells - 1) * gap + 1 for cells, gap in zip(self.cells, self.dilation, strict=True)]

    def padded_to_same(self, x: Value, extra_at_end: bool = True) -> "Window":
        totals = [
            sizes.maximum((sizes.ceil_divide(extent, step) - 1) * step + span - extent, 0)
            for extent, step, span in zip(x.shape[2:], self.stride, self.spans, strict=True)
        ]
        less = [sizes.floor_divide(each, 2) for each in totals]
        more = [sizes.tidy(each - half) for each, half in zip(totals, less, strict=True)]
        return replace(self, before=less, after=more) if extra_at_end else replace(self, before=more, after=less)

    def extents(self, x: Value) -> list[Size]:
        found = []
        for extent, step, before, after, span in zip(
            x.shape[2:], self.stride, self.before, self.after, self.spans, strict=True
        ):
            # In ceil mode a last window may overhang, but must start inside the data.
            overhang = sizes.minimum(after - span + step, 0) - 1 if self.ceil_mode else after - span
            found.append(sizes.tidy(sizes.floor_divide(extent + before + overhang, step) + 1))
        return found

    def padding_options(self) -> list[str]:
        ends = [option("padding_end", self.after)] if list(self.after) != list(self.before) else []
        return [usual("padding", self.before), *ends]

    def unpadded(self, x: Value, filler: Any) -> tuple[Value, "Window"]:
        """The padding as an op of its own, for when Tenon's window can't have it."""
        after = [
            sizes.maximum((count - 1) * step + span - extent - before, 0)
            for count, step, span, extent, before in zip(
                self.extents(x), self.stride, self.spans, x.shape[2:], self.before, strict=True
            )
        ]
        x = shapes.pad(x, list(zip(self.before, after if self.ceil_mode else self.after, strict=True)), filler=filler)
        return x, replace(self, before=[0] * len(self.cells), after=[0] * len(self.cells), ceil_mode=False)

    def suits_pooling(self) -> bool:
        widths = [*self.before, *self.after]
        return is_static(widths) and all(2 * each <= n for each, n in zip(widths, list(self.cells) * 2, strict=True))

    def pooling_options(self) -> list[str]:
        strides = [] if list(self.stride) == list(self.cells) else [option("stride", self.stride)]
        return [option("window", self.cells), *strides, *self.padding_options(), *["ceil_mode"] * self.ceil_mode]


def convolution(
    op: str, x: Value, weights: list[Value], channels: tuple[Size, Size], options: list[str], extents: list[Size]
) -> Value:
    same_size(x.shape[1], channels[0])
    cells = weights[0].shape[2:]
    kernel = str(cells[0]) if len(set(cells)) == 1 else f"dims{{{', '.join(map(str, cells))}}}"
    listed = ", ".join([*map(str, channels), kernel, *options, *["no_bias"] * (len(weights) == 1)])
    layer = Layer(f"nn::{op}{len(cells)}d<{listed}>", ["weight", "bias"][: len(weights)])
    return emit(op, [x, *weights], options, shape=[x.shape[0], channels[1], *extents], layer=layer)


def conv(x: Value, weight: Value, bias: Value | None, window: Window, groups: Size) -> Value:
    require(is_static([groups]), "its groups must be static")
    if not all(is_static([each]) and each >= 0 for each in [*window.before, *window.after]):
        x, window = window.unpadded(x, 0)
    options = [usual("stride", window.stride), *window.padding_options(), usual("dilation", window.dilation)]
    channels = weight.shape[1] * groups, weight.shape[0]
    weights = [weight, bias] if bias else [weight]
    return convolution("conv", x, weights, channels, [*options, usual("groups", [groups])], window.extents(x))


def conv_transpose(
    x: Value, weight: Value, bias: Value | None, window: Window, groups: int, extra: Sequence[int]
) -> Value:
    widths = [*window.before, *window.after]
    require(is_static(widths) and min(widths) >= 0, "its padding must be static, and not negative")
    extra = list(extra) * (len(window.cells) // len(extra))
    limits = map(max, window.stride, window.dilation)
    require(all(map(int.__lt__, extra, limits)), "its output padding must be less than the stride")
    extents = [
        (extent - 1) * step + span - before - after + more
        for extent, step, span, before, after, more in zip(
            x.shape[2:], window.stride, window.spans, window.before, window.after, extra, strict=True
        )
    ]
    options = [usual("stride", window.stride), *window.padding_options(), usual("output_padding", extra)]
    options += [usual("dilation", window.dilation), usual("groups", [groups])]
    channels = weight.shape[0], weight.shape[1] * groups
    return convolution("conv_transpose", x, [weight, bias] if bias else [weight], channels, options, extents)


def max_pool(x: Value, window: Window) -> Value:
    if not window.suits_pooling():
        x, window = window.unpadded(x, extreme(x.dtype, False))
    options = [*window.pooling_options(), usual("dilation", window.dilation)]
    return emit("max_pool", [x], options, shape=[*x.shape[:2], *window.extents(x)])


def sum_pool(x: Value, window: Window) -> Value:
    x, window = window.unpadded(x, 0)
    planes = shapes.reshape(x, [x.shape[0] * x.shape[1], 1, *x.shape[2:]])
    sums = conv(planes, shapes.full(1, [1, 1, *window.cells], x.dtype), None, window, 1)
    return shapes.reshape(sums, x.shape[:2] + sums.shape[2:])


def avg_pool(x: Value, window: Window, counts_padding: bool) -> Value:
    if window.suits_pooling() and set(window.dilation) == {1}:
        options = window.pooling_options() + ["exclude_padding"] * (not counts_padding)
        return emit("avg_pool", [x], options, shape=[*x.shape[:2], *window.extents(x)])
    ones, counting = shapes.full(1, [1, 1, *x.shape[2:]], x.dtype), window
    if counts_padding:
        ones, counting = replace(window, ceil_mode=False).unpadded(ones, 1)
        counting = replace(counting, ceil_mode=window.ceil_mode)
    sums, counts = sum_pool(x, window), sum_pool(ones, counting)
    for axis in range(2, x.rank):
        counts = shapes.narrow(counts, axis, 0, sums.shape[axis])
    return divide(sums, counts)


def adaptive_pool(kind: str, x: Value, extents: Sequence[Size]) -> Value:
    if tuple(extents) == x.shape[2:]:
        return x
    require(is_static(extents), "its output size must be static")
    shape = [*x.shape[:2], *extents]
    if set(extents) == {1}:
        return emit(f"global_{kind}_pool", [x], shape=shape)
    return emit(f"adaptive_{kind}_pool", [x], extents if len(set(extents)) > 1 else extents[:1], shape=shape)


def upsample(
    kind: str, x: Value, extents: Sequence[Size] | None, factors: Sequence[float] | None, *options: str
) -> Value:
    """`kind` is nearest, linear or bicubic."""
    require(3 <= x.rank <= 5, "it takes one to three spatial axes")
    operands: list[Any] = [x]
    if extents is None:
        assert factors is not None
        require(is_static(factors), "its factors must be static")
        scaled = zip(x.shape[2:], factors, strict=True)
        extents = [sizes.floor(n * (sizes.exact(each) if sizes.is_symbolic(n) else each)) for n, each in scaled]
        options = option("scale_factor", [int(each) if each == int(each) else each for each in factors]), *options
    elif is_static(extents):
        options = option("output_size", extents), *options
    else:
        operands += map(Extent, extents)
    return emit(f"upsample_{kind}", operands, options, shape=[*x.shape[:2], *extents])


def grid_sample(x: Value, grid: Value, mode: str, padding: str, align_corners: bool) -> Value:
    require(x.rank == 4 and mode != "cubic", "it takes only images, and isn't bicubic")
    options = ["align_corners"] * bool(align_corners) + ["nearest_cell"] * (mode == "nearest")
    options += [f"{padding}_padding"] * (padding != "zeros")
    return emit("grid_sample", [x, grid], options, shape=[*x.shape[:2], *grid.shape[1:3]])


def unfold(x: Value, window: Window) -> Value:
    options = [option("window", window.cells), option("stride", window.stride), *window.padding_options()]
    shape = [x.shape[0], x.shape[1] * sizes.product(window.cells), sizes.product(window.extents(x))]
    return emit("unfold", [x], [*options, usual("dilation", window.dilation)], shape=shape)


def fold(x: Value, extents: Sequence[Size], window: Window) -> Value:
    options = [option("window", window.cells), option("stride", window.stride), *window.padding_options()]
    shape = [x.shape[0], sizes.floor_divide(x.shape[1], sizes.product(window.cells)), *extents]
    return emit("fold", [x, *map(Extent, extents)], [*options, usual("dilation", window.dilation)], shape=shape)


def roi_align(x: Value, boxes: Value, height: int, width: int, scale: float, samples: int, aligned: bool) -> Value:
    shape = [boxes.shape[0], x.shape[1], height, width]
    options: dict[str, Any] = {"spatial_scale": scale, "sampling_ratio": samples, "aligned": aligned}
    return emit("roi_align", [x, boxes], [height, width], shape=shape, **options)
