"""The quantisers, beside copies that move as many bytes.

Outputs rotate too: a quantised one would otherwise fit in the L2.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch
import triton
import triton.language as tl

import quartile as qt
from problems import operands
from problems.candidates import (
    TOLERANCE,
    Candidate,
    Check,
    Role,
    Row,
    Setting,
    in_both_types,
    label,
    relative_error,
)
from suites.kernels import user_kernels

GLOBAL_SCALE = 0.002
EPS = 1e-6
NORM_TOLERANCE = 0.01
"""A norm's last bit decides some ties. Quantising itself costs 0.03 or more."""
LARGEST = {"nvfp4": 6 * 448, "mxfp4": 6, "mxfp8": 448}


class Problem(NamedTuple):
    goal: str
    format: str
    shape: tuple[int, int]
    how: tuple[str, ...] = ()
    """Some of "transposed", "row scales", "RMS norm" and "natural scales"."""


PROBLEMS = [
    *(Problem("quantize", format, (8192, 8192)) for format in LARGEST),
    Problem("quantize", "mxfp4", (20001, 2880), ("natural scales",)),
    *(Problem("transposed", format, (4096, 16384), ("transposed",)) for format in LARGEST),
    Problem("row scales", "nvfp4", (16384, 4096), ("row scales",)),
    Problem("row scales", "nvfp4", (4096, 14336), ("row scales",)),
    Problem("norm", "nvfp4", (16384, 4096), ("RMS norm",)),
    Problem("norm", "mxfp8", (20001, 2880), ("RMS norm",)),
    Problem("few rows", "mxfp8", (16, 8192)),
    Problem("few rows", "nvfp4", (16, 4096), ("row scales",)),
    Problem("few rows", "mxfp8", (16, 4096), ("RMS norm",)),
]


