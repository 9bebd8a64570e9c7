"""A program, built outside the checkout in each of the ways that the manual gives. test_docs has plain -I."""

import os
import re
import shlex
import shutil
import sys

import pytest
from compilers import ROOT, attempt, output_of, run
from consumer import LENET, check_lenet, consumer, succeed


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the checkout's files as they are now."""
    folder = tmp_path_factory.mktemp("source") / "tenon"
    for name in output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in ("init -b main", "add .", "-c user.name=test -c user.email= commit -m copy"):
        succeed("git", *command.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def packages(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    succeed("cmake", "-S", source, "-B", folder)
    succeed("cmake", "--install", folder, "--prefix", folder / "first place")
    (folder / "first place").rename(folder / "moved prefix")
    succeed("cpack", cwd=folder)
    return folder


# Where LeNet has been built from the same files already, this is enough.
SMALL = """
    #include <iostream>
    #include <tenon.hpp>
    int main() { std::cout << tenon::tensor<int, tenon::shape<2>>{1, 2}; }"""


def check_consumer(folder, finding, *flags, code=LENET):
    configured = consumer(folder, finding, *flags, code=code)
    assert (configured.returncode, configured.stderr) == (0, "")
    assert "CUDA" not in configured.stdout
    compiling, _linking = succeed("ninja", "-v", cwd=folder / "build").splitlines()
    is_faulty = output_of("c++", "-dumpfullversion", "-dumpversion").startswith(("12.0", "12.1", "12.2"))
    needed = {"-mmove-max=128", "-mstore-max=128", "-DTENON_NARROW_MOVES"} if is_faulty else set()
    assert set(re.findall(r" (-(?:W|O|m|f|DTENON)\S*)", compiling)) == needed
    if code == LENET:
        check_lenet(folder / "build/app")
    else:
        assert output_of(folder / "build/app") == "[1, 2]"


def test_find_package(packages, tmp_path):
    assert (packages / "moved prefix/include/tenon/tenon.hpp").exists()
    check_consumer(tmp_path, "find_package(tenon 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={packages / 'moved prefix'}")


def test_add_subdirectory(source, tmp_path):
    check_consumer(tmp_path, f"add_subdirectory({source} tenon)", code=SMALL)
    succeed("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_fetch_content(source, tmp_path):
    fetching = f"FetchContent_Declare(tenon GIT_REPOSITORY {source.as_uri()} GIT_TAG main)"
    check_consumer(tmp_path, f"include(FetchContent)\n{fetching}\nFetchContent_MakeAvailable(tenon)")


def test_the_archive_with_pkg_config(packages, tmp_path):
    succeed("tar", "-xf", *packages.glob("tenon-*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    flags = output_of("env", f"PKG_CONFIG_PATH={tmp_path}/share/pkgconfig", "pkg-config", "--cflags", "--libs", "tenon")
    (tmp_path / "lenet.cpp").write_text(LENET)
    succeed("g++", "-std=c++23", "lenet.cpp", *shlex.split(flags), "-o", "lenet", cwd=tmp_path)
    check_lenet(tmp_path / "lenet")


def test_the_debian_package(packages, tmp_path):
    (package,) = packages.glob("libtenon-dev_*_all.deb")
    assert "libeigen3-dev" in output_of("dpkg-deb", "--field", package, "Depends")
    succeed("dpkg-deb", "--extract", package, tmp_path / "root")
    check_consumer(tmp_path, "find_package(tenon REQUIRED)", f"-DCMAKE_PREFIX_PATH={tmp_path / 'root/usr'}", code=SMALL)


def test_the_components(packages, tmp_path):
    if shutil.which("nvcc") is None:
        pytest.skip("nvcc is not installed")
    code = """
        #include <cudnn.h>
        #include <mpi.h>
        #include <nccl.h>
        static_assert(__cplusplus >= 202002 && TENON_CUDNN);
        int a, b;
        int main() { return ncclGetVersion(&a) + MPI_Get_version(&a, &b) + (cudnnGetVersion() == 0); }"""
    configured = consumer(
        tmp_path,
        "find_package(tenon REQUIRED COMPONENTS cudnn distributed)",
        f"-DCMAKE_PREFIX_PATH={packages / 'moved prefix'}",
        targets="tenon::cudnn tenon::distributed",
        name="app.cu",
        code=code,
    )
    assert configured.returncode == 0, configured.stderr
    succeed("ninja", cwd=tmp_path / "build")
    succeed(tmp_path / "build/app")


FIND = "find_package(tenon REQUIRED COMPONENTS cudnn)"


@pytest.mark.parametrize(
    ("cards", "finding", "flags", "expected"),
    [
        ("8.9", FIND, [], ["89"]),
        ("9.0 8.0 9.0", "set(TENON_CUDA ON)\nadd_subdirectory(SOURCE tenon)\nenable_language(CUDA)", [], ["80", "90"]),
        ("12.0", f"enable_language(CUDA)\n{FIND}", [], ["120"]),
        ("", FIND, [], ["75", "80", "90"]),
        ("9.0", f"enable_language(CUDA)\n{FIND}", ["-DCMAKE_CUDA_ARCHITECTURES=75"], ["75"]),
        ("9.0", f'set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "CUDA architectures")\n{FIND}', [], ["75"]),
        ("9.0", f"set(ENV{{CUDAARCHS}} 86)\n{FIND}", [], ["86"]),
    ],
)
def test_the_architecture_is_the_users_or_else_the_cards(
    cards, finding, flags, expected, source, packages, tmp_path, monkeypatch
):
    if shutil.which("nvcc") is None:
        pytest.skip("nvcc is not installed")
    stand_in = tmp_path / "bin/nvidia-smi"
    stand_in.parent.mkdir()
    stand_in.write_text(f"#!/bin/sh\nprintf '%s\\n' {cards}" if cards else "#!/bin/sh\necho 'no driver 1.0'; exit 9")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDAARCHS", raising=False)
    flags = [*flags, f"-DCMAKE_PREFIX_PATH={packages / 'moved prefix'}"]
    configured = consumer(
        tmp_path, finding.replace("SOURCE", str(source)), *flags, targets="tenon::cudnn", name="app.cu"
    )
    assert configured.returncode == 0, configured.stderr
    commands = succeed("ninja", "-t", "commands", cwd=tmp_path / "build")
    assert sorted(set(re.findall(r"arch=compute_(\d+)", commands))) == expected


@pytest.mark.parametrize(
    ("part", "hidden", "words"),
    [
        ("", "Eigen3", "install libeigen3-dev"),
        ("", "Boost", "install libboost-dev"),
        ("distributed", "MPI", "install libopenmpi-dev"),
        ("cudnn", "CUDAToolkit", "install NVIDIA's cuda-toolkit"),
        ("opencl", "nothing", "no component opencl"),
        ("compiled", "nothing", "installed without compiled: configure it with -DTENON_COMPILED=ON"),
    ],
)
def test_what_is_missing_is_named(part, hidden, words, packages, tmp_path):
    flags = [f"-DCMAKE_PREFIX_PATH={packages / 'moved prefix'}", f"-DCMAKE_DISABLE_FIND_PACKAGE_{hidden}=ON"]
    assert words in " ".join(consumer(tmp_path, f"find_package(tenon REQUIRED {part})", *flags).stderr.split())


def test_a_missing_eigen_is_named_without_cmake(tmp_path):
    (tmp_path / "bare.cpp").write_text("#include <tenon.hpp>")
    assert "libeigen3-dev" in run("g++", "-std=c++20", f"-I{ROOT}/include", "-E", tmp_path / "bare.cpp").stderr
    assert "-std=c++20" in attempt("g++", "-std=c++17", "-E", tmp_path / "bare.cpp").stderr


@pytest.mark.parametrize(
    ("variable", "inside", "library"),
    [
        ("CUDNN_ROOT", "", "lib64/libcudnn.so"),
        ("CONDA_PREFIX", "", "lib/libcudnn.so"),
        ("PYTHONPATH", "nvidia/cudnn", "lib/libcudnn.so.9"),
    ],
)
def test_where_cudnn_is_found(variable, inside, library, tmp_path):
    home = tmp_path / "home" / inside
    for name in ("include/cudnn.h", library):
        (home / name).parent.mkdir(parents=True)
        (home / name).touch()
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app CXX)
        include({ROOT}/cmake/dependencies.cmake)
        tenon_find_nvidia(cudnn 9)
        message(STATUS "found ${{CUDNN_INCLUDE_DIR}} ${{CUDNN_LIBRARY}}")""")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"')
    (tmp_path / "bin/python3").chmod(0o755)
    setting = [f"{variable}={tmp_path / 'home'}", f"PATH={tmp_path / 'bin'}:{os.environ['PATH']}"]
    said = succeed("env", *setting, "cmake", "-S", tmp_path, "-B", tmp_path / "build")
    assert f"found {home}/include {home}/{library}\n" in said
