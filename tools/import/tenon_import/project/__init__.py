"""The files of an imported model: making them, writing them without loss, and building the check."""

import hashlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template

import numpy as np
from safetensors.numpy import save_file

from ..errors import ModelError
from ..examples import Example
from ..graph import Array, Graph, cpp_type
from ..printer.header import Header
from ..printer.names import wrapped
from ..sizes import is_symbolic

HERE = Path(__file__).parent
# It has the hashes of what was written, which tell an edited file from one that may be replaced.
MANIFEST = ".tenon-import.json"
TOLERANCES = {"float16": 1e-2, "bfloat16": 3e-2}

Files = dict[str, Callable[[Path], object]]


def library() -> Path:
    """The package's copy of Tenon, or the checkout that it runs from."""
    own = HERE.parent / "library"
    return own if own.exists() else HERE.resolve().parents[3]


def check_of(graph: Graph, name: str, labels: list[str]) -> str:
    inputs = []
    for number, x in enumerate(graph.inputs):
        element = cpp_type(x.dtype).replace("bfloat", "tenon::bfloat") if x.dtype != "float16" else "tenon::float16"
        extents = ["tenon::dynamic" if is_symbolic(each) else str(each) for each in x.shape]
        inputs.append(f"saved.input<{', '.join([element, *extents])}>({number})")
    types = [x.dtype for x in [*graph.inputs, *(y for node in graph.nodes for y in node.outputs)]]
    text = Template((HERE / "check.cpp.in").read_text()).substitute(
        name=name,
        labels=", ".join(f'"{each}"' for each in labels),
        tolerance=max((TOLERANCES.get(each, 1e-4) for each in types), default=1e-4),
        inputs=", ".join(inputs),
    )
    return "".join(f"{each}\n" for line in text.splitlines() for each in wrapped(line))


def text_file(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(text, encoding="utf-8")


def arrays_file(arrays: dict[str, Array]) -> Callable[[Path], object]:
    dense = {key: np.asarray(each, order="C") for key, each in arrays.items()}
    return partial(save_file, dense, metadata={"format": "pt"})


def files_of(graph: Graph, header: Header, examples: list[Example], name: str) -> Files:
    labels = [f"example{number + 1}" for number in range(len(examples))]
    saved = {
        f"{label}.{side}{number}": array
        for label, example in zip(labels, examples, strict=True)
        for side, arrays in zip(("input", "output"), example, strict=True)
        for number, array in enumerate(arrays)
    }
    bracket = "=" * (str(library()).count("=") + 1)
    cmake = Template((HERE / "CMakeLists.txt.in").read_text()).substitute(library=f"[{bracket}[{library()}]{bracket}]")
    return {
        f"{name}.hpp": text_file(header.text),
        f"{name}.safetensors": arrays_file(header.weights),
        f"{name}.examples.safetensors": arrays_file(saved),
        f"{name}_check.cpp": text_file(check_of(graph, name, labels)),
        "tenon-check.hpp": text_file((HERE / "tenon-check.hpp").read_text()),
        "CMakeLists.txt": text_file(cmake),
    }


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def written_before(folder: Path) -> dict[str, list[str]]:
    try:
        return {name: list(each) for name, each in json.loads((folder / MANIFEST).read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def write(files: Files, folder: Path, force: bool) -> None:
    """All are finished beside their targets before any is replaced."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".tenon-import-") as temporary:
            draft = Path(temporary)
            for name, make in files.items():
                make(draft / name)
            known = written_before(folder)
            new = {name: digest(draft / name) for name in files}
            old = {name: digest(folder / name) for name in files if (folder / name).exists()}
            edited = [name for name, each in old.items() if each not in [new[name], *known.get(name, [])]]
            if edited and not force:
                listed = ", ".join(str(folder / name) for name in edited)
                raise ModelError(f"{listed} isn't what the importer wrote; to overwrite it, pass --force")
            # With both hashes, a run that is killed from here on leaves nothing that looks edited.
            known |= {name: [each, old.get(name, each)] if name not in edited else [each] for name, each in new.items()}
            (draft / MANIFEST).write_text(json.dumps(known, indent=1))
            for name in (MANIFEST, *files):
                (draft / name).chmod((draft / MANIFEST if name == MANIFEST else folder / MANIFEST).stat().st_mode)
                (draft / name).replace(folder / name)
    except Exception as cause:
        if missing:
            shutil.rmtree(missing[-1], ignore_errors=True)
        if isinstance(cause, ModelError):
            raise
        raise ModelError(f"can't write to {folder}: {cause}") from cause


def check(folder: Path, name: str) -> None:
    if shutil.which("cmake") is None:
        raise ModelError("the files are written, but checking them needs CMake")
    build, program = folder / "build", f"{name}_check"
    for command in (["-S", str(folder), "-B", str(build)], ["--build", str(build), "--target", program]):
        result = subprocess.run(["cmake", *command], capture_output=True, text=True, errors="replace", check=False)
        if result.returncode != 0:
            raise ModelError(f"the files are written, but don't build:\n{(result.stdout + result.stderr)[-6000:]}")
    if subprocess.run([build.resolve() / program, folder], check=False).returncode != 0:
        raise ModelError("the files are written, but the results don't agree with the source's")
