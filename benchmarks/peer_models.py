"""PyTorch's twins of the benchmarks' models that torchvision lacks."""

import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, 64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.lstm(x)[0]).flatten(0, 1)
        return logits


class UNet(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            layers: list[nn.Module] = []
            for each in (inputs, outputs):
                layers += [nn.Conv2d(each, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
            return nn.Sequential(*layers)

        self.down1, self.down2 = twice(channels, width), twice(width, 2 * width)
        self.bottom = twice(2 * width, 4 * width)
        self.grow2, self.up2 = nn.ConvTranspose2d(4 * width, 2 * width, 2, stride=2), twice(4 * width, 2 * width)
        self.grow1, self.up1 = nn.ConvTranspose2d(2 * width, width, 2, stride=2), twice(2 * width, width)
        self.head = nn.Conv2d(width, channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.down1(x)
        middle = self.down2(nn.functional.max_pool2d(fine, 2))
        coarse = self.bottom(nn.functional.max_pool2d(middle, 2))
        grown = self.up2(torch.cat([middle, self.grow2(coarse)], 1))
        y: torch.Tensor = self.head(self.up1(torch.cat([fine, self.grow1(grown)], 1)))
        return y


class DilatedBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.wide = nn.Conv1d(64, 64, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Conv1d(64, 64, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = x + self.mix(self.wide(x).relu())
        return y


class Logits(nn.Module):
    """A model of the transformers library, which gives the logits alone."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(x).logits
        return logits


def vit() -> nn.Module:
    import transformers  # it takes seconds, and only this model needs it

    return Logits(
        transformers.ViTForImageClassification(transformers.ViTConfig(id2label=dict.fromkeys(range(1000), "")))
    )


def lenet() -> nn.Module:
    layers: list[nn.Module] = []
    for channels in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(*channels, kernel_size=3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


def policy() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 8))


def dilated() -> nn.Module:
    return nn.Sequential(nn.Conv1d(1, 64, 1), *(DilatedBlock(2**level) for level in range(10)), nn.Conv1d(64, 1, 1))


def steady(model: nn.Module) -> nn.Module:
    """With weights that keep its values near 1 without statistics of a batch. Zeros would draw less power."""
    for name, weight in model.named_parameters():
        if weight.dim() == 4:
            nn.init.kaiming_normal_(weight)
        if name.endswith("bn3.weight"):
            nn.init.constant_(weight, 0.25)
    return model
