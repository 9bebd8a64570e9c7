"""Reads an ONNX file. An op that the table lacks is replaced by its definition, if the standard or the file has one."""

import ast
import re
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path as FilePath
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .. import sizes
from ..errors import Failures, ModelError, printable, require
from ..graph import (
    MAX_PATH,
    UNKNOWN_SCOPE,
    Array,
    Frame,
    Graph,
    Value,
    building,
    constant,
    elements,
    fresh,
    numbers,
    weight,
)
from ..sizes import Size
from .onnx_ops import ONNX
from .onnx_types import dtype_of
from .source import Source, parameters_of, settled

MAX_PROTOBUF_BYTES = 2 << 30
MAX_DEPTH = 32
# What exporters call the tensors that they have made or folded.
MADE_UP = re.compile(r"(onnx::|val_\d|_v_\d|const_fold|ortshared_).*|.*\.weight_bias")
MADE_UP_BY_PYTORCH = re.compile(r"/.*|\d+|(permute|t|transpose)(_\d+)?")
# No key in a safetensors file or a C++ string can be these.
UNUSABLE = re.compile(r"__metadata__|.*\0.*", re.DOTALL)

Names = MutableMapping[str, Value]


def frames_of(node: onnx.NodeProto) -> tuple[Frame, ...] | None:
    """As either of PyTorch's exporters records them. None if the node doesn't say."""
    notes = {each.key.removeprefix("pkg.torch.onnx."): each.value for each in node.metadata_props}
    if "name_scopes" in notes and "class_hierarchy" in notes:
        paths, kinds = (ast.literal_eval(notes[key])[:-1] for key in ("name_scopes", "class_hierarchy"))
        pairs = zip(paths, kinds, strict=False)
        return tuple(Frame(tuple(path.split(".")), kind) for path, kind in pairs if path)
    if not node.name.startswith("/"):
        return None
    # In /layer1/layer1.0/relu_1/Relu, an item of a list repeats the list's name.
    frames: list[Frame] = []
    for part in node.name.split("/")[1:-1]:
        path, own = frames[-1].path if frames else (), tuple(part.split("."))
        repeated = len(own) - 1 if len(own) > 1 and path[1 - len(own) :] == own[:-1] else 0
        frames.append(Frame(path + own[repeated:]))
    return tuple(frames)


