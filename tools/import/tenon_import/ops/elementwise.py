"""Element-wise ops. An operand is a Value, a number or a size, and types promote as in PyTorch."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import sympy

from .. import sizes
from ..errors import require
from ..graph import FLOATING, Array, Value, assume, constant, cpp_type, emit, same_size
from ..sizes import Shape, is_static, is_symbolic

# Past this, a constant is computed by the program rather than stored.
MOST_FOLDED = 1 << 20

erf = np.vectorize(math.erf, otypes=[float])
EXACT = "abs sign floor ceil round trunc square floor_divide maximum minimum"
TRANSCENDENTAL = "exp expm1 log log1p log2 log10 sqrt reciprocal sin cos tan asin acos atan atan2 sinh cosh tanh"
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "%": np.remainder,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "~": np.invert,
    "!": np.logical_not,
    "negate": np.negative,
    "pow": np.power,
    "relu": lambda x: np.maximum(x, 0),
    "clamp": np.clip,
    "where": np.where,
    **{name: getattr(np, name) for name in EXACT.split()},
}
# These give floating numbers, whatever they take.
REAL: dict[str, Callable[..., Any]] = {
    "/": np.divide,
    "erf": erf,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    **{name: getattr(np, name) for name in TRANSCENDENTAL.split()},
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
PREDICATES = COMPARISONS | {"isnan": np.isnan, "isfinite": np.isfinite}
FUNCTIONS = ARITHMETIC | REAL | PREDICATES


def truncated(size: Any) -> Any:
    if not is_symbolic(size):
        return math.trunc(size)
    sign = -1 if sizes.is_negative(size) else 1
    assume(0, "<=", sign * size)
    return sign * sizes.floor(sign * size)


ON_SIZES: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": sizes.remainder,
    "negate": operator.neg,
    "floor_divide": sizes.floor_divide,
    "floor": sizes.floor,
    "ceil": sizes.ceil,
    "trunc": truncated,
    "abs": lambda size: sizes.maximum(size, -size),
    "minimum": sizes.minimum,
    "maximum": sizes.maximum,
    "where": lambda condition, yes, no: yes if condition else no,
    "==": sympy.Eq,
    "!=": sympy.Ne,
    "<": sympy.Lt,
    "<=": sympy.Le,
    ">": sympy.Gt,
    ">=": sympy.Ge,
}


def lift(x: Any, dtype: str = "") -> Value:
    if isinstance(x, Value):
        return x
    return constant(x, dtype or type_of(x))


def type_of(x: Any) -> str:
    if isinstance(x, Value):
        return x.dtype
    is_whole = x.is_integer if is_symbolic(x) else isinstance(x, int)
    return "bool" if isinstance(x, bool) else "int64" if is_whole else "float32"


def category(dtype: str) -> int:
    return 2 if dtype in FLOATING else int(dtype != "bool")


def promote_types(a: str, b: str) -> str:
    if category(a) != category(b) or a == b:
        return max(a, b, key=category)
    if {a, b} in ({"int8", "uint8"}, {"float16", "bfloat16"}):
        return "int32" if category(a) == 1 else "float32"
    return max(a, b, key=lambda each: np.dtype(each).itemsize)


def promoted(operands: Sequence[Any]) -> str:
    """Tensors with axes decide, then those without, then numbers; each counts only if it is of a higher category."""
    result = "bool"
    for standing in (2, 1, 0):
        own = [type_of(x) for x in operands if standing == (min(x.rank, 1) + 1 if isinstance(x, Value) else 0)]
        result = max(result, reduce(promote_types, own, "bool"), key=category)
    return result


def broadcast(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if extent != 1:
                result[axis] = extent if result[axis] == 1 else same_size(result[axis], extent)
    return tuple(result)


def is_small(shape: Sequence[Any]) -> bool:
    return is_static(shape) and math.prod(shape) <= MOST_FOLDED


def folded(op: str, arrays: list[Array]) -> Any:
    if all(each.dtype != object for each in arrays):
        with np.errstate(all="ignore"):
            return None if op == "pow" and (arrays[1] < 0).any() else FUNCTIONS[op](*arrays)
    if op not in ON_SIZES:
        return None
    result = np.asarray(np.frompyfunc(lambda *each: ON_SIZES[op](*map(sizes.exact, each)), len(arrays), 1)(*arrays))
    if op not in COMPARISONS:
        return result
    return result.astype(bool) if is_static(result.flat) else None


def cast(x: Value, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    if x.array is None or x.is_weight or (x.array.dtype == object and dtype == "bool"):
        return emit("cast", [x], [cpp_type(dtype)], dtype=dtype)
    if x.array.dtype == object and x.is_floating and dtype not in FLOATING:
        return constant(np.frompyfunc(truncated, 1, 1)(x.array), dtype)
    with np.errstate(all="ignore"):
        return constant(x.array, dtype)


def short(number: float) -> float:
    """With the digits that a `float` needs: ONNX stores 1e-5 as 9.99999974e-06."""
    return float(str(np.float32(number)))


def as_number(x: Value, rank: int) -> Any:
    """A constant with one element as a literal, if the other operands have as many axes."""
    if x.is_constant and x.array is not None and x.array.size == 1 and x.array.dtype != object and x.rank <= rank:
        number = x.array.reshape(-1)[0]
        return short(number) if x.is_floating and x.dtype != "float64" else number.item()
    return x


def apply(op: str, *operands: Any) -> Value:
    conditions = [cast(lift(operands[0]), "bool")] if op == "where" else []
    given = operands[len(conditions) :]
    dtype = promoted(given)
    if op in REAL and dtype not in FLOATING:
        dtype = "float32"
    if op in COMPARISONS and dtype not in FLOATING and any(isinstance(x, int) and not 0 <= x < 128 for x in given):
        dtype = "int64"
    if op in ("floor", "ceil", "round", "trunc") and dtype not in FLOATING:
        return lift(given[0])
    # A Python number keeps its digits until Tenon rounds it to the type of the tensor beside it.
    wide = "float64" if dtype in FLOATING else "int64" if dtype != "bool" else dtype
    values = conditions + [cast(x, dtype) if isinstance(x, Value) else lift(x, wide) for x in given]
    result = "bool" if op in PREDICATES else dtype
    shape = broadcast(*(each.shape for each in values))
    if all(each.is_constant for each in values) and is_small(shape):
        known = folded(op, [np.asarray(cast(x, dtype).array if x not in conditions else x.array) for x in values])
        if known is not None:
            return constant(known, result)
    rank = max((each.rank for each in values if isinstance(as_number(each, each.rank), Value)), default=-1)
    spelled = [as_number(each, rank) for each in values]
    if not any(isinstance(each, Value) for each in spelled[len(conditions) :]) and (dtype != "float32" or rank < 0):
        spelled[-1] = values[-1]
    spelled = [cast(x, dtype) if isinstance(x, Value) and x not in conditions else x for x in spelled]
    return simplified(op, spelled, shape) or emit(op, spelled, dtype=result, shape=shape)


def simplified(op: str, operands: list[Any], shape: Shape) -> Value | None:
    kept = None
    if op in ("*", "/", "pow", "floor_divide", "+", "-") and operands[1] == (0 if op in "+-" else 1):
        kept = operands[0] if op != "floor_divide" or not operands[0].is_floating else None
    elif op in ("*", "+") and operands[0] == (0 if op == "+" else 1):
        kept = operands[1]
    elif op == "&" and any(each is True for each in operands):
        kept = operands[operands[0] is True]
    elif op == "pow" and operands[1] == 2:
        return apply("square", operands[0])
    return kept if isinstance(kept, Value) and kept.shape == shape else None


add, subtract, multiply, divide, where = (partial(apply, op) for op in ("+", "-", "*", "/", "where"))


def activation(op: str, x: Value, *settings: float, **options: object) -> Value:
    require(x.is_floating, "it takes only floating numbers")
    return emit(op, [x, *settings], **options)  # type: ignore[arg-type]


def logical(op: str, *operands: Any) -> Value:
    return apply(op, *(cast(lift(each), "bool") for each in operands))


def invert(x: Value) -> Value:
    return apply("!" if x.dtype == "bool" else "~", x)


def clamp(x: Value, low: Any = None, high: Any = None) -> Value:
    bounds = [as_number(each, x.rank) if isinstance(each, Value) else each for each in (low, high)]
    if x.is_floating and bounds[0] == 0 and bounds[1] in (None, 6):
        return apply("relu", x) if high is None else activation("relu6", x)
    if low is None or high is None:
        return x if low is high else apply("minimum", x, high) if low is None else apply("maximum", x, low)
    return apply("clamp", x, low, high)


def truncating_divide(a: Any, b: Any) -> Value:
    if promoted([a, b]) in FLOATING:
        return apply("trunc", divide(a, b))
    if all(x.is_constant for x in map(lift, (a, b))) and any(np.asarray(lift(x).array).dtype == object for x in (a, b)):
        return cast(divide(a, b), promoted([a, b]))
    return apply("floor_divide", subtract(a, fmod(a, b)), b)


def fmod(a: Any, b: Any) -> Value:
    """The remainder with the sign of a."""
    magnitude = apply("%", apply("abs", a), apply("abs", b) if isinstance(b, Value) else abs(b))
    return where(apply("<", a, 0), apply("negate", magnitude), magnitude)


def isinf(x: Value) -> Value:
    return apply("==", apply("abs", x), math.inf)


def selu(x: Value, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    return multiply(activation("elu", x, alpha), gamma)


def mish(x: Value) -> Value:
    return multiply(x, apply("tanh", activation("softplus", x)))


def gelu(x: Value, approximate: str = "none") -> Value:
    return activation({"none": "gelu", "tanh": "gelu_tanh"}[approximate], x)


def asinh(x: Value) -> Value:
    size = apply("abs", x)
    # Past this size the square could overflow, and 1 is lost beside it.
    squared = apply("square", apply("minimum", size, 1e9))
    near = apply("log1p", add(size, divide(squared, add(1, apply("sqrt", add(1, squared))))))
    far = add(apply("log", apply("maximum", size, 1e9)), math.log(2))
    return multiply(apply("sign", x), where(apply(">", size, 1e9), far, near))


def acosh(x: Value) -> Value:
    return multiply(2, asinh(apply("sqrt", divide(subtract(x, 1), 2))))


def atanh(x: Value) -> Value:
    return divide(subtract(apply("log1p", x), apply("log1p", apply("negate", x))), 2)
