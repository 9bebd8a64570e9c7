"""Reads a program that `torch.export.save` wrote.

Each op runs in PyTorch as it is translated. That shows which results are views, and checks each shape and type.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import IO, Any

import numpy as np
import sympy
import torch

from .. import sizes
from ..errors import Failures, ModelError, printable, require
from ..graph import Array, Frame, Graph, Path, Value, assume, building, constant, fresh, weight
from ..ops.elementwise import cast, lift, truncated
from ..ops.shapes import expand
from ..sizes import Size, is_symbolic, tidy
from .aten import ATEN
from .pt2_archive import DTYPES, Archive, name_of, to_array, to_tensor
from .pt2_guards import is_limit, read_guard
from .pt2_views import Cell, View
from .source import Source, Table, parameters_of, settled

ON_SIZES: Table = {
    f"_operator.{name}": getattr(operator, name) for name in ["add", "sub", "mul", "truediv", "neg", "pos", "pow"]
} | {
    "_operator.floordiv": sizes.floor_divide,
    "_operator.mod": sizes.remainder,
    "math.floor": sizes.floor,
    "math.trunc": truncated,
    "math.ceil": sizes.ceil,
    "torch.sym_int": truncated,
    "torch.sym_float": lambda size: size if is_symbolic(size) else float(size),
    "torch._sym_sqrt": lambda size: size ** (sympy.S.Half if is_symbolic(size) else 0.5),
    "torch.sym_max": sizes.maximum,
    "torch.sym_min": sizes.minimum,
}
# These serve only assertions, which the guards repeat.
SKIPPED = re.compile(r"_operator\.(eq|ne|lt|le|gt|ge|and_|or_)|torch\.sym_not|.*aten\.(_assert|sym_constrain).*")
WRAPPERS = "torch.ops.higher_order.wrap_with_set_grad_enabled", "torch.ops.higher_order.wrap_with_autocast"
# Arguments that change no number.
IGNORED = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "copy", "implicit", "sparse_grad"}
IGNORED |= {"cudnn_enable", "cudnn_enabled", "sparse", "enable_gqa", "stable", "sorted"}
FORMATS = None, torch.contiguous_format, torch.channels_last, torch.channels_last_3d, torch.preserve_format


def decoded(argument: dict[str, Any], named: Callable[[str], Any]) -> Any:
    ((kind, item),) = argument.items()
    match kind:
        case "as_none":
            return None
        case "as_name":
            return named(item)
        case "as_tensor":
            return named(item["name"])
        case "as_tensors":
            return [named(each["name"]) for each in item]
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return decoded(item, named)
        case "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors":
            return [decoded(each, named) for each in item]
        case "as_float":
            return float(item)
        case "as_floats":
            return list(map(float, item))
        case "as_scalar_type":
            return DTYPES[item]
        case "as_memory_format":
            return FORMATS[item]
        case "as_layout":
            return torch.strided
        case "as_device":
            return torch.device("cpu")
    return item


def result_names(node: dict[str, Any]) -> list[str | None]:
    found = [decoded(each, str) for each in node["outputs"]]
    return [name for each in found for name in (each if isinstance(each, list) else [each])]


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def split_path(name: str) -> Path:
    return tuple(each for each in name.split(".") if each not in ("", "_orig_mod"))


def frames_of(node: dict[str, Any]) -> list[Frame]:
    """The first is the model itself."""
    entries = [each.split(",") for each in node["metadata"].get("nn_module_stack", "").split(";")]
    return [Frame(split_path(each[1]), each[2], each[0].partition("@")[2]) for each in entries if len(each) == 3]


def flat_nodes(graph: dict[str, Any], prefix: str = "") -> Iterator[tuple[dict[str, Any], str, dict[str, str]]]:
    """Each node, the prefix of its graph's names, and names that are to stand for others. Wrappers are opened."""
    for number, node in enumerate(graph["nodes"]):
        if node["target"] not in WRAPPERS:
            yield node, prefix, {}
            continue
        arguments = [decoded(each["arg"], str) for each in node["inputs"]]
        place = next(n for n, each in enumerate(arguments) if isinstance(each, dict))
        if node["target"] == WRAPPERS[1] and arguments[2]:
            yield node | {"target": "autocast"}, prefix, {}
            continue
        body, inner = arguments[place]["graph"], f"{prefix}{number}/"
        passed = zip(body["inputs"], arguments[place + 1 :], strict=True)
        yield {}, "", {inner + decoded(own, str): prefix + outer for own, outer in passed}
        yield from flat_nodes(body, inner)
        returned = zip(result_names(node), body["outputs"], strict=True)
        yield {}, "", {prefix + outer: inner + decoded(own, str) for outer, own in returned if outer}


@cache
def entry_for(target: str) -> tuple[Callable[..., Any] | None, Any]:
    """The entry of the table, and PyTorch's op. No op outside the table is even looked up."""
    if target in ON_SIZES:
        return ON_SIZES[target], None
    name, _, overload = target.removeprefix("torch.ops.aten.").partition(".")
    plain = name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_")
    entry = ATEN.get(f"{plain}.{overload}", ATEN.get(plain))
    if entry is None or overload not in getattr(torch.ops.aten, name, torch.ops.aten.t).overloads():
        return None, None
    return entry, getattr(getattr(torch.ops.aten, name), overload)


