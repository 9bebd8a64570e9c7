"""PyTorch's MultiheadAttention, whose trace is mostly reshaping, as Tenon's layer."""

from typing import Any

from ..graph import Layer, Value, emit
from ..ops import shapes
from ..ops.matching import op_of

KIND = "torch.nn.modules.activation.MultiheadAttention"
VIEWS = *shapes.RESHAPES, "permute", "transpose", "select", "slice", "narrow", "split_heads", "join_heads"


def behind(x: Value, op: str) -> Any:
    """The result of that op, if x is a view of one in the same call."""
    while x.op in VIEWS and x.node and x.operands[0].node and x.operands[0].node.scope == x.node.scope:
        x = x.operands[0]
    return x if x.op == op else None


def whole(x: Value) -> Value:
    return x.operands[0] if x.op in ("slice", "narrow") else x


def multi_head_attention(y: Value) -> Value | None:
    if not y.node or not y.node.scope or y.node.scope[-1].kind != KIND or y.rank != 3 or y.op not in VIEWS:
        return None
    last = behind(y, "linear")
    attention = last and behind(last.operands[0], "scaled_dot_product_attention")
    projections: list[Any] = [behind(each, "linear") for each in attention.operands[:3]] if attention else [None]
    if not all(projections) or "scale" in attention.node.options:
        return None
    inputs = [each.operands[0] for each in projections]
    is_batch_first = op_of(inputs[0]) == "transpose" and inputs[0].node.scope == y.node.scope
    weights = [*map(whole, projections[0].operands[1:]), *last.operands[1:]]
    roles = ["in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"][:: 1 if len(weights) == 4 else 2]
    is_plain = [(each.name, each.dtype != "float64", each.is_trained) for each in weights] == [
        (".".join([*y.node.path, each]), True, True) for each in roles
    ]
    if not is_plain or is_batch_first != (y.op == "transpose") or any(each.rank != 3 for each in inputs):
        return None
    inputs = [shapes.transpose(each, 0, 1) for each in (inputs[:1] if len(set(inputs)) == 1 else inputs)]
    masks = [shapes.squeeze(x, 0) if x.rank == 3 and x.shape[0] == 1 else x for x in attention.operands[3:]]
    extra = ["nn::attn_mask({})"] * len(masks) + ["nn::causal"] * ("is_causal" in attention.node.options)
    width = y.shape[2]
    listed = f"{width}, {width // attention.shape[-1]}{', no_bias' * (len(weights) == 2)}"
    layer = Layer(f"nn::multi_head_attention<{listed}>", roles, ", ".join(["{}"] * len(inputs) + extra) * bool(extra))
    result = emit("multi_head_attention", [*inputs, *masks, *weights], layer=layer)
    return result if is_batch_first else shapes.transpose(result, 0, 1)
