"""Writing in place, as values that don't change.

An exported program may write to a slice and then read the whole. So each tensor is a cell that knows what it is a view
of: a write goes up to the root, and a view is taken again once its root has changed.
"""

from collections.abc import Callable
from typing import Any

from ..errors import require
from ..graph import Value
from ..ops import indexing, shapes


def reshaped_back(whole: Value, part: Value, *_: Any) -> Value:
    return shapes.reshape(part, whole.shape)


def put_part(whole: Value, part: Value, axis: int, start: Any) -> Value:
    return indexing.put_slice(whole, part, axis, start)


RESHAPES = "view _unsafe_view reshape view_as reshape_as flatten unflatten squeeze unsqueeze contiguous to type_as"
# From the whole, the view's new elements and the view op's other arguments, to the new whole.
WRITERS: dict[str, Callable[..., Value]] = {
    "slice": indexing.put_slice,
    "select": indexing.put_at,
    "narrow": lambda whole, part, axis, start, _: put_part(whole, part, axis, start),
    "transpose": lambda _, part, a, b: shapes.transpose(part, a, b),
    "t": lambda _, part: shapes.transpose(part),
    "permute": lambda _, part, axes: shapes.movedim(part, range(part.rank), axes),
    **dict.fromkeys(
        [*RESHAPES.split(), "alias", "detach", "dropout", "feature_dropout", "alpha_dropout"], reshaped_back
    ),
}
JOINS = dict.fromkeys(["chunk", "split", "split_with_sizes", "tensor_split"], shapes.concat) | {"unbind": shapes.stack}

Taking = Callable[[Value], list[Value]]


class Cell:
    def __init__(self, value: Value, is_stored: bool = False) -> None:
        self.value = value
        self.is_stored = is_stored
        self.root = self
        self.writes = 0

    def read(self) -> Value:
        return self.value

    def write(self, value: Value) -> None:
        require(not self.is_stored, "it changes a parameter or a buffer; export the model after model.eval()")
        self.value = value
        self.writes += 1


class View(Cell):
    """`take` gives the op's results for a whole, of which this is one."""

    def __init__(self, value: Value, whole: Cell, op: str, arguments: list[Any], take: Taking, number: int) -> None:
        super().__init__(value)
        self.whole, self.op, self.arguments, self.take, self.number = whole, op, arguments, take, number
        self.root = whole.root
        self.writes = self.root.writes

    def read(self) -> Value:
        if self.writes != self.root.writes:
            self.value, self.writes = self.take(self.whole.read())[self.number], self.root.writes
        return self.value

    def write(self, value: Value) -> None:
        if self.op in JOINS:
            parts = self.take(self.whole.read())
            parts[self.number] = value
            self.whole.write(JOINS[self.op](parts, self.arguments[-1]))
        else:
            require(self.op in WRITERS, f"it writes through {self.op}")
            self.whole.write(WRITERS[self.op](self.whole.read(), value, *self.arguments))
        self.value, self.writes = value, self.root.writes
