"""Twenty steps of each optimiser on sum(tanh(w * x))."""

from collections.abc import Callable

import torch
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop
from torch.optim import lr_scheduler as schedulers

OPTIMIZERS: dict[str, Callable[[list[torch.Tensor]], Optimizer]] = {
    "sgd": lambda w: SGD(w, lr=0.1),
    "momentum": lambda w: SGD(w, lr=0.1, momentum=0.9, weight_decay=0.01),
    "nesterov": lambda w: SGD(w, lr=0.1, momentum=0.8, nesterov=True),
    "adam": lambda w: Adam(w),
    "adam_tuned": lambda w: Adam(w, lr=0.05, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.1),
    "adamw": lambda w: AdamW(w),
    "adamw_tuned": lambda w: AdamW(w, lr=0.05, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.5),
    "rmsprop": lambda w: RMSprop(w),
    "rmsprop_tuned": lambda w: RMSprop(w, lr=0.002, alpha=0.9, eps=1e-3, weight_decay=0.1, momentum=0.7, centered=True),
}

SCHEDULES: dict[str, Callable[[Optimizer], schedulers.LRScheduler]] = {
    "step": lambda o: schedulers.StepLR(o, 3, 0.5),
    "warm_up": lambda o: schedulers.LinearLR(o, 0.25, total_iters=4),
    "cosine": lambda o: schedulers.SequentialLR(
        o, [schedulers.LinearLR(o, 0.1, total_iters=3), schedulers.CosineAnnealingLR(o, 9, 0.01)], [3]
    ),
}


def rates(make: Callable[[Optimizer], schedulers.LRScheduler]) -> torch.Tensor:
    """Of two groups, before each of twelve steps."""
    optimizer = SGD([{"params": [torch.zeros(1)], "lr": rate} for rate in (0.5, 0.125)])
    schedule = make(optimizer)
    found = []
    for _ in range(12):
        found.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        schedule.step()
    return torch.tensor(found)


def clipped_groups(start: torch.Tensor, x: torch.Tensor) -> dict[str, torch.Tensor]:
    """The norm starts above the limit and ends below it."""
    a, b = start.clone().requires_grad_(), x.clone().requires_grad_()
    optimizer = SGD([a], lr=0.2)
    optimizer.add_param_group({"params": [b], "lr": 0.05, "momentum": 0.5, "weight_decay": 0.1})
    norms = []
    for _ in range(20):
        optimizer.zero_grad()
        torch.autograd.backward((a * b).square().sum())
        norms.append(torch.nn.utils.clip_grad_norm_([a, b], 1.5))
        optimizer.step()
    assert norms[0] > 1.5 > norms[-1]
    return {"optim/clipped/a": a - start, "optim/clipped/b": b - x, "optim/clipped/norms": torch.stack(norms)}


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
    return found | clipped_groups(start, x) | {f"optim/{name}": rates(make) for name, make in SCHEDULES.items()}
