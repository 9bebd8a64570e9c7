"""Turns a PyTorch or ONNX model into a readable C++ header for Tenon, its weights, and a program that checks both."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import project
from .errors import ModelError, UnsupportedError
from .examples import examples_of, read_inputs
from .graph import Array
from .printer.header import header_of
from .printer.names import RESERVED, identifier, snake_case
from .readers.files import read_file
from .readers.source import Source

__all__ = ["ModelError", "convert", "convert_file"]


def name_for(given: str | None, stem: str) -> str:
    if given is None:
        return identifier(stem, "model")
    if not given.isascii() or not given.isidentifier() or given in RESERVED or "__" in given:
        raise ModelError(f"the name {given!r} can't be that of a struct; try {identifier(given, 'model')}")
    return given


def finish(source: Source, given: Sequence[list[Array]], out: Path, name: str, check: bool, force: bool) -> Path:
    if not source.graph.outputs:
        raise ModelError("it returns no tensor")
    try:
        header = header_of(source.graph, name)
    except UnsupportedError as cause:
        raise ModelError(str(cause)) from cause
    project.write(project.files_of(source.graph, header, examples_of(source, given), name), out, force)
    if check:
        project.check(out, name)
    return out / f"{name}.hpp"


def convert_file(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    name: str | None = None,
    *,
    inputs: Sequence[str | os.PathLike[str]] = (),
    check: bool = False,
    force: bool = False,
) -> Path:
    """Imports a .pt2 or an .onnx file, and gives the path of the header. `inputs` are .npz files for the check."""
    name = name_for(name, Path(model).stem)
    source = read_file(Path(model))
    return finish(source, [read_inputs(Path(each), source.graph) for each in inputs], Path(out), name, check, force)


def convert(
    module: Any,
    example_inputs: Any,
    out: str | os.PathLike[str],
    name: str | None = None,
    *,
    dynamic_shapes: Any = None,
    check: bool = False,
    force: bool = False,
) -> Path:
    """Imports a PyTorch module as it is in eval mode, and gives the path of the header.

    `example_inputs` is a tensor, a tuple of arguments or a dict of them; `dynamic_shapes` is `torch.export`'s.
    """
    import torch

    from .readers import pt2

    name = name_for(name, snake_case(type(module).__name__))
    given = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    arguments, keywords = ((), dict(example_inputs)) if isinstance(example_inputs, Mapping) else (tuple(given), None)
    modes = {each: each.training for each in module.modules()}
    try:
        program = torch.export.export(module.eval(), arguments, keywords, dynamic_shapes=dynamic_shapes)
    finally:
        for each, is_training in modes.items():
            each.training = is_training
    file = io.BytesIO()
    torch.export.save(program, file)
    return finish(pt2.read(file), [], Path(out), name, check, force)
