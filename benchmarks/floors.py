#!/usr/bin/env python3
"""Counts the floor of each GPU workload, and prints `NAME floor MILLISECONDS ms`.

Each convolution and linear layer takes the longer of its arithmetic at the card's rate and its bytes at the card's
bandwidth, and three times that in training. Its bytes are its weights, and its input and output unless they fit the
cache. Norms, activations, attention, sums, pooling and the optimiser count as free.
"""

import argparse

import torch
import torchvision
from peer_gpt2 import Gpt2
from peer_models import UNet, lenet
from torch import nn


def floor_of(model: nn.Module, x: torch.Tensor, element_bytes: int, card: argparse.Namespace) -> float:
    """Of the forward pass, in milliseconds. The tensor cores take as many bytes a second in every type."""
    seconds = []

    def count(layer: nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> None:
        weight = layer.get_parameter("weight")
        products = (inputs[0] if isinstance(layer, nn.ConvTranspose2d) else y).numel() * weight[0].numel()
        sizes = (each.numel() * element_bytes for each in (inputs[0], y))
        moved = weight.numel() * element_bytes + sum(size for size in sizes if size > card.cache * 1e6)
        seconds.append(max(products * element_bytes / (card.rate * 1e12), moved / (card.bandwidth * 1e12)))

    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.register_forward_hook(count)
    model.eval().to("meta")(x)
    return 1e3 * float(sum(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rate", type=float, help="TFLOP/s of a large 16-bit matrix product")
    parser.add_argument("bandwidth", type=float, help="TB/s of a large copy, read plus written")
    parser.add_argument("cache", type=float, help="MB of L2")
    card = parser.parse_args()
    zoo = torchvision.models
    for name, model, shape, element_bytes in (
        ("lenet_train", lenet(), (128, 1, 28, 28), 4),
        ("resnet50_infer_1", zoo.resnet50(), (1, 3, 224, 224), 2),
        ("resnet50_infer_128", zoo.resnet50(), (128, 3, 224, 224), 2),
        ("resnet50_int8_128", zoo.resnet50(), (128, 3, 224, 224), 1),
        ("resnet50_train", zoo.resnet50(), (256, 3, 224, 224), 2),
        ("mobilenet_infer_128", zoo.mobilenet_v2(), (128, 3, 224, 224), 2),
        ("mobilenet_train", zoo.mobilenet_v2(), (128, 3, 224, 224), 2),
        ("unet_infer_32", UNet(1, 16), (32, 1, 256, 256), 2),
        ("unet_train", UNet(1, 16), (32, 1, 256, 256), 2),
        ("gpt2_train", Gpt2(50304), (16, 1024), 2),
    ):
        passes = 3 if name.endswith("train") else 1
        x = torch.empty(shape, dtype=torch.int64 if name == "gpt2_train" else torch.float32, device="meta")
        print(f"{name} floor {passes * floor_of(model, x, element_bytes, card):.3f} ms")


if __name__ == "__main__":
    main()
