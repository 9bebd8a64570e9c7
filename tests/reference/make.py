#!/usr/bin/env python3
"""Writes PyTorch's numbers for the C++ tests to a folder. They are computed in double, from inputs rounded to float."""

import sys
from pathlib import Path

import lenet
import ops
import optimizers
import torch
from safetensors.torch import save_file


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = lenet.Lenet()
    save_file(model.state_dict(), folder / "lenet.safetensors")
    numbers = ops.numbers() | optimizers.numbers() | lenet.numbers(model)
    save_file(
        {name: x.detach().double().contiguous().clone() for name, x in numbers.items()}, folder / "numbers.safetensors"
    )


if __name__ == "__main__":
    main()
