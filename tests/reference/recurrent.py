"""Recurrent layers and cells: their weights, outputs, last states and all gradients."""

import zlib
from pathlib import Path
from typing import Any

import torch
from cases import Case, rounded
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Numbers = dict[str, torch.Tensor]

BATCH, STEPS = 11, 6
LENGTHS = [3, 6, 1, 5, 6, 2, 4, 1, 6, 3, 2]

# Those whose names end in "skip" have identity input weights in their first layer, which Tenon's twins leave out.
LAYERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "lstm": (nn.LSTM, {"input_size": 5, "hidden_size": 7, "num_layers": 2, "bidirectional": True}),
    "lstm projected": (
        nn.LSTM,
        {"input_size": 6, "hidden_size": 70, "num_layers": 2, "bidirectional": True, "proj_size": 5},
    ),
    "lstm wide": (nn.LSTM, {"input_size": 24, "hidden_size": 256}),
    "lstm skip": (nn.LSTM, {"input_size": 64, "hidden_size": 64, "num_layers": 2}),
    "gru": (nn.GRU, {"input_size": 33, "hidden_size": 96, "num_layers": 2, "bidirectional": True}),
    "gru deep": (nn.GRU, {"input_size": 5, "hidden_size": 19, "num_layers": 6, "bidirectional": True, "bias": False}),
    "gru skip": (nn.GRU, {"input_size": 6, "hidden_size": 6}),
    "relu": (nn.RNN, {"input_size": 5, "hidden_size": 32, "nonlinearity": "relu", "bidirectional": True}),
    "tanh skip": (nn.RNN, {"input_size": 7, "hidden_size": 7, "num_layers": 2, "bidirectional": True}),
}
CELLS: dict[str, tuple[Any, dict[str, Any]]] = {
    "lstm cell": (nn.LSTMCell, {}),
    "gru cell": (nn.GRUCell, {}),
    "tanh cell": (nn.RNNCell, {"bias": False}),
    "relu cell": (nn.RNNCell, {"nonlinearity": "relu"}),
}


# Only its inputs serve, for finite differences of layers that give five or six numbers for each four.
CASES: dict[str, Case] = {
    f"sequence of {size}": (lambda x, size=size: x @ torch.ones(4, size).double(), [[(2, 3, 4)]]) for size in (5, 6)
}


def drawn(*shape: int) -> torch.Tensor:
    return rounded(torch.randn(shape), coarse=True).requires_grad_()


def prepared(name: str, layer: nn.Module, folder: Path) -> Numbers:
    """Rounds the weights, saves those that Tenon's twin has, and gives them."""
    own: Numbers = {}
    for key, weights in layer.double().named_parameters():
        if name.endswith("skip") and key.startswith("weight_ih_l0"):
            weights.data = torch.eye(weights.shape[1]).repeat(weights.shape[0] // weights.shape[1], 1).double()
        else:
            weights.data = rounded(weights.data, coarse=True)
            own[key] = weights
    save_file({key: weights.float() for key, weights in own.items()}, folder / f"{name}.safetensors")
    return own


def gradients(prefix: str, loss: torch.Tensor, inputs: Numbers) -> Numbers:
    found = torch.autograd.grad(loss, list(inputs.values()), retain_graph=True, materialize_grads=True)
    return {f"{prefix}/d{key}": slope for key, slope in zip(inputs, found, strict=True)}


def layer_numbers(name: str, folder: Path) -> Numbers:
    kind, options = LAYERS[name]
    layer = kind(**options, batch_first=True)
    weights = prepared(name, layer, folder)
    directions = 2 if layer.bidirectional else 1
    size = layer.proj_size or layer.hidden_size
    shapes = {
        "h": (layer.num_layers * directions, BATCH, size),
        "c": (layer.num_layers * directions, BATCH, layer.hidden_size),
    }
    first = {f"{key}0": drawn(*shape) for key, shape in shapes.items()}
    factors = {key: drawn(*shape) for key, shape in (shapes | {"y": (BATCH, STEPS, directions * size)}).items()}
    x = drawn(BATCH, STEPS, layer.input_size)
    found = {f"{name}/{key}": item for key, item in (first | {"x": x, "lengths": torch.tensor(LENGTHS)}).items()}
    found |= {f"{name}/d{key}": item for key, item in factors.items()}

    given = tuple(first.values()) if kind is nn.LSTM else first["h0"]
    packed, last = layer(pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False), given)
    runs = {"plain": layer(x), "states": layer(x, given), "ragged": (pad_packed_sequence(packed, True)[0], last)}
    for variant, (y, states) in runs.items():
        outputs = dict(zip("yhc", (y, *states) if kind is nn.LSTM else (y, states), strict=False))
        found |= {f"{name}/{variant}/{key}": item for key, item in outputs.items()}
        terms = [(item * factors[key]).sum() for key, item in outputs.items()]
        # The plain run's loss has y alone, and the one with states only the last of those.
        loss = terms[0] if variant == "plain" else terms[-1] if variant == "states" else torch.stack(terms).sum()
        found |= gradients(f"{name}/{variant}", loss, {"x": x} | first | weights)
    return found


def cell_numbers(name: str, folder: Path) -> Numbers:
    """Two steps, the first from zeros."""
    kind, options = CELLS[name]
    cell = kind(5, 7, **options)
    weights = prepared(name, cell, folder)
    x, dh = drawn(3, 5), drawn(3, 7)
    state = cell(x, cell(x))
    h = state[0] + state[1] if kind is nn.LSTMCell else state
    return {f"{name}/x": x, f"{name}/dh": dh, f"{name}/h": h} | gradients(name, (h * dh).sum(), {"x": x} | weights)


def numbers(folder: Path) -> Numbers:
    found: Numbers = {}
    for name in LAYERS | CELLS:
        torch.manual_seed(zlib.crc32(name.encode()))
        found |= layer_numbers(name, folder) if name in LAYERS else cell_numbers(name, folder)
    return found
