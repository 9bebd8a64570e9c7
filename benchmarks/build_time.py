#!/usr/bin/env python3
"""Measures builds at -O2. With names of parts as its arguments, only those.

It first builds the compiled runtime, unless --runtime names a folder that has it.

lenet: the README's program, header-only and compiled, and its LibTorch twin, in turn; the median seconds of each.
resnet: the seconds and peak memory for a training step, and the bytes of the error for a wrong size in it.
gpt2: the seconds and peak memory for a training step.
size: the bytes of a stripped, statically linked ResNet-18 classifier.
"""

import argparse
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
GPU = ["-DTENON_CUDNN", "-lcudnn", "-lcublasLt"]
COMPILERS = {"g++": [], "nvcc": ["-x", "cu", "-arch=sm_90", *GPU]}


def build(compiler: str, *arguments: object) -> tuple[float, float]:
    """The seconds, and the GB of its largest process."""
    begun = time.perf_counter()
    command = [compiler, "-std=c++20", "-O2", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawnp(compiler, command, os.environ), 0)
    if status != 0:
        sys.exit(f"{compiler} failed")
    return time.perf_counter() - begun, usage.ru_maxrss * 1024 / 1e9


def build_runtime(folder: Path) -> None:
    has_cuda = shutil.which("nvcc") is not None
    flags = [f"-DTENON_CUDA={has_cuda}", "-DCMAKE_CUDA_ARCHITECTURES=90-real", "--no-warn-unused-cli"]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *flags], check=True, stdout=subprocess.DEVNULL)
    for target in ("tenon_compiled", "tenon_compiled_cudnn")[: 1 + has_cuda]:
        begun = time.perf_counter()
        subprocess.run(["ninja", "-C", folder, f"-j{os.cpu_count()}", target], check=True, stdout=subprocess.DEVNULL)
        print(f"{target}_build {time.perf_counter() - begun:.0f} s", flush=True)


def linking(runtime: Path, name: str = "tenon") -> list[str]:
    return ["-DTENON_COMPILED", f"{runtime}/lib{name}.a", "-Wl,--gc-sections"]


def ways(runtime: Path) -> dict[str, tuple[str, list[str]]]:
    """Each has a compiler, and the flags that follow the source."""
    found = {"g++": ("g++", []), "g++_compiled": ("g++", linking(runtime))}
    if nvcc := shutil.which("nvcc"):
        toolkit = Path(nvcc).resolve().parents[1]
        cuda = ["-isystem", f"{toolkit}/include", f"-L{toolkit}/lib64", *GPU, "-lcudart_static"]
        found["nvcc"] = ("nvcc", COMPILERS["nvcc"])
        found["g++_compiled_cudnn"] = ("g++", [*linking(runtime, "tenon_cudnn"), *cuda])
    return found


def each_way(name: str, source: Path, folder: Path, runtime: Path) -> None:
    for way, (compiler, flags) in ways(runtime).items():
        seconds, peak = build(compiler, source, *TENON, *flags, "-o", folder / name)
        print(f"{name}_build {way} {seconds:.1f} s {peak:.2f} GB", flush=True)


def lenet(folder: Path, runtime: Path) -> None:
    import torch  # only this part needs it

    libtorch = Path(torch.__file__).parent
    source = folder / "lenet.cpp"
    source.write_text(re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0])
    header = folder / "first.hpp"
    header.write_text("#include <iostream>\n#include <tenon.hpp>\n#include <dsl/io.hpp>\n")
    build("g++", "-x", "c++-header", "-DTENON_COMPILED", header, *TENON)
    arguments = {
        "tenon": [str(source), *TENON],
        "compiled": [str(source), *TENON, *linking(runtime)],
        "precompiled_header": ["-include", str(header), str(source), *TENON, *linking(runtime)],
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


def resnet(folder: Path, runtime: Path) -> None:
    source = folder / "resnet.cpp"
    for depth in (50, 152):
        source.write_text(resnet_source(depth))
        each_way(f"resnet{depth}", source, folder, runtime)
    for compiler in filter(shutil.which, COMPILERS):
        source.write_text(resnet_source(50, wrong=True))
        command = [compiler, "-std=c++20", source.name, *TENON, *COMPILERS[compiler]]
        said = subprocess.run(command, cwd=folder, capture_output=True, check=False).stderr
        print(f"resnet50_mistake {compiler} {said.count(b'error: ')} error {len(said)} bytes", flush=True)


def gpt2(folder: Path, runtime: Path) -> None:
    each_way("gpt2", ROOT / "benchmarks/gpt2_step.cpp", folder, runtime)


def size(folder: Path, runtime: Path) -> None:
    source, program = ROOT / "benchmarks/resnet_classifier.cpp", folder / "classifier"
    for way, flags in {"header_only": ["-march=native", "-Wl,--gc-sections"], "compiled": linking(runtime)}.items():
        build("g++", "-static", "-s", source, *TENON, *flags, "-o", program)
        print(f"resnet18_size {way} {program.stat().st_size} bytes", flush=True)


def main() -> None:
    parts = {"resnet": resnet, "gpt2": gpt2, "lenet": lenet, "size": size}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--runtime", type=Path)
    given = parser.parse_args()
    if not set(given.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as folder:
        runtime = given.runtime or Path(folder) / "runtime"
        if given.runtime is None:
            build_runtime(runtime)
        for name in given.parts or parts:
            parts[name](Path(folder), runtime.resolve())


if __name__ == "__main__":
    main()
