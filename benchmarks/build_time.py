#!/usr/bin/env python3
"""Builds the README's program and its LibTorch twin with `g++ -O2`, in turn, and prints the median seconds of each."""

import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
ROUNDS = 3


def main() -> None:
    libtorch = Path(torch.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "lenet.cpp"
        source.write_text(re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0])
        arguments = {
            "tenon": [str(source), f"-I{ROOT}/include", "-I/usr/include/eigen3"],
            "libtorch": [
                f"{ROOT}/benchmarks/libtorch_twin.cpp",
                *(f"-I{libtorch}/include", f"-I{libtorch}/include/torch/csrc/api/include"),
                *(f"-L{libtorch}/lib", "-ltorch", "-ltorch_cpu", "-lc10"),
            ],
        }
        seconds: dict[str, list[float]] = {name: [] for name in arguments}
        for name in list(arguments) * ROUNDS:
            begun = time.perf_counter()
            subprocess.run(["g++", "-std=c++20", "-O2", *arguments[name], "-o", f"{folder}/{name}"], check=True)
            seconds[name].append(time.perf_counter() - begun)
    for name, times in seconds.items():
        print(f"lenet_build {name} {statistics.median(times):.1f} s")


if __name__ == "__main__":
    main()
