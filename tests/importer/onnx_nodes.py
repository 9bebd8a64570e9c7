"""ONNX's own tests of its ops, through the importer."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from checks import Checker
from onnx import helper, numpy_helper
from tenon_import import ModelError, project
from tenon_import.graph import TYPES
from tenon_import.printer.header import header_of
from tenon_import.readers.onnx import translate

LEFT_OUT = {
    "strings": "String.*|RegexFullMatch|TfIdfVectorizer",
    "sequences and optionals": ".*Sequence(?<!ReverseSequence).*|Optional.*",
    "control flow": "If|Loop|Scan",
    "training ops": "Adagrad|Adam|Momentum|Gradient",
    "sizes that depend on data": "NonZero|Unique|Compress|NonMaxSuppression|ImageDecoder",
}
# Its expected numbers are typed in with four digits, so it is held to ONNX's own 1e-3.
ROUNDED = "test_averagepool_2d_ceil_last_window_starts_on_pad"


@dataclass
class Outcome:
    name: str
    op: str
    # passed, refused, wrong, or why it is left out
    kind: str
    words: str = ""
    # Whether inputs that give sizes or options were made constants.
    is_bound: bool = False


def cases() -> list[Any]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(""), key=lambda each: each.name)


def element_types(graph: onnx.GraphProto) -> Iterator[int]:
    yield from (each.type.tensor_type.elem_type for each in [*graph.input, *graph.output])
    for attribute in (each for node in graph.node for each in node.attribute):
        if attribute.name == "to" or attribute.type == attribute.TENSOR:
            yield attribute.i or attribute.t.data_type


def reason_to_leave_out(case: Any) -> str:
    graph = case.model.graph
    if not all(each.type.HasField("tensor_type") for each in [*graph.input, *graph.output]):
        return "sequences and optionals"
    if onnx.TensorProto.STRING in element_types(graph):
        return "strings"
    for reason, pattern in LEFT_OUT.items():
        if any(re.fullmatch(pattern, node.op_type) for node in graph.node):
            return reason
    if "training" in case.name:
        return "training ops"
    lacks = any(helper.tensor_dtype_to_np_dtype(each).name not in TYPES for each in element_types(graph))
    return "element types that Tenon lacks" if lacks else ""


def as_array(item: Any) -> Any:
    return numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else np.asarray(item)


def write_case(case: Any, name: str, folder: Path) -> bool:
    """A test gives even sizes and axes as inputs. As few of the last inputs as will do are made constants."""
    inputs, outputs = (list(map(as_array, each)) for each in case.data_sets[0])
    for free in range(len(inputs), -1, -1):
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        for declared, array in list(zip(model.graph.input, inputs, strict=True))[free:]:
            model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
        try:
            graph = translate(model)
            break
        except ModelError as refusal:
            if free == 0 or "constant" not in str(refusal):
                raise
    for file, make in project.files_of(graph, header_of(graph, name), [(inputs[:free], outputs)], name).items():
        make(folder / file)
    if case.name == ROUNDED:
        check = folder / f"{name}_check.cpp"
        check.write_text(check.read_text().replace("0.0001", str(case.rtol)))
    return free < len(inputs)


def outcomes_of(chosen: list[Any], checker: Checker) -> list[Outcome]:
    ops = {case.name: case.model.graph.node[-1].op_type for case in chosen}
    outcomes = {}
    for number, case in enumerate(chosen):
        op = ops.get(case.name.partition("_expanded")[0], ops[case.name])
        own = outcomes[f"case{number}"] = Outcome(case.name, op, reason_to_leave_out(case))
        try:
            if not own.kind:
                own.is_bound, own.kind = write_case(case, f"case{number}", checker.folder), "passed"
        except ModelError as refusal:
            own.kind, own.words = "refused", " ".join(str(refusal).split())
    for name, said in checker.complaints([key for key, each in outcomes.items() if each.kind == "passed"]).items():
        outcomes[name].kind, outcomes[name].words = "wrong" if "DIFFERS" in said else "failed", said
    return list(outcomes.values())


def page_of(outcomes: list[Outcome]) -> str:
    from tenon_import.readers.aten import ATEN

    kinds = Counter(each.kind for each in outcomes)
    tried = [each for each in outcomes if each.kind in ("passed", "refused", "failed", "wrong")]
    totals, passed = Counter(x.op for x in tried), Counter(x.op for x in tried if x.kind == "passed")
    left_out = sorted(set(kinds) - {each.kind for each in tried}, key=lambda reason: -kinds[reason])
    rows = []
    for op in sorted(each for each in totals if 0 < passed[each] < totals[each]):
        reasons = {found for x in tried if x.op == op for found in re.findall(r" \((.*?)\), in ", x.words)}
        rows.append(f"| `{op}` | {passed[op]} of {totals[op]} | {'; '.join(sorted(reasons))} |\n")

    def listed(names: Any) -> str:
        return ", ".join(f"`{each}`" for each in sorted(names, key=str.lower))

    return f"""# The ops that can be imported

`scripts/test-import nodes` writes this page.

## ONNX

Of the {len(tried):,} node tests of `onnx` {onnx.__version__} that are run, {kinds["passed"]:,} pass ({kinds["passed"] / len(tried):.1%}), {kinds["wrong"]} give a wrong value, and the importer refuses {kinds["refused"]}.
In {sum(each.is_bound for each in tried)} of them, inputs that give sizes, axes or recurrent weights are made constants first, as they are in exported models.
Left out are the tests of {", ".join(f"{reason} ({kinds[reason]})" for reason in left_out)}.

All tests pass for {listed(op for op in totals if passed[op] == totals[op])}.

| Some pass for | Tests | The others are refused since |
|---|--:|---|
{"".join(rows)}
None pass for {listed(op for op in totals if not passed[op])}.

## PyTorch

These `aten` ops are read, and their in-place forms: {listed({each.partition(".")[0] for each in ATEN})}.
"""  # noqa: E501
