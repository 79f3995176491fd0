"""Vector add, softmax and RMS norm: one source and the same settings for both."""

import functools
from collections.abc import Iterator
from pathlib import Path

import torch

import quartile as qt
from peers import same_source
from problems import operands
from problems.candidates import Candidate, Row, Setting, close_to, in_both_types, label

KERNELS = Path(__file__).parent / "kernels" / "row_kernels.py"
SHAPES = [(4096, 1024), (4096, 4096), (2048, 12288)]
WARPS = [{"num_warps": warps} for warps in (4, 8, 16)]
ADD_BLOCK = 1024

REFERENCES = {
    "add": lambda x, y: x + y,
    "softmax": lambda x: x.softmax(1),
    "rms_norm": lambda x, weights: x * (x.square().mean(1, keepdim=True) + 1e-6).rsqrt() * weights,
}


def candidates(
    setting: Setting, kernel: str, height: int, width: int, dtype: torch.dtype
) -> list[Candidate]:
    normal = functools.partial(operands.normal, setting, dtype=dtype)
    inputs, out = [normal(height, width)], operands.empty(setting, height, width, dtype=dtype)
    if kernel == "add":
        inputs.append(normal(height, width))
        grid, sizes, configs = out.numel() // ADD_BLOCK, (out.numel(), ADD_BLOCK), WARPS[:1]
    else:
        inputs += [normal(width)] if kernel == "rms_norm" else []
        grid, sizes, configs = height, (width, qt.next_power_of_2(width)), WARPS
    check = close_to(out, lambda: REFERENCES[kernel](*(each.double() for each in inputs)))

    def launch(compiler: str, *arrays: torch.Tensor, num_warps: int) -> None:
        function = getattr(same_source.load(KERNELS, compiler), kernel)
        function[(grid,)](*arrays, out, *sizes, num_warps=num_warps)

    return [
        Candidate(compiler, role, functools.partial(launch, compiler), inputs, check, configs)
        for compiler, role in same_source.ROLES.items()
    ]


def rows(setting: Setting) -> Iterator[Row]:
    for kernel in REFERENCES:
        for shape in SHAPES:
            make = functools.partial(candidates, setting, kernel, *shape)
            yield Row(f"{kernel} {label(*shape)}", "rows", functools.partial(in_both_types, make))
