"""The block-scaled formats."""

from __future__ import annotations

from .._arguments import Format
from ..errors import ArgumentError

NVFP4 = Format("nvfp4", "float4_e2m1fn", "float8_e4m3fn", block=16, packing=2)
MXFP4 = Format("mxfp4", "float4_e2m1fn", "float8_e8m0fnu", block=32, packing=2)
MXFP8 = Format("mxfp8", "float8_e4m3fn", "float8_e8m0fnu", block=32, packing=1)

FORMATS = {format.name: format for format in (NVFP4, MXFP4, MXFP8)}


def find_format(name: str) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ArgumentError(f"format must be one of {', '.join(FORMATS)}, not {name!r}")
    return FORMATS[name]


def scales_shape(shape: tuple[int, ...], format: Format, name: str) -> tuple[int, ...]:
    """The shape of the natural scales of a tensor whose logical shape is `shape`."""
    if len(shape) < 2:
        raise ArgumentError(f"{name} must have axes [..., rows, K], but its shape is {shape}")
    if shape[-1] % format.block:
        raise ArgumentError(
            f"{name} has K = {shape[-1]}, which is not a multiple of "
            f"{format.name}'s block size {format.block}"
        )
    return (*shape[:-1], shape[-1] // format.block)
