"""From a graph to the text of a header, and the arrays that it loads."""

from dataclasses import dataclass

from ..graph import Array, Extent, Graph, Value, building, elements, emit, remove_dead_nodes
from ..passes.constants import spell_constants
from ..passes.naming import name_everything
from ..passes.precision import follow_precision
from ..passes.recognise import recognise
from ..sizes import Size, is_symbolic
from .modules import Tree
from .names import Names, identifier, quoted, wrapped
from .structs import Structs
from .templates import Templates


@dataclass
class Header:
    text: str
    weights: dict[str, Array]


def shared_axes(inputs: list[Value]) -> list[tuple[Extent, str, Extent]]:
    """A `dynamic` axis passes a signature unchecked, and one of extent 1 would then be broadcast."""
    firsts: dict[Size, Extent] = {}
    extents = [Extent(size, (x, axis)) for x in inputs for axis, size in enumerate(x.shape) if is_symbolic(size)]
    return [(firsts[each.size], "==", each) for each in extents if firsts.setdefault(each.size, each) is not each]


def add_guards(graph: Graph) -> None:
    """They go on the first input that is read, so that they aren't dead."""
    read = {*graph.outputs, *(x for node in graph.nodes for x in node.inputs)}
    inputs = [x for x in graph.inputs if x in read]
    guards = shared_axes(inputs) + [(Extent(left), relation, Extent(right)) for left, relation, right in graph.guards]
    if not inputs or not guards:
        return
    nodes, graph.nodes = graph.nodes, []
    checked = first = inputs[0]
    with building(graph):
        for left, relation, right in guards:
            checked = emit("expect_equal" if relation == "==" else "expect_at_most", [checked, left, right])
    for node in nodes:
        node.operands = [checked if each is first else each for each in node.operands]
    graph.nodes += nodes
    graph.outputs = [checked if each is first else each for each in graph.outputs]


def axis_names(graph: Graph) -> dict[Size, str]:
    names = Names(identifier(x.name, "x") for x in graph.inputs)
    symbols = dict.fromkeys(extent for x in graph.inputs for extent in x.shape if is_symbolic(extent))
    return {each: names.new(identifier(each.name.lower(), "axis")) for each in symbols}


def header_of(graph: Graph, name: str) -> Header:
    graph.scope = ()
    remove_dead_nodes(graph)
    recognise(graph)
    name_everything(graph)
    add_guards(graph)
    tree = Tree(graph)
    spell_constants(graph, tree.store)
    follows = follow_precision(graph, set(tree.layers))
    axes = axis_names(graph)
    structs = Structs(tree, follows, axes)
    templates = Templates(list(structs.all), set(axes.values()))
    space = f"{name.rstrip('_')}_layers"
    parts = [
        "#pragma once",
        f'// Written by tenon-import. To set it up: `{name} model; tenon::load(model, "{name}.safetensors");`',
        "#include <dsl/io.hpp>\n#include <tenon.hpp>",
        f"namespace {space} {{",
        "using namespace tenon;",
    ]
    if axes:
        parts.append(f"inline constexpr auto {', '.join(f'{n} = tenon::named<{quoted(n)}>' for n in axes.values())};")
    parts += [*templates.definitions, f"}}  // namespace {space}"]
    parts.append(f"struct {name} : {space}::{templates.spellings[int(tree.root.type.strip('@'))]} {{}};")
    lines = [each for line in "\n\n".join(parts).splitlines() for each in wrapped(line)]
    return Header("\n".join(lines) + "\n", {x.name: elements(x) for x in tree.weights})
