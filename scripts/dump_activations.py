#!/usr/bin/env python3
"""Writes the output of each layer of a PyTorch model to a file, for Tenon's compare_activations.

    dump_activations.py torchvision.models:resnet18 weights.safetensors 1,3,224,224 activations.safetensors

The first argument names what makes the model. For an input of your own, import `dump` and call it.
"""

import argparse
import pkgutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_model, save_file


def dump(model: torch.nn.Module, path: str | Path, *inputs: torch.Tensor) -> None:
    """Runs the model in evaluation mode. A layer's second call is kept as "name#2"; of several outputs, the first."""
    wrappers = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    while isinstance(model, wrappers) or hasattr(model, "_orig_mod"):
        model = next(model.children())
    found: dict[str, torch.Tensor] = {}
    calls: Counter[str] = Counter()

    def keep(name: str, _layer: object, _inputs: object, output: object) -> None:
        first = output[0] if isinstance(output, tuple | list) and output else output
        if isinstance(first, torch.Tensor):
            calls[name] += 1
            # A copy, since a later layer may work in place.
            found[name if calls[name] == 1 else f"{name}#{calls[name]}"] = first.cpu().contiguous().clone()

    for x in inputs:
        keep("(input)", None, None, x)
    modes = {layer: layer.training for layer in model.modules()}
    hooks = [
        layer.register_forward_hook(
            partial(keep, name.removesuffix("._orig_mod").replace("_orig_mod.", "") or "(output)")
        )
        for name, layer in model.named_modules()
        if not hasattr(layer, "_orig_mod")
    ]
    try:
        with torch.no_grad():
            model.eval()(*inputs)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, training in modes.items():
            layer.training = training
    save_file(found, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="module:function, or module:Class")
    parser.add_argument("weights", type=Path)
    parser.add_argument(
        "shape", type=lambda text: [int(extent) for extent in text.split(",")], help="of a random input"
    )
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    if given.out.resolve() == given.weights.resolve():
        parser.error("the output would overwrite the weights")
    sys.path.append(".")
    model = pkgutil.resolve_name(given.model)()
    load_model(model, given.weights)
    torch.manual_seed(0)
    dump(model, given.out, torch.randn(given.shape))


if __name__ == "__main__":
    main()
