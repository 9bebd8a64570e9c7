"""Finds the layers that a model spells out: activations, norms, biases and attention.

Each rule looks back from a node, and gives what replaces its result, or None.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import Graph, Node, Value, is_local, rewrite
from ..ops import layers, reductions, shapes
from ..ops.elementwise import FUNCTIONS, activation, erf
from ..ops.matching import either, is_number, op_of
from .attention import attention, heads, plainer_mask, true_mask
from .multi_head import multi_head_attention

SMOOTH = ("+", "-", "*", "/", "negate", "square", "pow", "erf", "tanh", "sigmoid")
PROBES = np.linspace(-8, 8, 129)
ACTIVATIONS = {
    "gelu": PROBES / 2 * (1 + erf(PROBES / math.sqrt(2))),
    "gelu_tanh": PROBES / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (PROBES + 0.044715 * PROBES**3))),
    "silu": PROBES / (1 + np.exp(-PROBES)),
}


def probed(y: Any, x: Value, depth: int = 9) -> Any:
    """y at the probes, if it is a smooth function of x alone."""
    if y is x or is_number(y):
        return PROBES if y is x else y
    if depth == 0 or op_of(y) not in SMOOTH:
        return None
    operands = [probed(each, x, depth - 1) for each in y.operands]
    with np.errstate(all="ignore"):
        return None if any(each is None for each in operands) else FUNCTIONS[y.op](*operands)


def smooth_activation(y: Value) -> Value | None:
    """However its factors are ordered and its constants rounded, such a formula is known by its values."""
    if y.op != "*" or not y.is_floating or y.node is None:
        return None
    for near in y.node.inputs:
        for x in [near, *(near.node.inputs if near.node and near.op in ("*", "/") else [])]:
            found = probed(y, x) if x.dtype == y.dtype else None
            for name, expected in ACTIVATIONS.items():
                if found is not None and np.allclose(found, expected, 0, 2e-6):
                    return activation(name, x)
    return None


def hardswish(y: Value) -> Value | None:
    found = [x for x, gate in either(y, "*") if op_of(gate) == "hardsigmoid" and gate.operands[0] is x]
    return activation("hardswish", found[0]) if found else None


def last_axes_mean(y: Any) -> tuple[Value, int] | None:
    """Its operand, and the number of axes."""
    if op_of(y) != "mean" or list(y.node.parameters[-1:]) != ["keep_dims"]:
        return None
    axes = list(y.node.parameters[:-1])
    return (y.operands[0], len(axes)) if axes == list(range(y.rank - len(axes), y.rank)) else None


def over_root(y: Value) -> list[tuple[Any, Any]]:
    """Each (x, v) for which y is x / sqrt(v)."""
    found = [(y.operands[0], y.operands[1].operands[0])] if y.op == "/" and op_of(y.operands[1]) == "sqrt" else []
    for x, factor in either(y, "*"):
        is_inverse = op_of(factor) == "reciprocal" or (op_of(factor) == "/" and factor.operands[0] == 1)
        if op_of(factor) == "rsqrt" or (op_of(factor) == "pow" and factor.operands[1] == -0.5):
            found.append((x, factor.operands[0]))
        elif is_inverse and op_of(factor.operands[-1]) == "sqrt":
            found.append((x, factor.operands[-1].operands[0]))
    return found


def centred(x: Any, axes: int) -> Value | None:
    """What x is the deviation of."""
    is_deviation = op_of(x) == "-" and last_axes_mean(x.operands[1]) == (x.operands[0], axes)
    return x.operands[0] if is_deviation else None


def plain_norm(y: Value) -> Value | None:
    for x, variance in over_root(y):
        for spread, eps in either(variance, "+"):
            squares, axes = last_axes_mean(spread) or (None, 0)
            if not is_number(eps) or squares is None or squares.op not in ("square", "*"):
                continue
            source = centred(x, axes)
            if all(each is x or (source and centred(each, axes) is source) for each in squares.operands):
                return layers.last_axes_norm("layer_norm" if source else "rms_norm", source or x, axes, None, None, eps)
    return None


def is_weights(x: Any, shape: tuple[Any, ...]) -> bool:
    return isinstance(x, Value) and x.is_weight and x.shape == shape and len(shape) > 0


def norm_weights(y: Value) -> Value | None:
    for norm, given in either(y, "*") + either(y, "+"):
        if op_of(norm) not in ("layer_norm", "rms_norm") or not is_local(norm):
            continue
        x, *weights = norm.operands
        axes = weights[0].rank if weights else (*norm.node.parameters, 1)[0]
        is_next = not weights if y.op == "*" else len(weights) == 1 and norm.op == "layer_norm"
        if is_next and is_weights(given, x.shape[-axes:]) and 1 not in given.shape:
            eps = norm.node.options.get("eps", 1e-5 if norm.op == "layer_norm" else None)
            weight, bias = (*weights, given, None)[:2]
            return layers.last_axes_norm(norm.op, x, axes, weight, bias, eps)
    return None


def per_channel(x: Any, rank: int) -> Value | None:
    """The vector of weights that x spreads along axis 1."""
    source = x.operands[0] if op_of(x) in shapes.RESHAPES else None
    is_spread = source and source.is_weight and x.shape[-rank + 1 :] == source.shape + (1,) * (rank - 2)
    return source if is_spread and x.rank <= rank else None


def frozen_batch_norm(y: Value) -> Value | None:
    """x * scale + (bias - mean * scale), where scale is weight / sqrt(variance + eps)."""
    for scaled, shift in either(y, "+"):
        for x, scale in either(scaled, "*") if op_of(shift) == "-" else []:
            means = [mean for mean, same in either(shift.operands[1], "*") if same is scale]
            for weight, padded in over_root(scale) if means and op_of(scale) else []:
                for variance, eps in either(padded, "+"):
                    parts: list[Any] = [per_channel(n, y.rank) for n in (weight, shift.operands[0], means[0], variance)]
                    if all(parts) and is_number(eps) and x.shape == y.shape:
                        return layers.batch_norm(x, parts[0], parts[1], parts[2], parts[3], eps)
    return None


def linear_bias(y: Value) -> Value | None:
    for product, bias in either(y, "+"):
        if op_of(product) == "linear" and len(product.operands) == 2 and is_weights(bias, product.shape[-1:]):
            weight = product.operands[1]
            if not weight.name or weight.name.rpartition(".")[0] == bias.name.rpartition(".")[0]:
                return reductions.linear(product.operands[0], weight, bias)
    return None


def recognise(graph: Graph) -> None:
    def first_of(*rules: Callable[[Value], Value | None]) -> Callable[[Node], Value | None]:
        return lambda node: next(filter(None, (rule(node.outputs[0]) for rule in rules)), None)

    rules = smooth_activation, hardswish, plain_norm, norm_weights, frozen_batch_norm, linear_bias, true_mask
    rewrite(graph, first_of(*rules))
    uses = Counter([*graph.outputs, *(each for node in graph.nodes for each in node.inputs)])
    rewrite(graph, first_of(lambda y: attention(y, uses)))
    rewrite(graph, first_of(heads, plainer_mask))
    rewrite(graph, first_of(multi_head_attention))