def usable(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    plain = (replace(each, path=tuple(key for key in each.path if key != "_orig_mod")) for each in frames)
    return tuple(each for each in plain if 0 < len(each.path) < MAX_PATH and "\0" not in "".join(each.path))


def initializer(array: Array, name: str, producer: str) -> Value:
    known = constant(array)
    name = "" if producer == "pytorch" and MADE_UP_BY_PYTORCH.fullmatch(name) else name
    if not known.is_floating or array.ndim == 0 or not name or MADE_UP.fullmatch(name) or UNUSABLE.fullmatch(name):
        return known
    return weight(array, re.sub(r"(?<![^.])_orig_mod\.", "", name), bool((abs(array.astype("float32")) < 1e30).all()))


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    item = helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return constant(numpy_helper.to_array(item))
    if attribute.type == attribute.STRINGS:
        return [each.decode() for each in item]
    return item.decode() if isinstance(item, bytes) else item


def domain_of(item: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if item.domain == "ai.onnx" else item.domain


def versions_of(imports: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each): each.version for each in imports}


class Translation:
    def __init__(self, model: onnx.ModelProto, weights: dict[str, Value], equalities: dict[Size, Size]) -> None:
        self.graph = Graph()
        self.failures = Failures()
        self.functions = {(each.domain, each.name): each for each in model.functions}
        self.producer = model.producer_name
        self.depth = 0
        names = dict(weights)
        with building(self.graph):
            for each in model.graph.input:
                if each.name not in names:
                    with self.failures.noting("an input", each.name):
                        names[each.name] = self.add_input(each, equalities)
            for node in model.graph.node:
                frames = frames_of(node)
                # The naming pass places a node that has no scope.
                self.graph.scope = UNKNOWN_SCOPE if frames is None else usable(frames)
                place = ".".join(frames[-1].path) if frames else node.name or "".join(node.output[:1])
                name = f"{node.domain}.{node.op_type}".lstrip(".")
                if not self.is_known(node, versions_of(model.opset_import)):
                    self.failures.add(name, place)
                elif all(each in names for each in node.input if each) or not self.failures.places:
                    with self.failures.noting(name, place):
                        self.add_node(node, names, versions_of(model.opset_import), {})
        self.failures.check()
        self.graph.outputs = [names[each.name] for each in model.graph.output]
        if not all(isinstance(each, Value) for each in self.graph.outputs):
            raise ModelError("an output is a sequence, and no tensor")

    def add_input(self, declared: onnx.ValueInfoProto, equalities: dict[Size, Size]) -> Value:
        tensor = declared.type.tensor_type
        require(tensor.HasField("shape"), "it must be a tensor with a known number of axes")
        shape = []
        for axis, each in enumerate(tensor.shape.dim):
            name = each.dim_param if each.dim_param not in ("", "?") else f"{declared.name}_{axis}"
            size = each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else sizes.symbol(name)
            shape.append(equalities.get(size, size))
        self.graph.inputs.append(fresh(dtype_of(tensor.elem_type), shape, name=declared.name))
        return self.graph.inputs[-1]

    def is_known(self, node: onnx.NodeProto, versions: dict[str, int]) -> bool:
        if (node.domain, node.op_type) in self.functions:
            return True
        domain = domain_of(node)
        is_listed = not domain and (node.op_type in ONNX or node.op_type == "If")
        return is_listed or has_definition(node.op_type, versions.get(domain, 1), domain)

    def add_node(self, node: onnx.NodeProto, names: Names, versions: dict[str, int], outer: dict[str, Any]) -> None:
        """`outer` has the attributes of the function that the node is in."""
        require(self.is_known(node, versions), f"it needs {node.op_type}")
        inputs = [names[each] if each else None for each in node.input]
        listed = {each.name: outer.get(each.ref_attr_name) if each.ref_attr_name else each for each in node.attribute}
        given = {name: each for name, each in listed.items() if each is not None}
        options = {name: attribute_value(each) for name, each in given.items()}
        if node.op_type == "If":
            branch = options["then_branch" if numbers(inputs[0])[0] else "else_branch"]
            inner = ChainMap({each.name: constant(numpy_helper.to_array(each)) for each in branch.initializer}, names)
            results = self.add_body(branch.node, [each.name for each in branch.output], inner, versions, outer)
        elif node.op_type == "Identity" and self.producer == "pytorch" and inputs[0] and inputs[0].is_weight:
            # That exporter stores equal weights once, and copies them to their other names.
            results = [initializer(elements(inputs[0]), node.output[0], self.producer)]
        elif node.op_type in ONNX and not domain_of(node):
            entry = ONNX[node.op_type]
            context = {"opset": versions[""], "outputs": len(node.output)}
            unknown = set(options) - set(parameters_of(entry))
            require(not unknown, f"it has the option {', '.join(sorted(unknown))}")
            found = entry(*inputs, **options, **{key: context[key] for key in context if key in parameters_of(entry)})
            results = found if isinstance(found, list) else [found]
        else:
            body, defaults = self.definition(node, inputs, given, versions)
            passed = {name: each for name, each in zip(body.input, inputs, strict=False) if each}
            nodes = [without_inputs(each, set(body.input) - set(passed)) for each in body.node]
            wanted = [own if each else "" for own, each in zip(body.output, node.output, strict=False)]
            results = self.add_body(nodes, wanted, passed, versions | versions_of(body.opset_import), defaults | given)
        require(not any(node.output[len(results) :]), f"only {len(results)} of its outputs can be given")
        names.update((name, each) for name, each in zip(node.output, results, strict=False) if name)

    def add_body(
        self, nodes: Sequence[onnx.NodeProto], wanted: list[str], names: Names, versions: dict[str, int], outer: Any
    ) -> list[Any]:
        require(self.depth < MAX_DEPTH, "its functions nest too deeply")
        self.depth += 1
        try:
            for node in nodes:
                self.add_node(node, names, versions, outer)
        finally:
            self.depth -= 1
        return [names[each] if each else None for each in wanted]

    def definition(
        self, node: onnx.NodeProto, inputs: list[Value | None], given: dict[str, Any], versions: dict[str, int]
    ) -> tuple[onnx.FunctionProto, dict[str, Any]]:
        if own := self.functions.get((node.domain, node.op_type)):
            return own, {each.name: each for each in own.attribute_proto}
        schema: Any = onnx.defs.get_schema(node.op_type, versions[domain_of(node)], domain_of(node))
        defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.name}
        if schema.has_function:
            text = schema.get_function_with_opset_version(max(schema.function_opset_versions))
            return onnx.FunctionProto.FromString(text), defaults
        spelled = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
        for name, each in (defaults | given).items():
            spelled.attribute.append(each)
            spelled.attribute[-1].name = name
        text = schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            spelled.SerializeToString(),
            [type_proto_of(each).SerializeToString() for each in inputs],
        )
        require(text, "the standard doesn't define it for these operands")
        return onnx.FunctionProto.FromString(text), defaults


@cache
def has_definition(op: str, version: int, domain: str) -> bool:
    try:
        schema: Any = onnx.defs.get_schema(op, version, domain)
    except onnx.defs.SchemaError:
        return False
    return bool(schema.has_function or schema.has_context_dependent_function)


def without_inputs(node: onnx.NodeProto, absent: set[str]) -> onnx.NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if each in absent else each for each in node.input]
    return copy


def type_proto_of(x: Value | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype))
    return helper.make_tensor_type_proto(kind, [str(each) if sizes.is_symbolic(each) else each for each in x.shape])


def translate(model: onnx.ModelProto) -> Graph:
    failures, weights = Failures(), {}
    for each in model.graph.initializer:
        with failures.noting("a weight", each.name):
            weights[each.name] = initializer(numpy_helper.to_array(each), each.name, model.producer_name)
    failures.check()
    return settled(lambda known: Translation(model, weights, known).graph)


def load(path: FilePath) -> onnx.ModelProto:
    if path.stat().st_size > MAX_PROTOBUF_BYTES:
        raise ModelError("it is over ONNX's limit of 2 GiB; save its weights as external data")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as cause:
        raise ModelError(f"it is damaged, cut short, or no ONNX file ({printable(cause)})") from cause
    if not model.graph.output or not model.opset_import:
        raise ModelError("it is cut short, or no ONNX file: it has no outputs, or doesn't give its version")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as cause:
        raise ModelError(
            f"its external data must be whole, in plain files inside the model's folder ({printable(cause)})"
        ) from cause
    return model


def read(path: FilePath) -> Source:
    try:
        graph = translate(load(path))
    except (KeyError, SyntaxError, TypeError, ValueError) as cause:
        raise ModelError(f"it is damaged ({printable(repr(cause))})") from cause

    @cache
    def session() -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(inputs: Sequence[Array]) -> list[Array]:
        return list(session().run(None, {x.name: each for x, each in zip(graph.inputs, inputs, strict=True)}))

    return Source(graph, run)
