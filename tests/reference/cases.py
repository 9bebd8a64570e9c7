"""Runs a case: a function, and lists of its inputs. tests/ops has its twin, by name."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Shape = tuple[int, ...]


@dataclass
class Drawn:
    """An input that is not standard normal."""

    shape: Shape
    draw: Callable[[Shape], torch.Tensor]
    has_gradient: bool = True


Inputs = Sequence[Shape | Drawn]
Case = tuple[Callable[..., Any], Sequence[Inputs]]


def between(low: float, high: float, shape: Shape, has_gradient: bool = True) -> Drawn:
    return Drawn(shape, lambda size: low + (high - low) * torch.rand(size), has_gradient)


def scaled(factor: float, shape: Shape) -> Drawn:
    return Drawn(shape, lambda size: factor * torch.randn(size))


def indices(bound: int, shape: Shape, ignored: int | None = None) -> Drawn:
    """With `ignored`, every fifth is that."""

    def draw(size: Shape) -> torch.Tensor:
        drawn = torch.randint(bound, size)
        if ignored is not None:
            drawn.view(-1)[1::5] = ignored
        return drawn

    return Drawn(shape, draw, has_gradient=False)


def rounded(x: torch.Tensor, coarse: bool) -> torch.Tensor:
    """Coarse numbers are exact in both 16-bit types, and the others in float."""
    if not x.is_floating_point():
        return x
    return (x.bfloat16().half() if coarse else x).double()


def record(name: str, function: Callable[..., torch.Tensor], inputs: Inputs, coarse: bool) -> dict[str, torch.Tensor]:
    torch.manual_seed(zlib.crc32(name.encode()))
    given = [item if isinstance(item, Drawn) else Drawn(item, torch.randn) for item in inputs]
    xs = [rounded(item.draw(item.shape), coarse).requires_grad_(item.has_gradient) for item in given]
    y = function(*xs).double()
    # A lone number that is tiny would leave float16 too few digits for the gradient.
    dy = rounded(torch.randn(y.shape) if y.numel() > 1 else 1 + torch.rand(y.shape), coarse)
    if y.requires_grad:
        y.backward(dy)  # type: ignore[no-untyped-call]
    found = {f"{name}/y": y, f"{name}/dy": dy}
    for place, x in enumerate(xs):
        found[f"{name}/x{place}"] = x
        if x.grad is not None:
            found[f"{name}/dx{place}"] = x.grad
    return found


def numbers(cases: dict[str, Case]) -> dict[str, torch.Tensor]:
    found: dict[str, torch.Tensor] = {}
    for name, (function, variants) in cases.items():
        for variant, inputs in enumerate(variants):
            found |= record(f"{name}/fine/{variant}", function, inputs, coarse=False)
            found |= record(f"{name}/coarse/{variant}", function, inputs, coarse=True)
    return found
