"""Reductions, products, and ops that move elements."""

import math

import torch
import torch.nn.functional as F
from cases import Case, Drawn, Inputs, Shape, indices

BLOCKS: list[Inputs] = [[(2, 3, 5, 7)], [(1, 19, 1, 4)], [(9, 33, 31, 17)]]
FEW_BLOCKS: list[Inputs] = [[(2, 3, 5, 7)], [(1, 19, 1, 4)], [(3, 8, 6, 16)]]
IMAGES: list[Inputs] = [[(2, 3, 5, 7)], [(1, 20, 4, 6)]]


def distinct(shape: Shape) -> Drawn:
    """PyTorch's topk orders equals as it likes."""
    return Drawn(shape, lambda size: (torch.randperm(math.prod(size)).view(size) - 200) / 8)


def branches(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    h = (x @ w).tanh()
    return (h @ w).sigmoid() * h + x @ w + h


def swapped_halves(x: torch.Tensor) -> torch.Tensor:
    a, b, c = torch.split(x, [2, 4, 1], -1)
    return torch.cat([b, a, a], -1) + c


CASES: dict[str, Case] = {
    "sum_all": (torch.sum, BLOCKS),
    "sum_apart": (lambda x: x.sum((0, 2)), BLOCKS),
    "sum_last_kept": (lambda x: x.sum(-1, keepdim=True), BLOCKS),
    "mean_all": (torch.mean, BLOCKS),
    "mean_middle": (lambda x: x.mean((2, 1)), BLOCKS),
    "var_all": (torch.var, [*FEW_BLOCKS, [(2, 33, 31, 17)]]),
    "var_apart": (lambda x: x.var((0, 3), correction=0, keepdim=True), BLOCKS),
    "max_apart": (lambda x: x.amax((0, 2)), BLOCKS),
    "min_last_kept": (lambda x: x.amin(-1, keepdim=True), FEW_BLOCKS),
    "reshape": (lambda x: x.reshape(7, -1, 3), [[(2, 3, 5, 7)]]),
    "flatten": (lambda x: x.flatten(1), BLOCKS),
    "transpose": (lambda x: x.transpose(1, 3).flatten(0, 1), BLOCKS),
    "permute": (lambda x: x.permute(2, 0, 3, 1).unsqueeze(1).flatten(-2), FEW_BLOCKS),
    "squeeze": (lambda x: x.squeeze(0, 2).unflatten(0, (2, -1)), [[(1, 6, 1, 5)]]),
    "expand": (lambda x: x.expand(-1, x.shape[-1], -1), [[(3, 1, 5)], [(2, 1, 1)]]),
    "pixel_shuffle": (lambda x: F.pixel_shuffle(x, 3), [[(2, 18, 5, 7)], [(1, 9, 1, 2)]]),
    "slice": (lambda x: x[:, 1:, :, -6:-1:2], FEW_BLOCKS),
    "split": (swapped_halves, [[(2, 3, 5, 7)]]),
    "concat": (lambda *x: torch.cat(x, 1), [[(2, c, 5, 7) for c in cs] for cs in [(3, 1, 6), (8, 16, 8)]]),
    "stack": (lambda *x: torch.stack(x, -2), [[(3, 5)] * 2, [(1, 16)] * 2]),
    "pad": (lambda x: F.pad(x, (1, 2, -1, 3, 0, 1), value=1.5), FEW_BLOCKS),
    "pad_reflect": (lambda x: F.pad(x, (3, 1, 2, 3), "reflect"), IMAGES),
    "pad_replicate": (lambda x: F.pad(x, (9, -1, 0, 2, 1, 1), "replicate"), [[(2, 3, 4, 1, 5)], [(1, 20, 1, 3, 2)]]),
    "gather": (
        lambda x, i: x.gather(1, i),
        [[(3, 5, 7), indices(5, (2, 40, 6))], [(1, 1, 19), indices(1, (1, 2, 19))]],
    ),
    "gather_last": (lambda x, i: x.gather(-1, i), [[(3, 11), indices(11, (3, 300))]]),
    "embedding": (lambda w, i: F.embedding(i, w), [[(7, 19), indices(7, (3, 5))], [(50, 130), indices(50, (4, 200))]]),
    "top_k": (lambda x: x.topk(5, 1)[0], [[distinct((2, 37, 3))], [distinct((1, 5, 1))]]),
    "matmul": (
        torch.matmul,
        [[(m, k), (k, n)] for m, k, n in [(3, 5, 7), (1, 1, 1), (1, 37, 70), (13, 1, 9), (29, 17, 1), (131, 600, 67)]],
    ),
    "matmul_transposed": (lambda a, b: a.T @ b.T, [[(5, 3), (7, 5)], [(300, 43), (70, 300)]]),
    "matmul_batched": (
        torch.matmul,
        [
            [(2, 3, 5, 7), (3, 7, 4)],
            [(2, 1, 5, 7), (3, 7, 1)],
            [(1, 1, 64, 90), (2, 90, 80)],
            [(6, 5, 16, 24), (1, 24, 40)],
        ],
    ),
    "matmul_by_matrix": (torch.matmul, [[(2, 3, 19), (19, 5)], [(1, 1, 1), (1, 4)]]),
    "matmul_vectors": (lambda a, m, b: a @ m @ b, [[(5,), (3, 5, 7), (7,)]]),
    "linear": (
        F.linear,
        [
            [(*rows, k), (n, k), (n,)]
            for *rows, k, n in [(2, 3, 19, 11), (1, 1, 4, 1), (5, 20, 300, 70), (1, 1, 1096, 7)]
        ],
    ),
    "linear_relu": (lambda x, w, b: F.linear(x, w, b).relu(), [[(13, 520), (21, 520), (21,)]]),
    "linear_vector": (F.linear, [[(19,), (11, 19)]]),
    "branches": (branches, [[(7, 13), (13, 13)]]),
    "cumsum": (lambda x: x.cumsum(1), [[(3, 19)], [(1, 1)]]),
}


def searches() -> dict[str, torch.Tensor]:
    """Indices, among many ties."""
    x = torch.randint(50, (9, 33, 31, 17)).double()
    found = {"argmax/x": x, "argmax/1": x.argmax(1), "argmax/last": x.argmax(-1), "argmax/all": x.argmax()}
    order = x.sort(dim=1, descending=True, stable=True).indices
    return found | {"argmin/apart": x.permute(0, 2, 1, 3).flatten(2).argmin(2), "top_k/indices": order[:, :12]}
