#!/usr/bin/env python3
"""Measures builds at -O2. With `lenet`, `resnet` or `gpt2` as its argument, only that part.

lenet: the README's program and its LibTorch twin, in turn; the median seconds of each.
resnet: the seconds and peak memory for a training step, and the bytes of the error for a wrong size in it.
gpt2: the seconds and peak memory for a training step.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROUNDS = 3
TENON = [f"-I{ROOT}/include", "-isystem", "/usr/include/eigen3"]
COMPILERS = {"g++": [], "nvcc": ["-x", "cu", "-arch=sm_90", "-DTENON_CUDNN", "-lcudnn", "-lcublasLt"]}


def build(compiler: str, *arguments: object) -> tuple[float, float]:
    """The seconds, and the GB of its largest process."""
    begun = time.perf_counter()
    command = [compiler, "-std=c++20", "-O2", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawnp(compiler, command, os.environ), 0)
    if status != 0:
        sys.exit(f"{compiler} failed")
    return time.perf_counter() - begun, usage.ru_maxrss * 1024 / 1e9


def lenet(folder: Path) -> None:
    import torch  # only this part needs it

    libtorch = Path(torch.__file__).parent
    source = folder / "lenet.cpp"
    source.write_text(re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0])
    arguments = {
        "tenon": [str(source), *TENON],
        "libtorch": [
            f"{ROOT}/benchmarks/libtorch_twin.cpp",
            *(f"-I{libtorch}/include", f"-I{libtorch}/include/torch/csrc/api/include"),
            *(f"-L{libtorch}/lib", "-ltorch", "-ltorch_cpu", "-lc10"),
        ],
    }
    seconds: dict[str, list[float]] = {name: [] for name in arguments}
    for name in list(arguments) * ROUNDS:
        seconds[name].append(build("g++", *arguments[name], "-o", folder / name)[0])
    for name, times in seconds.items():
        print(f"lenet_build {name} {statistics.median(times):.1f} s", flush=True)


def resnet_source(depth: int, wrong: bool = False) -> str:
    """As one file. The mistake is in the first block of the third stage."""
    model = (ROOT / "examples/models/resnet.hpp").read_text().replace("#pragma once", "")
    if wrong:
        model = model.replace("128 * expansion, 256", "500, 256")
    program = (ROOT / "benchmarks/resnet_step.cpp").read_text().replace("resnet50", f"resnet{depth}")
    return program.replace('#include "../examples/models/resnet.hpp"', model)


def resnet(folder: Path) -> None:
    source = folder / "resnet.cpp"
    for compiler, flags in COMPILERS.items():
        if shutil.which(compiler) is None:
            print(f"{compiler} is not installed")
            continue
        for depth in (50, 152):
            source.write_text(resnet_source(depth))
            seconds, peak = build(compiler, source, *TENON, *flags, "-o", folder / "resnet")
            print(f"resnet{depth}_build {compiler} {seconds:.1f} s {peak:.2f} GB", flush=True)
        source.write_text(resnet_source(50, wrong=True))
        command = [compiler, "-std=c++20", source.name, *TENON, *flags]
        said = subprocess.run(command, cwd=folder, capture_output=True, check=False).stderr
        print(f"resnet50_mistake {compiler} {said.count(b'error: ')} error {len(said)} bytes", flush=True)


def gpt2(folder: Path) -> None:
    for compiler in filter(shutil.which, COMPILERS):
        source = ROOT / "benchmarks/gpt2_step.cpp"
        seconds, peak = build(compiler, source, *TENON, *COMPILERS[compiler], "-o", folder / "gpt2")
        print(f"gpt2_build {compiler} {seconds:.1f} s {peak:.2f} GB", flush=True)


def main() -> None:
    parts = {"resnet": resnet, "gpt2": gpt2, "lenet": lenet}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit("usage: build_time.py [lenet] [resnet] [gpt2]")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
