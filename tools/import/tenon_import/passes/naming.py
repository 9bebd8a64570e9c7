"""Gives a module to each node, and a name to each weight, where the file has none."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile

from ..graph import MAX_PATH, UNKNOWN_SCOPE, Frame, Graph, Node, Path, Value


def path_of(name: str) -> Path:
    """A name that isn't a plain list of modules stays in one piece."""
    parts = tuple(name.split("."))
    return parts if all(parts) and len(parts) <= MAX_PATH else (name,)


def shared(*paths: Path) -> Path:
    return tuple(keys[0] for keys in takewhile(lambda keys: len(set(keys)) == 1, zip(*paths, strict=False)))


def owner_of(node: Node) -> Path | None:
    owners = [path_of(each.name)[:-1] for each in node.inputs if each.is_weight and each.name]
    return shared(*owners) if owners else None


def fill_scopes(graph: Graph) -> None:
    """Such a node is in the module whose weights it reads, or else in the one that holds both its neighbours."""
    kinds = {frame.path: frame.kind for node in graph.nodes for frame in node.scope}
    called = set(kinds) - {()}
    known = [node.path if node.scope != UNKNOWN_SCOPE else owner_of(node) for node in graph.nodes]
    following: list[Path] = [()]
    for path in reversed(known):
        following.append(following[-1] if path is None else path)
    before: Path = ()
    for node, path, after in zip(graph.nodes, known, following[:0:-1], strict=True):
        before = before if path is None else path
        if node.scope == UNKNOWN_SCOPE:
            own = shared(before, after)
            starts = [own[:length] for length in range(1, len(own) + 1)]
            node.scope = tuple(Frame(each, kinds.get(each, "")) for each in starts if each in called or not called)


def match_scopes(graph: Graph) -> None:
    """The older of PyTorch's exporters calls the second call of `relu` `relu_1`, and skips modules that have none."""
    modules = {path_of(each.name)[:-1] for node in graph.nodes for each in node.inputs if each.is_weight}
    starts = {each[:length] for each in modules for length in range(len(each) + 1)}
    for node in graph.nodes:
        old: Path = ()
        new: Path = ()
        frames = []
        for frame in node.scope:
            own = frame.path[len(old) :]
            stem, _, count = own[-1].rpartition("_") if own else ("", "", "")
            is_repeat = count.isdecimal() and new + own not in starts and (*new, *own[:-1], stem) in starts
            old, new = frame.path, (*new, *own[:-1], stem) if is_repeat else new + own
            frames.append(replace(frame, path=new, call=count if is_repeat else frame.call))
        if not any(each.kind for each in frames):
            node.scope = tuple(frames)


def name_weights(graph: Graph) -> None:
    """A weight that an exporter has folded or transposed gets back the name that its module would give it."""
    taken = {each.name for node in graph.nodes for each in node.inputs if each.is_weight and each.name}
    busy = {path[:length] for path in map(path_of, taken) for length in range(len(path) + 1)} | {()}
    readers = {x: node for node in reversed(graph.nodes) for x in node.inputs if x.is_weight and not x.name}
    wanting = Counter(node.path for node in set(readers.values()))
    busy |= {path for path, count in wanting.items() if count > 1}
    for node in graph.nodes:
        roles = list(node.layer.roles) if node.layer else []
        given: list[Value] = node.operands[len(node.operands) - len(roles) :]
        nameless = [each for each in node.inputs if each.is_weight and not each.name]
        if not nameless:
            continue
        suffixes = {x: roles[given.index(x)] if x in given else f"weight{n}" for n, x in enumerate(nameless)}
        module = owner_of(node)
        if not module or any(".".join([*module, each]) in taken for each in suffixes.values()):
            module, count = node.path, 1
            while module in busy:
                module, count = (*node.path, node.op + (str(count) if count > 1 else "")), count + 1
        for x, suffix in suffixes.items():
            x.name = ".".join([*module, suffix])
            taken.add(x.name)
        busy.update(module[:length] for length in range(len(module) + 1))


def name_everything(graph: Graph) -> None:
    fill_scopes(graph)
    match_scopes(graph)
    name_weights(graph)
