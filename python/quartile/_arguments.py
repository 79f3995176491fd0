"""The arguments of a kernel that wrap arrays. The native launcher reads their fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _arrays
from ._arrays import Array
from ._signature import RoundingPadding
from .errors import ArgumentError


class View:
    """An array whose shape and strides the kernel can see. Made by `view`."""

    __slots__ = ("array", "dtype")

    def __init__(self, array: Array, dtype: str | None) -> None:
        self.array = array
        self.dtype = dtype


def view(array: Array, dtype: Any = None) -> View:
    """Passes `array` to a kernel with its shape and strides; a bare array is a pointer.

    With a `dtype` the kernel reads the same bytes as that type. If its size
    differs, so does the extent of the last axis, which must be contiguous.
    """
    if not hasattr(array, "__dlpack__"):
        raise ArgumentError(f"view takes an array, not a {type(array).__name__}")
    return View(array, None if dtype is None else _arrays.dtype_name(dtype))


@dataclass(frozen=True)
class Address:
    """A pointer to memory of an unknown extent, on a GPU or on the host (-1)."""

    address: int
    dtype: str
    ordinal: int = -1
    stream: int = 0


@dataclass(eq=False)
class TensorDescriptor:
    """A strided array that the kernel loads and stores in blocks of one shape."""

    base: Array
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ArgumentError(
                f"shape {self.shape}, strides {self.strides} and block_shape {self.block_shape} "
                "must have the same length, of at least 1"
            )
        if self.padding not in ("zero", "nan"):
            raise ArgumentError(f"padding must be 'zero' or 'nan', not {self.padding!r}")
        if self.round_f32_to_tf32:
            self.padding = RoundingPadding(self.padding)
        elif isinstance(self.padding, RoundingPadding):
            self.padding = str(self.padding)

    @classmethod
    def from_tensor(
        cls,
        tensor: Array,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        if hasattr(tensor, "stride"):
            shape, strides = tuple(tensor.shape), tensor.stride()
        else:
            shape, strides, *_ = _arrays.describe(tensor, "tensor")
        return cls(tensor, shape, strides, block_shape, padding, round_f32_to_tf32)


@dataclass(frozen=True)
class Format:
    """A block-scaled number format."""

    name: str
    value_dtype: str
    scale_dtype: str
    block: int
    """Values to a scale."""
    packing: int
    """Values to a byte."""


class ScaledStorage:
    """The fields of a `ScaledTensor`, already checked against each other."""

    _format: Format
    _shape: tuple[int, ...]
    _data: Array
    _scales: Array
    _scale_layout: str
    _scale_strides: tuple[int, ...]
    """Of the batch axes, then of rows and scales, or of atoms if blocked."""
    _global_scale: float | Array | None
    _global_strides: tuple[int, ...]
    """Of the global scales, broadcast to the shape without K."""
