"""Lets the model compute in any floating type.

Tenon's layers follow the type of their input, but a parameter, a constant or an embedding is `float`. So each of those
is cast where it meets what follows the input. What is computed from them alone, such as a mask or a table of
positions, stays in `float` until then.
"""

from ..graph import Graph, Node, Value, emit, rewrite
from ..ops.matching import is_all

# As an operand: anything in scope that has the type that the model is run in.
PRECISION = Value("", ())
# Only so many of the first operands need that type.
FOLLOWING = dict.fromkeys(["batch_norm", "layer_norm", "rms_norm", "group_norm", "instance_norm"], 1)
FOLLOWING |= {"scaled_dot_product_attention": 3, "embedding": 0}


def follow_precision(graph: Graph, is_layer: set[Node]) -> set[Value]:
    """Gives the values that follow."""
    stored = [each for node in graph.nodes for each in node.inputs if each.is_trained]
    dtype = next((each.dtype for each in [*stored, *graph.inputs] if each.is_floating), "float32")
    follows = {each for each in graph.inputs if each.dtype == dtype}
    from_data = set(graph.inputs)
    has_input = bool(follows)

    def converted(x: Value) -> Value:
        if x.node and x.op == "cast" and any(not each.is_floating for each in x.node.inputs):
            x = x.operands[0]
        y = emit("type_as", [x, PRECISION], dtype=dtype)
        follows.add(y)
        from_data.add(y)
        graph.precision = "" if has_input else dtype
        return y

    def visit(node: Node) -> Value | None:
        y = node.outputs[0]
        if not from_data.isdisjoint(node.inputs):
            from_data.update(node.outputs)
        if node.op == "cast" and y.dtype == dtype and any(each.is_floating for each in node.inputs):
            return converted(node.operands[0])
        count = len(node.operands) - (len(node.layer.roles) if node.layer and node in is_layer else 0)
        count = min(count, FOLLOWING.get(node.op, count))
        own = [each for each in node.operands[:count] if isinstance(each, Value) and each.dtype == dtype]
        if own and y.dtype != "bool" and (node in is_layer or not follows.isdisjoint(own)):
            fixed = {each: converted(each) for each in own if each not in follows}
            node.operands[:count] = [fixed.get(x, x) if isinstance(x, Value) else x for x in node.operands[:count]]
            follows.update(each for each in node.outputs if each.dtype == dtype)
        # These start a chain of blocks, whose first would otherwise differ from the rest.
        elif y.dtype == dtype and ((node.op == "embedding" and y in from_data) or (node.op == "full" and is_all(y, 0))):
            return converted(y)
        return None

    rewrite(graph, visit)
    return follows
