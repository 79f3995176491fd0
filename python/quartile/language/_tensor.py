"""Run-time values: scalars and tiles."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..errors import CompileError
from . import _e4b15, _types
from ._constexpr import for_python, unwrap
from ._emitter import current
from ._types import block_type, holds, ir_type

TRITON_MAX_TENSOR_NUMEL = 1 << 20
MAX_RANK = 24

Shape = tuple[int, ...]
Function = TypeVar("Function", bound=Callable[..., Any])

_methods: dict[str, Callable[..., Any]] = {}


def method(function: Function) -> Function:
    """Makes `function(x, ...)` available as `x.function(...)` too."""
    _methods[function.__name__] = function
    return function


class Structure:
    """A value made of tensors and constants. By default these are the fields of a dataclass."""

    def _get_parts(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.compare}

    def _with_parts(self, parts: dict[str, Any]) -> Structure:
        return dataclasses.replace(self, **parts)  # type: ignore[type-var]


def _forward(name: str) -> Callable[[tensor, Any], tensor]:
    def operate(self: tensor, other: Any, _semantic: object = None) -> Any:
        # An aggregate may define the reflected operator.
        is_theirs = hasattr(type(other), "__aggregate_fields__")
        return NotImplemented if is_theirs else _methods[name](self, unwrap(other))

    return operate


def _reflect(name: str) -> Callable[[tensor, Any], tensor]:
    def operate(self: tensor, other: Any, _semantic: Any = None) -> Any:
        return _methods[name](unwrap(other), self)

    return operate


class tensor:
    """A scalar or a tile. It has `dtype`, `shape` and Python's arithmetic operators."""

    def __init__(
        self, handle: int, dtype: _types.dtype, shape: Shape, known: int | float | None = None
    ) -> None:
        self._handle = handle
        self.dtype = dtype
        self.shape = shape
        # Assigning a number makes it a scalar, which may still serve as a constant.
        self._known = known

    def __repr__(self) -> str:
        return repr(self.type)

    @property
    def type(self) -> _types.dtype:
        return block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> tensor:
        transposed: tensor = _methods["trans"](self)
        return transposed

    def __getattr__(self, name: str) -> Any:
        if name not in _methods:
            is_views = name in ("load", "strides") and self.dtype.is_ptr()
            hint = "; to get a view, launch with `qt.view(array)`" if is_views else ""
            raise AttributeError(f"a value of type {self.type} has no attribute `{name}`{hint}")
        return functools.partial(for_python(_methods[name]), self)

    def _constant(self) -> int | float:
        if self._known is None:
            raise CompileError(
                f"expected a compile-time constant, but this {self.type} is only known at run "
                "time; declare what it comes from as tl.constexpr"
            )
        return self._known

    def __index__(self) -> int:
        return operator.index(self._constant())  # type: ignore[arg-type]

    def __float__(self) -> float:
        return float(self._constant())

    def __bool__(self) -> bool:
        return bool(self._constant())

    def __iter__(self) -> Any:
        raise CompileError(f"cannot iterate over or unpack a value of type {self.type}")

    def __neg__(self) -> tensor:
        negated: tensor = _methods["negative"](self)
        return negated

    def __pos__(self) -> tensor:
        return self

    def __invert__(self) -> tensor:
        inverted: tensor = _methods["invert"](self)
        return inverted

    __getitem__ = _forward("subscript")
    __add__, __radd__ = _forward("add"), _reflect("add")
    __sub__, __rsub__ = _forward("sub"), _reflect("sub")
    __mul__, __rmul__ = _forward("mul"), _reflect("mul")
    __truediv__, __rtruediv__ = _forward("true_divide"), _reflect("true_divide")
    __floordiv__, __rfloordiv__ = _forward("divide"), _reflect("divide")
    __mod__, __rmod__ = _forward("remainder"), _reflect("remainder")
    __and__, __rand__ = _forward("bitwise_and"), _reflect("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflect("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflect("bitwise_xor")
    __lshift__, __rlshift__ = _forward("shift_left"), _reflect("shift_left")
    __rshift__, __rrshift__ = _forward("shift_right"), _reflect("shift_right")
    __lt__, __gt__ = _forward("less"), _forward("greater")
    __le__, __ge__ = _forward("less_equal"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]


def emit(
    op: str,
    operands: Sequence[tensor],
    dtype: _types.dtype,
    shape: Shape | None = None,
    attributes: Mapping[str, str] | None = None,
) -> tensor:
    """Appends an op with one result. Without `shape` the op infers it."""
    emitter = current()
    types = None if shape is None else [ir_type(dtype, shape)]
    (result,) = emitter.create(op, handles(operands), types, attributes)
    return wrap(result, dtype) if shape is None else tensor(result, dtype, shape)


def wrap(handle: int, dtype: _types.dtype) -> tensor:
    return tensor(handle, dtype, tuple(current().builder.get_shape(handle)))


def handles(values: Sequence[tensor]) -> list[int]:
    return [value._handle for value in values]


def ir_types(values: Sequence[tensor]) -> list[str]:
    return [ir_type(value.dtype, value.shape) for value in values]


def _is_extent(extent: int, least_odd: int) -> bool:
    if extent <= 0:
        return False
    odd = extent // (extent & -extent)
    return odd == 1 or (odd <= 7 and extent >= least_odd) or (extent % 8 == 0 and extent <= 256)


def to_shape(extents: Any, least_odd: int = 48) -> Shape:
    """Checks a shape that the user gave.

    An extent is a power of two, a multiple of 8 up to 256 or, from `least_odd` up, 3, 5 or 7
    times a power of two.
    """
    if not isinstance(extents, tuple | list):
        extents = (extents,)
    shape = tuple(operator.index(extent) for extent in extents)
    if not all(_is_extent(extent, least_odd) for extent in shape):
        raise CompileError(
            f"the extents of a tile must be powers of two, not {list(shape)}; "
            "from 48 up, 3, 5 or 7 times one will do too, as will a multiple of 8 up to 256"
        )
    if math.prod(shape) > TRITON_MAX_TENSOR_NUMEL or len(shape) > MAX_RANK:
        raise CompileError(
            f"a tile has at most {TRITON_MAX_TENSOR_NUMEL} elements and {MAX_RANK} axes, "
            f"but {list(shape)} has {math.prod(shape)} and {len(shape)}"
        )
    return shape


def natural_type(number: int | float) -> _types.dtype:
    """The type that a Python number takes when nothing else decides."""
    if isinstance(number, bool):
        return _types.int1
    if isinstance(number, float):
        is_normal = 2.0**-126 <= abs(number) <= (2 - 2.0**-23) * 2.0**127
        fits = is_normal or number == 0 or not math.isfinite(number)
        return _types.float32 if fits else _types.float64
    for candidate in (_types.int32, _types.uint32, _types.int64, _types.uint64):
        if holds(candidate, number):
            return candidate
    raise CompileError(f"an integer of {number.bit_length()} bits does not fit in 64")


def number_attribute(number: int | float, dtype: _types.dtype) -> str:
    if dtype.is_fp8e4b15():
        number = _e4b15.encode_number(number)
    elif dtype.is_floating():
        return current().format_float(float(number), dtype._ir)
    return f"{int(number)} : {dtype._ir}"


def constant(number: int | float, dtype: _types.dtype) -> tensor:
    """A scalar of a number type; integers wrap around."""
    if dtype.is_bool():
        number = bool(number)
    elif dtype.is_int():
        low = dtype.get_int_min_value()
        number = (int(number) - low) % (1 << dtype.primitive_bitwidth) + low
    attributes = {"value": number_attribute(number, dtype)}
    (handle,) = current().create("arith.constant", (), [dtype._ir], attributes)
    return tensor(handle, dtype, (), number)


def to_tensor(x: Any) -> tensor:
    """Makes a scalar of a number, and leaves a scalar or a tile as it is."""
    if isinstance(x, tensor):
        return x
    if isinstance(x, int | float):
        return constant(x, natural_type(x))
    raise CompileError(f"expected a number, a scalar or a plain tile, not {x!r}")


def known_integer(value: tensor) -> int | None:
    return int(value._known) if value.dtype.is_int() and value._known is not None else None
