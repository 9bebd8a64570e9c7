#!/usr/bin/env python3
"""Sets an imported ResNet-50 and ViT-B/16 beside those of examples/models: the time to build, and to run.

Each is built header-only, by itself, and checked against PyTorch. The two then take turns at one image and at eight.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torchvision
import transformers
from build_time import ROOT, TENON, build
from safetensors.torch import save_file

sys.path.append(str(ROOT / "tools/import"))
from tenon_import import convert

ROUNDS = 7
PROGRAM = """
#include <chrono>
#include "{header}"
#include "tenon-check.hpp"
using namespace tenon;

int main(int, char** arguments) {{
  {model} model;
  load(model, "{weights}");
  auto run = inference(backend::best, [&](auto x) {{ return model(x); }});
  const tenon_check::example saved{{"{name}.examples.safetensors", "example1", 1e-4}};
  if (!saved.agrees(run(saved.input<float, dynamic, 3, 224, 224>(0)))) return 1;

  const auto x = randn<float, shape<dynamic, 3, 224, 224>>(extents{{std::atoi(arguments[1])}});
  auto y = run(x);
  double best = INFINITY;
  for (int count = 0; count < 16 / x.extent(0); ++count) {{
    const auto start = std::chrono::steady_clock::now();
    run.into(y, x);
    best = std::fmin(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }}
  std::cout << best << '\\n';
}}
"""


def compare(name: str, module: torch.nn.Module, by_hand: str, weights: Path, folder: Path) -> None:
    convert(module, torch.randn(2, 3, 224, 224), folder, name, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    ways = {
        "imported": (folder / f"{name}.hpp", name, folder / f"{name}.safetensors"),
        "by_hand": (ROOT / f"examples/models/{name.rstrip('50')}.hpp", by_hand, weights),
    }
    for way, (header, model, file) in ways.items():
        (folder / f"{way}.cpp").write_text(PROGRAM.format(header=header, model=model, weights=file, name=name))
        seconds, _ = build("g++", "-march=native", folder / f"{way}.cpp", *TENON, "-o", folder / way)
        print(f"{name}_build {way} {seconds:.1f} s", flush=True)
    for batch in (1, 8):
        times: dict[str, list[float]] = {way: [] for way in ways}
        for way in list(ways) * ROUNDS:
            times[way].append(float(subprocess.check_output([folder / way, str(batch)], cwd=folder).split()[-1]))
        for way, each in times.items():
            print(f"{name}_infer_{batch} {way} {statistics.median(each):.1f} ms", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        resnet = torchvision.models.resnet50()
        save_file(resnet.state_dict(), folder / "own.safetensors")
        compare("resnet50", resnet, "models::resnet50", folder / "own.safetensors", folder)
        vit = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
        vit.save_pretrained(folder / "own")
        compare("vit", vit, "models::vit_classifier<>", folder / "own", folder)


if __name__ == "__main__":
    main()
