"""The headers, as different compilers, flags and neighbours see them."""

import re
import sys
from pathlib import Path

import pytest
from compilers import INCLUDES, ROOT, build, mpi_flags, output_of

sys.path.append(str(ROOT / "benchmarks"))
from build_time import resnet_source

HEADERS = sorted((ROOT / "include").rglob("*.hpp"))
SOURCES = Path(__file__).parent
NVCC_CHECKS = ["-x", "cu", "--Ofast-compile=max", "-Xcompiler=-fsyntax-only", "-DTENON_CUDNN", "-c"]


def test_the_front_end_includes_no_vendor_header():
    for header in (ROOT / "include/dsl").rglob("*.hpp"):
        assert not re.search(r'#include\s*[<"].*(Eigen|eigen/|cuda|cudnn|cublas|mpi\.|nccl)', header.read_text()), (
            header
        )


def test_includes_run_one_way():
    levels = {"dsl/core": 0, "dsl/graph": 1, "backend/interface": 1, "dsl/ops": 2, "dsl/passes": 3, "dsl/runtime": 4}

    def level(header):
        name = header.relative_to(ROOT / "include")
        return levels.get("/".join(name.parts[:2]), 5 if name.parts[0] == "dsl" else 6)

    backwards = [
        (header.name, name)
        for header in HEADERS
        for name in re.findall(r'#include "(.*)"', header.read_text())
        if level((header.parent / name).resolve()) > level(header)
    ]
    assert backwards == []


def test_one_file_reads_cudnn_version_macros_and_no_if_tests_them():
    macros = r"CUDNN_(MAJOR|MINOR|PATCHLEVEL|VERSION)\b"
    assert [h.name for h in HEADERS if re.search(macros, h.read_text())] == ["version.hpp"]
    assert not [h for h in HEADERS if re.search(rf"#\s*(el)?if.*{macros}", h.read_text())]


def test_every_kernel_that_may_start_early_waits_for_its_inputs():
    launched_apart = ROOT / "include/backend/cudnn/rnn/recurrence.hpp"
    texts = [re.sub(r"#define KERNEL.*", "", h.read_text()) for h in HEADERS if h != launched_apart]
    bodies = [body for text in texts for body in re.findall(r"__global__.*?\n}", text, re.S)]
    # A generated kernel may wait in a function that it calls.
    bodies += [text for text in texts if re.search(r"\bKERNEL\(", text)]
    assert bodies
    assert [body for body in bodies if "await_inputs();" not in body] == []


def test_the_kernels_build_for_turing(tmp_path):
    """The suite is built for Hopper, and takes the other branch wherever an instruction is new."""
    (tmp_path / "old.cu").write_text("""
        #include <tenon.hpp>
        using namespace tenon;
        void run(tensor<bfloat16, shape<1, 8, 4, 4>> x, tensor<std::int8_t, shape<8, 8>> q) {
          training(backend::cudnn, [](auto a) {
            return gradient(sum(max_pool<window<2>>(relu(batch_norm(conv<padding<2>>(a, a))))), a); })(x);
          inference(backend::cudnn, [](auto a) { return int8_linear<std::int32_t>(a, a); })(q);
          inference(backend::cudnn, [](auto a) { return matmul(a, a); })(x);
        }""")
    flags = ["-arch=sm_75", "--Ofast-compile=max", "-DTENON_CUDNN", "-cubin"]
    build("nvcc", *flags, tmp_path / "old.cu", "-o", tmp_path / "old.cubin")


def test_a_transformer_builds_for_the_gpu_without_the_compiled_runtime(tmp_path):
    """nvcc rewrites the host's code, and not always well. Most of the suite sees that code only through g++."""
    build("nvcc", "-arch=sm_90", *NVCC_CHECKS, ROOT / "benchmarks/gpt2_step.cpp", "-o", tmp_path / "gpt2.o")


