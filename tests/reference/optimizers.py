"""Twenty steps of each optimiser on sum(tanh(w * x))."""

from collections.abc import Callable

import torch
from torch.optim import SGD, Adam, Optimizer

OPTIMIZERS: dict[str, Callable[[list[torch.Tensor]], Optimizer]] = {
    "sgd": lambda w: SGD(w, lr=0.1),
    "momentum": lambda w: SGD(w, lr=0.1, momentum=0.9, weight_decay=0.01),
    "nesterov": lambda w: SGD(w, lr=0.1, momentum=0.8, nesterov=True),
    "adam": lambda w: Adam(w),
    "adam_tuned": lambda w: Adam(w, lr=0.05, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.1),
}


def numbers() -> dict[str, torch.Tensor]:
    # Small enough that tanh never saturates: Adam would blow a gradient lost to rounding up to a whole step.
    start, x = (torch.randn(2, 1031) / 4).double()
    found = {"optim/start": start, "optim/x": x}
    for name, make in OPTIMIZERS.items():
        w = start.clone().requires_grad_()
        optimizer = make([w])
        for _ in range(20):
            optimizer.zero_grad()
            torch.autograd.backward((w * x).tanh().sum())
            optimizer.step()
        found[f"optim/{name}"] = w - start
    return found
