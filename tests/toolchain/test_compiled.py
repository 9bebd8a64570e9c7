"""The compiled runtime: installing it, one binary on every processor, and headers that don't match it."""

import platform
import re
import shlex
import shutil
from pathlib import Path

import pytest
from compilers import INCLUDES, ROOT, attempt, build, built, cuda_flags, library, output_of, output_on_gpu, run
from consumer import LENET, check_lenet, consumer, succeed

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several instruction sets")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    library()
    folder = tmp_path_factory.mktemp("installed")
    succeed("cmake", "--install", built(""), "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_find_package(prefix, tmp_path):
    finding = "find_package(tenon 0.1 REQUIRED COMPONENTS compiled)"
    configured = consumer(tmp_path, finding, f"-DCMAKE_PREFIX_PATH={prefix}", targets="tenon::compiled")
    assert (configured.returncode, configured.stderr) == (0, "")
    succeed("ninja", cwd=tmp_path / "build")
    check_lenet(tmp_path / "build/app")


@on_x86
def test_an_enclosing_project_cannot_change_its_flags(tmp_path):
    finding = f"""
        add_compile_options(-O2 -O0 -fvisibility=hidden)
        add_library(theirs INTERFACE IMPORTED)
        target_compile_options(theirs INTERFACE -march=native -O1)
        link_libraries(theirs)
        add_subdirectory({ROOT} tenon)"""
    configured = consumer(tmp_path, finding, targets="tenon::compiled")
    assert configured.returncode == 0, configured.stderr
    commands = succeed("ninja", "-t", "commands", "app", cwd=tmp_path / "build").splitlines()
    ours = [each for each in commands if "TENON_INSTRUCTION_SET" in each]
    assert len(ours) > 30
    for command in ours:
        last = [re.findall(rf" {flag}(\S+)", command)[-1] for flag in ("-O", "-march=", "-fvisibility=")]
        assert last == ["2", "x86-64", "default"], command


def test_pkg_config_and_clang(prefix, tmp_path):
    asking = ["pkg-config", "--cflags", "--libs", "tenon-compiled"]
    flags = shlex.split(output_of("env", f"PKG_CONFIG_PATH={prefix}/share/pkgconfig", *asking))
    (tmp_path / "lenet.cpp").write_text(LENET)
    succeed("clang++", "-std=c++20", "lenet.cpp", *flags, "-o", "lenet", cwd=tmp_path)
    check_lenet(tmp_path / "lenet")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_host_compiler_makes_a_gpu_program(compiler, prefix, tmp_path):
    library("tenon_cudnn")
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    finding = "find_package(tenon REQUIRED COMPONENTS compiled_cudnn)"
    configured = consumer(tmp_path, finding, *flags, targets="tenon::compiled_cudnn")
    assert configured.returncode == 0, configured.stderr
    assert "nvcc" not in succeed("ninja", "-v", cwd=tmp_path / "build")
    assert output_on_gpu(tmp_path / "build/app").startswith("loss 2.")


def test_a_functor_for_the_gpu_asks_for_nvcc(tmp_path):
    (tmp_path / "own.cpp").write_text("""
        #include <tenon.hpp>
        using namespace tenon;
        struct twice { TENON_HOST_DEVICE float operator()(float x) const { return 2 * x; } };
        float f(tensor<float, shape<1>, backend::cudnn_t> x) { return elementwise(twice{}, x).item(); }""")
    said = attempt("g++", "-fsyntax-only", "-DTENON_COMPILED", tmp_path / "own.cpp", *cuda_flags()).stderr
    assert (said.count("error:"), "needs nvcc" in said) == (1, True), said


def test_as_a_shared_library_under_hidden_visibility(tmp_path):
    whole = ["-Wl,--whole-archive", library(), "-Wl,--no-whole-archive"]
    script = f"-Wl,--version-script={ROOT / 'cmake/exports.map'}"
    build("g++", "-shared", *whole, script, "-Wl,--no-undefined", "-o", tmp_path / "libtenon.so")
    (tmp_path / "lenet.cpp").write_text(LENET)
    flags = ["-DTENON_COMPILED", "-fvisibility=hidden", tmp_path / "lenet.cpp", tmp_path / "libtenon.so"]
    build("g++", *flags, "-o", tmp_path / "lenet")
    check_lenet(tmp_path / "lenet")


def failure_of(folder, *flags):
    (folder / "empty.cpp").write_text("#include <tenon.hpp>\nint main() {}")
    built_so = run("g++", "-std=c++20", *flags[:1], *INCLUDES, "-DTENON_COMPILED", "empty.cpp", *flags[1:], cwd=folder)
    result = built_so if built_so.returncode != 0 else run(folder / "a.out")
    assert result.returncode != 0
    return result.stderr


def test_headers_of_another_version_fail_to_link(tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "include")
    version = tmp_path / "include/dsl/core/version.hpp"
    version.write_text(re.sub(r"MAJOR \d+", "MAJOR 77", version.read_text()))
    assert re.search("link_the_library_built_for<.*version<77,", failure_of(tmp_path, "-Iinclude", library()))


def test_another_layout_throws_at_the_start(tmp_path):
    assert "built from other headers than this program" in failure_of(tmp_path, "-D_GLIBCXX_DEBUG", library())


def test_both_must_have_cudnn_or_neither(tmp_path):
    assert "::with_TENON_CUDNN" in failure_of(tmp_path, "-O0", library(), *cuda_flags())
    assert "::without_TENON_CUDNN" in failure_of(tmp_path, "-O0", library("tenon_cudnn"))


def test_it_lists_every_functor():
    listed = "".join(source.read_text() for source in (ROOT / "src/kernels").glob("*.cpp"))
    names = set()
    for header in (ROOT / "include/dsl/ops").rglob("*.hpp"):
        text = header.read_text()
        names |= set(re.findall(r"^TENON_DETAIL_FUNCTION_OP\((\w+)", text, re.MULTILINE))
        for part in re.findall(r"^namespace (?:detail::)?functor \{$(.*?)^\}  // namespace", text, re.M | re.S):
            names |= set(re.findall(r"^struct (\w+)[^\n]*\{\n  static constexpr const char\* name", part, re.M))
    assert len(names) > 60
    assert names - set(re.findall(r"\w+", listed)) == {"times_slope"}


def global_code(folder):
    """The functions, and the tables of them, that the objects of one target offer the linker."""
    listing = output_of("nm", "--format=sysv", "--extern-only", "--defined-only", *folder.rglob("*.o"))
    rows = [[field.strip() for field in line.split("|")] for line in listing.splitlines() if "|" in line]
    return {row[0] for row in rows if row[-1].startswith((".text", ".data.rel.ro")) and not row[0].startswith("_ZTI")}


@on_x86
@pytest.mark.parametrize("name", ["avx2", "avx2_vnni", "avx512", "avx512_vnni"])
def test_no_other_code_can_be_merged_with_that_of_a_wider_set(name):
    library()
    offered = global_code(built(f"CMakeFiles/tenon_{name}.dir"))
    assert len(offered) > 50
    assert [each for each in offered if not each.endswith(f".tenon_{name}") and "entry_for_set" not in each] == []


@on_x86
def test_the_baseline_has_no_wider_instruction(tmp_path):
    library()
    objects = [each for name in ("baseline", "linked") for each in built(f"CMakeFiles/tenon_{name}.dir").rglob("*.o")]
    build("g++", "-shared", *objects, "-o", tmp_path / "linked.so")  # objdump is slow on many sections
    code = output_of("objdump", "--disassemble", "--no-show-raw-insn", tmp_path / "linked.so")
    assert "\tmulps" in code
    assert re.findall(r"\tv[a-z]+ .*|%[yz]mm.*", code)[:5] == []


# What the plan says of a product's tiles tells which kernels have been chosen.
PROBE = """
    #include <iostream>
    #include <tenon.hpp>
    using namespace tenon;
    int main() {
      auto p = inference(backend::eigen, [](auto x) { return linear(x, x); });
      p(tensor<float, shape<192, 192>>{});
      std::cout << p.describe();
    }"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    (folder / "probe.cpp").write_text(PROBE)
    build("g++", "-DTENON_COMPILED", folder / "probe.cpp", library(), "-o", folder / "probe")
    return folder / "probe"


def under_qemu(processor, *command, cwd=None):
    if shutil.which("qemu-x86_64") is None:
        pytest.skip("qemu-user is not installed")
    return succeed("qemu-x86_64", "-cpu", processor, *command, cwd=cwd)


@on_x86
@pytest.mark.parametrize(
    ("processor", "tile"), [("Opteron_G1", "6 x 8"), ("SandyBridge", "6 x 8"), ("Haswell", "6 x 16")]
)
def test_the_widest_set_that_the_processor_has_is_chosen(processor, tile, probe):
    assert f"tiles of {tile}" in under_qemu(processor, probe)


@on_x86
def test_the_choice_can_be_limited(probe):
    flags = Path("/proc/cpuinfo").read_text()
    assert f"tiles of 6 x {64 if 'avx512vl' in flags else 16 if 'avx2' in flags else 8}" in output_of(probe)
    assert "tiles of 6 x 8" in output_of("env", "TENON_INSTRUCTIONS=baseline", probe)
    assert "is avx9, but must be baseline, avx2" in run("env", "TENON_INSTRUCTIONS=avx9", probe).stderr


# Without AVX-512, the suite itself shows what Haswell would.
NARROWER = ["Opteron_G1", *(["Haswell"] if "avx512" in Path("/proc/cpuinfo").read_text() else [])]


@on_x86
@pytest.mark.parametrize("processor", NARROWER)
def test_one_binary_gives_the_right_results_under_qemu(processor):
    library()
    # Emulated, reading PyTorch's numbers takes half a minute, and the cases with large shapes would take more.
    chosen = [
        "--source-file=*/transformer.cpp,*/cross_entropy.cpp,*/ops/int8.cpp,*/max_pool.cpp,*/conv.cpp,*/layers.cpp",
        "--test-case=transformer*,multi*,kv_cache*,cross_entropy*,int8*,max_pool*,conv: merged*,layers: mix*,batch*",
        "--test-case-exclude=*long*,*large*,*tensor cores*,*every option*,cross_entropy: PyTorch*",
    ]
    said = under_qemu(processor, built("tests/test_cpu"), *chosen, cwd=ROOT / "tests")
    assert re.search(r"test cases: +[1-9]\d+ \| +\d+ passed \| 0 failed", said), said
