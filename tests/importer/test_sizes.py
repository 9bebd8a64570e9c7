"""Symbolic sizes against Python's integers."""

import pytest
from tenon_import import sizes

FORMULAS = [
    lambda n, m, div: div(n - 3, 2),
    lambda n, m, div: div(div(n - 1, 2) + 3, 3),
    lambda n, m, div: div(-n, 4),
    lambda n, m, div: div(5 * n - 7 * m + 2, 3),
    lambda n, m, div: div(4 - n + 4 * div(n, 4), 4),
    lambda n, m, div: div(6 * n * m, 4 * m),
    lambda n, m, div: div(n, m),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_division_rounds_down(formula):
    n, m = sizes.symbol("n"), sizes.symbol("m")
    size = formula(n, m, sizes.floor_divide)
    for a, b in ((a, b) for a in range(1, 14) for b in (1, 2, 5)):
        assert size.xreplace({n: a, m: b}) == formula(a, b, int.__floordiv__)


def test_what_is_at_most_another_is_so_for_all_inputs():
    n, m = sizes.symbol("n"), sizes.symbol("m")
    some = [n, m, n - 1, n * m, sizes.remainder(n, 4), sizes.maximum(n - 3, 2 - m), sizes.minimum(n - 6, 0) + m]
    some += [each(n, m, sizes.floor_divide) for each in FORMULAS]
    points = [{n: a, m: b} for a in range(1, 10) for b in (1, 2, 5)]
    for a, b in ((a, b) for a in some for b in some if sizes.at_most(a, b)):
        assert all((b - a).xreplace(point) >= 0 for point in points), (a, b)
    assert sizes.at_most(sizes.floor_divide(n, 2) + 1, n)


def test_equal_sizes_have_one_spelling():
    n = sizes.symbol("n")
    assert sizes.floor_divide(sizes.floor_divide(n - 1, 2), 2) + 1 == sizes.ceil_divide(n, 4)
