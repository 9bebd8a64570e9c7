#!/usr/bin/env python3
"""Writes PyTorch's numbers for the C++ tests to a folder. They are computed in double, from inputs rounded to float."""

import sys
from pathlib import Path

import algebra
import attention
import cases
import derivatives
import files
import indexing
import lenet
import losses
import maps
import network
import norms
import optimizers
import recurrent
import research
import shapes
import torch
import vision
import windows
from safetensors.torch import save_file


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    # Each part, and each case, has its own seed, so that a new one leaves the others' numbers alone.
    torch.manual_seed(0)
    model = lenet.Lenet()
    save_file(model.state_dict(), folder / "lenet.safetensors")
    files.write(folder, model)
    numbers = lenet.numbers(model)
    torch.manual_seed(0)
    layers = network.make()
    save_file(layers.state_dict(), folder / "network.safetensors")
    numbers |= network.numbers(layers)
    for part in (optimizers.numbers, shapes.searches, norms.far_from_zero, indexing.numbers, vision.numbers):
        torch.manual_seed(0)
        numbers |= part()
    numbers |= recurrent.numbers(folder)
    torch.manual_seed(0)
    numbers |= attention.numbers(folder)
    torch.manual_seed(0)
    numbers |= research.numbers(folder)
    for family in (algebra, attention, derivatives, indexing, losses, maps, norms, recurrent, shapes, vision, windows):
        numbers |= cases.numbers(family.CASES)
    save_file(
        {name: x.detach().double().contiguous().clone() for name, x in numbers.items()}, folder / "numbers.safetensors"
    )


if __name__ == "__main__":
    main()
