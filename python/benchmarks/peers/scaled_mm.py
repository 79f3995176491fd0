"""PyTorch's own NVFP4 product, which only Blackwell has."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import quartile as qt
from problems.candidates import Candidate, Check, Role


def multiply(a: qt.ScaledTensor, b: qt.ScaledTensor, out: torch.Tensor) -> None:
    """The scales are blocked."""
    x, y = (each.data.view(torch.float4_e2m1fn_x2) for each in (a, b))
    scales = (each.scales.view(torch.float8_e4m3fn).flatten() for each in (a, b))
    torch._scaled_mm(x, y.T, *scales, out_dtype=out.dtype, out=out)


def candidate(run: Callable[..., None], inputs: Sequence[Any], check: Check) -> Candidate:
    return Candidate("torch._scaled_mm", Role.CONTEXT, run, inputs, check, compiles_ahead=False)
