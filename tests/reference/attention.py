"""Attention, rotary positions, and the layers that are made of them."""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from cases import Case, Drawn, Inputs, Shape, indices
from safetensors.torch import save_file
from torch import nn

# Batch, heads, key heads, queries, keys, features and the values' features. They cross the edges of every tile.
SIZES = [
    (2, 3, 3, 5, 7, 8, 8),
    (1, 2, 2, 131, 203, 24, 40),
    (2, 6, 2, 70, 33, 19, 5),
    (3, 2, 1, 2, 100, 64, 64),
    (1, 1, 1, 3, 4, 1, 1),
    (1, 4, 2, 128, 128, 64, 64),
    (1, 1, 1, 9, 40, 150, 135),
    (2, 4, 2, 150, 67, 128, 72),
]
SEQUENCES = [(2, 3, 7, 8), (1, 1, 130, 2), (2, 2, 5, 66)]


def operands(n: int, heads: int, shared: int, queries: int, keys: int, depth: int, width: int) -> list[Shape]:
    return [(n, heads, queries, depth), (n, shared, keys, depth), (n, shared, keys, width)]


def masked(draw: Callable[[Shape], Shape | Drawn], by_key: bool) -> list[Inputs]:
    """Each size has a mask that is broadcast along other axes. One number added for all keys has no gradient."""
    kept = [(1, 1, 1, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 1, 1), (1, 1, 1, by_key), (0, 0, 1, 1), (0, 0, 0, 1)]
    kept += [(1, 0, 1, 1)]
    return [
        [*operands(*size), draw(tuple(size[at] if keep else 1 for at, keep in zip((0, 1, 3, 4), axes, strict=True)))]
        for size, axes in zip(SIZES, kept, strict=True)
    ]


def attend(*inputs: torch.Tensor, is_causal: bool = False, scale: float | None = None) -> torch.Tensor:
    q, k, v, *mask = inputs
    return F.scaled_dot_product_attention(
        q, k, v, attn_mask=next(iter(mask), None), is_causal=is_causal, scale=scale, enable_gqa=q.dim() == 4
    )


def causal_and_masked(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return attend(q, k, v, (mask > 0) & torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril())


def rotary(x: torch.Tensor, places: torch.Tensor, theta: float, interleaved: bool) -> torch.Tensor:
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    angles = places[:, None] * theta ** (-torch.arange(0, x.shape[-1], 2).double() / x.shape[-1])
    turned = [a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()]
    return torch.stack(turned, -1 if interleaved else -2).flatten(-2)


def rotary_of_llama3(x: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """With positions for each sample. The transformers library's own frequencies are only in float."""
    plain = 500000 ** (-torch.arange(0, x.shape[-1], 2).double() / x.shape[-1])
    kept = ((8192 * plain / (2 * torch.pi) - 1) / (4 - 1)).clamp(0, 1)
    angles = places[:, None, :, None] * torch.lerp(plain / 32, plain, kept)
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


CASES: dict[str, Case] = {
    "rotary_scaled": (rotary_of_llama3, [[s, indices(100_000, (s[0], s[2]))] for s in [*SEQUENCES, (2, 1, 3, 64)]]),
    "attention": (attend, [operands(*size) for size in SIZES]),
    "attention_causal": (lambda *x: attend(*x, is_causal=True, scale=0.2), [operands(*size) for size in SIZES]),
    "attention_selected": (causal_and_masked, masked(lambda shape: indices(3, shape), by_key=False)),
    "attention_biased": (attend, masked(lambda shape: shape, by_key=True)),
    "attention_plain_matrices": (attend, [[(5, 8), (7, 8), (7, 3), (5, 7)]]),
    "rotary": (lambda x: rotary(x, torch.arange(x.shape[-2]), 10000, False), [[s] for s in SEQUENCES]),
    "rotary_interleaved": (
        lambda x, places: rotary(x, places, 500, True),
        [[s, indices(1_000_000, s[2:3])] for s in SEQUENCES],
    ),
}


def numbers(folder: Path) -> dict[str, torch.Tensor]:
    """Each layer's weights go to a file of its name. Its output, and the gradients of sum(y * dy), are returned."""
    x, memory, dy = (torch.randn(2, length, 24).double() for length in (5, 7, 5))
    padding = torch.arange(7) >= torch.tensor([[7], [4]])
    bias = torch.randn(6, 5, 7).double()
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)
    added_padding = torch.zeros(2, 7).double().masked_fill(padding, -torch.inf)
    layers: dict[str, tuple[nn.Module, Callable[[nn.Module], torch.Tensor]]] = {
        "multi_head_attention": (
            nn.MultiheadAttention(24, 3, batch_first=True),
            lambda layer: layer(x, memory, 2 * memory, key_padding_mask=added_padding, attn_mask=bias)[0],
        ),
        "encoder_layer": (
            nn.TransformerEncoderLayer(24, 3, 40, batch_first=True),
            lambda layer: layer(x, later.T, padding[:, :5]),
        ),
        "decoder_layer": (
            nn.TransformerDecoderLayer(24, 3, 40, 0.1, "gelu", 1e-3, batch_first=True, norm_first=True, bias=False),
            lambda layer: layer(x, memory, later, memory_key_padding_mask=padding),
        ),
    }
    found = {"transformer/x": x, "transformer/memory": memory, "transformer/dy": dy}
    found |= {"transformer/padding": padding, "transformer/bias": bias, "transformer/earlier": later.T}
    x.requires_grad_()
    for name, (layer, call) in layers.items():
        for weight in layer.parameters():
            nn.init.normal_(weight, std=0.3)
        save_file(layer.state_dict(), folder / f"{name}.safetensors")
        y = call(layer.double().eval())
        keys, weights = zip(("x", x), *layer.named_parameters(), strict=True)
        found[f"{name}/y"] = y
        found |= {f"{name}/d{key}": slope for key, slope in zip(keys, torch.autograd.grad(y, weights, dy), strict=True)}
    return found
