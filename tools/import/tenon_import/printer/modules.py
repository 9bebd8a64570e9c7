"""The tree of modules that the weights' names imply, and the calls of each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from ..errors import Failures
from ..graph import Frame, Graph, Node, Path, Value, cpp_type, elements, weight
from ..passes.naming import path_of
from .names import marked


@dataclass(eq=False)
class Module:
    key: str = ""
    parent: Module | None = None
    children: dict[str, Module] = field(default_factory=dict)
    kind: str = ""
    # In C++. A layer's or a weight's is known from the start.
    type: str = ""
    is_leaf: bool = False
    calls: list[Call] = field(default_factory=list)
    # The module that has it as a member, and the way there, with {} for that module.
    holder: Module | None = None
    access: str = ""
    first_use: float = math.inf
    # The array that it is an item of, and its items.
    array: tuple[str, list[Module]] | None = None

    @property
    def is_list(self) -> bool:
        return not self.is_leaf and bool(self.children) and all(map(is_index, self.children))

    def holds(self, other: Module) -> bool:
        return other.parent is not None and (other.parent is self or self.holds(other.parent))

    def weights_by_key(self) -> dict[str, Module]:
        found = {key: each for key, each in self.children.items() if not each.children}
        for key, child in self.children.items():
            found |= {f"{key}.{rest}": each for rest, each in child.weights_by_key().items()}
        return found

    def walk(self) -> Iterator[Module]:
        """Children come before their parents."""
        for child in self.children.values():
            yield from child.walk()
        yield self


@dataclass(eq=False)
class Call:
    module: Module
    steps: list[Node | Call]
    outputs: list[Value]
    # Once it has been printed: the method, and what the caller passes for each parameter.
    method: str = ""
    operands: list[Any] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def is_index(key: str) -> bool:
    return key.isascii() and key.isdecimal() and len(key) < 10 and key == str(int(key))


def has_special_call(step: Node | Call) -> bool:
    return isinstance(step, Node) and step.layer is not None and bool(step.layer.arguments)


def is_weighted(node: Node) -> bool:
    return any(each.is_weight for each in node.inputs)


class Tree:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.root = Module(kind=graph.kind)
        self.weights: dict[Value, Module] = {}
        self.layers: dict[Node, Module] = {}
        self.constants: dict[tuple[Module, Value], Value] = {}
        read = [each for node in graph.nodes for each in node.inputs]
        listed = dict.fromkeys(each for each in [*graph.weights, *read, *graph.outputs] if each.is_weight)
        names = {each.name for each in listed}
        for each in listed:
            path = path_of(each.name)
            is_under_weight = any(".".join(path[:length]) in names for length in range(1, len(path)))
            self.add_weight(each, (each.name,) if is_under_weight else path)
        self.find_layers()

    def find(self, path: Path) -> Module | None:
        module: Module | None = self.root
        for key in path:
            module = module and module.children.get(key)
        return module

    def make(self, path: Path) -> Module:
        module = self.root
        for key in path:
            module = module.children.setdefault(key, Module(key, module))
        return module

    def add_weight(self, x: Value, path: Path) -> None:
        leaf = self.weights[x] = self.make(path)
        shape = f"shape<{', '.join(map(str, x.shape))}>"
        dtype = "float32" if x.is_floating and x.dtype != "float64" and x.is_trained else x.dtype
        spelled = f"nn::parameter<{shape}{', double' * (dtype == 'float64')}>"
        leaf.type, leaf.is_leaf = marked(spelled if x.is_trained else f"state<{cpp_type(dtype)}, {shape}>"), True

    def layer_for(self, node: Node) -> Module | None:
        """The module that has just the node's weights, under the names that Tenon's layer gives them."""
        assert node.layer is not None
        roles = node.layer.roles
        given = dict(zip(roles, node.operands[len(node.operands) - len(roles) :], strict=True))
        leaves = {role: self.weights.get(x) for role, x in given.items()}
        owner = next((each.parent for each in leaves.values() if each), None)
        if owner is None or any(x.dtype == "float64" for x in given.values()):
            return None
        own = owner.weights_by_key()
        if node.op == "batch_norm":
            own.pop("num_batches_tracked", None)
        is_trained = all(x.is_trained != role.startswith("running") for role, x in given.items())
        return owner if own == leaves and is_trained else None

    def find_layers(self) -> None:
        nodes = [node for node in self.graph.nodes if node.layer and node.layer.roles]
        found = {node: (self.layer_for(node), node.layer.type) for node in nodes if node.layer}
        variants = Counter(module for module, _ in set(found.values()))
        failures = Failures()
        for node, (module, spelled) in found.items():
            if module and variants[module] == 1:
                self.add_layer(node, self.inside_root() if module is self.root else module, spelled)
            elif node.op in ("rnn", "gru", "lstm", "multi_head_attention"):
                failures.add(node.op, ".".join(node.path), "it must be a module of its own, with its own float weights")
        failures.check()
        for node in self.graph.nodes:
            if node.layer and not node.layer.roles:
                module = self.find(node.path)
                is_own = (
                    node.scope
                    and node.scope[-1].kind.startswith("torch.nn.modules.dropout.")
                    and not self.is_in_leaf(node.path[:-1])
                )
                if not is_own or (module and module.type != marked(node.layer.type)):
                    self.add_layer(node, self.make(self.free_path(node, "dropout")), node.layer.type)
                else:
                    self.add_layer(node, self.make(node.path), node.layer.type)

    def inside_root(self) -> Module:
        """A model that is one layer has it as a member with no key."""
        if "" not in self.root.children:
            layer = Module("", self.root, self.root.children)
            self.root.children = {"": layer}
            for each in layer.children.values():
                each.parent = layer
        return self.root.children[""]

    def add_layer(self, node: Node, module: Module, spelled: str) -> None:
        self.layers[node], module.type, module.is_leaf = module, marked(spelled), True
        for each in list(module.walk())[:-1]:
            each.holder, each.access, each.is_leaf = each.parent, f"{{}}.{each.key}", True

    def is_in_leaf(self, path: Path) -> bool:
        return any((found := self.find(path[:length])) and found.is_leaf for length in range(len(path) + 1))

    def home_of(self, node: Node | None) -> Path:
        """The innermost module around a node that can take another member."""
        for frame in reversed(node.scope if node else ()):
            module = self.find(frame.path)
            if not self.is_in_leaf(frame.path) and not (module and module.is_list):
                return frame.path
        return ()

    def free_path(self, node: Node | None, stem: str) -> Path:
        home = self.home_of(node)
        taken = self.make(home).children
        return *home, next(key for n in range(len(taken) + 1) if (key := f"{stem}{n + 1 if n else ''}") not in taken)

    def store(self, x: Value, node: Node | None) -> Value:
        key = self.make(self.home_of(node)), x
        if key not in self.constants:
            path = self.free_path(node, path_of(x.name)[-1] if x.name else "constant")
            self.constants[key] = weight(elements(x), ".".join(path), False)
            self.add_weight(self.constants[key], path)
        return self.constants[key]

    def operands_of(self, step: Node | Call) -> list[Any]:
        if isinstance(step, Node) and step.layer and step in self.layers:
            return step.operands[: len(step.operands) - len(step.layer.roles)]
        return step.operands

    def callee_of(self, step: Node | Call) -> Module | None:
        return step.module if isinstance(step, Call) else self.layers.get(step)

    def frames_of(self, node: Node) -> list[tuple[Module, Frame]]:
        """Those of modules that have members. An item of a list that is called is kept too, to stay a layer."""
        kept: list[tuple[Module, Frame]] = []
        outer = self.root
        path: Path = ()
        for frame in node.scope:
            if node in self.layers and self.layers[node].parent is outer:
                break
            is_item = outer.is_list and frame.path[:-1] == path and is_index(frame.path[-1])
            module = self.make(frame.path) if is_item else self.find(frame.path)
            if module and not self.is_in_leaf(frame.path) and outer.holds(module):
                module.kind = module.kind or frame.kind
                kept.append((module, frame))
                outer, path = module, frame.path
        return kept

    def calls(self) -> Call:
        nodes = self.graph.nodes
        frames = {node: self.frames_of(node) for node in nodes}
        places = {node: place for place, node in enumerate(nodes)}
        last_use = {x: places[node] for node in nodes for x in node.inputs}
        last_use |= dict.fromkeys(self.graph.outputs, len(nodes))
        for place, node in enumerate(nodes):
            used = [self.layers.get(node), *map(self.weights.get, node.inputs), *(each for each, _ in frames[node])]
            for module in used:
                while module and module.first_use > place:
                    module.first_use, module = place, module.parent

        def call_of(module: Module, inside: list[Node], depth: int) -> Call:
            steps: list[Node | Call] = []
            for key, group in groupby(inside, lambda node: frames[node][depth : depth + 1]):
                own = list(group)
                # A block that starts by joining a list of tensors would have a type for each length of the list.
                outside = (
                    len(own) if not key else int(own[0].op == "concat" and len(own) > 1 and not is_weighted(own[0]))
                )
                steps += [*own[:outside], *([call_of(key[0][0], own[outside:], depth + 1)] if own[outside:] else [])]
            outputs = [x for node in inside for x in node.outputs if last_use.get(x, 0) > places[inside[-1]]]
            module.calls.append(Call(module, steps, outputs if depth else self.graph.outputs))
            return module.calls[-1]

        return call_of(self.root, nodes, 0)
