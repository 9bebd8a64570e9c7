"""What a reader gives, and how it calls the entries of its table."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from ..graph import Array, Graph
from ..sizes import Size

Table: TypeAlias = dict[str, Callable[..., Any]]


@dataclass
class Source:
    graph: Graph
    # Gives the outputs of the model in its own framework.
    run: Callable[[Sequence[Array]], list[Array]]
    saved_inputs: list[Array] = field(default_factory=list)


@cache
def parameters_of(entry: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(entry).parameters)


def settled(read: Callable[[dict[Size, Size]], Graph]) -> Graph:
    """Reads again while the ops show that axes with different names are one, since Tenon wouldn't mix those."""
    known: dict[Size, Size] = {}
    while (graph := read(known)).equalities:
        for old, new in graph.equalities.items():
            if old not in known and known.get(new, new) != old:
                new = known.get(new, new)
                known = {each: new if same == old else same for each, same in known.items()} | {old: new}
    return graph
