"""Elementwise mathematics."""

from __future__ import annotations

import enum
from typing import Any

from ..errors import CompileError
from ._casts import cast, common_type, convert, promote, to_operand, type_of
from ._extern import Overloads, call_overload
from ._operators import binary, fastmath, true_divide, where
from ._settings import current_settings
from ._shapes import broadcast
from ._tensor import emit, method, tensor, to_tensor
from ._types import bfloat16, float32, float64, integer_type, uint32, uint64


class PropagateNan(enum.Enum):
    """Whether `minimum`, `maximum` and `clamp` ignore a NaN or return it."""

    NONE = 0
    ALL = 1


def _to_tensors(*inputs: Any) -> list[tensor]:
    """Numbers take their own types, but are not rounded to float32 on their way to float64."""
    is_wide = float64 in map(type_of, inputs)
    return [convert(each, float64) if is_wide else to_tensor(each) for each in inputs]


def _apply(op: str, *inputs: Any, flags: str = "none", least_bits: int = 32) -> tensor:
    """A `math` op. Floats of under `least_bits` are computed in float32 and rounded back."""
    values = broadcast(*_to_tensors(*inputs))
    result = values[0].dtype
    for value in values:
        result = promote(result, value.dtype)
    if not result.is_floating():
        raise CompileError(f"`{op}` takes floats, not {result}")
    computed = float32 if result.primitive_bitwidth < least_bits else result
    operands = [cast(value, computed) for value in values]
    return cast(emit(f"math.{op}", operands, computed, None, fastmath(flags)), result)


@method
def exp(x: Any) -> tensor:
    """e to the power `x`."""
    return _apply("exp", x)


@method
def exp2(x: Any) -> tensor:
    """2 to the power `x`. Under `triton.jit`, subnormal results are zero, as in Triton."""
    settings = current_settings()
    flushes = settings.follows_triton and settings.flushes
    return _apply("exp2", x, flags="afn" if flushes else "none")


@method
def log(x: Any) -> tensor:
    """The natural logarithm."""
    return _apply("log", x)


@method
def log2(x: Any) -> tensor:
    """The logarithm to base 2."""
    return _apply("log2", x)


@method
def sin(x: Any) -> tensor:
    """The sine."""
    return _apply("sin", x)


@method
def cos(x: Any) -> tensor:
    """The cosine."""
    return _apply("cos", x)


@method
def tanh(x: Any) -> tensor:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


@method
def erf(x: Any) -> tensor:
    """The error function."""
    return _apply("erf", x)


@method
def sqrt(x: Any) -> tensor:
    """The square root, to within two units in the last place."""
    return _apply("sqrt", x, flags="afn")


@method
def sqrt_rn(x: Any) -> tensor:
    """The square root, correctly rounded."""
    return _apply("sqrt", x)


@method
def rsqrt(x: Any) -> tensor:
    """One over the square root."""
    return _apply("rsqrt", x)


@method
def floor(x: Any) -> tensor:
    """Rounds down to a whole number."""
    return _apply("floor", x)


@method
def ceil(x: Any) -> tensor:
    """Rounds up to a whole number."""
    return _apply("ceil", x)


def fma(x: Any, y: Any, z: Any) -> tensor:
    """`x * y + z`, rounded once."""
    return _apply("fma", x, y, z, least_bits=16)


def div_rn(x: Any, y: Any) -> tensor:
    """`x / y`, correctly rounded."""
    return true_divide(x, y, is_exact=True)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """`x / y`: to within two units in the last place, as the operator is, or correctly rounded.

    With `approx`, which takes float32, `y` must lie between 2^-126 and 2^126 in magnitude.
    """
    if not approx:
        return true_divide(x, y, ieee_rounding)
    if ieee_rounding:
        raise CompileError("`approx` and `ieee_rounding` cannot both be True")
    result = common_type(x, y)
    if not result.is_floating() or result.primitive_bitwidth > 32:
        raise CompileError(f"division with `approx` takes float32, not {result}")
    divide: Overloads = {(float32, float32): ("llvm.nvvm.div.approx.f", float32)}
    return call_overload("fdiv", [cast(x, float32), cast(y, float32)], divide)


@method
def abs(x: Any) -> tensor:
    """The magnitude."""
    value = to_tensor(x)
    if value.dtype.is_int_unsigned():
        return value
    if value.dtype.is_int():
        return emit("math.absi", [value], value.dtype)
    return _apply("absf", value, least_bits=16)


def round_to_tf32(x: tensor) -> tensor:
    """The nearest float32 with 10 bits of mantissa, with ties to even."""
    bits = cast(x, uint32, bitcast=True)
    rounded = (bits + 0xFFF + ((bits >> 13) & 1)) >> 13 << 13
    # The carry could turn a NaN into a zero.
    return where(x == x, cast(rounded, float32, bitcast=True), x)


@method
def sigmoid(x: Any) -> tensor:
    """`1 / (1 + exp(-x))`."""
    # Beside 1, a subnormal exponential is nothing.
    return 1 / (1 + _apply("exp", -to_tensor(x), flags="afn"))


def pick(
    name: str, x: tensor, y: tensor, propagate_nan: PropagateNan = PropagateNan.NONE
) -> tensor:
    """The "min" or "max" of each pair, in the common type even if that is bfloat16."""
    propagates = PropagateNan(propagate_nan) is PropagateNan.ALL
    return binary(name, x, y, f"{name}si {name}ui {name}{'imumf' if propagates else 'numf'}")


def _extremum(name: str, x: Any, y: Any, propagate_nan: PropagateNan) -> tensor:
    if current_settings().follows_triton:
        return pick(name, to_operand(x, y), to_operand(y, x), propagate_nan)
    x, y = _to_tensors(x, y)
    if bfloat16 in (x.dtype, y.dtype):
        result = promote(float32, common_type(x, y))
        x, y = cast(x, result), cast(y, result)
    return pick(name, x, y, propagate_nan)


def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The smaller of each pair of elements."""
    return _extremum("min", x, y, propagate_nan)


def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The larger of each pair of elements."""
    return _extremum("max", x, y, propagate_nan)


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Limits `x` to the range from `min` to `max`."""
    if current_settings().follows_triton:
        x, min, max = (to_operand(each, x, min, max) for each in (x, min, max))
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def umulhi(x: Any, y: Any) -> tensor:
    """The upper half of the unsigned product of two 32- or 64-bit integers."""
    result = common_type(x, y)
    if not result.is_int() or result.primitive_bitwidth < 32:
        raise CompileError(f"`umulhi` takes integers of 32 or 64 bits, not {result}")
    unsigned = integer_type(result.primitive_bitwidth, signed=False)
    a, b = (cast(cast(each, unsigned), uint64) for each in (x, y))
    if unsigned == uint32:
        return cast(a * b >> 32, result)
    low = (1 << 32) - 1
    middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32)
    carry = ((a & low) * (b >> 32) + (middle & low)) >> 32
    return cast((a >> 32) * (b >> 32) + (middle >> 32) + carry, result)


@method
def cdiv(x: Any, div: Any) -> Any:
    """`x` over `div`, rounded up."""
    return (x + (div - 1)) // div


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[tensor, tensor]:
    """Renumbers a row-major grid so that it walks down groups of `size_g` rows."""
    position = to_tensor(i) * size_j + j
    first_row = position // (size_g * size_j) * size_g
    height = minimum(size_i - first_row, size_g)
    within = position % (size_g * size_j)
    return first_row + within % height, within // height
