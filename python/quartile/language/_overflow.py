"""Arithmetic that a kernel spells out, which Triton's debug mode checks for overflow.

The language's own functions wrap on purpose, and use the operators of `tensor`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from . import _operators
from ._casts import cast, convert
from ._emitter import current
from ._program import device_assert
from ._settings import current_settings
from ._tensor import tensor
from ._types import int64

_CHECKED = (operator.add, operator.sub, operator.mul)


def check_overflow(operate: Callable[[Any, Any], Any], a: Any, b: Any, result: Any) -> None:
    """Asserts that `result` is the exact `operate(a, b)`, for integers of under 64 bits."""
    if not current_settings().checks_overflow or operate not in _CHECKED:
        return
    if not isinstance(result, tensor) or not all(isinstance(x, tensor | int) for x in (a, b)):
        return
    element = result.dtype
    # A combiner cannot assert under a branch.
    if element.is_int() and element.primitive_bitwidth < 64 and not current().is_combining:
        exact = operate(*(cast(convert(each, element), int64) for each in (a, b)))
        message = f"{element} overflow detected for operation {operate.__name__}"
        device_assert(exact == cast(result, int64), message)


def _apply(operate: Callable[[Any, Any], Any], x: Any, y: Any, is_checked: bool) -> tensor:
    result: tensor = getattr(_operators, operate.__name__)(x, y)
    if is_checked:
        check_overflow(operate, x, y, result)
    return result


def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x + y`."""
    return _apply(operator.add, x, y, sanitize_overflow)


def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x - y`."""
    return _apply(operator.sub, x, y, sanitize_overflow)


def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x * y`."""
    return _apply(operator.mul, x, y, sanitize_overflow)
