"""What a kernel is specialised on: all that the frontend knows of a launch.

Every argument flattens into scalars and pointers, depth first and in field
order. Those are the parameters of the `tile` function, except for scalars
whose `value` is known.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Scalar:
    """A number. `dtype` is a name such as "int32", "bool" or "float32"."""

    dtype: str
    divisibility: int = 1
    value: int | None = None


@dataclass(frozen=True)
class Pointer:
    """An address in global memory, a multiple of `alignment` bytes."""

    dtype: str
    alignment: int = 1


@dataclass(frozen=True)
class View:
    """A strided array: int32 extents, and int64 strides that count elements."""

    base: Pointer
    shape: tuple[Scalar, ...]
    strides: tuple[Scalar, ...]


class RoundingPadding(str):
    """The padding of a descriptor that rounds to TF32. The launcher tells it apart by its type."""


@dataclass(frozen=True)
class Descriptor:
    """A view that is always accessed in tiles of one shape."""

    view: View
    block_shape: tuple[int, ...]
    padding: str = "zero"


@dataclass(frozen=True)
class Scaled:
    """A block-scaled tensor.

    `values` counts logical elements, so its FP4 strides are twice the byte
    strides. The scales have its shape with K divided by the block. If they are
    blocked, their last two strides step over 128 rows and over 4 scales. An
    array of global scales has the shape of `values` without K.
    """

    format: str
    scale_layout: str
    values: View
    scales: Pointer
    scale_strides: tuple[Scalar, ...]
    global_scale: Scalar | Pointer | None
    global_strides: tuple[Scalar, ...] = ()


@dataclass(frozen=True)
class Group:
    """A tuple or list of arguments. A named tuple has its class as `kind`."""

    items: tuple[Argument, ...]
    kind: type | None = None


class Retyped(NamedTuple):
    """Bytes that hold a type which arrays cannot have. The launcher takes it for a `Group`."""

    pointer: object
    element: object


@dataclass(frozen=True)
class Constant:
    """A compile-time value: a `constexpr` argument or `None`."""

    value: object


Argument = Scalar | Pointer | View | Descriptor | Scaled | Group | Constant

SWITCHES = (
    "persistent",
    "dependent_launch",
    "eviction_hints",
    "swap_operands",
    "vector_dots",
    "async_stores",
    "ordered_sums",
    "collector",
    "deep_mmas",
    "stream_k",
    "launch_control",
)
"""The options that are True, False, or None for the compiler's choice."""


@dataclass(frozen=True)
class Options:
    """Launch options, and the assumptions that a failed guard withdraws."""

    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None
    warp_specialize: bool = True
    split_k: int | None = None
    residents: int | None = None
    persistent: bool | None = None
    dependent_launch: bool | None = None
    eviction_hints: bool | None = None
    swap_operands: bool | None = None
    vector_dots: bool | None = None
    async_stores: bool | None = None
    ordered_sums: bool | None = None
    collector: bool | None = None
    deep_mmas: bool | None = None
    stream_k: bool | None = None
    launch_control: bool | None = None
    debug: bool = True
    sanitize_overflow: bool = True
    enable_fp_fusion: bool = True
    enable_reflect_ftz: bool = True
    extern_libs: tuple[str, ...] = ()
    launch_cooperative_grid: bool = False
    no_tma: bool = False
    unguarded: bool = False
    may_alias: bool = False
