"""LeNet's twin, and ten steps of it."""

import torch
import torch.nn.functional as F
from torch import nn


class Lenet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.fc1 = nn.Linear(3136, 128)
        self.fc2 = nn.Linear(128, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        a = F.max_pool2d(self.conv1(x).relu(), 2)
        b = F.max_pool2d(self.conv2(a).relu(), 2)
        logits: torch.Tensor = self.fc2(self.fc1(b.flatten(1)).relu())
        return logits


def numbers(model: Lenet) -> dict[str, torch.Tensor]:
    model.double()
    sgd = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    patterns = torch.randn(10, 1, 28, 28)
    found: dict[str, torch.Tensor] = {}
    for step in range(11):
        labels = torch.randint(10, (128,))
        images = (patterns[labels] + torch.randn(128, 1, 28, 28)) / 2
        sgd.zero_grad()
        loss = F.cross_entropy(model(images.double()), labels)
        torch.autograd.backward(loss)
        found |= {f"lenet/{step}/images": images, f"lenet/{step}/labels": labels, f"lenet/{step}/loss": loss}
        if step == 0:
            found |= {f"lenet/{name}": p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
        sgd.step()
    return found
