"""Python's operators on scalars and tiles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..errors import CompileError
from ._casts import cast, common_type, convert, to_operand, type_of, unify
from ._settings import current_settings
from ._shapes import broadcast
from ._tensor import constant, emit, known_integer, method, tensor, to_tensor
from ._types import dtype, float32, int1, int32, int64, is_narrow, uint64


def _truncating_divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FOLDS: dict[str, Callable[[int, int], int | None]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minsi": min,
    "maxsi": max,
    "divsi": _truncating_divide,
    "remsi": lambda a, b: a - b * _truncating_divide(a, b),
    "shli": lambda a, b: a << b if 0 <= b < 64 else None,
    "shrsi": lambda a, b: a >> b if 0 <= b < 64 else None,
}


def fastmath(flags: str) -> dict[str, str]:
    if flags == "contract" and not current_settings().contracts:
        flags = "none"
    return {"fastmath": f"#arith.fastmath<{flags}>"}


def binary(
    symbol: str, a: Any, b: Any, ops: str, result: dtype | None = None, flags: str = "none"
) -> tensor:
    """Applies one of the `arith` ops in `ops`: for signed, unsigned and, if listed, floats."""
    result = result or common_type(a, b)
    signed_op, unsigned_op, *float_op = ops.split()
    if result.is_ptr() or (result.is_floating() and not float_op):
        raise CompileError(f"`{symbol}` is not defined on {type_of(a)} and {type_of(b)}")
    lhs, rhs = unify(a, b, result)
    if is_narrow(result):
        return cast(binary(symbol, lhs, rhs, ops, float32), result)
    if result.is_floating():
        return emit(f"arith.{float_op[0]}", [lhs, rhs], result, None, fastmath(flags))
    op = signed_op if result.is_int_signed() else unsigned_op
    x, y = known_integer(lhs), known_integer(rhs)
    folded = _FOLDS[op](x, y) if x is not None and y is not None and op in _FOLDS else None
    if folded is not None:
        return constant(folded % (1 << result.primitive_bitwidth), result)
    return emit(f"arith.{op}", [lhs, rhs], result)


def _to_offset(value: Any) -> tensor:
    offset = to_tensor(value)
    if not offset.dtype.is_int():
        raise CompileError(f"a pointer can only be advanced by integers, not by {offset.dtype}")
    fits = offset.dtype.primitive_bitwidth < 32 or offset.dtype == int32
    return cast(offset, int32 if fits else int64)


def _advance(pointer: tensor, offset: tensor) -> tensor:
    return emit("tile.addptr", broadcast(pointer, offset), pointer.dtype)


@method
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x + y`."""
    if type_of(y).is_ptr():
        x, y = y, x
    if type_of(x).is_ptr():
        return _advance(x, _to_offset(y))
    return binary("+", x, y, "addi addi addf", flags="contract")


