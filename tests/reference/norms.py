"""Norms, LRN and softmax."""

import torch
import torch.nn.functional as F
from cases import Case, Inputs, Shape, between
from shapes import BLOCKS

IMAGES = [(2, 6, 5, 7), (3, 18, 1, 4), (9, 36, 31, 17), (2, 300, 2, 3)]
PLAIN: list[Inputs] = [[s] for s in IMAGES]
WEIGHTED: list[Inputs] = [[s, s[1:2], s[1:2]] for s in IMAGES]
ROWS = [(2, 3, 19), (1, 1, 64), (5, 2, 1031)]


def given(shape: Shape) -> Inputs:
    return [shape, between(-1, 1, shape[1:2], False), between(0.5, 2, shape[1:2], False), shape[1:2], shape[1:2]]


def within_channel(x: torch.Tensor) -> torch.Tensor:
    return x * (1.5 + 0.8 * F.avg_pool2d(x * x, 3, 1, 1)) ** -0.6


CASES: dict[str, Case] = {
    "softmax": (lambda x: x.softmax(1), BLOCKS),
    "log_softmax": (lambda x: x.log_softmax(-1), BLOCKS),
    "lrn": (lambda x: F.local_response_norm(x, 5, 0.8, 0.6, 1.5), [*PLAIN, [(2, 1, 3, 1)]]),
    "lrn_even": (lambda x: F.local_response_norm(x, 4, 2, 1, 1), [[(2, 7, 5)], [(1, 2, 1)]]),
    "lrn_within_channel": (within_channel, PLAIN[:2]),
    "batch_norm": (
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True, eps=1e-3),
        [*WEIGHTED, [(7, 1, 3, 5), (1,), (1,)]],
    ),
    "batch_norm_relu": (
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True).relu(),
        [[(4, 8, 2, 3, 5), (8,), (8,)]],
    ),
    "batch_norm_plain": (lambda x: F.batch_norm(x, None, None, training=True), [[(7, 19)], [(5000, 4)]]),
    "batch_norm_given": (F.batch_norm, [given(s) for s in [*IMAGES, (1, 5, 1, 1)]]),
    "instance_norm": (lambda x, w, b: F.instance_norm(x, weight=w, bias=b), WEIGHTED),
    "group_norm": (lambda x, w, b: F.group_norm(x, 3, w, b), WEIGHTED),
    "group_norm_wide": (
        lambda x, w, b: F.group_norm(x, 1, w, b),
        [[s, s[1:2], s[1:2]] for s in [(2, 515, 9, 8), (300, 2, 3, 1), (70, 40, 1, 2)]],
    ),
    "group_norm_plain": (lambda x: F.group_norm(x, 1), [[(3, 19)]]),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), [[s, s[2:], s[2:]] for s in ROWS]),
    "rms_norm_rows": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), [[s, s[2:]] for s in ROWS]),
    "layer_norm_plain": (lambda x: F.layer_norm(x, x.shape[1:]), PLAIN),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), [[s, s[1:]] for s in ROWS]),
}


def far_from_zero() -> dict[str, torch.Tensor]:
    """The mean dwarfs the spread."""
    x = (1e6 + torch.randn(6, 20, 50, 7)).double().requires_grad_()
    dy = torch.randn(x.shape).double()
    found = {"far/x": x, "far/dy": dy}
    results = {
        "batch": F.batch_norm(x, None, None, training=True),
        "group": F.group_norm(x - 1e6, 5),
        "layer": F.layer_norm(x, (50, 7)),
        "rows": 2 * F.layer_norm(x - 1e6, (7,)),
        "var": x.var((0, 2, 3), keepdim=True).expand_as(x),
    }
    for name, y in results.items():
        found |= {f"far/{name}/y": y, f"far/{name}/dx": torch.autograd.grad(y, x, dy)[0]}
    return found
