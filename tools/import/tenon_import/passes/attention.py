"""Finds attention where a model spells it out, and the plainest form of its mask."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..graph import Value, elements, emit
from ..ops import indexing, layers, shapes
from ..ops.elementwise import add, lift, where
from ..ops.matching import counted_axis, either, is_all, is_number, op_of, unexpanded
from ..sizes import is_static

# Added to a score, a number below this leaves nothing of the score.
HIDING = -1e20

# Each joins one mask to those before it.
Masks = list[Callable[[Value | None], Value]]


def unscaled(x: Value) -> tuple[Value, float]:
    for inner, factor in either(x, "*") + ([(x.operands[0], x.operands[1])] if x.op == "/" else []):
        if is_number(factor) and factor != 0 and isinstance(inner, Value):
            source, rest = unscaled(inner)
            return source, rest * (factor if x.op == "*" else 1 / factor)
    return x, 1.0


def added_mask(mask: Value, rest: Value | None) -> Value:
    return add(rest, mask) if rest else mask


def chosen_mask(choice: Value, place: int, rest: Value | None) -> Value:
    return where(*choice.operands[:place], rest or 0.0, *choice.operands[place + 1 :])


def scores_of(x: Any, depth: int = 3) -> tuple[Value, float, Masks] | None:
    """The product behind attention's scores, its factor, and its masks."""
    if not isinstance(x, Value):
        return None
    product, scale = unscaled(x)
    if product.op == "matmul":
        return product, scale, []
    for inner, mask in either(x, "+") if depth else []:
        if isinstance(mask, Value) and (found := scores_of(inner, depth - 1)):
            return *found[:2], [*found[2], partial(added_mask, mask)]
    for place in (1, 2) if x.op == "where" and depth else ():
        filler = x.operands[3 - place]
        if is_number(filler) and filler < HIDING and (found := scores_of(x.operands[place], depth - 1)):
            return *found[:2], [*found[2], partial(chosen_mask, x, place)]
    return None


def attention(y: Value, uses: Counter[Value]) -> Value | None:
    if y.op != "matmul" or y.dtype == "float64":
        return None
    weights, v = y.operands
    # An exporter guards rows that see no key, which in Tenon give zeros by themselves.
    if weights.op == "where" and op_of(weights.operands[0]) == "isnan" and weights.operands[1] == 0:
        weights = weights.operands[2]
    elif uses[weights] > 1:
        return None
    weights = weights.operands[0] if weights.op == "dropout" else weights
    found = scores_of(weights.operands[0]) if weights.op == "softmax" and weights.node.parameters == (-1,) else None
    if found is None or found[0].shape != weights.shape:
        return None
    (q, q_scale), (turned, k_scale) = map(unscaled, found[0].operands)
    if not 2 <= q.rank <= 4 or not q.shape[:-2] == turned.shape[:-2] == v.shape[:-2] or min(turned.rank, v.rank) < 2:
        return None
    mask = None
    for added in found[2]:
        mask = added(mask)
    return layers.attention(q, shapes.transpose(turned), v, mask, False, found[1] * q_scale * k_scale)


def is_causal(mask: Value, queries: Any, keys: Any) -> bool:
    if mask.op in ("<=", ">="):
        return list(map(counted_axis, mask.operands[:: 1 if mask.op == "<=" else -1])) == [(-1, keys), (-2, queries)]
    if mask.shape[-2:] != (queries, keys):
        return False
    if mask.op == "tril" and mask.dtype == "bool":
        return len(mask.operands) == 1 and is_all(mask.operands[0], True)
    if not mask.is_constant or elements(mask).dtype == object:
        return False
    seen, hidden = (
        (elements(mask) == 0, elements(mask) < HIDING) if mask.is_floating else (elements(mask), ~elements(mask))
    )
    return bool(np.where(np.tri(queries, keys, dtype=bool), seen, hidden).all())


def plainer_mask(y: Value) -> Value | None:
    """Attention is faster with no mask, or with the causal one as an option."""
    if y.node is None or y.op != "scaled_dot_product_attention" or len(y.operands) < 4:
        return None
    q, k, v, mask = y.operands
    mask, causal = unexpanded(mask), bool(y.node.options.get("is_causal"))
    if mask.op == "where" and is_all(mask.operands[1], 0) and is_all(mask.operands[2], -np.inf):
        mask = unexpanded(mask.operands[0])
    for one, other in [(mask, None), *either(mask, "&")]:
        if isinstance(one, Value) and is_causal(unexpanded(one), q.shape[-2], k.shape[-2]):
            mask, causal = unexpanded(other), True
    if mask and is_all(mask, mask.dtype == "bool"):
        mask = None
    if mask is y.operands[3]:
        return None
    return layers.attention(q, k, v, mask, causal, y.node.options.get("scale"))


def heads(y: Value) -> Value | None:
    x = y.operands[0] if y.operands else None
    if y.op == "transpose" and y.rank == 4 and shapes.order_of(y) == [0, 2, 1, 3] and op_of(x) == "unflatten":
        assert x is not None
        if x.node.parameters[0] == 2 and x.operands[0].rank == 3 and is_static(x.shape[2:]):
            return emit("split_heads", [x.operands[0]], [x.shape[2]], shape=y.shape)
    if y.op == "flatten" and y.node and y.node.parameters == (2,) and op_of(x) == "transpose":
        assert x is not None
        if shapes.order_of(x) == [0, 2, 1, 3]:
            return emit("join_heads", [x.operands[0]], shape=y.shape)
    return None


def true_mask(y: Value) -> Value | None:
    """transformers starts each mask from `arange(n) >= 0`."""
    if y.op == ">=" and y.operands[1] == 0 and not y.operands[0].is_floating:
        return shapes.full(True, y.shape, "bool") if indexing.is_never_negative(y.operands[0]) else None
    kept = [other for ones, other in either(y, "&") if y.dtype == "bool" and is_all(ones, True)]
    kept += y.operands[1:2] if y.op == "where" and is_all(y.operands[0], True) else []
    return shapes.expand(lift(kept[0], y.dtype), y.shape) if kept else None
