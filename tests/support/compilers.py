"""Runs the compilers as a user would: with include paths and nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INCLUDES = [f"-I{ROOT / 'include'}", "-isystem", os.environ.get("TENON_EIGEN", "/usr/include/eigen3")]
HOST_WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
WARNINGS = {
    "g++": HOST_WARNINGS,
    "clang++": HOST_WARNINGS,
    "nvcc": ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"],
}
GPU_FLAGS = ["-DTENON_CUDNN", "-lcudnn", "-lcublasLt"]


def run(*command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, cwd=cwd, check=False)


def attempt(compiler: str, *arguments: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    return run(compiler, "-std=c++20", *INCLUDES, *arguments, cwd=cwd)


def build(compiler: str, *arguments: object) -> None:
    """It must succeed in silence."""
    result = attempt(compiler, *WARNINGS[compiler], *arguments)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr[:5000]


def output_of(*command: object, cwd: Path | None = None) -> str:
    result = run(*command, cwd=cwd)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def built(path: str) -> Path:
    """A program of the CMake build that runs these tests."""
    return Path(os.environ["TENON_BUILD"]) / path


def library(name: str = "tenon") -> Path:
    """The compiled runtime of that build."""
    path = built(f"lib{name}.a")
    if not path.exists():
        pytest.skip(f"this build has no {path.name}; it needs -DTENON_COMPILED=ON")
    return path


def cuda_flags() -> list[object]:
    """For a host compiler. They follow the sources."""
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        pytest.skip("CUDA is not installed")
    toolkit = Path(nvcc).resolve().parents[1]
    return [*GPU_FLAGS, "-isystem", toolkit / "include", f"-L{toolkit / 'lib64'}", "-lcudart_static"]


def output_on_gpu(program: Path) -> str:
    result = run(program, cwd=program.parent)
    if "no GPU can be used" in result.stderr:
        pytest.skip("it was built, but there is no GPU to run it on")
    assert result.returncode == 0, result.stderr
    return result.stdout


def mpi_flags() -> list[str]:
    """They follow the sources."""
    folders = output_of("mpicxx", "--showme:incdirs").split()
    return [*(f"-isystem{folder}" for folder in folders), "-DOMPI_SKIP_MPICXX", "-lmpi"]


def mpirun(ranks: int) -> list[object]:
    """Its own limit ends a job that hangs."""
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", 120, "-n", ranks]
