"""Arithmetic on sizes. A size is an int, or a SymPy expression in the dynamic axes of the model's inputs."""

import math
import random
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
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


def exact(number: Any) -> Any:
    """A number that is to meet a size, as the fraction that was meant: 0.6 is a little less than 3/5."""
    if not isinstance(number, int | float) or not math.isfinite(number):
        return number
    simple = Fraction(number).limit_denominator(10_000)
    return sympy.Rational(simple if math.isclose(simple, number, rel_tol=1e-7) else number)


def floor(size: Size) -> Size:
    """What stays inside it has no negative term, since Tenon's sizes can't be negative."""
    if not is_symbolic(size):
        return math.floor(size)
    top, bottom = sympy.cancel(size).as_numer_denom()
    terms = top.expand().as_coefficients_dict()
    if not bottom.is_Integer or bottom == 1 or not all(each.is_integer for each in terms):
        return tidy(sympy.floor(top / bottom))
    whole = sum(factor // bottom * term for term, factor in terms.items())
    rest: Size = sum(factor % bottom * term for term, factor in terms.items())
    constant, varying = rest.as_coeff_Add()
    if isinstance(varying, sympy.floor):
        return tidy(whole + floor((varying.args[0] + constant) / bottom))
    return tidy(whole + sympy.floor(rest / bottom))


def ceil(size: Size) -> Size:
    return -floor(-size)


def numerator(size: Size) -> Size:
    """Over a common denominator, so that it has the same sign."""
    return tidy(sympy.fraction(sympy.together(size))[0])


def floor_divide(a: Size, b: Size) -> Size:
    return floor(sympy.sympify(a) / b) if is_symbolic(a) or is_symbolic(b) else a // b


def ceil_divide(a: Size, b: Size) -> Size:
    return floor_divide(a + b - 1, b)


def remainder(a: Size, b: Size) -> Size:
    return tidy(a - b * floor_divide(a, b))


def lower_bound(size: Size) -> Size:
    """With each term that is a quotient at the least that rounding can leave of it."""
    total = sympy.S.Zero
    for term, factor in size.expand().as_coefficients_dict().items():
        if isinstance(term, sympy.floor):
            bottom = term.args[0].as_numer_denom()[1]
            is_whole = bottom.is_Integer and (term.args[0] * bottom).expand().is_integer
            lost = 0 if factor < 0 else 1 - sympy.S.One / bottom if is_whole else 1
            total += lower_bound(factor * (term.args[0] - lost))
        else:
            total += factor * term
    return total


@cache
def at_most(a: Size, b: Size) -> bool:
    """Whether that is known to be so for all inputs."""
    gap = tidy(b - a)
    if not is_symbolic(gap) or gap.is_nonnegative:
        return is_symbolic(gap) or bool(gap >= 0)
    least = lower_bound(gap).xreplace({n: 1 + sympy.Dummy(nonnegative=True) for n in gap.free_symbols}).expand()
    return bool((least + 1).is_positive if gap.is_integer else least.is_nonnegative)


def extreme(function: Any, a: Size, b: Size) -> Size:
    """As in `floor`, what stays inside has no negative term."""
    shift = negative_part(a) + negative_part(b)
    return tidy(function(tidy(a + shift), tidy(b + shift)) - shift)


def minimum(a: Size, b: Size) -> Size:
    return a if at_most(a, b) else b if at_most(b, a) else extreme(sympy.Min, a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if at_most(a, b) else a if at_most(b, a) else extreme(sympy.Max, a, b)


@cache
def signs(size: Size) -> set[int]:
    """Those of -1, 0 and 1 that it has on a sample of inputs. That is no proof, so what relies on it is checked."""
    if not is_symbolic(size):
        return {int(sympy.sign(size))}
    symbols, draw = sorted(size.free_symbols, key=str), random.Random(0)
    points = [{each: draw.randint(1, limit) for each in symbols} for limit in (4, 20, 200, 20_000) * 6]
    return {int(sympy.sign(found)) for each in points if (found := size.xreplace(each) + sympy.S.Zero).is_real}


def is_negative(size: Size) -> bool:
    return signs(size) in ({-1}, {-1, 0})


def negative_part(size: Size) -> Size:
    """What a sum subtracts."""
    return tidy(-sum(term for term in sympy.Add.make_args(sympy.sympify(size)) if term.could_extract_minus_sign()))
