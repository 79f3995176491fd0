"""bfloat16 to NVFP4 with a given global scale, beside copies that move as many bytes.

Outputs rotate too: a quantised one would otherwise fit in the L2.
"""

import functools
from collections.abc import Iterator

import torch
import triton
import triton.language as tl

import quartile as qt
from problems import operands
from problems.candidates import Candidate, Check, Role, Row, Setting, label, relative_error

SHAPE = (8192, 8192)
GLOBAL_SCALE = 0.002


@triton.jit
def copy_kernel(source, copy, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(copy + index, tl.load(source + index))


def reference(x: torch.Tensor) -> torch.Tensor:
    """What the rule of docs/formats.md makes of `x`, without the global scale."""
    # On a GPU, PyTorch divides by a Python number through its reciprocal.
    six, global_scale = torch.tensor([6, GLOBAL_SCALE], dtype=torch.float32, device=x.device)
    blocks = x.float().unflatten(-1, (-1, 16))
    scales = blocks.abs().amax(-1, keepdim=True) / six / global_scale
    scales = scales.clamp(2**-6, 448).to(torch.float8_e4m3fn).float()
    values = (blocks * (global_scale.reciprocal() / scales)).clamp(-6, 6)
    steps = torch.where(values.abs() < 2, 0.5, torch.where(values.abs() < 4, 1.0, 2.0))
    return ((values / steps).round() * steps * scales).flatten(-2).double()


def quantizer(setting: Setting, x: torch.Tensor) -> Candidate:
    out = qt.empty_scaled(tuple(x.shape), "nvfp4", like=x)
    expected = functools.cache(lambda: reference(x))

    def run(x: torch.Tensor, out: qt.ScaledTensor) -> None:
        qt.quantize(x, "nvfp4", global_scale=GLOBAL_SCALE, out=out)

    def error() -> float:
        found = operands.halves(setting, out.with_scale_layout("natural"))
        return relative_error(found, expected())

    check = Check([out.data, out.scales], error)
    return Candidate("Quartile", Role.OURS, run, [x, out], check, compiles_ahead=False)


def candidates(setting: Setting, height: int, width: int) -> list[Candidate]:
    x = operands.normal(setting, height, width, dtype=torch.bfloat16)
    moved = x.nbytes + x.numel() * 9 // 16
    source = operands.random_bytes(setting, moved // 2).view(torch.int32)
    arrays = [source, torch.empty_like(source)]
    check = Check(arrays[1:], lambda: float(not torch.equal(*arrays)))

    def by_driver(source: torch.Tensor, copy: torch.Tensor) -> None:
        copy.copy_(source)

    def by_kernel(source: torch.Tensor, copy: torch.Tensor, BLOCK: int) -> None:
        copy_kernel[(len(source) // BLOCK,)](source, copy, BLOCK)

    blocks = [{"BLOCK": size} for size in (512, 1024, 2048, 4096) if len(source) % size == 0]
    return [
        quantizer(setting, x),
        Candidate("Tensor.copy_", Role.PEER, by_driver, arrays, check, compiles_ahead=False),
        Candidate("copy in Triton", Role.PEER, by_kernel, arrays, check, blocks),
    ]


def rows(setting: Setting) -> Iterator[Row]:
    make = functools.partial(candidates, setting, *SHAPE)
    yield Row(f"Quantise {label(*SHAPE)}", "quantize", make)
