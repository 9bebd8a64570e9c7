"""Functions that have gradients inside, so that their own gradients are of the second order or the third."""

import math

import torch
import torch.nn.functional as F
from cases import Case, scaled
from torch import Tensor


def slope(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def gradient_penalty(x: Tensor, w: Tensor, b: Tensor, gain: Tensor, v: Tensor) -> Tensor:
    hidden = F.leaky_relu(F.group_norm(F.conv2d(x, w, b, stride=2, padding=1), 2, gain, b), 0.2)
    score = F.linear(F.max_pool2d(hidden, 2).flatten(1), v).tanh()
    return (slope(score, x).flatten(1).square().sum(1).sqrt() - 1).square().mean()


def burgers(t: Tensor, x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, w3: Tensor) -> Tensor:
    u = F.linear(F.linear(F.linear(torch.cat([t, x], 1), w1, b1).tanh(), w2).tanh(), w3)
    u_x = slope(u, x)
    return (slope(u, t) + u * u_x - 0.01 / math.pi * slope(u_x, x)).square().mean()


def layer(x: Tensor, w: Tensor) -> Tensor:
    return F.linear(x, w).sin().softmax(-1)


def jacobian(x: Tensor, w: Tensor) -> Tensor:
    y = layer(x, w)
    return torch.stack([slope(each, x) for each in y.flatten()]).reshape(y.shape + x.shape)


def jvp(x: Tensor, w: Tensor, tangent: Tensor) -> Tensor:
    return (jacobian(x, w) * tangent).sum((-2, -1))


def inner_slope(x: Tensor, w: Tensor) -> Tensor:
    hidden = F.linear(x, w)
    return slope(F.gelu(hidden) * hidden, hidden)


CASES: dict[str, Case] = {
    "gradient_penalty": (
        gradient_penalty,
        [[(3, 2, 8, 8), scaled(0.3, (4, 2, 3, 3)), (4,), (4,), scaled(0.2, (1, 16))]],
    ),
    "burgers": (burgers, [[(n, 1), (n, 1), (20, 2), (20,), scaled(0.3, (20, 20)), (1, 20)] for n in (7, 600)]),
    "jacobian": (jacobian, [[(2, 4), (3, 4)]]),
    "jvp": (jvp, [[(5, 4), (3, 4), (5, 4)]]),
    "inner_slope": (inner_slope, [[(5, 4), (3, 4)]]),
    "recompute": (lambda x, w: layer(layer(x, w), w) + x, [[(5, 4), (4, 4)]]),
}