@triton.jit
def copy_kernel(source, copy, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(copy + index, tl.load(source + index, index < size), index < size)


def round_to_e2m1(values: torch.Tensor) -> torch.Tensor:
    steps = torch.where(values.abs() < 2, 0.5, torch.where(values.abs() < 4, 1.0, 2.0))
    return (values.clamp(-6, 6) / steps).round() * steps


def power_below(sizes: torch.Tensor) -> torch.Tensor:
    return (sizes.view(torch.int32) & 0x7F800000).view(torch.float32)


def reference(x: torch.Tensor, format: str, by_row: bool) -> torch.Tensor:
    """What the rules of docs/reference/formats.md make of float32 `x`."""
    # On a GPU, PyTorch divides by a Python number through its reciprocal.
    six, largest, factor = x.new_tensor([6, LARGEST[format], GLOBAL_SCALE])
    if by_row:
        factor = (x.abs().amax(1) / largest)[:, None, None]
    if format == "nvfp4":
        blocks = x.unflatten(1, (-1, 16))
        scales = blocks.abs().amax(2, keepdim=True) / six / factor
        scales = scales.clamp(2**-6, 448).to(torch.float8_e4m3fn).float()
        values = round_to_e2m1(blocks * (factor.reciprocal() / scales))
        return ((values * scales).double() * factor).flatten(1)
    factor = factor if by_row else x.new_ones(())
    blocks = x.unflatten(1, (-1, 32)) / factor
    scales = power_below(blocks.abs().amax(2, keepdim=True)) / power_below(largest)
    values = (blocks / scales).clamp(-largest, largest)
    values = round_to_e2m1(values) if format == "mxfp4" else values.to(torch.float8_e4m3fn).float()
    return ((values * scales).double() * factor).flatten(1)


def quantizer(setting: Setting, problem: Problem, dtype: torch.dtype) -> list[Candidate]:
    _, format, shape, how = problem
    is_transposed, has_norm, by_row = (
        each in how for each in ("transposed", "RMS norm", "row scales")
    )
    stored = operands.normal(setting, *(shape[::-1] if is_transposed else shape), dtype=dtype)
    weight = operands.normal(setting, shape[1], dtype=dtype)
    layout = "natural" if "natural scales" in how else "blocked"
    given = GLOBAL_SCALE if format == "nvfp4" else None
    out = qt.empty_scaled(shape, format, like=stored, scale_layout=layout, global_scale=given)
    global_scale = "row" if by_row else given

    def run(x: torch.Tensor, out: qt.ScaledTensor) -> None:
        x, settings = x.T if is_transposed else x, {"global_scale": global_scale, "out": out}
        if has_norm:
            qt.ops.rms_norm_quantize(x, weight, format, eps=EPS, **settings)
        else:
            qt.quantize(x, format, **settings)

    def own_transpose(x: torch.Tensor, out: qt.ScaledTensor, tile: tuple[int, int]) -> None:
        user_kernels.quantize_transpose[tuple(map(qt.cdiv, x.shape, tile))](qt.view(x), out, *tile)

    def own_norm(x: torch.Tensor, out: qt.ScaledTensor, num_warps: int) -> None:
        arguments = qt.view(x), qt.view(weight), out, EPS, qt.next_power_of_2(shape[1])
        user_kernels.rms_norm_quantize[(len(x),)](*arguments, num_warps=num_warps)

    @functools.cache
    def expected() -> torch.Tensor:
        x = (stored.T if is_transposed else stored).float()
        if has_norm:
            x = x * (x.square().mean(1, keepdim=True) + EPS).rsqrt() * weight
        return reference(x, format, by_row)

    def error() -> float:
        found = operands.halves(setting, out.with_scale_layout("natural"), torch.bfloat16).double()
        factor = 1 if out.global_scale is None else out.global_scale
        return relative_error(found * factor, expected())

    check = Check(
        [out.data, out.scales], error, tolerance=NORM_TOLERANCE if has_norm else TOLERANCE
    )
    found = [Candidate("Quartile", Role.OURS, run, inputs := [stored, out], check)]
    if is_transposed or has_norm:
        tiles = [{"tile": each} for each in ((128, 128), (128, 64), (64, 128))]
        warps = [{"num_warps": each} for each in (2, 4, 8)]
        own, configs = (own_norm, warps) if has_norm else (own_transpose, tiles)
        found.append(Candidate("A user's kernel", Role.CONTEXT, own, inputs, check, configs))
    return found


def candidates(setting: Setting, problem: Problem) -> list[Candidate]:
    found = in_both_types(functools.partial(quantizer, setting, problem))
    x, out = found[0].inputs
    moved = x.nbytes + out.data.nbytes + x.numel() // (16 if problem.format == "nvfp4" else 32)
    # Each array has half of the bytes, in whole vectors.
    source = operands.random_bytes(setting, moved // 128 * 64).view(torch.int32)
    arrays = [source, torch.empty_like(source)]
    check = Check(arrays[1:], lambda: float(not torch.equal(*arrays)))

    def by_driver(source: torch.Tensor, copy: torch.Tensor) -> None:
        copy.copy_(source)

    def by_kernel(source: torch.Tensor, copy: torch.Tensor, BLOCK: int) -> None:
        copy_kernel[(qt.cdiv(len(source), BLOCK),)](source, copy, len(source), BLOCK)

    blocks = [{"BLOCK": size} for size in (512, 1024, 2048, 4096)]
    return [
        *found,
        Candidate("Tensor.copy_", Role.PEER, by_driver, arrays, check, compiles_ahead=False),
        Candidate("A copy in Triton", Role.PEER, by_kernel, arrays, check, blocks),
    ]


def rows(setting: Setting) -> Iterator[Row]:
    for problem in PROBLEMS:
        name = ", ".join([f"{label(*problem.shape)} to {problem.format.upper()}", *problem.how])
        yield Row(name, problem.goal, functools.partial(candidates, setting, problem))
