"""Ops that reorder, scatter and accumulate, and sizes as values."""

import torch
import torch.nn.functional as F
from cases import Case, Drawn, Inputs, Shape, between, indices
from shapes import distinct

BLOCKS: list[Inputs] = [[(2, 3, 5, 7)], [(1, 19, 2, 4)]]
LINES: list[Inputs] = [[(3, 19, 5)], [(1, 1, 1)], [(2, 300, 40)]]
BAGS: list[Inputs] = [[(7, 19), indices(7, (11,))]]
OFFSETS = torch.tensor([0, 3, 3, 4, 11])


def permutations(shape: Shape) -> Drawn:
    """Along axis 1."""
    return Drawn(shape, lambda size: torch.rand(size).argsort(1), has_gradient=False)


def with_zeros(shape: Shape) -> Drawn:
    return Drawn(shape, lambda size: (0.5 + torch.rand(size)) * (torch.rand(size) > 0.15))


def away_from_multiples(shape: Shape) -> Drawn:
    """Of 0.75, where the remainder jumps."""
    return Drawn(shape, lambda size: 0.75 * (torch.randint(-4, 4, size) + 0.25 + torch.rand(size) / 2))


CASES: dict[str, Case] = {
    "reshape_sizes": (lambda x: x.reshape(x.shape[0] * x.shape[2], -1, x.shape[3]) / x.shape[1], BLOCKS),
    "narrow": (lambda x: x.narrow(1, x.shape[1] // 2, 2).select(-1, -2), BLOCKS),
    "narrow_data": (lambda x, i: x.narrow(1, int(i) - 4, 2), [[(2, 9, 5), indices(3, ())]]),
    "expand_sizes": (lambda x: x.expand(2, x.shape[0], x.shape[0], x.shape[2]), [[(3, 1, 5)]]),
    "tril": (lambda x: x.tril(1) + 2 * x.triu(-1), BLOCKS),
    "flip": (lambda x: x.flip(1, -1), BLOCKS),
    "roll": (lambda x: x.roll((-23, x.shape[3] // 2), (1, 3)), BLOCKS),
    "repeat": (lambda x: x.repeat(2, 1, 3), [[(3, 5)], [(1, 1)]]),
    "repeat_interleave": (lambda x: x.repeat_interleave(3, -2), BLOCKS),
    "repeat_counts": (lambda x: x.repeat_interleave(torch.tensor([2, 0, 3]), 1), [[(2, 3, 5)]]),
    "unfold": (lambda x: F.unfold(x, (3, 2), (1, 2), 1, (2, 1)), BLOCKS),
    "unfold_axis": (lambda x: x.unfold(1, 3, 2), BLOCKS),
    "fold": (lambda x: F.fold(x, (5, 6), 3, 1, 1, 2), [[(2, 27, 9)]]),
    "index_select": (
        lambda x, i: x.index_select(1, i),
        [[(3, 5, 7), indices(5, (40,))], [(1, 1, 1), indices(1, (1,))]],
    ),
    "index_select_last": (lambda x, i: x[:, i], [[(3, 11), indices(11, (2, 30))]]),
    "scatter": (lambda x, i, s: x.scatter(1, i, s), [[(3, 9, 7), permutations((2, 5, 6)), (2, 5, 6)]]),
    "scatter_add": (
        lambda x, i, s: x.scatter_add(1, i, s),
        [[(3, 5, 7), indices(5, (2, 40, 6)), (2, 40, 6)], [(1, 50, 1), indices(50, (1, 900, 1)), (1, 900, 1)]],
    ),
    "index_add": (
        lambda x, i, s: x.index_add(0, i, s),
        [[(5, 7), indices(5, (40,)), (40, 7)], [(50, 130), indices(50, (300,)), (300, 130)]],
    ),
    "index_add_last": (lambda x, i, s: x.index_add(-1, i, s), [[(3, 5), indices(5, (40,)), (3, 40)]]),
    "masked_fill": (lambda x, i: x.masked_fill(i == 1, -2.5), [[(3, 5, 7), indices(2, (5, 1))]]),
    "bag_mean": (lambda w, i: F.embedding_bag(i, w), [[(7, 19), indices(7, (3, 5))]]),
    "bag_max": (lambda w, i: F.embedding_bag(i, w, mode="max"), [[distinct((7, 19)), indices(7, (3, 5))]]),
    "bags_mean": (lambda w, i: F.embedding_bag(i, w, OFFSETS), BAGS),
    "bags_max": (lambda w, i: F.embedding_bag(i, w, OFFSETS, mode="max"), [[distinct((7, 19)), indices(7, (11,))]]),
    "bags_weighted": (
        lambda w, i, s: F.embedding_bag(i, w, OFFSETS, mode="sum", per_sample_weights=s),
        [[*BAGS[0], (11,)]],
    ),
    "cumsum_middle": (lambda x: x.cumsum(1), LINES),
    "cumsum_last": (lambda x: x.cumsum(-1), [[(2, 5000)], [(1, 20001)]]),
    "cumprod": (lambda x: x.cumprod(1), [[with_zeros((3, 9, 5))], [(1, 1, 1)], [between(0.9, 1.1, (2, 60, 40))]]),
    "prod": (lambda x: x.prod(2, keepdim=True).prod(0, keepdim=True), [[with_zeros((2, 7, 3))]]),
    "prod_all": (torch.prod, [[between(0.5, 1.5, (2, 3, 2))]]),
    "logsumexp": (lambda x: x.logsumexp((1, 3)), BLOCKS),
    "std": (lambda x: x.std((1, 2), keepdim=True), BLOCKS),
    "norm": (lambda x: torch.linalg.vector_norm(x, dim=(0, 3)), BLOCKS),
    "norm_p": (lambda x: torch.linalg.vector_norm(x, 3), BLOCKS),
    "normalize": (F.normalize, BLOCKS),
    "normalize_p": (lambda x: F.normalize(x, 1, -1), BLOCKS),
    "sort": (lambda x: x.sort(1, descending=True)[0], [[distinct((2, 37, 3))], [distinct((1, 1, 1))]]),
    "remainder": (torch.remainder, [[away_from_multiples((3, 19)), Drawn((3, 1), lambda s: torch.full(s, -0.75))]]),
    "floor_divide": (lambda x: torch.floor_divide(x.detach(), 0.75) * x, [[away_from_multiples((3, 19))]]),
}


def numbers() -> dict[str, torch.Tensor]:
    """Results that are integers, among many ties."""
    x = torch.randint(50, (3, 1000, 2)).double()
    line = x[0, :, 0].sort()[0]
    a, b = torch.randint(-100, 100, (2, 200))
    b[b == 0] = 7
    whole = [a % b, a // b, a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7)]
    return {
        "argsort/x": x,
        "argsort/up": x.argsort(dim=1, stable=True),
        "argsort/down": x.argsort(dim=1, descending=True, stable=True),
        "searchsorted/left": torch.searchsorted(line, x),
        "searchsorted/right": torch.searchsorted(x.mT.sort()[0].contiguous(), x.mT.contiguous(), right=True),
        "whole/a": a,
        "whole/b": b,
        "whole/all": torch.stack(whole),
        "hann_window": torch.hann_window(12, dtype=torch.float64),
        "linspace": torch.linspace(-1, 2.5, 7, dtype=torch.float64),
    }
