"""Looking back through operands, which may be numbers."""

from typing import Any

from ..graph import Value, elements
from . import shapes


def op_of(x: Any) -> str:
    return x.op if isinstance(x, Value) else ""


def is_number(x: Any) -> bool:
    return isinstance(x, int | float)


def either(x: Any, op: str) -> list[tuple[Any, Any]]:
    """The operands of a commutative op, in both orders."""
    return [(x.operands[0], x.operands[1]), (x.operands[1], x.operands[0])] if op_of(x) == op else []


def unexpanded(x: Any) -> Any:
    return unexpanded(x.operands[0]) if op_of(x) == "expand" else x


def is_all(x: Any, number: object) -> bool:
    x = unexpanded(x)
    if not isinstance(x, Value) or x.is_constant:
        return bool((elements(x) == number).all())
    if x.op in (*shapes.RESHAPES, "cast", "slice", "narrow") and isinstance(x.operands[0], Value):
        return is_all(x.operands[0], number)
    return x.op == "full" and x.operands[0] == number


def counted_axis(x: Any) -> tuple[int, Any] | None:
    """If x is 0, 1, ... along one axis: that axis, from the last, and its extent."""
    source = x
    while op_of(source) in shapes.RESHAPES:
        source = source.operands[0]
    is_counting = op_of(source) == "arange" and source.shape[0] in x.shape
    return (x.shape.index(source.shape[0]) - x.rank, source.shape[0]) if is_counting else None
