"""The README's LeNet from a Conan package. The dependencies are the system's, so no remote is needed."""

import sys
from pathlib import Path

import pytest
from compilers import ROOT
from consumer import check_lenet, consumer, succeed

PROFILE = """include(default)
[settings]
compiler.cppstd=20
[platform_requires]
boost/1.74.0
eigen/3.4.0
nlohmann_json/3.11.2
"""


@pytest.mark.parametrize(("compiled", "target"), [(False, "tenon::tenon"), (True, "tenon::compiled")])
def test_create_and_use(compiled, target, tmp_path, monkeypatch):
    monkeypatch.setenv("CONAN_HOME", str(tmp_path / "home"))
    conan = Path(sys.executable).with_name("conan")
    (tmp_path / "profile").write_text(PROFILE)
    flags = ["--profile", tmp_path / "profile", "--no-remote", "-o", f"tenon/*:compiled={compiled}"]
    succeed(conan, "profile", "detect")
    succeed(conan, "create", ROOT / "packaging/conan", *flags)
    generators = ["-g", "CMakeToolchain", "-g", "CMakeDeps", "--output-folder", tmp_path / "conan"]
    succeed(conan, "install", "--requires", "tenon/[*]", *generators, *flags, cwd=tmp_path)
    toolchain = [f"--toolchain={tmp_path}/conan/conan_toolchain.cmake", "-DCMAKE_BUILD_TYPE=Release"]
    configured = consumer(tmp_path / "app", "find_package(tenon REQUIRED)", *toolchain, targets=target)
    assert configured.returncode == 0, configured.stderr
    assert str(tmp_path / "home") in succeed("ninja", "-v", cwd=tmp_path / "app/build")
    check_lenet(tmp_path / "app/build/app")
