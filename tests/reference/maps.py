"""Element-wise ops."""

import torch
import torch.nn.functional as F
from cases import Case, Inputs, between, scaled

SMALL = [(3, 37), (1, 1), (6, 48)]
LENGTHS: list[Inputs] = [[(3, 37)], [(1, 1)], [(130, 601)]]
PLAIN: list[Inputs] = [[s] for s in SMALL]
WIDE: list[Inputs] = [[scaled(4, (3, 37))], [scaled(4, (6, 48))], [between(0.5, 1, (1, 1))]]
POSITIVE: list[Inputs] = [[between(0.1, 5, s)] for s in SMALL]
UNIT: list[Inputs] = [[between(-0.9, 0.9, s)] for s in SMALL]
FEW_PAIRS = [((2, 3, 19), (3, 19)), ((2, 1, 19), (3, 1)), ((3, 2, 16), (2, 16))]
PAIRS: list[Inputs] = [*FEW_PAIRS, [(1, 1, 1), (5, 33)], [(40, 30, 70), (1, 70)]]

CASES: dict[str, Case] = {
    **{name: (getattr(torch, name), LENGTHS) for name in ["relu", "tanh", "sigmoid", "exp"]},
    **{
        name: (getattr(torch, name), POSITIVE)
        for name in ["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"]
    },
    **{
        name: (getattr(torch, name), PLAIN)
        for name in ["square", "expm1", "erf", "sin", "cos", "atan", "sinh", "cosh", "abs"]
    },
    **{name: (getattr(torch, name), UNIT) for name in ["tan", "asin", "acos"]},
    **{name: (getattr(torch, name), WIDE) for name in ["floor", "ceil", "round", "trunc", "sign"]},
    **{name: (getattr(F, name), WIDE) for name in ["relu6", "hardswish", "silu", "gelu"]},
    # PyTorch's own backward pass holds its 1/6 in float.
    "hardsigmoid": (lambda x: F.relu6(x + 3) / 6, WIDE),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), WIDE),
    "leaky_relu": (lambda x: F.leaky_relu(x, 0.2), WIDE),
    "clipped_relu": (lambda x: F.hardtanh(x, 0, 1.75), WIDE),
    "elu": (lambda x: F.elu(x, 0.7), WIDE),
    "softplus": (lambda x: F.softplus(x, 2, 9), WIDE),
    "prelu": (F.prelu, [[(2, 5, 3, 7), (5,)], [(3, 16, 2, 1), (1,)], [(2, 16, 3, 4), (16,)]]),
    "add": (torch.add, PAIRS),
    "subtract": (torch.sub, PAIRS),
    "multiply": (torch.mul, PAIRS),
    "divide": (lambda a, b: a / b.exp(), PAIRS),
    "chain": (lambda a, b: (2 - (-a * b + 1).tanh()) / 3 * a, PAIRS),
    "pow": (torch.pow, [[between(0.2, 3, a), b] for a, b in FEW_PAIRS]),
    "pow_number": (lambda x: x**3, PLAIN),
    "atan2": (torch.atan2, FEW_PAIRS),
    "maximum": (torch.maximum, FEW_PAIRS),
    "minimum": (torch.minimum, FEW_PAIRS),
    "clamp": (lambda x: x.clamp(-0.5, 1.25), PLAIN),
    "clamp_tensors": (torch.clamp, [[(2, 3, 19), (3, 19), (19,)]]),
    "where": (lambda a, b: torch.where(a > b, a * 2, b), FEW_PAIRS),
    "mish": (F.mish, WIDE),
    "hypot": (torch.hypot, FEW_PAIRS),
}
