"""A stand-in for `torch._scaled_mm` on block-scaled operands."""

from __future__ import annotations

import math

import torch

from .. import _arrays, ops
from .._formats import layouts
from .._formats.formats import FORMATS, scales_shape
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError

_FORMATS = {
    (torch.float4_e2m1fn_x2, torch.float8_e4m3fn): "nvfp4",
    (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu): "mxfp4",
    (torch.float8_e4m3fn, torch.float8_e8m0fnu): "mxfp8",
}


def _operand(name: str, data: torch.Tensor, scales_name: str, scales: torch.Tensor) -> ScaledTensor:
    """`data` has K as its last axis."""
    format = _FORMATS.get((data.dtype, scales.dtype))
    if format is None:
        raise ArgumentError(
            f"{name} and {scales_name} must be NVFP4, MXFP4 or MXFP8, with the narrow dtypes of "
            f"that format, not {data.dtype} and {scales.dtype}"
        )
    spec = FORMATS[format]
    rows, width = _arrays.describe(data, name).shape
    natural = scales_shape((rows, width * spec.packing), spec, name)
    count = math.prod(layouts.padded_shape(natural))
    if (
        math.prod(_arrays.describe(scales, scales_name).shape) != count
        or not scales.is_contiguous()
    ):
        raise ArgumentError(
            f"{scales_name} must be {count} contiguous scales in the blocked layout, but has "
            f"shape {tuple(scales.shape)} and strides {scales.stride()}"
        )
    return ScaledTensor(data, scales.view(-1), format, scale_layout="blocked")


def scaled_mm(
    input: torch.Tensor,
    mat2: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    scale_result: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
    *,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`input @ mat2 + bias`, with the arguments of `torch._scaled_mm`.

    `input` is `[M, K]`, `mat2` is the transpose of an `[N, K]` tensor, and both have
    blocked scales. `out_dtype` or `out` must be given, since PyTorch's default, the
    dtype of `input`, is not supported. Sums are in float32 whatever `use_fast_accum` says.
    """
    if input.dim() != 2 or mat2.dim() != 2:
        raise ArgumentError(
            f"input and mat2 must be matrices, not {tuple(input.shape)} and {tuple(mat2.shape)}"
        )
    if scale_result is not None:
        raise ArgumentError("scale_result must be None: the result is not scaled")
    if out_dtype is None and out is None:
        raise ArgumentError("out_dtype must be given: float16, bfloat16 or float32")
    a = _operand("input", input, "scale_a", scale_a)
    b = _operand("mat2", mat2.t(), "scale_b", scale_b)
    return ops.gemm(a, b, bias, out=out, out_dtype=out_dtype)