@method
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x - y`."""
    if type_of(x).is_ptr():
        return _advance(x, negative(_to_offset(y)))
    return binary("-", x, y, "subi subi subf", flags="contract")


@method
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x * y`."""
    return binary("*", x, y, "muli muli mulf", flags="contract")


def multiply_exactly(x: Any, y: Any) -> tensor:
    """A product that is rounded, whatever is added to it."""
    return binary("*", x, y, "muli muli mulf")


def _division_type(symbol: str, a: Any, b: Any) -> dtype:
    result = common_type(a, b)
    if result.is_floating():
        return float32 if result.primitive_bitwidth < 32 else result
    signs = {each.dtype.is_int_signed() for each in (a, b) if isinstance(each, tensor)}
    if result.is_int() and len(signs) == 2:
        raise CompileError(
            f"`{symbol}` on {a.dtype} and {b.dtype} mixes signed and unsigned; convert one"
        )
    return result


@method
def true_divide(a: Any, b: Any, is_exact: bool = False) -> tensor:
    result = _division_type("/", a, b)
    if result.is_int():
        (a, b), result = unify(a, b, result), float32
    return binary("/", a, b, "divf divf divf", result, "none" if is_exact else "arcp")


def _divide(symbol: str, a: Any, b: Any, ops: str) -> tensor:
    result = _division_type(symbol, a, b)
    if result.is_int() and known_integer(to_tensor(b)) == 0:
        if not isinstance(b, tensor):
            raise CompileError("integer division by zero")
        # Only this specialisation divides by zero, and it may well discard the result.
        b = constant(1, b.dtype)
    return binary(symbol, a, b, ops, result)


@method
def divide(a: Any, b: Any) -> tensor:
    return _divide("//", a, b, "divsi divui")


@method
def remainder(a: Any, b: Any) -> tensor:
    return _divide("%", a, b, "remsi remui remf")


@method
def bitwise_and(a: Any, b: Any) -> tensor:
    return binary("&", a, b, "andi andi")


@method
def bitwise_or(a: Any, b: Any) -> tensor:
    return binary("|", a, b, "ori ori")


@method
def bitwise_xor(a: Any, b: Any) -> tensor:
    return binary("^", a, b, "xori xori")


@method
def logical_and(a: Any, b: Any) -> tensor:
    return cast(a, int1) & cast(b, int1)


@method
def logical_or(a: Any, b: Any) -> tensor:
    return cast(a, int1) | cast(b, int1)


@method
def shift_left(a: Any, b: Any) -> tensor:
    return binary("<<", a, b, "shli shli")


@method
def shift_right(a: Any, b: Any) -> tensor:
    # The left operand alone says whether the sign is shifted in, unless it is a plain number.
    shifted = a.dtype if isinstance(a, tensor) else common_type(a, b)
    return binary(">>", a, b, "shrsi shrsi" if shifted.is_int_signed() else "shrui shrui")


@method
def negative(x: tensor) -> tensor:
    if x.dtype.is_ptr():
        raise CompileError(f"cannot negate {x.type}")
    if x.dtype.is_int():
        return constant(0, x.dtype) - x
    if is_narrow(x.dtype):
        return cast(negative(cast(x, float32)), x.dtype)
    if x._known is not None:
        return constant(-x._known, x.dtype)
    return emit("arith.negf", [x], x.dtype)


@method
def invert(x: tensor) -> tensor:
    if not x.dtype.is_int():
        raise CompileError(f"`~` is not defined on {x.type}")
    return x ^ constant(-1, x.dtype)


def _compare(a: Any, b: Any, test: Callable[[int, int], bool], *predicates: int) -> tensor:
    """`predicates` are arith's numbers for signed, unsigned and float operands."""
    a, b = (cast(each, uint64) if type_of(each).is_ptr() else each for each in (a, b))
    a, b = to_operand(a, b), to_operand(b, a)
    common = common_type(a, b)
    lhs, rhs = unify(a, b, float32 if is_narrow(common) else common)
    x, y = known_integer(lhs), known_integer(rhs)
    if x is not None and y is not None:
        return constant(test(x, y), int1)
    signed, unsigned, ordered = predicates
    if common.is_floating():
        op, predicate = "arith.cmpf", ordered
    else:
        op, predicate = "arith.cmpi", signed if common.is_int_signed() else unsigned
    return emit(op, [lhs, rhs], int1, None, {"predicate": f"{predicate} : i64"})


@method
def equal(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.eq, 0, 0, 1)


@method
def not_equal(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.ne, 1, 1, 13)


@method
def less(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.lt, 2, 6, 4)


@method
def less_equal(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.le, 3, 7, 5)


@method
def greater(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.gt, 4, 8, 2)


@method
def greater_equal(a: Any, b: Any) -> tensor:
    return _compare(a, b, operator.ge, 5, 9, 3)


def where(condition: Any, x: Any, y: Any) -> tensor:
    result = common_type(x, y)
    operands = broadcast(cast(condition, int1), convert(x, result), convert(y, result))
    return emit("arith.select", operands, result)
