"""The types of values in a kernel."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import CompileError


class Kind(enum.IntEnum):
    """Families of types, in the order in which they absorb one another."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    POINTER = 3


@dataclass(frozen=True, repr=False)
class dtype:
    """The type of a scalar, or of the elements of a tile. `name` is NumPy's for it."""

    name: str
    primitive_bitwidth: int
    _kind: Kind
    _ir: str
    _signed: bool = False

    def __repr__(self) -> str:
        return self.name

    @property
    def scalar(self) -> dtype:
        return self

    @property
    def itemsize(self) -> int:
        return self.primitive_bitwidth // 8

    def is_bool(self) -> bool:
        return self._kind is Kind.BOOL

    def is_int(self) -> bool:
        return self._kind <= Kind.INTEGER

    def is_int_signed(self) -> bool:
        return self._signed

    def is_int_unsigned(self) -> bool:
        return self.is_int() and not self._signed

    def is_floating(self) -> bool:
        return self._kind is Kind.FLOAT

    def is_ptr(self) -> bool:
        return self._kind is Kind.POINTER

    def is_fp8(self) -> bool:
        return self.is_floating() and self.primitive_bitwidth == 8

    def is_fp16(self) -> bool:
        return self == float16

    def is_bf16(self) -> bool:
        return self == bfloat16

    def is_fp32(self) -> bool:
        return self == float32

    def is_fp64(self) -> bool:
        return self == float64

    def get_int_min_value(self) -> int:
        return -(1 << (self.primitive_bitwidth - 1)) if self._signed else 0

    def get_int_max_value(self) -> int:
        return (1 << (self.primitive_bitwidth - self._signed)) - 1


def integer_type(bits: int, signed: bool) -> dtype:
    name = f"int{bits}" if signed else f"uint{bits}"
    return dtype(name, bits, Kind.INTEGER, f"i{bits}", signed)


int1 = dtype("bool", 1, Kind.BOOL, "i1")
int8, int16, int32, int64 = (integer_type(bits, True) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (integer_type(bits, False) for bits in (8, 16, 32, 64))
float4e2m1 = dtype("float4_e2m1fn", 4, Kind.FLOAT, "f4E2M1FN")
float8e4nv = dtype("float8_e4m3fn", 8, Kind.FLOAT, "f8E4M3FN")
float8e5 = dtype("float8_e5m2", 8, Kind.FLOAT, "f8E5M2")
float8e8m0 = dtype("float8_e8m0fnu", 8, Kind.FLOAT, "f8E8M0FNU")
float16 = dtype("float16", 16, Kind.FLOAT, "f16")
bfloat16 = dtype("bfloat16", 16, Kind.FLOAT, "bf16")
float32 = dtype("float32", 32, Kind.FLOAT, "f32")
float64 = dtype("float64", 64, Kind.FLOAT, "f64")

BY_NAME = {each.name: each for each in list(globals().values()) if isinstance(each, dtype)}


def require_dtype(value: object) -> dtype:
    if not isinstance(value, dtype):
        raise CompileError(f"expected a type such as tl.float32, not {value!r}")
    return value


def storage_type(element: dtype) -> dtype:
    """How memory holds `element`: a boolean takes a byte."""
    return int8 if element == int1 else element


def is_narrow(element: dtype) -> bool:
    """Whether `element` is a float that GPUs store and convert, but do not compute in."""
    return element.is_floating() and element.primitive_bitwidth <= 8


def holds(integer: dtype, value: int) -> bool:
    return integer.get_int_min_value() <= value <= integer.get_int_max_value()


class pointer_type(dtype):
    """The type of a pointer to `element_ty`."""

    element_ty: dtype

    def __init__(self, element_ty: dtype) -> None:
        if require_dtype(element_ty).is_ptr():
            raise CompileError("memory holds addresses as tl.int64, not as pointers")
        ir = f"!tile.ptr<{storage_type(element_ty)._ir}>"
        super().__init__(f"pointer<{element_ty}>", 64, Kind.POINTER, ir)
        object.__setattr__(self, "element_ty", element_ty)


@dataclass(frozen=True, repr=False)
class block_type:
    """The type of a tile."""

    element_ty: dtype
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"{self.element_ty}{list(self.shape)}"

    @property
    def scalar(self) -> dtype:
        return self.element_ty


def ir_type(element: dtype, shape: tuple[int, ...] = ()) -> str:
    if not shape:
        return element._ir
    return f"tensor<{'x'.join(map(str, shape))}x{element._ir}>"


def _on_values(apply: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        values = [each.value if isinstance(each, constexpr) else each for each in operands]
        return apply(*values[:: -1 if reflected else 1])

    return operate


@dataclass(frozen=True, eq=False)
class constexpr:
    """Marks a parameter or variable as known at compile time, or wraps a global constant."""

    value: Any

    # On the host a constant stands in for its value, as when a grid is computed from it.
    __bool__, __float__, __hash__ = _on_values(bool), _on_values(float), _on_values(hash)
    __index__, __neg__ = _on_values(operator.index), _on_values(operator.neg)
    __eq__ = _on_values(operator.eq)
    __lt__, __le__ = _on_values(operator.lt), _on_values(operator.le)
    __gt__, __ge__ = _on_values(operator.gt), _on_values(operator.ge)
    __add__, __radd__ = _on_values(operator.add), _on_values(operator.add, True)
    __sub__, __rsub__ = _on_values(operator.sub), _on_values(operator.sub, True)
    __mul__, __rmul__ = _on_values(operator.mul), _on_values(operator.mul, True)
    __truediv__, __rtruediv__ = _on_values(operator.truediv), _on_values(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _on_values(operator.floordiv), _on_values(operator.floordiv, True)
    __mod__, __rmod__ = _on_values(operator.mod), _on_values(operator.mod, True)