def translated(entry: Callable[..., Any], op: Any, given: dict[str, Any]) -> Any:
    """The first argument goes by place and the others by name. One that the entry lacks must have its default."""
    first, *rest = op._schema.arguments
    named = {}
    for each in rest:
        argument = given.get(each.name, each.default_value)
        if each.name in parameters_of(entry):
            if each.name in given or argument is not None:
                named[each.name] = name_of(argument) if isinstance(argument, torch.dtype) else argument
        else:
            is_default = each.name in IGNORED or argument == each.default_value
            require(is_default, f"it has the option {each.name}={argument}")
    return entry(given[first.name], **named)


def on_sizes(entry: Callable[..., Any], operands: list[Any]) -> Any:
    return tidy(entry(*(operands if sizes.is_static(operands) else map(sizes.exact, operands))))


def map_cells(argument: Any) -> Any:
    if isinstance(argument, list):
        return [map_cells(each) for each in argument]
    return argument.read() if isinstance(argument, Cell) else argument


class Program:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        module = archive.program["graph_module"]
        self.body = module["graph"]
        self.stored: dict[str, tuple[str, str]] = {}
        self.inputs: list[str] = []
        for spec in module["signature"]["input_specs"]:
            ((kind, item),) = spec.items()
            if kind in ("parameter", "buffer", "tensor_constant"):
                role = kind if item.get("persistent", True) else "tensor_constant"
                self.stored[item["arg"]["name"]] = role, item[f"{kind}_name"]
            elif kind == "user_input" and "as_tensor" in item["arg"]:
                self.inputs.append(decoded(item["arg"], str))
            elif kind != "constant_input" and "as_none" not in item["arg"]:
                raise ModelError("an input is neither a tensor nor a constant; pass a tensor for it")
        specs = module["signature"]["output_specs"]
        if any(set(each) - {"user_output", "user_input_mutation"} for each in specs):
            raise ModelError("it changes its own buffers or parameters; export it after model.eval()")
        returned = [each["user_output"]["arg"] for each in specs if "user_output" in each]
        self.outputs = [each for each in returned if "as_none" not in each]

    def declared(self, name: str) -> tuple[str, list[tuple[int, str]]]:
        """An input's type, and for each axis its extent in the example and its formula, if it is dynamic."""
        meta = self.body["tensor_values"][name]
        axes = [each.get("as_expr") or {"hint": each, "expr_str": ""} for each in meta["sizes"]]
        return name_of(DTYPES[meta["dtype"]]), [(each["hint"]["as_int"], each["expr_str"]) for each in axes]

    def example(self) -> list[Array]:
        declared = [(dtype, tuple(n for n, _ in axes)) for dtype, axes in map(self.declared, self.inputs)]
        saved = self.archive.saved_inputs()
        if [(each.dtype.name, each.shape) for each in saved] == declared:
            return saved
        return [np.ones(shape, dtype) for dtype, shape in declared]

    def tensors(self, inputs: Sequence[Array]) -> dict[str, Any]:
        given = dict(zip(self.inputs, map(to_tensor, inputs), strict=True))
        return {name: self.archive.tensors[key] for name, (_, key) in self.stored.items()} | given

    def execute(self, node: dict[str, Any], prefix: str, real: dict[str, Any]) -> list[Any]:
        entry, op = entry_for(node["target"])
        given = {each["name"]: decoded(each["arg"], lambda name: real[prefix + name]) for each in node["inputs"]}
        assert entry is not None
        results = as_list(op(**given) if op else entry(*given.values()))
        real.update((prefix + name, each) for name, each in zip(result_names(node), results, strict=False) if name)
        return results

    @torch.no_grad()
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        real = self.tensors(inputs)
        for node, prefix, copies in flat_nodes(self.body):
            real.update((new, real[old]) for new, old in copies.items())
            if node and not SKIPPED.fullmatch(node["target"]):
                self.execute(node, prefix, real)
        return [to_array(torch.as_tensor(decoded(each, real.__getitem__))) for each in self.outputs]


