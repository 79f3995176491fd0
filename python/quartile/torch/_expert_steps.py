"""A layer of experts in steps that autograd can follow, and with any activation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import ops
from .._formats.quantization import quantize
from .._formats.tensor import dequantize
from ..ops._operands import Matrix

Activation = str | Callable[[torch.Tensor], torch.Tensor]


def _gpt_oss(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)


GATES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "silu": lambda gate, up: torch.nn.functional.silu(gate) * up,
    "gelu": lambda gate, up: torch.nn.functional.gelu(gate) * up,
    "gpt_oss": _gpt_oss,
}
"""Those that `qt.ops.moe` has in its kernels."""


def apply_gate(sums: torch.Tensor, activation: Activation, interleaved: bool) -> torch.Tensor:
    if callable(activation):
        return activation(sums)
    parts = (sums[..., ::2], sums[..., 1::2]) if interleaved else sums.chunk(2, -1)
    return GATES[activation](*parts)


def needs_gradient(*tensors: Any) -> bool:
    is_followed = any(isinstance(each, torch.Tensor) and each.requires_grad for each in tensors)
    return is_followed and torch.is_grad_enabled()


def multiply(
    rows: Any, weight: Matrix, counts: torch.Tensor, format: str | None, dtype: torch.dtype
) -> torch.Tensor:
    if format:
        scale: Any = "row" if format == "nvfp4" else None
        narrow = quantize(rows.detach(), format, global_scale=scale, scale_layout="natural")
        # The gradient passes straight through the rounding.
        is_followed = needs_gradient(rows)
        rows = dequantize(narrow, rows.dtype) + (rows - rows.detach()) if is_followed else narrow
    return ops.moe_gemm(rows, weight, counts, few_variants=True, out_dtype=dtype)


def mix_in_steps(
    x: torch.Tensor,
    ids: torch.Tensor,
    weights: torch.Tensor,
    sides: Sequence[tuple[Matrix, torch.Tensor | None]],
    gate: tuple[Activation, bool],
    format: str | None,
    dtype: torch.dtype,
) -> torch.Tensor:
    """PyTorch sorts the pairs, applies the activation and adds up. Nothing synchronises.

    `sides` has the weights and the bias of both products.
    """
    (tokens, choices), experts = ids.shape, sides[0][0].shape[0]
    is_routed = (ids >= 0) & (ids < experts)
    chosen, order = torch.where(is_routed, ids, experts).long().flatten().sort(stable=True)
    counts = chosen.new_zeros(experts + 1).scatter_add(0, chosen, torch.ones_like(chosen))
    rows = x[order // max(choices, 1)]
    for index, (weight, bias) in enumerate(sides):
        rows = multiply(rows.to(x.dtype).contiguous(), weight, counts[:experts], format, dtype)
        if bias is not None:
            rows = (rows + bias.float()[chosen.clamp(max=experts - 1)]).to(dtype)
        if index == 0:
            rows = apply_gate(rows, *gate)
    parts = torch.empty_like(rows).index_copy(0, order, rows).view(tokens, choices, x.shape[1])
    shares = torch.where(is_routed, weights, 0)[..., None]
    return (torch.where(is_routed[..., None], parts, 0).float() * shares).sum(1).to(dtype)
