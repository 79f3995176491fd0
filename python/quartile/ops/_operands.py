"""Checking the library's arguments."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import ScaledTensor, check_writable
from ..errors import ArgumentError
from ..language._packed_views import CODED, NARROW

Shape = tuple[int, ...]
Matrix = Any
"""An array or a `ScaledTensor`."""

_HALVES = ("float16", "bfloat16")
FLOATS = (*_HALVES, "float32")
INDICES = ("int32", "int64")


class Operand(NamedTuple):
    """An argument, and the facts about it that are checked."""

    name: str
    value: Matrix
    shape: Shape
    kind: str
    """A format, or a dtype."""
    device: str

    @property
    def is_scaled(self) -> bool:
        return isinstance(self.value, ScaledTensor)

    @property
    def bits(self) -> int:
        """Of an element of a factor."""
        return 8 // self.value._format.packing if self.is_scaled else 16

    @property
    def block(self) -> int:
        """The elements along a row that share a scale."""
        return self.value._format.block if self.is_scaled else 1

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (self.value.data, self.value.scales) if self.is_scaled else (self.value,)


def _inspect(name: str, value: Matrix) -> Operand:
    if isinstance(value, ScaledTensor):
        return Operand(name, value, value.shape, value.format, value._device)
    layout = _arrays.describe(value, name)
    return Operand(name, value, layout.shape, layout.dtype, layout.device)


def check_same_device(operand: Operand, first: Operand) -> None:
    if operand.device != first.device:
        raise ArgumentError(
            f"{operand.name} must be on {first.device} with {first.name}, not on {operand.device}"
        )


def factor(name: str, value: Matrix) -> Operand:
    operand = _inspect(name, value)
    if not operand.is_scaled and operand.kind not in _HALVES:
        raise ArgumentError(
            f"{name} must be a ScaledTensor, or a float16 or bfloat16 array, not {operand.kind}"
        )
    if len(operand.shape) < 2:
        raise ArgumentError(f"{name} must have axes [..., rows, K], but has shape {operand.shape}")
    return operand


def array(name: str, value: Array, shape: Shape, dtypes: Sequence[str], a: Operand) -> Operand:
    operand = _inspect(name, value)
    if operand.kind not in dtypes:
        raise ArgumentError(f"{name} must be {' or '.join(dtypes)}, not {operand.kind}")
    if operand.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, not {operand.shape}")
    check_same_device(operand, a)
    return operand


def bias(value: Array, columns: int, a: Operand) -> Operand:
    return array("bias", value, (columns,), FLOATS, a)


def check_factors(a: Operand, b: Operand) -> None:
    check_same_device(b, a)
    if b.shape[-1] != a.shape[-1]:
        raise ArgumentError(
            f"{b.name} must be [..., N, K] with K = {a.shape[-1]} as in {a.name}, "
            f"but has shape {b.shape}"
        )
    if a.is_scaled and b.is_scaled and a.block != b.block:
        raise ArgumentError(
            f"{b.name} must have blocks of {a.block} like {a.name}, which is {a.kind}, "
            f"but is {b.kind}; dequantize one of them"
        )
    if not a.is_scaled and not b.is_scaled and a.kind != b.kind:
        raise ArgumentError(f"{b.name} must be {a.kind} like {a.name}, or scaled, not {b.kind}")


def product_shape(a: Operand, b: Operand) -> Shape:
    """The shape of `a @ b.T`, whose batch axes broadcast."""
    check_factors(a, b)
    shape: Shape = (a.shape[-2], b.shape[-2])
    for left, right in itertools.zip_longest(a.shape[:-2][::-1], b.shape[:-2][::-1], fillvalue=1):
        if left != right and left != 1 and right != 1:
            raise ArgumentError(
                f"the batch axes of {b.name}, {b.shape[:-2]}, must broadcast with those of "
                f"{a.name}, {a.shape[:-2]}"
            )
        shape = (right if left == 1 else left, *shape)
    return shape


def dual_shape(a: Operand, b1: Operand, b2: Operand) -> Shape:
    shape = product_shape(a, b1)
    check_factors(a, b2)
    if b2.shape != b1.shape:
        raise ArgumentError(f"b2 must have the shape of b1, {b1.shape}, not {b2.shape}")
    return shape


def moe_shape(a: Operand, b: Operand) -> Shape:
    if len(a.shape) != 2:
        raise ArgumentError(f"a must have axes [rows, K], but has shape {a.shape}")
    if len(b.shape) != 3:
        raise ArgumentError(f"b must have axes [experts, N, K], but has shape {b.shape}")
    check_factors(a, b)
    return a.shape[0], b.shape[1]


def result_dtype(out_dtype: Any, factors: Sequence[Operand]) -> str:
    if out_dtype is None:
        return "bfloat16" if any(each.kind == "bfloat16" for each in factors) else "float16"
    dtype = _arrays.find_dtype_name(out_dtype)
    if dtype is None or dtype not in FLOATS:
        raise ArgumentError(f"out_dtype must be {' or '.join(FLOATS)}, not {out_dtype!r}")
    return dtype


def result(
    name: str, out: Matrix | None, out_dtype: Any, shape: Shape, factors: Sequence[Operand]
) -> Operand:
    """`out` if it suits. Without one, the array that is needed, with no value yet."""
    first, dtype = factors[0], result_dtype(out_dtype, factors)
    if out is None:
        return Operand(name, None, shape, dtype, first.device)
    check_writable(name, out)
    if isinstance(out, ScaledTensor) and out.scale_layout == "row":
        raise ArgumentError(
            f"{name} must not have one scale for each row: no tile sees a whole row"
        )
    operand = _inspect(name, out)
    if out_dtype is not None and operand.kind != dtype:
        raise ArgumentError(f"{name} must be {dtype}, as out_dtype says, not {operand.kind}")
    if not operand.is_scaled and operand.kind not in FLOATS:
        raise ArgumentError(
            f"{name} must be {' or '.join(FLOATS)}, or a ScaledTensor, not {operand.kind}"
        )
    if operand.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, not {operand.shape}")
    check_same_device(operand, first)
    return operand


def _check_list(name: str, values: object, length: int | None = None) -> None:
    if not isinstance(values, (list, tuple)):
        raise ArgumentError(
            f"{name} must be a list with an entry for each group, not a {type(values).__name__}; "
            "for stacked weights, use moe_gemm"
        )
    if length is not None and len(values) != length:
        raise ArgumentError(f"{name} must have {length} entries like a_list, not {len(values)}")


def _type_of(operand: Operand) -> str:
    """What a kernel must know of a list's entries before it picks one."""
    text = f"{operand.kind} of rank {len(operand.shape)}"
    if not operand.is_scaled:
        return text
    layout = operand.value._scale_layout
    return f"{text} with {CODED if layout == NARROW else layout} scales"