class Translation:
    def __init__(self, program: Program, example: list[Array], equalities: dict[Size, Size]) -> None:
        self.program = program
        self.graph = Graph()
        self.real = program.tensors(example)
        self.cells: dict[str, Any] = {}
        self.hints: dict[Size, int] = {}
        self.failures = Failures()
        self.symbols: dict[str, Size] = {}
        with building(self.graph), torch.no_grad():
            for name in program.inputs:
                self.add_input(name, equalities)
            self.add_weights()
            for node, prefix, copies in flat_nodes(program.body):
                for known in (self.real, self.cells):
                    known.update((new, known[old]) for new, old in copies.items() if old in known)
                if node and not SKIPPED.fullmatch(node["target"]):
                    self.add_node(node, prefix)
            self.failures.check()
            if lost := [
                name for x in program.outputs if "as_tensor" in x and (name := decoded(x, str)) not in self.cells
            ]:
                raise ModelError(f"the op behind {printable(lost[0])} is supported, but not that output of it")
            self.graph.scope = ()
            self.graph.outputs = [lift(map_cells(decoded(each, self.cells.__getitem__))) for each in program.outputs]
            self.add_guards()

    def add_input(self, name: str, equalities: dict[Size, Size]) -> None:
        dtype, axes = self.program.declared(name)
        shape = []
        for axis, (extent, formula) in enumerate(axes):
            if formula and formula not in self.symbols:
                stem = ["batch", *{4: ["channels", "height", "width"]}.get(len(axes), ["length"] * 7)][axis]
                count = sum(each.name.rstrip("0123456789") == stem for each in self.symbols.values())
                self.symbols[formula] = sizes.symbol(f"{stem}{count + 1 if count else ''}")
            shape.append(equalities.get(self.symbols[formula], self.symbols[formula]) if formula else extent)
            self.hints[shape[-1]] = extent
        with self.failures.noting("an input", name):
            self.graph.inputs.append(fresh(dtype, shape, name=name))
            self.cells[name] = Cell(self.graph.inputs[-1])

    def add_weights(self) -> None:
        tied: dict[object, list[Value]] = {}
        for name, (role, key) in self.program.stored.items():
            with self.failures.noting("a weight", key):
                array = to_array(self.real[name])
                value = constant(array) if role == "tensor_constant" else weight(array, "", role == "parameter")
                value.name = ".".join(split_path(key))
                self.cells[name] = Cell(value, True)
                self.graph.weights += [value] * value.is_weight
                if value.is_trained:
                    value.aliases = tied.setdefault(self.program.archive.places[key], [])
                    value.aliases.append(value)

    def add_node(self, node: dict[str, Any], prefix: str) -> None:
        if frames := frames_of(node):
            self.graph.kind, self.graph.scope = frames[0].kind, tuple(each for each in frames if each.path)
        name = node["target"].removeprefix("torch.ops.").removesuffix(".default")
        place = ".".join(self.graph.scope[-1].path) if self.graph.scope else ""
        entry, op = entry_for(node["target"])
        if entry is None:
            return self.failures.add(name, place)
        try:
            given = {
                each["name"]: decoded(each["arg"], lambda own: self.cells[prefix + own]) for each in node["inputs"]
            }
        except KeyError:
            if not self.failures.places:
                self.failures.add(name, place, "it reads an output of an earlier op that can't be given")
            return None
        with self.failures.noting(name, place):
            values = {key: map_cells(each) for key, each in given.items()}
            results = as_list(translated(entry, op, values) if op else on_sizes(entry, list(values.values())))
            arguments = op._schema.arguments if op else []
            if any(each.alias_info and each.alias_info.is_write for each in arguments):
                target = given[arguments[0].name]
                target.write(cast(expand(results[0], target.read().shape), target.read().dtype))
                results = [target]
            real = self.program.execute(node, prefix, self.real)
            for number, own in enumerate(result_names(node)):
                if own and number < len(results):
                    self.cells[prefix + own] = self.cell_for(node, prefix, given, number, results[number], real[number])
        return None

    def cell_for(self, node: dict[str, Any], prefix: str, given: dict[str, Any], number: int, x: Any, real: Any) -> Any:
        if not isinstance(x, Value):
            return x
        shape = [int(sympy.sympify(each).xreplace(self.hints)) if is_symbolic(each) else each for each in x.shape]
        expected = name_of(real.dtype), list(real.shape)
        require((x.dtype, shape) == expected, f"it would give {x.dtype} {shape}, and PyTorch gives {expected}")
        key, whole = next(iter(given.items()))
        if not isinstance(whole, Cell):
            return Cell(x)
        first = self.real[prefix + decoded(node["inputs"][0]["arg"], str)]
        if first.untyped_storage().data_ptr() != real.untyped_storage().data_ptr():
            return Cell(x)
        entry, op = entry_for(node["target"])
        assert entry is not None
        values = {name: map_cells(each) for name, each in given.items()}
        rest = [values.get(each.name, each.default_value) for each in op._schema.arguments[1:]]
        name = op._schema.name.removeprefix("aten::")
        return View(x, whole, name, rest, lambda new: as_list(translated(entry, op, values | {key: new})), number)

    def add_guards(self) -> None:
        program, graph = self.program.archive.program, self.graph
        used = {extent for each in graph.inputs for extent in each.shape}
        for formula, size in self.symbols.items():
            name = re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", formula)
            limits = program["range_constraints"].get(name and name[1], {})
            for low, high in ((limits.get("min_val"), size), (size, limits.get("max_val"))):
                if size in used and low is not None and high is not None and not is_limit(low, high):
                    assume(low, "<=", high)
        for code in program.get("guards_code", []):
            read_guard(graph, code)


def read(file: IO[bytes]) -> Source:
    try:
        program = Program(Archive(file))
        example = program.example()
        return Source(settled(lambda known: Translation(program, example, known).graph), program.run, example)
    except ModelError:
        raise
    except Exception as cause:
        raise ModelError(f"it is damaged or cut short ({printable(repr(cause))})") from cause
