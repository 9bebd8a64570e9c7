"""ONNX's Resize: one of Tenon's upsamplings where PyTorch has the same mode, and otherwise sums of chosen cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import require
from ..graph import Array, Value, constant, numbers
from ..ops import indexing, shapes, windows
from ..ops.elementwise import multiply, short, where
from ..ops.reductions import total
from ..sizes import is_static

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


@dataclass
class Filter:
    mode: str
    coordinates: str
    rounding: str
    slope: float
    excludes_outside: bool
    antialias: bool

    def as_in_pytorch(self) -> list[str] | None:
        """The kind of upsampling and its options."""
        if self.mode == "nearest":
            return ["nearest"] if (self.coordinates, self.rounding) == ("asymmetric", "floor") else None
        options = {"half_pixel": [], "pytorch_half_pixel": [], "align_corners": ["align_corners"]}.get(self.coordinates)
        if options is None or self.antialias or self.excludes_outside or (self.mode == "cubic" and self.slope != -0.75):
            return None
        return ["bicubic" if self.mode == "cubic" else "linear", *options]

    def places(self, old: int, new: int, scale: float, start: float, end: float) -> Array:
        cells, exact = np.arange(new, dtype=float), old * scale
        centres = (cells + 0.5) / scale - 0.5
        shares = cells / (new - 1) if new > 1 else np.full(new, 0.5 * self.coordinates.startswith("tf_crop"))
        by_mode: dict[str, Array] = {
            "half_pixel": centres,
            "pytorch_half_pixel": centres if new > 1 else np.zeros(new),
            "half_pixel_symmetric": centres + old / 2 * (1 - new / exact),
            "asymmetric": cells / scale,
            "align_corners": shares * (old - 1),
            "tf_crop_and_resize": (start + shares * (end - start)) * (old - 1),
        }
        return by_mode[self.coordinates]

    def taps(self, places: Array, old: int, scale: float) -> tuple[Array, Array]:
        """The cells that make each result, and their weights: twice [taps, results]."""
        if self.mode == "nearest":
            return ROUNDINGS[self.rounding](places)[None].clip(0, old - 1), np.ones((1, len(places)))
        narrowing = min(scale, 1) if self.antialias else 1
        reach = int(np.ceil((2 if self.mode == "cubic" else 1) / narrowing))
        cells = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
        d, a = abs(cells - places) * narrowing, self.slope
        cubic = np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))
        weights = cubic if self.mode == "cubic" else (1 - d).clip(0)
        weights = weights * ((cells >= 0) & (cells < old) | (not self.excludes_outside))
        return cells.clip(0, old - 1), weights / weights.sum(0)


def resize(
    x: Value,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    opset: int,
    axes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    if opset < 11:
        scales, roi, coordinate_transformation_mode, nearest_mode = roi, None, "asymmetric", "floor"
    how = Filter(mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, exclude_outside > 0, antialias > 0)
    axes = [shapes.axis_of(each, x.rank) for each in axes or range(x.rank)]
    extents, factors = list(x.shape), [1.0] * x.rank
    is_sized = bool(sizes) and sizes.shape != (0,)
    for axis, each in zip(axes, numbers(sizes if is_sized else scales), strict=True):
        (extents if is_sized else factors)[axis] = each if is_sized or not is_static([each]) else short(each)
    usual = how.as_in_pytorch() if keep_aspect_ratio_policy == "stretch" and 3 <= x.rank <= 5 else None
    # In this mode a single cell is the first, and in PyTorch the middle.
    results = [extent if is_sized else extent * factor for extent, factor in zip(extents, factors, strict=True)]
    is_edge = how.coordinates == "pytorch_half_pixel" and any(is_static([n]) and n < 2 for n in results[2:])
    if usual and not is_edge and tuple(extents[:2]) == x.shape[:2] and factors[:2] == [1, 1] and x.is_floating:
        return windows.upsample(usual[0], x, extents[2:] if is_sized else None, factors[2:], *usual[1:])
    changed = [axis for axis in axes if extents[axis] != x.shape[axis] or factors[axis] != 1 or (roi and roi.shape[0])]
    require(is_static(each[axis] for each in (extents, x.shape) for axis in changed), "in this mode, sizes are static")
    if is_sized:
        factors = [extents[axis] / x.shape[axis] if axis in changed else 1 for axis in range(x.rank)]
    if is_sized and keep_aspect_ratio_policy != "stretch":
        factor = (min if keep_aspect_ratio_policy == "not_larger" else max)(factors[axis] for axis in axes)
        for axis in axes:
            factors[axis], extents[axis] = factor, int(factor * x.shape[axis] + 0.5)
        changed = axes
    is_cropped = how.coordinates.startswith("tf_crop")
    bounds = np.reshape(numbers(roi) if is_cropped else [0] * len(axes) + [1] * len(axes), (2, -1))
    y = x
    for axis in changed:
        old, trailing = x.shape[axis], [-1] + [1] * (x.rank - axis - 1)
        new = extents[axis] if is_sized else int(old * factors[axis])
        places = how.places(old, new, factors[axis], *bounds[:, axes.index(axis)])
        terms = []
        for cells, weights in zip(*how.taps(places, old, factors[axis]), strict=True):
            taken = indexing.take(y, axis, constant(cells, "int64"))
            wide = y.dtype if y.is_floating else "float32"
            terms.append(taken if mode == "nearest" else multiply(taken, constant(weights.reshape(trailing), wide)))
        y = total("+", terms)
        if is_cropped:
            y = where(constant(((places >= 0) & (places <= old - 1)).reshape(trailing)), y, extrapolation_value)
    require(y.dtype == x.dtype, "it interpolates only floating numbers")
    return y
