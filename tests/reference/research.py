"""Five small models, and the losses of their first steps. tests/nn/research.cpp has their twins."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

STEPS = 5


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Linear(12, 8), nn.Linear(4, 12)

    def forward(self, x: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        mean, log_variance = self.encoder(x).tanh().split(4, 1)
        logits = self.decoder(mean + noise * (log_variance / 2).exp())
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return (F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence) / len(x)  # type: ignore[no-any-return]


class GraphNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.message, self.head = nn.Linear(5, 8), nn.Linear(8, 3)

    def forward(self, x: torch.Tensor, edges: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        sent = self.message(x[edges[0]] - x[edges[1]]).relu()
        totals = x.new_zeros(len(x), 8).scatter_add(0, edges[1, :, None].expand(-1, 8), sent)
        degrees = x.new_zeros(len(x)).scatter_add(0, edges[1], x.new_ones(edges.shape[1]))
        return F.cross_entropy(self.head(totals / degrees.clamp(min=1)[:, None]), labels)


class StateSpace(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.select = nn.Linear(6, 14)
        self.a_log = nn.Parameter(torch.randn(6, 4) / 2)

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        pace, b, c = self.select(x).split([6, 4, 4], 2)
        pace = F.softplus(pace)
        h, ys = x.new_zeros(len(x), 6, 4), []
        for t in range(x.shape[1]):
            h = (pace[:, t, :, None] * -self.a_log.exp()).exp() * h + (pace * x)[:, t, :, None] * b[:, t, None]
            ys.append(torch.einsum("bdn,bn->bd", h, c[:, t]))
        return F.mse_loss(torch.stack(ys, 1), target)


class Recogniser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(17, 5, 3, padding=1)

    def forward(
        self, x: torch.Tensor, labels: torch.Tensor, steps: torch.Tensor, lengths: torch.Tensor
    ) -> torch.Tensor:
        power = torch.stft(x, 32, 8, window=torch.hann_window(32, dtype=x.dtype), return_complex=True).abs() ** 2
        return F.ctc_loss(self.conv(power.log1p()).permute(2, 0, 1).log_softmax(2), labels, steps, lengths)


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.locate, self.head = nn.Linear(64, 6), nn.Linear(30, 3)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        theta = self.locate(x.flatten(1)).view(-1, 2, 3) / 4 + torch.eye(2, 3)
        seen = F.grid_sample(x, F.affine_grid(theta, [len(x), 1, 5, 6], False), align_corners=False)
        return F.cross_entropy(self.head(seen.flatten(1)), labels)


def numbers(folder: Path) -> dict[str, torch.Tensor]:
    runs: dict[str, tuple[nn.Module, list[torch.Tensor]]] = {
        "vae": (Vae(), [torch.rand(7, 12), torch.randn(7, 4)]),
        "graph_network": (GraphNetwork(), [torch.randn(20, 5), torch.randint(20, (2, 45)), torch.randint(3, (20,))]),
        "state_space": (StateSpace(), [torch.randn(3, 17, 6), torch.randn(3, 17, 6)]),
        "recogniser": (
            Recogniser(),
            [torch.randn(3, 150), torch.randint(1, 5, (3, 6)), torch.tensor([19, 15, 19]), torch.tensor([6, 4, 1])],
        ),
        "spatial_transformer": (SpatialTransformer(), [torch.randn(6, 1, 8, 8), torch.randint(3, (6,))]),
    }
    found: dict[str, torch.Tensor] = {}
    for name, (model, inputs) in runs.items():
        save_file(model.state_dict(), folder / f"{name}.safetensors")
        sgd = torch.optim.SGD(model.double().parameters(), lr=0.02, momentum=0.9)
        losses = []
        for _ in range(STEPS):
            sgd.zero_grad()
            losses.append(model(*(x.double() if x.is_floating_point() else x for x in inputs)))
            losses[-1].backward()
            sgd.step()
        found[f"{name}/losses"] = torch.stack(losses)
        found |= {f"{name}/x{place}": x for place, x in enumerate(inputs)}
        found |= {f"{name}/{key}": p for key, p in model.named_parameters()}
    return found
