"""What a row of the sweep is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Draw = Callable[[tuple[int, ...], str], Tensor]


class Grown(int):
    """An extent that is 16 times as large on the GPU."""


@dataclass(frozen=True)
class Operand:
    extents: tuple[int, ...]
    draw: Draw
    dtype: torch.dtype | None = None  # or else the floating type of the case
    is_channels_last: bool = False
    has_gradient: bool = True

    def make(self, device: str, dtype: torch.dtype) -> Tensor:
        sizes = tuple(size * (16 if type(size) is Grown and device == "cuda" else 1) for size in self.extents)
        x = self.draw(sizes, device).to(self.dtype or dtype)
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if self.is_channels_last else x


def real(*extents: int) -> Operand:
    return Operand(extents, lambda sizes, device: torch.randn(sizes, device=device))


def last(*extents: int) -> Operand:
    return Operand(extents, real().draw, is_channels_last=True)


def unit(*extents: int) -> Operand:
    """Between 0.1 and 0.9, where every function is defined."""
    return Operand(extents, lambda sizes, device: 0.1 + 0.8 * torch.rand(sizes, device=device))


def fixed(operand: Operand) -> Operand:
    return Operand(operand.extents, operand.draw, operand.dtype, operand.is_channels_last, False)


def whole(end: int, *extents: int, start: int = 0, dtype: torch.dtype = torch.int64) -> Operand:
    return Operand(extents, lambda sizes, device: torch.randint(start, end, sizes, device=device), dtype)


def skewed(end: int, *extents: int) -> Operand:
    """Indices, of which a few come very often."""
    return Operand(extents, lambda sizes, device: torch.rand(sizes, device=device) ** 8 * (end - 1), torch.int64)


def flags(*extents: int) -> Operand:
    return Operand(extents, lambda sizes, device: torch.rand(sizes, device=device) < 0.8, torch.bool)


def made_from(change: Callable[[Tensor], Tensor], operand: Operand) -> Operand:
    return Operand(operand.extents, lambda sizes, device: change(operand.draw(sizes, device)), operand.dtype)


@dataclass(frozen=True)
class Row:
    """An op in C++, over the operands a, b, c and so on, and in PyTorch."""

    source: str
    twin: Callable[..., Any]
    cases: Sequence[Operand | Sequence[Operand]]
    has_gradient: bool = True
    is_random: bool = False
    needs_training: bool = False  # even for its forward pass
    has_ties: bool = False  # narrow types make equal numbers, of which either may get the gradient
    waits: bool = False  # PyTorch's can't be part of a CUDA graph
    is_sparse: bool = False  # it reads only as much as it writes
    static_axes: dict[int, tuple[int, ...]] = field(default_factory=dict)  # by operand
