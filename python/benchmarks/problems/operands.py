"""Random operands, made where they are used, and the values that they stand for."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

import quartile as qt
from problems.candidates import Candidate, Role, Setting, close_to, in_both_types

E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]

USUAL_SCALES = range(0x20, 0x40)
"""The e4m3 bytes of [1/8, 2)."""
SMALL_SCALES = range(0x08, 0x28)
"""Those of [1/64, 1/4), with which a product of two long sums stays finite in float16."""
SMALL_MX_SCALES = range(119, 125)
"""The e8m0 bytes of 2^-8 to 2^-3."""


def empty(setting: Setting, *shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=setting.device)


def normal(setting: Setting, *shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    array = empty(setting, *shape, dtype=dtype)
    return array.normal_() if setting.has_data else array


def random_bytes(setting: Setting, *shape: int, among: range = range(256)) -> torch.Tensor:
    array = empty(setting, *shape, dtype=torch.uint8)
    return array.random_(among.start, among.stop) if setting.has_data else array


def nvfp4(setting: Setting, *shape: int, scales: range = USUAL_SCALES) -> qt.ScaledTensor:
    """Every code in both nibbles, and natural scales."""
    *leading, depth = shape
    return qt.ScaledTensor(
        random_bytes(setting, *leading, depth // 2),
        random_bytes(setting, *leading, depth // 16, among=scales),
        "nvfp4",
    )


def activations(setting: Setting, *shape: int, size: float = 1) -> torch.Tensor:
    """In bfloat16, and with values that float16 holds too."""
    values = normal(setting, *shape, dtype=torch.bfloat16)
    return (values * size).half().bfloat16() if setting.has_data else values


def convert(setting: Setting, array: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return array.to(dtype) if setting.has_data else empty(setting, *array.shape, dtype=dtype)


def weights(setting: Setting, format: str, *shape: int) -> qt.ScaledTensor:
    """FP4 with every code, and small natural scales."""
    if format == "nvfp4":
        return nvfp4(setting, *shape, scales=SMALL_SCALES)
    *leading, depth = shape
    data = random_bytes(setting, *leading, depth // 2)
    scales = random_bytes(setting, *leading, depth // 32, among=SMALL_MX_SCALES)
    return qt.ScaledTensor(data, scales, format)


def packed(setting: Setting, tensor: qt.ScaledTensor) -> qt.ScaledTensor:
    """Of a tensor that `weights` made, with a multiple of 16 rows."""
    if setting.has_data:
        return qt.pack(tensor, target=setting.target)
    # The layout depends on the scales, and packing all rows on the host would take long.
    *batch, rows, depth = tensor.shape
    filled = dataclasses.replace(setting, has_data=True)
    sample = packed(filled, weights(filled, tensor.format, 16, depth))
    if sample.scale_layout == "blocked":
        return blocked(setting, tensor)
    scales = random_bytes(setting, *batch, rows // 16, *sample.scales.shape[1:])
    return qt.ScaledTensor(tensor.data, scales, tensor.format, scale_layout=sample.scale_layout)


def matrix(setting: Setting, format: str, *shape: int) -> torch.Tensor | qt.ScaledTensor:
    """In any format or 16-bit dtype, with values so small that no product overflows float16."""
    *leading, depth = shape
    if format == "nvfp4":
        return blocked(setting, nvfp4(setting, *shape, scales=SMALL_SCALES))
    if format in ("float16", "bfloat16"):
        values = normal(setting, *shape, dtype=getattr(torch, format))
        return values.div_(4) if setting.has_data else values
    data = random_bytes(setting, *leading, depth // 2 if format == "mxfp4" else depth)
    if format == "mxfp8" and setting.has_data:
        data &= 0xBF  # No NaN, and less than 2.
    scales = random_bytes(setting, *leading, depth // 32, among=range(121, 125))
    return blocked(setting, qt.ScaledTensor(data, scales, format))


def part(tensor: qt.ScaledTensor, start: int, count: int) -> qt.ScaledTensor:
    """Some rows of a matrix with natural scales, in place."""
    rows = slice(start, start + count)
    return qt.ScaledTensor(tensor.data[rows], tensor.scales[rows], tensor.format)


def blocked(setting: Setting, tensor: qt.ScaledTensor) -> qt.ScaledTensor:
    if setting.has_data:
        return tensor.with_scale_layout("blocked")
    return qt.empty_scaled(tensor.shape, tensor.format, like=tensor)


def halves(
    setting: Setting, tensor: qt.ScaledTensor, dtype: torch.dtype = torch.float16
) -> torch.Tensor:
    """The values without the global scale. No kernel of ours runs, and the scales are natural.

    bfloat16 holds them exactly, and so does float16 for NVFP4.
    """
    if not setting.has_data:
        return empty(setting, *tensor.shape, dtype=dtype)
    if tensor.format == "mxfp8":
        values = tensor.data.view(torch.float8_e4m3fn).to(dtype)
    else:
        pairs = [(low, high) for high in E2M1 for low in E2M1]
        values = torch.tensor(pairs, dtype=dtype, device=setting.device)[tensor.data.int()]
    kind = torch.float8_e4m3fn if tensor.format == "nvfp4" else torch.float8_e8m0fnu
    scales = tensor.scales.view(kind).to(dtype)
    return (values.reshape(*scales.shape, -1) * scales[..., None]).flatten(-2)


def product(setting: Setting, *factors: torch.Tensor | qt.ScaledTensor) -> torch.Tensor:
    """`a @ b.T` in float64."""
    a, b = (halves(setting, x) if isinstance(x, qt.ScaledTensor) else x for x in factors)
    return a.double() @ b.double().mT


def with_both_results(
    setting: Setting,
    shape: Sequence[int],
    reference: Callable[[], torch.Tensor],
    run: Callable[..., object],
    inputs: Sequence[Any],
) -> list[Candidate]:
    """Quartile's `run(*inputs, out=)`, for a product whose only 16-bit array is its result."""

    def make(dtype: torch.dtype) -> list[Candidate]:
        out = empty(setting, *shape, dtype=dtype)
        ours = functools.partial(run, out=out)
        return [Candidate("Quartile", Role.OURS, ours, inputs, close_to(out, reference))]

    return in_both_types(make)
