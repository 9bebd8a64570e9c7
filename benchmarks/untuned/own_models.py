"""The zoo's architectures that torchvision, timm and transformers don't have."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Nerf(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(*(nn.Sequential(nn.Linear(size, 256), nn.ReLU()) for size in (63, 256, 256, 256)))
        self.second = nn.Sequential(*(nn.Sequential(nn.Linear(size, 256), nn.ReLU()) for size in (319, 256, 256, 256)))
        self.density = nn.Linear(256, 1)
        self.colour = nn.Sequential(nn.Linear(283, 128), nn.ReLU(), nn.Linear(128, 3), nn.Sigmoid())

    def forward(self, points: Tensor, directions: Tensor) -> Tensor:
        h = self.second(torch.cat([points, self.first(points)], -1))
        return torch.cat([self.colour(torch.cat([h, directions], -1)), self.density(h)], -1)


class Recommender(nn.Module):
    """DLRM: large tables, and the products of all pairs of their rows."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(50000, 64) for _ in range(8))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, 64), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(145, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        dense = self.bottom(numbers)
        rows = torch.stack([dense, *(table(categories[:, n]) for n, table in enumerate(self.tables))], 1)
        return self.top(torch.cat([dense, (rows @ rows.transpose(1, 2)).flatten(1)], 1))  # type: ignore[no-any-return]


class TimedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, attends: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))
        self.time = nn.Linear(256, outputs)
        self.second = nn.Sequential(nn.GroupNorm(32, outputs), nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1))
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.attends = attends
        if attends:
            self.norm = nn.GroupNorm(32, outputs)
            self.project = nn.Linear(outputs, 3 * outputs)
            self.mix = nn.Linear(outputs, outputs)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x = torch.add(self.skip(x), self.second(self.first(x) + self.time(time)[:, :, None, None]))
        if not self.attends:
            return x
        cells = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = (each.unflatten(2, (4, -1)).transpose(1, 2) for each in self.project(cells).chunk(3, 2))
        seen = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.mix(seen).transpose(1, 2).reshape(x.shape)  # type: ignore[no-any-return]


class DiffusionUnet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(64, 256), nn.SiLU(), nn.Linear(256, 256), nn.SiLU())
        self.stem = nn.Conv2d(4, 64, 3, padding=1)
        self.down = nn.ModuleList([TimedBlock(64, 64, False), TimedBlock(64, 128, False), TimedBlock(128, 256, True)])
        self.shrink = nn.ModuleList(nn.Conv2d(size, size, 3, 2, 1) for size in (64, 128, 256))
        self.middle = TimedBlock(256, 256, True)
        self.up = nn.ModuleList([TimedBlock(512, 128, True), TimedBlock(256, 64, False), TimedBlock(128, 64, False)])
        self.head = nn.Sequential(nn.GroupNorm(32, 64), nn.SiLU(), nn.Conv2d(64, 4, 3, padding=1))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        time, x, skips = self.time(time), self.stem(x), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, time))
            x = shrink(skips[-1])
        x = self.middle(x, time)
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1), time)
        return self.head(x)  # type: ignore[no-any-return]


def unit(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class Partial(nn.Module):
    """YOLO's block, in which half the channels pass by."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = unit(inputs, outputs)
        self.inner = nn.Sequential(unit(half, half, 3), unit(half, half, 3))
        self.leave = unit(3 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([a, b, b + self.inner(b)], 1))  # type: ignore[no-any-return]


class Detector(nn.Module):
    """In the manner of YOLOv8-s, up to the boxes and scores of all anchors."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(unit(3, 32, 3, 2), unit(32, 64, 3, 2), Partial(64, 64))
        self.stages = nn.ModuleList(nn.Sequential(unit(n, 2 * n, 3, 2), Partial(2 * n, 2 * n)) for n in (64, 128, 256))
        self.squeeze, self.pool, self.widen = unit(512, 256), nn.MaxPool2d(5, 1, 2), unit(1024, 512)
        self.merge = nn.ModuleList([Partial(768, 256), Partial(384, 128)])
        self.heads = nn.ModuleList(nn.Sequential(unit(n, 128, 3), nn.Conv2d(128, 84, 1)) for n in (512, 256, 128))

    def forward(self, x: Tensor) -> Tensor:
        x, levels = self.stem(x), []
        for stage in self.stages:
            x = stage(x)
            levels.append(x)
        pooled = [self.squeeze(levels.pop())]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        maps = [self.widen(torch.cat(pooled, 1))]
        for merge in self.merge:
            maps.append(merge(torch.cat([functional.interpolate(maps[-1], scale_factor=2), levels.pop()], 1)))
        return torch.cat([head(each).flatten(2) for head, each in zip(self.heads, maps, strict=True)], 2).sigmoid()


class ConformerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after = (
            nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.SiLU(), nn.Linear(1024, 256)) for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(256) for _ in range(3))
        self.attention = nn.MultiheadAttention(256, 4, batch_first=True)
        self.local = nn.Sequential(
            nn.Conv1d(256, 512, 1),
            nn.GLU(1),
            nn.Conv1d(256, 256, 31, padding=15, groups=256),
            nn.BatchNorm1d(256),
            nn.SiLU(),
            nn.Conv1d(256, 256, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + 0.5 * self.before(x)
        h = self.norms[0](x)
        x = x + self.attention(h, h, h, need_weights=False)[0]
        x = x + self.local(self.norms[1](x).transpose(1, 2)).transpose(1, 2)
        return self.norms[2](x + 0.5 * self.after(x))  # type: ignore[no-any-return]


def conformer() -> nn.Module:
    return nn.Sequential(nn.Linear(80, 256), *(ConformerBlock() for _ in range(6)))


def generator() -> nn.Module:
    """DCGAN's."""
    sizes = [(100, 512, 4, 1, 0), (512, 256, 4, 2, 1), (256, 128, 4, 2, 1), (128, 64, 4, 2, 1)]
    layers = (
        nn.Sequential(nn.ConvTranspose2d(*each, bias=False), nn.BatchNorm2d(each[1]), nn.ReLU()) for each in sizes
    )
    return nn.Sequential(*layers, nn.ConvTranspose2d(64, 3, 4, 2, 1), nn.Tanh())


class First(nn.Module):
    """A model's first result alone."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        results = self.inner(x) if mask is None else self.inner(x, attention_mask=mask)
        return next(iter(results.values()))  # type: ignore[no-any-return]
