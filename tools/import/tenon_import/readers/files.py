"""Tells from its bytes what kind a model's file is."""

import zipfile
from importlib.util import find_spec
from pathlib import Path

from ..errors import MAX_BYTES, ModelError
from .source import Source

PICKLE = """it is a pickle or TorchScript, and loading it could run code. Where you have the model, export it:

  program = torch.export.export(model.eval(), (example_input,))
  torch.export.save(program, "model.pt2")
"""


def read_archive(path: Path) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            is_pickle = any(name.partition("/")[2] == "data.pkl" for name in archive.namelist())
    except zipfile.BadZipFile as cause:
        raise ModelError("it is damaged or cut short") from cause
    if is_pickle:
        raise ModelError(PICKLE)
    if find_spec("torch") is None:
        raise ModelError("reading a .pt2 file needs PyTorch: pip install torch")
    from . import pt2

    with path.open("rb") as file:
        return pt2.read(file)


def read_file(path: Path) -> Source:
    try:
        if not path.is_file():
            raise ModelError("it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"it is over the limit of {MAX_BYTES >> 30} GiB")
        with path.open("rb") as file:
            start = file.read(9)
        if start.startswith(b"PK"):
            return read_archive(path)
        if start.startswith(b"\x80"):
            raise ModelError(PICKLE)
        if start[8:] == b"{" and path.suffix == ".safetensors":
            raise ModelError("it has weights but no model; export the model with torch.export.save")
        if path.suffix == ".pt2":
            raise ModelError("it is damaged or cut short: it is no zip archive")
        from . import onnx

        return onnx.read(path)
    except (ModelError, OSError) as cause:
        raise ModelError(f"can't import {path}: {cause}") from cause
