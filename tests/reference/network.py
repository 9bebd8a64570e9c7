"""A small network of most kinds of layer: its weights, and what a few steps of training make of them."""

import torch
from torch import nn


def make() -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8, eps=1e-3, momentum=0.3),
        nn.PReLU(8),
        nn.Sequential(nn.ConvTranspose2d(8, 6, 2, stride=2, groups=2), nn.GroupNorm(2, 6), nn.GELU(), nn.AvgPool2d(3)),
        nn.InstanceNorm2d(6, affine=True),
        nn.Flatten(2),
        nn.Conv1d(6, 4, 3),
        nn.LayerNorm(22),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.RMSNorm(88, eps=1e-6),
        nn.Linear(88, 5),
    )
    with torch.no_grad():
        for weights in model.parameters():
            weights.add_(torch.randn(weights.shape) / 10)
    return model


def numbers(model: nn.Module) -> dict[str, torch.Tensor]:
    model = model.double()
    x, labels = torch.randn(7, 3, 9, 6).double(), torch.randint(5, (7,))
    found = {"network/x": x, "network/labels": labels}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(x), labels))
        optimizer.step()
    found |= {f"network/trained/{name}": weights for name, weights in model.state_dict().items()}
    return found | {"network/logits": model.eval()(x)}
