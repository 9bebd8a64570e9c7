"""Every C++ block in the docs is a whole program. It builds with no warning, and prints the text block after it.

A page's Python blocks run first, in the same folder. The blocks link the compiled runtime if the build has it.
"""

import re
import shutil
import sys

import pytest
from compilers import GPU_FLAGS, ROOT, build, built, cuda_flags, mpi_flags, mpirun, output_of, output_on_gpu
from consumer import succeed

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(match[1], match[2], page, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, match in enumerate(
        re.finditer(r"```cpp\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)
    )
]


def runtime(name="tenon"):
    path = built(f"lib{name}.a")
    return ["-DTENON_COMPILED", path] if path.exists() else []


@pytest.fixture(scope="module")
def precompiled(tmp_path_factory):
    """The flags that spare each block the parsing of <tenon.hpp>."""
    header = tmp_path_factory.mktemp("precompiled") / "first.hpp"
    header.write_text("#include <tenon.hpp>\n")
    build("g++", "-x", "c++-header", *runtime()[:1], header)
    return ["-include", header]


# The first has a test of its own, below.
@pytest.mark.parametrize(("code", "printed", "page"), BLOCKS[1:])
def test_block(code, printed, page, precompiled, tmp_path):
    assert "#include <tenon" in code
    for script in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        output_of(
            "env",
            f"PYTHONPATH={ROOT}/scripts:{ROOT}/tools/import",
            sys.executable,
            "-W",
            "ignore",
            "-c",
            script,
            cwd=tmp_path,
        )
    source, program = tmp_path / "block.cpp", tmp_path / "block"
    source.write_text(code)
    if "backend::cudnn" in code or "make_handle" in code:
        if runtime("tenon_cudnn") and "TENON_HOST_DEVICE" not in code and "__global__" not in code:
            build("g++", source, *runtime("tenon_cudnn"), *cuda_flags(), "-o", program)
        else:
            build("nvcc", source.rename(source.with_suffix(".cu")), *runtime("tenon_cudnn"), *GPU_FLAGS, "-o", program)
        found = output_on_gpu(program)
    elif "distributed::world" in code:
        build("g++", source, *runtime(), *mpi_flags(), "-o", program)
        found = output_of(*mpirun(3), program, cwd=tmp_path)
    else:
        build("g++", *precompiled, source, *runtime(), "-o", program, *(["-lz"] if "idx.hpp" in code else []))
        found = output_of(program, cwd=tmp_path)
    assert printed in (None, found)


@pytest.mark.parametrize("compiler", ["g++", "clang++", "nvcc"])
def test_the_first_program_with_each_compiler(compiler, tmp_path):
    source = tmp_path / ("lenet.cu" if compiler == "nvcc" else "lenet.cpp")
    source.write_text(BLOCKS[0].values[0])
    # Optimising takes long, and is of no use to a program that can't be run.
    level = ["-O0", "--Ofast-compile=max"] if compiler == "nvcc" and not shutil.which("nvidia-smi") else ["-O2"]
    build(compiler, *level, source, *(GPU_FLAGS if compiler == "nvcc" else []), "-o", tmp_path / "lenet")
    found = output_on_gpu(tmp_path / "lenet") if compiler == "nvcc" else output_of(tmp_path / "lenet", cwd=tmp_path)
    assert re.fullmatch(r"loss 2\.\d+\n\[(\d, ){6}\d\]\n", found)
    assert (tmp_path / "lenet.safetensors").exists()


def test_the_site_builds_with_every_link_and_a_search_index(tmp_path):
    succeed("env", f"PYTHON={sys.executable}", ROOT / "scripts/site", tmp_path / "site")
    assert "kv_cache" in (tmp_path / "site/search/search_index.json").read_text()


def test_the_reference_is_that_of_the_headers():
    if shutil.which("nvcc") is None:
        pytest.skip("the GPU's names need CUDA's headers")
    written = output_of(sys.executable, ROOT / "tools/manual/reference.py")
    assert written.count("\n### ") > 400
    assert (ROOT / "docs/reference.md").read_text() == written, "run tools/manual/reference.py > docs/reference.md"


def test_the_sweep_has_every_op_of_the_manual():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("ops", "windows", "transformers"))
    cells = " ".join(re.findall(r"^\| (`.*?) \| ", pages, re.MULTILINE))
    names = set(re.findall(r"(?<![^ ])`([a-z_0-9]+)[<(`]", cells))
    options = {"ceil_mode", "exclude_padding", "flip_kernel", "output_padding", "padding_end", "padding_same"}
    script = "import table; print(*(row.source for _, row in table.ROWS))"
    sources = output_of(sys.executable, "-B", "-W", "ignore", "-c", script, cwd=ROOT / "benchmarks/untuned")
    assert len(names) > 150
    assert names - options - {"q", "k", "v", "mask"} - set(re.findall(r"\w+", sources)) == set()
