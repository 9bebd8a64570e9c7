"""A project of a user's, outside the checkout."""

import re
import subprocess
from pathlib import Path

from compilers import ROOT, output_of, run

LENET = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]


def succeed(*command: object, cwd: Path | None = None) -> str:
    result = run(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def consumer(
    folder: Path, finding: str, *flags: str, targets: str = "tenon::tenon", name: str = "lenet.cpp", code: str = LENET
) -> subprocess.CompletedProcess[str]:
    """Configures a project whose own folders have the names of Tenon's, and come first."""
    for own in ("dsl/core/tensor.hpp", "dsl/core/tags.hpp", "backend/eigen.hpp"):
        (folder / own).parent.mkdir(parents=True, exist_ok=True)
        (folder / own).write_text("#error this is the consumer's own\n")
    (folder / name).write_text(code)
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app CXX)
        include_directories(.)
        {finding}
        add_executable(app {name})
        target_link_libraries(app PRIVATE {targets})""")
    return run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *flags)


def check_lenet(program: Path) -> None:
    assert re.fullmatch(r"loss 2\.\d+\n\[(\d, ){6}\d\]\n", output_of(program, cwd=program.parent))
