"""Each op's value and gradients. A case is a function and lists of input shapes; tests/ops has its twin, by name."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Shapes = list[tuple[int, ...]]
Case = tuple[Callable[..., Any], list[Shapes]]

LENGTHS: list[Shapes] = [[(3, 37)], [(1, 1)], [(130, 601)]]
PAIRS: list[Shapes] = [[(2, 3, 19), (3, 19)], [(2, 1, 19), (3, 1)], [(1, 1, 1), (5, 33)], [(40, 30, 70), (1, 70)]]
BLOCKS: list[Shapes] = [[(2, 3, 5, 7)], [(1, 19, 1, 4)], [(9, 33, 31, 17)]]


def conv_shapes(*rows: tuple[tuple[int, ...], tuple[int, ...]]) -> list[Shapes]:
    return [[x, w, w[:1]] for x, w in rows]


def branches(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    h = (x @ w).tanh()
    return (h @ w).sigmoid() * h + x @ w + h


def residual(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    h = F.conv2d(x, w, padding="same").relu() + x
    return F.conv2d(h, w, padding="same") + h


def pooled(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return F.max_pool2d(F.conv2d(x, w, b).relu(), 3, 2)


CASES: dict[str, Case] = {
    "relu": (torch.relu, LENGTHS),
    "tanh": (torch.tanh, LENGTHS),
    "sigmoid": (torch.sigmoid, LENGTHS),
    "exp": (torch.exp, LENGTHS),
    "log": (lambda x: (x * x + 0.5).log(), LENGTHS),
    "add": (torch.add, PAIRS),
    "subtract": (torch.sub, PAIRS),
    "multiply": (torch.mul, PAIRS),
    "divide": (lambda a, b: a / b.exp(), PAIRS),
    "chain": (lambda a, b: (2 - (-a * b + 1).tanh()) / 3 * a, PAIRS),
    "sum_all": (torch.sum, BLOCKS),
    "sum_apart": (lambda x: x.sum((0, 2)), BLOCKS),
    "sum_last_kept": (lambda x: x.sum(-1, keepdim=True), BLOCKS),
    "mean_all": (torch.mean, BLOCKS),
    "mean_middle": (lambda x: x.mean((2, 1)), BLOCKS),
    "reshape": (lambda x: x.reshape(7, -1, 3), [[(2, 3, 5, 7)]]),
    "flatten": (lambda x: x.flatten(1), BLOCKS),
    "transpose": (lambda x: x.transpose(1, 3).flatten(0, 1), BLOCKS),
    "matmul": (
        torch.matmul,
        [[(m, k), (k, n)] for m, k, n in [(3, 5, 7), (1, 1, 1), (1, 37, 70), (13, 1, 9), (29, 17, 1), (131, 600, 67)]],
    ),
    "matmul_transposed": (lambda a, b: a.T @ b.T, [[(5, 3), (7, 5)], [(300, 43), (70, 300)]]),
    "linear": (F.linear, [[(2, 3, 19), (11, 19), (11,)], [(1, 1, 4), (1, 4), (1,)], [(5, 20, 300), (70, 300), (70,)]]),
    "linear_relu": (lambda x, w, b: F.linear(x, w, b).relu(), [[(13, 520), (21, 520), (21,)]]),
    "linear_vector": (F.linear, [[(19,), (11, 19)]]),
    "softmax": (lambda x: x.softmax(1), BLOCKS),
    "log_softmax": (lambda x: x.log_softmax(-1), BLOCKS),
    "conv": (
        lambda x, w, b: F.conv2d(x, w, b, padding=1),
        conv_shapes(
            ((2, 3, 7, 5), (4, 3, 3, 3)),
            ((1, 1, 1, 1), (1, 1, 3, 3)),
            ((3, 17, 23, 29), (70, 17, 3, 2)),
            ((2, 96, 6, 5), (136, 96, 3, 3)),
            ((5, 8, 9, 300), (16, 8, 1, 1)),
        ),
    ),
    "conv_static": (lambda x, w, b: F.conv2d(x, w, b).relu(), conv_shapes(((2, 4, 9, 6), (8, 4, 3, 2)))),
    "conv_all_options": (
        lambda x, w, b: F.conv2d(x, w, b, stride=(3, 2), padding=(1, 4), dilation=(2, 3), groups=2),
        conv_shapes(((2, 6, 15, 12), (10, 3, 4, 2)), ((1, 2, 2, 1), (2, 1, 2, 3)), ((3, 38, 20, 21), (42, 19, 1, 1))),
    ),
    "conv_same_flipped": (
        lambda x, w, b: F.conv2d(x, w.flip(2, 3), b, padding="same"),
        conv_shapes(((2, 3, 7, 6), (5, 3, 2, 4)), ((2, 3, 7, 6), (5, 3, 3, 1))),
    ),
    "conv_1d": (lambda x, w: F.conv1d(x, w, stride=2, groups=3), [[(2, 3, 20), (3, 1, 5)], [(2, 6, 9), (9, 2, 2)]]),
    "conv_3d": (
        lambda x, w, b: F.conv3d(x, w, b, stride=(2, 1, 3), padding=(1, 0, 2)),
        conv_shapes(((2, 3, 6, 5, 9), (4, 3, 3, 2, 4))),
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 2), [[(2, 3, 5, 7)], [(1, 1, 2, 2)], [(9, 36, 31, 18)]]),
    "max_pool_all_options": (
        lambda x: F.max_pool2d(x, (3, 4), (2, 3), (1, 2), (2, 1), ceil_mode=True),
        [[(2, 19, 10, 12)], [(1, 4, 7, 8)]],
    ),
    "max_pool_1d": (lambda x: F.max_pool1d(x, 300, 7), [[(2, 5, 333)]]),
    "max_pool_3d": (lambda x: F.max_pool3d(x, (2, 1, 2), 3), [[(2, 5, 7, 4, 9)]]),
    "branches": (branches, [[(7, 13), (13, 13)]]),
    "residual": (residual, [[(2, 5, 6, 7), (5, 5, 3, 3)], [(2, 8, 6, 7), (8, 8, 2, 2)]]),
    "pooled": (pooled, conv_shapes(((3, 2, 12, 9), (20, 2, 2, 3)))),
}

LOGITS: dict[str, list[tuple[int, ...]]] = {
    "cross_entropy": [(7, 10), (2, 2), (300, 1001)],
    "cross_entropy_pixels": [(2, 5, 3, 7)],
}


def record(name: str, function: Callable[..., torch.Tensor], inputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    y = function(*inputs)
    dy = torch.randn(y.shape).double()
    y.backward(dy)  # type: ignore[no-untyped-call]
    found = {f"{name}/y": y, f"{name}/dy": dy}
    for place, x in enumerate(inputs):
        found[f"{name}/x{place}"] = x
        if x.grad is not None:
            found[f"{name}/dx{place}"] = x.grad
    return found


def numbers() -> dict[str, torch.Tensor]:
    found: dict[str, torch.Tensor] = {}
    for name, (function, variants) in CASES.items():
        for variant, shapes in enumerate(variants):
            found |= record(f"{name}/{variant}", function, [torch.randn(s).double().requires_grad_() for s in shapes])
    for name, sizes in LOGITS.items():
        for variant, size in enumerate(sizes):
            labels = torch.randint(size[1], size[:1] + size[2:])
            labels.view(-1)[1::5] = -100
            found |= record(
                f"{name}/{variant}", F.cross_entropy, [(3 * torch.randn(size)).double().requires_grad_(), labels]
            )
    x = torch.randint(50, (9, 33, 31, 17)).double()
    return found | {"argmax/x": x, "argmax/1": x.argmax(1), "argmax/last": x.argmax(-1), "argmax/all": x.argmax()}
