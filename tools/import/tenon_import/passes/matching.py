"""Looking back through operands, which may be numbers."""

from typing import Any

from ..graph import Value


def op_of(x: Any) -> str:
    return x.op if isinstance(x, Value) else ""


def is_number(x: Any) -> bool:
    return isinstance(x, int | float)


def either(x: Any, op: str) -> list[tuple[Any, Any]]:
    """The operands of a commutative op, in both orders."""
    return [(x.operands[0], x.operands[1]), (x.operands[1], x.operands[0])] if op_of(x) == op else []
