"""The types of values in a kernel."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from ..errors import CompileError
from ._constexpr import unwrap


class Kind(enum.IntEnum):
    """Families of types, in the order in which they absorb one another."""

    BOOLEAN = 0
    INTEGRAL = 1
    FLOATING = 2
    POINTER = 3
    OTHER = 4


class _Traits(NamedTuple):
    numpy_name: str
    bits: int
    kind: Kind
    ir: str = ""
    """Empty for a type that can be named and compared, but has no values."""
    mantissa: int = 0
    bias: int = 0


_TRAITS = {
    "void": _Traits("void", 0, Kind.OTHER),
    "int1": _Traits("bool", 1, Kind.BOOLEAN, "i1"),
    **{
        f"{sign}int{bits}": _Traits(f"{sign}int{bits}", bits, Kind.INTEGRAL, f"i{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "fp4e2m1": _Traits("float4_e2m1fn", 4, Kind.FLOATING, "f4E2M1FN", 1, 1),
    "fp8e4nv": _Traits("float8_e4m3fn", 8, Kind.FLOATING, "f8E4M3FN", 3, 7),
    "fp8e4b8": _Traits("float8_e4m3fnuz", 8, Kind.FLOATING, "", 3, 8),
    "fp8e4b15": _Traits("float8_e4m3b15", 8, Kind.FLOATING, "i8", 3, 15),
    "fp8e5": _Traits("float8_e5m2", 8, Kind.FLOATING, "f8E5M2", 2, 15),
    "fp8e5b16": _Traits("float8_e5m2fnuz", 8, Kind.FLOATING, "", 2, 16),
    "fp8e8m0": _Traits("float8_e8m0fnu", 8, Kind.FLOATING, "f8E8M0FNU", 0, 127),
    "fp16": _Traits("float16", 16, Kind.FLOATING, "f16", 10, 15),
    "bf16": _Traits("bfloat16", 16, Kind.FLOATING, "bf16", 7, 127),
    "fp32": _Traits("float32", 32, Kind.FLOATING, "f32", 23, 127),
    "fp64": _Traits("float64", 64, Kind.FLOATING, "f64", 52, 1023),
}


class _Name(str):
    """NumPy's name for a type, which equals Triton's too."""

    def __eq__(self, other: object) -> bool:
        traits = _TRAITS.get(other) if isinstance(other, str) else None
        return str(self) == (traits.numpy_name if traits else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _is(name: str) -> Any:
    return lambda self: self._key == name


class dtype:
    """The type of a scalar, or of the elements of a tile.

    It has Triton's members, such as `primitive_bitwidth`, `int_bitwidth` and `is_floating()`.
    `name` is NumPy's for it.
    """

    SINT_TYPES: ClassVar = [name for name in _TRAITS if name.startswith("int") and name != "int1"]
    UINT_TYPES: ClassVar = ["int1", *(name for name in _TRAITS if name.startswith("uint"))]
    FP_TYPES: ClassVar = [name for name, each in _TRAITS.items() if each.kind is Kind.FLOATING]
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES: ClassVar = ["void"]
    KIND = Kind

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    def __init__(self, name: str) -> None:
        name = unwrap(name)
        found = [key for key, each in _TRAITS.items() if name in (key, each.numpy_name)]
        if not found:
            raise CompileError(f"there is no type named {name!r}")
        traits = _TRAITS[found[0]]
        self._describe(found[0], traits)
        if self.is_int():
            self.int_bitwidth = traits.bits
            self.int_signedness = self.SIGNEDNESS(int(not self._signed))
        elif self.is_floating():
            self.fp_mantissa_width, self.exponent_bias = traits.mantissa, traits.bias

    def _describe(self, key: str, traits: _Traits) -> None:
        self._key, self._kind, self._spelling = key, traits.kind, traits.ir
        self._signed = key in self.SINT_TYPES
        self.name: str = _Name(traits.numpy_name)
        self.primitive_bitwidth, self.itemsize = traits.bits, traits.bits // 8

    def __repr__(self) -> str:
        return str(self.name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, dtype):
            return NotImplemented
        return self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _ir(self) -> str:
        if not self._spelling:
            instead = "; use tl.float8e4nv or tl.float8e5" if self.is_fp8() else ""
            raise CompileError(f"values of type {self.codegen_name()} are not supported{instead}")
        return self._spelling

    @property
    def scalar(self) -> dtype:
        return self

    @property
    def cache_key_part(self) -> str:
        return self._key

    def codegen_name(self) -> str:
        if not self.is_floating():
            return self._key
        return ("bfloat" if self.is_bf16() else "float") + self._key[2:]

    def mangle(self) -> str:
        if self.is_int():
            return f"{'i' if self._signed else 'u'}{self.primitive_bitwidth}"
        return self._key

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in _TRAITS

    def kind(self) -> Kind:
        return self._kind

    def is_int(self) -> bool:
        return self._kind <= Kind.INTEGRAL

    def is_int_signed(self) -> bool:
        return self._signed

    def is_int_unsigned(self) -> bool:
        return self.is_int() and not self._signed

    def is_floating(self) -> bool:
        return self._kind is Kind.FLOATING

    def is_standard_floating(self) -> bool:
        return self._key in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.is_floating() and self.primitive_bitwidth == 8

    def is_ptr(self) -> bool:
        return self._kind is Kind.POINTER

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    is_void, is_bool, is_int1 = map(_is, ("void", "int1", "int1"))
    is_int8, is_int16, is_int32, is_int64 = map(_is, SINT_TYPES)
    is_uint8, is_uint16, is_uint32, is_uint64 = map(_is, UINT_TYPES[1:])
    is_fp8e4nv, is_fp8e4b8, is_fp8e4b15 = map(_is, ("fp8e4nv", "fp8e4b8", "fp8e4b15"))
    is_fp8e5, is_fp8e5b16 = map(_is, ("fp8e5", "fp8e5b16"))
    is_fp16, is_bf16, is_fp32, is_fp64 = map(_is, STANDARD_FP_TYPES)

    def get_int_min_value(self) -> int:
        return -(1 << (self.primitive_bitwidth - 1)) if self._signed else 0

    def get_int_max_value(self) -> int:
        return (1 << (self.primitive_bitwidth - self._signed)) - 1


void, int1 = dtype("void"), dtype("int1")
int8, int16, int32, int64 = map(dtype, dtype.SINT_TYPES)
uint8, uint16, uint32, uint64 = map(dtype, dtype.UINT_TYPES[1:])
float4e2m1, float8e8m0 = dtype("fp4e2m1"), dtype("fp8e8m0")
float8e4nv, float8e4b8, float8e4b15 = map(dtype, ("fp8e4nv", "fp8e4b8", "fp8e4b15"))
float8e5, float8e5b16 = dtype("fp8e5"), dtype("fp8e5b16")
float16, bfloat16, float32, float64 = map(dtype, dtype.STANDARD_FP_TYPES)

BY_NAME = {str(each): each for each in list(globals().values()) if isinstance(each, dtype)}


def integer_type(bitwidth: int, signed: bool) -> dtype:
    bits = operator.index(bitwidth)
    name = "bool" if bits == 1 else f"int{bits}" if signed else f"uint{bits}"
    if name not in BY_NAME:
        raise CompileError(f"there is no integer type of {bits} bits")
    return BY_NAME[name]


def require_dtype(value: object) -> dtype:
    """The type of a tile stands for that of its elements."""
    if not isinstance(value, dtype):
        raise CompileError(f"expected a type such as tl.float32, not {value!r}")
    return value.scalar


def storage_type(element: dtype) -> dtype:
    """How memory holds `element`: a boolean takes a byte, and a pointer is its address."""
    return int8 if element == int1 else int64 if element.is_ptr() else element


def is_narrow(element: dtype) -> bool:
    """Whether `element` is a float that GPUs store and convert, but do not compute in."""
    return element.is_floating() and element.primitive_bitwidth <= 8


def holds(integer: dtype, value: int) -> bool:
    return integer.get_int_min_value() <= value <= integer.get_int_max_value()


class const:
    """Marks a parameter of a kernel as a pointer that nothing may be stored through."""


class pointer_type(dtype):
    """The type of a pointer to `element_ty`, which lies in global memory."""

    def __init__(self, element_ty: dtype, address_space: Any = 1, const: bool = False) -> None:
        element_ty = unwrap(element_ty)
        require_dtype(element_ty)
        if address_space not in (1, "global"):
            raise CompileError(f"pointers to the address space {address_space!r} are not supported")
        self.element_ty, self.address_space, self.const = element_ty, address_space, bool(const)
        name = f"{'const_' * self.const}pointer<{element_ty}>"
        self._describe(name, _Traits(name, 64, Kind.POINTER))

    @property
    def _ir(self) -> str:
        return f"!tile.ptr<{storage_type(self.element_ty)._ir}>"


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty, self.shape = element_ty, tuple(map(operator.index, shape))
        self.numel = math.prod(self.shape)
        self.nbytes = self.numel * element_ty.itemsize
        name = f"{element_ty}{list(self.shape)}"
        self._describe(name, _Traits(name, element_ty.primitive_bitwidth, Kind.OTHER))

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)


pi32_t = pointer_type(int32)


def str_to_ty(name: str, c: object = None) -> dtype:
    """The type that a signature of Triton's spells as, say, "i32" or "*fp16"."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name[1] == "k")
    if name[0] in "iu" and name[1:].isdigit():
        return integer_type(int(name[1:]), name[0] == "i")
    return BY_NAME[str(dtype(name))]


def ir_type(element: dtype, shape: tuple[int, ...] = ()) -> str:
    if not shape:
        return element._ir
    return f"tensor<{'x'.join(map(str, shape))}x{element._ir}>"
