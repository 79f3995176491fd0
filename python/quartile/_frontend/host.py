"""What of the host's Python a kernel may use, and how its built-ins treat run-time values."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import language as tl
from ..errors import CompileError
from ..language._casts import cast
from ..language._constexpr import like
from ..language._extensions import Aggregate, call_builtin, is_builtin
from ..language._operators import where
from ..language._overflow import check_overflow
from ..language._scaled_views import ScaledView
from ..language._tensor import Structure
from .values import Mismatch, flatten, merge

MAX_CONSTANT_SIZE = 1 << 16

BINARY: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}

_PURE_BUILTINS = {
    *("all", "any", "bool", "enumerate", "float", "getattr", "hasattr", "int"),
    *("len", "list", "reversed", "round", "slice", "sorted", "str", "sum"),
    *("tuple", "type", "zip"),
}


def is_dynamic(value: Any) -> bool:
    """Whether a condition or an index has to wait for run time."""
    return isinstance(value, tl.tensor) and value._known is None


def to_constant(value: Any) -> Any:
    """Turns scalars whose values are known back into numbers."""
    if isinstance(value, tuple | list):
        return like(value, map(to_constant, value))
    return value._known if isinstance(value, tl.tensor) and not is_dynamic(value) else value


def _size(value: Any) -> int:
    if isinstance(value, int):
        return value.bit_length()
    if isinstance(value, tuple | list):
        return sum(map(_size, value)) + len(value)
    return len(value) if isinstance(value, str) else 0


def check_size(size: int) -> None:
    if size > MAX_CONSTANT_SIZE:
        raise CompileError(f"a compile-time value grows beyond {MAX_CONSTANT_SIZE} bits or items")


def bounded(value: Any) -> Any:
    check_size(_size(value))
    return value


def apply_binary(op: ast.AST, a: Any, b: Any) -> Any:
    if isinstance(op, ast.MatMult):
        raise CompileError("`@` is not supported; use tl.dot")
    if isinstance(op, ast.Pow):
        a, b = to_constant(a), to_constant(b)
    if isinstance(op, ast.Pow) and (is_dynamic(a) or is_dynamic(b)):
        raise CompileError("`**` takes compile-time values; multiply, or use tl.exp and tl.log")
    if isinstance(op, ast.Eq | ast.NotEq) and (a is None or b is None):
        return (a is b) == isinstance(op, ast.Eq)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        # Lists and tuples are one kind of value.
        if isinstance(op, ast.Eq | ast.NotEq):
            a = tl.tuple(a)
        elif type(a) is not type(b):
            a, b = tuple(a), tuple(b)
    if isinstance(op, ast.Is | ast.IsNot) and isinstance(a, tl.dtype):
        return (isinstance(b, tl.dtype) and a == b) == isinstance(op, ast.Is)
    # Refuse what would take Python hours or gigabytes, before it starts.
    if isinstance(op, ast.LShift | ast.Pow) and isinstance(a, int) and isinstance(b, int):
        check_size(b if isinstance(op, ast.LShift) else b * (_size(a) - 1))
    for sequence, count in ((a, b), (b, a)):
        if isinstance(op, ast.Mult) and isinstance(sequence, tuple | list | str):
            check_size(_size(sequence) * operator.index(count))
            return sequence * operator.index(count)
    result = BINARY[type(op)](a, b)
    check_overflow(BINARY[type(op)], a, b, result)
    return bounded(result)


def negate(value: Any) -> Any:
    return ~cast(value, tl.int1) if is_dynamic(value) else not value


def _fill_global_scales(items: Any) -> Any:
    """Scaled tensors without a global scale get 1, if others among them have a number."""
    if not all(isinstance(each, ScaledView) for each in items):
        return items
    if not any(isinstance(each.global_scale, tl.tensor) for each in items):
        return items
    one = cast(1.0, tl.float32)
    return [
        replace(each, global_scale=one) if each.global_scale is None else each for each in items
    ]


def select_item(items: Any, index: tl.tensor) -> Any:
    """`items[index]` for an index that is known only at run time."""
    if index.shape or not index.dtype.is_int():
        raise CompileError(f"an index must be a scalar integer, not {index.type}")
    if not items:
        raise CompileError("cannot index an empty list")
    if index.dtype.is_int_signed():
        index = where(index < 0, index + len(items), index)
    tl.device_assert((index >= 0) & (index < len(items)), "list index out of range")
    items = _fill_global_scales(items)
    chosen = items[0]
    for position, item in enumerate(items[1:], start=1):
        try:
            chosen = merge(item, chosen, functools.partial(where, index == position))
        except Mismatch as mismatch:
            raise CompileError(
                f"items that are indexed at run time must have one type, but there are {mismatch}"
            ) from None
    return chosen


def _extremum(static: Callable[..., Any], dynamic: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*values: Any, **options: Any) -> Any:
        if not flatten(values):
            return static(*values, **options)
        if len(values) == 1 and isinstance(values[0], tl.tensor):
            raise CompileError(f"use tl.{static.__name__} to reduce a tile")
        items = values[0] if len(values) == 1 else values
        return functools.reduce(functools.partial(dynamic, **options), items)

    return choose


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    if kinds is tl.constexpr:
        return not isinstance(value, tl.tensor | Structure | tuple | list)
    return isinstance(value, tuple | list if kinds is tl.tuple else kinds)


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: tl.abs(value) if isinstance(value, tl.tensor) else abs(value),
    "divmod": lambda a, b: (a // b, a % b),
    "isinstance": _is_instance,
    "max": _extremum(max, tl.maximum),
    "min": _extremum(min, tl.minimum),
    "print": tl.device_print,
    "range": lambda *bounds, **hints: tl.range(*bounds, **hints),
}


def _package(function: Any) -> str:
    owner = getattr(function, "func", function)
    return str(getattr(owner, "__module__", None)).partition(".")[0]


def _to_python(value: Any) -> Any:
    """A constant for plain Python, which may add a list to a shape as a kernel does."""
    constant = to_constant(value)
    return tl.tuple(constant) if type(constant) is tuple else constant


def _call_on_constants(function: Callable[..., Any], name: str, /, *args: Any, **named: Any) -> Any:
    """Plain Python may look at the type of a run-time value, but not compute with it."""
    result = function(*map(_to_python, args), **{key: _to_python(named[key]) for key in named})
    if any(map(is_dynamic, flatten(result))):
        raise CompileError(f"`{name}` is a constexpr function, but is given a run-time value")
    return result


def to_callable(function: Any, arguments: list[Any], is_global: bool) -> Callable[..., Any]:
    """What to run for a call to something that is not a `jit` function.

    A plain function that is named as a global is likely to have lost its decorator. One that is
    an argument or an attribute computes constants.
    """
    if not callable(function):
        raise CompileError(f"{function!r} cannot be called")
    name = getattr(function, "__name__", repr(function))
    allowed: Callable[..., Any] = function
    if function is getattr(builtins, name, None):
        if name in _REPLACEMENTS or name in _PURE_BUILTINS:
            return _REPLACEMENTS.get(name, allowed)
        raise CompileError(f"the built-in `{name}` is not supported in a kernel")
    if getattr(function, "_is_constexpr_function", False):
        return functools.partial(_call_on_constants, function, name)
    if _package(function) in ("quartile", "math") or hasattr(function, "_fields"):
        return allowed
    if _package(function) == "triton":
        raise CompileError(f"`{name}` comes from Triton; import it from quartile instead")
    if isinstance(function, type) and issubclass(function, Aggregate):
        return allowed
    if is_builtin(function):
        return functools.partial(call_builtin, function)
    owner = function.__self__ if isinstance(function, types.BuiltinMethodType) else None
    if isinstance(owner, str | tuple | int | float):
        return allowed
    if is_global or isinstance(owner, list | set) or any(map(is_dynamic, flatten(arguments))):
        raise CompileError(f"`{name}` is neither a `jit` function nor part of the language")
    return functools.partial(_call_on_constants, function, name)