@pytest.mark.parametrize("name", ["tenon.hpp", "dsl/io.hpp", "dsl/idx.hpp", "tenon_distributed.hpp"])
def test_a_public_header_stands_alone_among_system_macros(name, tmp_path):
    macros = {"min(a, b)": "(a)", "max(a, b)": "(a)", "small": "char", "Bool": "int", "Status": "int"}
    macros |= {"None": "0L", "Complex": "0", "B0": "0000000"}
    lines = [f"#define {macro} {text}" for macro, text in macros.items()]
    lines += [f"#include <{name}>", "#include <tenon.hpp>", "static_assert(min(1, 2) + max(3, 4) + None + B0 == 4);"]
    lines += [
        "struct net { TENON_MODULE(net, (tenon::nn::linear<1, 1>, fc)); };",
        "float f() { return net{}.fc.bias.item(); }",
    ]
    (tmp_path / "macros.cpp").write_text("\n".join(lines))
    build("g++", "-fsyntax-only", tmp_path / "macros.cpp", *(mpi_flags() if "distributed" in name else []))


def link_both_ways(linker, first, second, tmp_path):
    for order in ((first, second), (second, first)):
        build(linker, *order, "-o", tmp_path / "mixed")
        assert output_of(tmp_path / "mixed") == "agree\n"


@pytest.fixture(scope="module")
def baseline_half(tmp_path_factory):
    half = tmp_path_factory.mktemp("halves") / "first.o"
    build("g++", "-O0", "-c", SOURCES / "first_half.cpp", "-o", half)
    return half


def test_files_built_for_different_instruction_sets_link(baseline_half, tmp_path):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    build("g++", "-O0", "-mavx2", "-mfma", "-c", SOURCES / "second_half.cpp", "-o", tmp_path / "second.o")
    link_both_ways("g++", baseline_half, tmp_path / "second.o", tmp_path)


def test_files_built_by_nvcc_and_the_host_compiler_link(baseline_half, tmp_path):
    build("nvcc", "-x", "cu", "-O0", "-c", SOURCES / "second_half.cpp", "-o", tmp_path / "second.o")
    link_both_ways("nvcc", baseline_half, tmp_path / "second.o", tmp_path)


def test_depth_does_not_strain_the_compiler(tmp_path):
    """Every layer is written out, with no loop: a chain of 200, and 50 residual blocks of three."""
    chain = "".join(f"auto a{n + 1} = tanh(fc[{n}](a{n}));" for n in range(200))
    blocks = "".join(
        f"auto b{n + 1} = relu(b{n} + c[{3 * n}](relu(c[{3 * n + 1}](relu(c[{3 * n + 2}](b{n}))))));" for n in range(50)
    )
    (tmp_path / "deep.cpp").write_text(f"""
        #include <iostream>
        #include <tenon.hpp>
        using namespace tenon;
        struct net {{ TENON_MODULE(net, (std::array<nn::linear<4, 4>, 200>, fc),
                                  (std::array<nn::conv2d<4, 4, 1>, 150>, c));
          auto operator()(auto b0) const {{ {blocks} auto a0 = flatten(b50); {chain} return a200; }} }};
        int main() {{
          manual_seed(0);
          net model;
          optim::sgd sgd{{model, {{.lr = 0.1}}}};
          auto step = training(backend::eigen, [&](auto x) {{ auto y = sum(model(x)); sgd.minimize(y); return y; }});
          const float before = step(tensor<float, shape<1, 4, 1, 1>>{{}}).item();
          std::cout << (step(tensor<float, shape<1, 4, 1, 1>>{{}}).item() < before);
        }}""")
    limited = ["prlimit", f"--as={2 << 30}", "g++", "-std=c++20", "-O2", *INCLUDES]
    output_of(*limited, tmp_path / "deep.cpp", "-o", tmp_path / "deep")
    assert output_of(tmp_path / "deep") == "1"


@pytest.mark.parametrize(("compiler", "flags"), [("clang++", ["-fsyntax-only"]), ("nvcc", NVCC_CHECKS)])
def test_resnet152_builds_with_default_limits(compiler, flags, tmp_path):
    (tmp_path / "resnet.cpp").write_text(resnet_source(152))
    build(compiler, *flags, tmp_path / "resnet.cpp", *(["-o", tmp_path / "resnet.o"] if compiler == "nvcc" else []))


def test_resnet152_builds_in_two_gigabytes_and_takes_a_step(tmp_path):
    (tmp_path / "resnet.cpp").write_text(resnet_source(152))
    limited = ["prlimit", f"--as={2 << 30}", "g++", "-std=c++20", "-O2", *INCLUDES]
    output_of(*limited, tmp_path / "resnet.cpp", "-o", tmp_path / "resnet")
    assert 5 < float(output_of(tmp_path / "resnet").split()[1]) < 9  # near log(1000)
