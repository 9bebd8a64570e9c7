"""Inputs for the check, and what the source gives for them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from .errors import ModelError, printable
from .graph import Array, Graph
from .readers.source import Source
from .sizes import Size, is_symbolic

Example = tuple[list[Array], list[Array]]
# Made-up inputs have batches of 2 and then 1, and the first two of these lengths that the source takes.
LENGTHS = 8, 24, 64, 96, 224, 256, 512, 16000, 12000
MOST_ELEMENTS = 1 << 24


def extents_in(graph: Graph, inputs: Sequence[Array]) -> dict[Size, int]:
    """Of the dynamic axes. It refuses inputs that don't fit."""
    if len(inputs) != len(graph.inputs):
        raise ModelError(f"the model takes {len(graph.inputs)} inputs, but an example has {len(inputs)}")
    found: dict[Size, int] = {}
    for x, given in zip(graph.inputs, inputs, strict=True):
        pairs = zip(x.shape, given.shape, strict=False)
        wanted = tuple(found.setdefault(own, n) if is_symbolic(own) else own for own, n in pairs)
        if (wanted, x.rank, x.dtype) != (given.shape, given.ndim, given.dtype.name):
            expected = printable(f"{x.name} must be {x.dtype} {list(x.shape)}")
            raise ModelError(f"the input {expected}, but an example has {given.dtype} {list(given.shape)}")
    return found


def meets_guards(graph: Graph, extents: dict[Size, int]) -> bool:
    gaps = [(sympy.sympify(right - left).xreplace(extents), relation) for left, relation, right in graph.guards]
    return all(gap == 0 if relation == "==" else gap >= 0 for gap, relation in gaps)


def read_inputs(path: Path, graph: Graph) -> list[Array]:
    """From what `numpy.savez` wrote: by the inputs' names, or else in order."""
    try:
        with np.load(path, allow_pickle=False) as file:
            names = [x.name for x in graph.inputs]
            return [file[name] for name in (names if set(names) == set(file) else file)]
    except Exception as cause:
        raise ModelError(f"can't read {path} as the output of numpy.savez ({printable(cause)})") from cause


def other_sizes(graph: Graph, saved: list[Array]) -> Iterator[list[Array]]:
    """Integers repeat the saved ones, or are 0 and 1, which suit both tokens and masks."""
    known = extents_in(graph, saved) if saved else {}
    batches = {x.shape[0] for x in graph.inputs if x.rank > 1}
    symbols = {extent for x in graph.inputs for extent in x.shape if is_symbolic(extent)}
    tried = [{n: round(known[n] * factor) or 1 for n in known} for factor in (1.5, 2, 0.5)] if saved else []
    tried += [dict.fromkeys(symbols, length) for length in LENGTHS if not saved]
    random = np.random.default_rng(0)
    for number, lengths in enumerate(tried if symbols else tried[:1] * (not saved)):
        batch = {n: 1 if known.get(n, number % 2 + 1) > 1 else 2 for n in symbols & batches}
        for extents in (lengths | batch, lengths)[: 1 + bool(saved)]:
            shapes: list[list[Any]] = [[extents.get(each, each) for each in x.shape] for x in graph.inputs]
            if meets_guards(graph, extents) and sum(map(math.prod, shapes)) <= MOST_ELEMENTS:
                yield [
                    np.resize(saved[n], shape)
                    if saved
                    else np.asarray(random.normal(size=shape) if x.is_floating else random.random(shape) > 0.2, x.dtype)
                    for n, (x, shape) in enumerate(zip(graph.inputs, shapes, strict=True))
                ]


def examples_of(source: Source, given: Sequence[list[Array]]) -> list[Example]:
    """Unless inputs are given, the saved ones, and those of a second size if there are dynamic axes."""
    found: list[Example] = []
    for inputs in given or [source.saved_inputs] * bool(source.saved_inputs):
        if not meets_guards(source.graph, extents_in(source.graph, inputs)):
            raise ModelError(f"it wasn't exported for the sizes {[list(each.shape) for each in inputs]}")
        try:
            found.append((inputs, source.run(inputs)))
        except Exception as cause:
            raise ModelError(f"the source fails on an example ({printable(cause)})") from cause
    failure = "they would be too large"
    for inputs in [] if given else other_sizes(source.graph, source.saved_inputs):
        try:
            found.append((inputs, source.run(inputs)))
        except Exception as cause:
            failure = printable(cause)
        if len(found) == 2:
            break
    if not found:
        raise ModelError(f"it can't be run on made-up inputs, so give some with --inputs ({failure})")
    return found
