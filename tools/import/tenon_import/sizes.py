"""Arithmetic on sizes. A size is an int, or a SymPy expression in the dynamic axes of the model's inputs."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]


def symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, positive=True)


def is_symbolic(thing: object) -> bool:
    return isinstance(thing, sympy.Basic) and bool(thing.free_symbols)


def is_static(shape: Iterable[Size]) -> bool:
    return not any(map(is_symbolic, shape))


def tidy(size: Size) -> Size:
    """The one spelling of it, so that equal sizes compare equal."""
    if not isinstance(size, sympy.Basic):
        return size
    size = size.expand() if size.free_symbols else size
    return size if size.free_symbols else int(size) if size.is_Integer else float(size)


def product(sizes: Iterable[Size]) -> Size:
    return tidy(math.prod(sizes))


def floor(size: Size) -> Size:
    if not is_symbolic(size):
        return math.floor(size)
    top, bottom = sympy.fraction(sympy.cancel(size))
    if not bottom.is_Integer or bottom == 1:
        return tidy(sympy.floor(top / bottom))
    constant, rest = top.as_coeff_Add()
    if isinstance(rest, sympy.floor):
        return floor((rest.args[0] + constant) / bottom)
    return tidy(constant // bottom + sympy.floor((rest + constant % bottom) / bottom))


def floor_divide(a: Size, b: Size) -> Size:
    return floor(sympy.sympify(a) / b) if is_symbolic(a) or is_symbolic(b) else a // b


def ceil_divide(a: Size, b: Size) -> Size:
    return floor_divide(a + b - 1, b)


def remainder(a: Size, b: Size) -> Size:
    return tidy(a - b * floor_divide(a, b))


def at_most(a: Size, b: Size) -> bool:
    """Whether that is so for all inputs."""
    gap = tidy(b - a)
    return bool(gap.is_nonnegative if is_symbolic(gap) else gap >= 0)


def minimum(a: Size, b: Size) -> Size:
    return a if at_most(a, b) else b if at_most(b, a) else sympy.Min(a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if at_most(a, b) else a if at_most(b, a) else sympy.Max(a, b)


def is_negative(size: Size) -> bool:
    """A size such as `n - 1` or `n // 2 - 3` is taken to be positive, and one such as `1 - n` to be negative."""
    if not is_symbolic(size):
        return bool(size < 0)
    return all(term.could_extract_minus_sign() for term in sympy.Add.make_args(size) if term.free_symbols)