def check_alike(operands: Sequence[Operand]) -> None:
    first = operands[0]
    for operand in operands[1:]:
        check_same_device(operand, first)
        found, expected = _type_of(operand), _type_of(first)
        if found != expected:
            raise ArgumentError(
                f"{operand.name} must be like {first.name}, {expected}, not {found}"
            )
    if first.is_scaled and any(any(each.value._global_strides) for each in operands):
        for operand in operands:
            if not operand.value._global_strides:
                raise ArgumentError(
                    f"{operand.name} must have an array as its global scale, since others in "
                    f"its list have one for each row, but has {operand.value.global_scale}"
                )


def count_groups(a_list: Any, b_list: Any, out: Any) -> int:
    _check_list("a_list", a_list)
    _check_list("b_list", b_list, len(a_list))
    if out is not None:
        _check_list("out", out, len(a_list))
    return len(a_list)


def factor_lists(
    a_list: Sequence[Matrix], b_list: Sequence[Matrix]
) -> tuple[list[Operand], list[Operand]]:
    lefts = [factor(f"a_list[{i}]", a) for i, a in enumerate(a_list)]
    rights = [factor(f"b_list[{i}]", b) for i, b in enumerate(b_list)]
    check_alike(lefts)
    check_alike(rights)
    return lefts, rights
