"""Imports every model of zoo.py, and ONNX's node tests. scripts/test-import runs it."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import onnx_nodes
import torch
import zoo
from checks import Checker
from compilers import ROOT
from huggingface_hub import hf_hub_download
from tenon_import import convert_file

PARTS = "published", "torchvision", "others", "nodes"
ON_GPU = {"minilm", "mobilevit", "shufflenet_v2_x0_5", "xcit", "llama", "deberta", "segformer"}


def check_models(part: str, checker: Checker, on_gpu: bool) -> bool:
    complaints = {}
    for name, make in getattr(zoo, part.upper()).items():
        if on_gpu and name not in ON_GPU:
            continue
        torch.manual_seed(0)
        model, files = make(), {"pt2": checker.folder / "model.pt2"}
        model.save_pt2(files["pt2"])
        if part == "torchvision":
            model.save_onnx(files.setdefault("onnx", checker.folder / "model.onnx"))
        inputs = {kind: model.save_inputs(checker.folder) for kind in files}
        if name == "minilm":
            files["onnx"], inputs["onnx"] = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), []
        made = [convert_file(x, checker.folder, f"{name}_{kind}", inputs=inputs[kind]) for kind, x in files.items()]
        complaints |= checker.complaints([each.stem for each in made], 1)
        for each in made:
            print(f"{each.stem}, {len(each.read_text().splitlines())} lines: {complaints.get(each.stem, 'agrees')}")
        for each in checker.folder.glob("*.safetensors"):
            each.unlink()
    return not complaints


def check_nodes(checker: Checker, on_gpu: bool) -> bool:
    outcomes = onnx_nodes.outcomes_of(onnx_nodes.cases()[:: 7 if on_gpu else 1], checker)
    bad = [each for each in outcomes if each.kind in ("wrong", "failed")]
    print(*(f"{each.name}: {each.words}" for each in bad), sep="\n")
    print(sum(each.kind == "passed" for each in outcomes), "node tests pass")
    if not on_gpu:
        (ROOT / "docs/import-ops.md").write_text(onnx_nodes.page_of(outcomes))
    return not bad


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-import")
    parser.add_argument("runtime", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("device", choices=["cpu", "cuda"], help="on the GPU, a sample")
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    warnings.simplefilter("ignore")
    on_gpu = given.device == "cuda"
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(given.runtime, Path(folder), on_gpu)
        passed = [
            check_nodes(checker, on_gpu) if part == "nodes" else check_models(part, checker, on_gpu)
            for part in given.parts or PARTS
        ]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
