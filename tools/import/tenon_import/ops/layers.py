"""Norms, dropout, attention and recurrent layers."""

import math
from collections.abc import Sequence
from typing import Any

from ..errors import require
from ..graph import Layer, Node, Value, add_node, emit, same_size
from ..sizes import is_static, is_symbolic
from . import shapes
from .elementwise import add, broadcast, multiply, short
from .matching import is_all


def unusual(eps: float) -> float | None:
    return None if short(eps) == 1e-5 else short(eps)


def norm_layer(name: str, sizes: Sequence[object], eps: float | None, roles: list[str], *options: str) -> Layer:
    listed = [*map(str, sizes), *([f"nn::eps<{eps}>".replace("e-0", "e-")] if eps is not None else []), *options]
    return Layer(f"nn::{name}<{', '.join(listed)}>", roles)


def along_channels(weights: Value, x: Value) -> Value:
    return shapes.reshape(weights, weights.shape + (1,) * (x.rank - 2))


def affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = multiply(x, weight) if weight else x
    return add(x, bias) if bias else x


def batch_norm(
    x: Value, weight: Value | None, bias: Value | None, mean: Value, variance: Value, eps: float, momentum: float = 0.1
) -> Value:
    same_size(x.shape[1], mean.shape[0])
    options = [f"nn::momentum<{short(momentum)}>"] * (short(momentum) != 0.1)
    roles = ["running_mean", "running_var", "weight", "bias"]
    layer = norm_layer("batch_norm", mean.shape, unusual(eps), roles, *options)
    weight, bias = weight or shapes.full(1, mean.shape, x.dtype), bias or shapes.full(0, mean.shape, x.dtype)
    return emit("batch_norm", [x, mean, variance, weight, bias], layer=layer, eps=unusual(eps))


def channel_norm(x: Value, groups: int | None, weight: Value | None, bias: Value | None, eps: float) -> Value:
    """Group norm, or without groups instance norm."""
    op, counts = ("instance_norm", []) if groups is None else ("group_norm", [groups])
    if not weight or not bias:
        y = emit(op, [x], counts, eps=unusual(eps))
        return affine(y, weight and along_channels(weight, x), bias and along_channels(bias, x))
    layer = norm_layer(op, [*counts, *weight.shape], unusual(eps), ["weight", "bias"], *["nn::affine"] * (not counts))
    return emit(op, [x, weight, bias], counts, layer=layer, eps=unusual(eps))


def last_axes_norm(op: str, x: Value, axes: int, weight: Value | None, bias: Value | None, eps: float | None) -> Value:
    """layer_norm or rms_norm."""
    given = unusual(eps) if op == "layer_norm" and eps is not None else eps and short(eps)
    if not weight or weight.rank != axes or 1 in weight.shape or (bias and bias.shape != weight.shape):
        return affine(emit(op, [x], [axes] * (axes > 1), eps=given), weight, bias)
    broadcast(x.shape, weight.shape)
    size = weight.shape[0] if axes == 1 else f"dims{{{', '.join(map(str, weight.shape))}}}"
    roles = ["weight", "bias"][: 1 + bool(bias)]
    layer = norm_layer(op, [size], given, roles, *["no_bias"] * (op == "layer_norm" and not bias))
    return emit(op, [x, weight, *([bias] if bias else [])], layer=layer if axes <= 3 else None, eps=given)


def prelu(x: Value, slopes: Value) -> Value:
    return emit("prelu", [x, slopes], layer=Layer(f"nn::prelu<{slopes.shape[0]}>", ["weight"]))


def dropout(x: Value, probability: float, op: str = "dropout") -> Value:
    """It is always a layer, so that `set_mode` reaches it."""
    return emit(op, [x], layer=Layer(f"nn::{op}<{probability}>", [])) if probability > 0 else x


def attention(q: Value, k: Value, v: Value, mask: Value | None, is_causal: bool = False, scale: Any = None) -> Value:
    if is_symbolic(scale):
        return attention(multiply(q, scale), k, v, mask, is_causal, 1.0)
    leading = broadcast(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    if len(leading) > 1 or any(each.shape[:-3] != leading for each in (q, k, v)):
        joined = [x and shapes.expand(x, (*leading, 1, 1, 1)) for x in (q, k, v, mask)]
        flat: list[Any] = [x and shapes.flatten(x, 0, len(leading) - 1) for x in joined]
        return shapes.unflatten(attention(flat[0], flat[1], flat[2], flat[3], is_causal, scale), 0, leading)
    if q.rank > 2 and q.shape[-3] == 1:
        q = shapes.expand(q, (k.shape[-3], 1, 1))
    if scale is not None and is_static(q.shape[-1:]) and math.isclose(scale, q.shape[-1] ** -0.5, rel_tol=1e-6):
        scale = None
    operands, shape = [q, k, v, *([mask] if mask else [])], [*q.shape[:-1], v.shape[-1]]
    options: dict[str, Any] = {"is_causal": is_causal or None, "scale": scale}
    return emit("scaled_dot_product_attention", operands, shape=shape, **options)


def recurrent(
    kind: str,
    x: Value,
    states: Sequence[Value],
    weights: dict[str, Value],
    lengths: Value | None = None,
    options: Sequence[str] = (),
) -> list[Value]:
    """rnn, gru or lstm over [N, T, In], with weights under PyTorch's names. Gives y and the last states."""
    require(all(each.is_weight for each in weights.values()), "its weights must be constants, or parameters")
    hidden = weights["weight_hh_l0"].shape[0] // {"rnn": 1, "gru": 3, "lstm": 4}[kind]
    size = weights["weight_hh_l0"].shape[1]
    directions = 1 + ("weight_hh_l0_reverse" in weights)
    count = sum(name.startswith("weight_hh") for name in weights)
    listed = [str(same_size(x.shape[2], weights["weight_ih_l0"].shape[1])), str(hidden), *options]
    listed += [f"layers<{count // directions}>"] * (count > directions) + ["bidirectional"] * (directions - 1)
    listed += ["no_bias"] * ("bias_ih_l0" not in weights) + [f"projection<{size}>"] * (size != hidden)
    if all(is_all(each, 0) for each in states):
        states = []
    operands = [x, *states, *([lengths] if lengths else []), *weights.values()]
    node = Node(kind, operands, layer=Layer(f"nn::{kind}<{', '.join(listed)}>", list(weights)))
    last = [(x.dtype, [count, x.shape[0], each]) for each in ([size, hidden] if kind == "lstm" else [size])]
    return add_node(node, [(x.dtype, [*x.shape[:2], directions * size]), *last])
