"""The derivatives of the products' operators. Scaled operands are frozen.

A gradient sums across the blocks of the weights, which no block-scaled MMA can do. So weights are
decoded for each backward product, and no 16-bit copy of them is kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import ops
from .._formats.tensor import ScaledTensor, dequantize
from ..errors import ArgumentError
from ..ops._experts_backward import moe_gemm_backward
from ..ops._invariance import is_batch_invariant
from ..ops._operands import Matrix
from ._operators import _B, _PARTS, _define, _join, split
from ._projections import project
from ._replay import may_launch, replayed, wrap_weight


@dataclass
class _Unsaved:
    """Stands for a factor whose values no gradient needs."""

    shape: torch.Size
    dtype: torch.dtype


def _narrow(dtype: torch.dtype) -> torch.dtype:
    return torch.bfloat16 if dtype is torch.float32 else dtype


def _multiply_back(d_out: torch.Tensor, other: Matrix, like: torch.Tensor) -> torch.Tensor:
    """The gradient of `like` in `like @ other.T`."""
    dtype = _narrow(like.dtype)
    values = dequantize(other, dtype) if isinstance(other, ScaledTensor) else other
    if (*d_out.shape[:-2], d_out.shape[-2], values.shape[-1]) == like.shape:
        return ops.gemm(d_out.to(dtype), values.mT, out_dtype=like.dtype)
    batched: torch.Tensor = ops.gemm(d_out.to(dtype), values.mT, out_dtype=torch.float32)
    return batched.sum_to_size(like.shape).to(like.dtype)


def _sum_rows(d_out: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    rows = d_out.reshape(d_out.shape[:-1].numel(), *bias.shape)
    return rows.sum(0, dtype=torch.float32).to(bias.dtype)


def _register(
    name: str,
    backward: Callable[..., Sequence[Any]],
    list_unread: Callable[[Sequence[bool]], Sequence[int]] = lambda needs: (),
) -> None:
    """`backward` gets `needs_input_grad`, the result's gradient and the operator's arguments.

    `list_unread` gives the places of factors of which it reads only the shape and the dtype.
    """

    def keep(ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None) -> None:
        kept = list(inputs)
        for index in list_unread(ctx.needs_input_grad):
            if ctx.needs_input_grad[index]:  # Otherwise it may be scaled, and so be needed whole.
                kept[index] = _Unsaved(kept[index].shape, kept[index].dtype)
        ctx.others = [None if isinstance(each, torch.Tensor) else each for each in kept]
        ctx.save_for_backward(*(each if isinstance(each, torch.Tensor) else None for each in kept))

    def differentiate(ctx: Any, d_out: torch.Tensor) -> tuple[Any, ...]:
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        inputs = [other if tensor is None else tensor for tensor, other in saved]
        gradients = [*backward(ctx.needs_input_grad, d_out, *inputs), *[None] * len(inputs)]
        for is_needed, gradient in zip(ctx.needs_input_grad, gradients, strict=False):
            if is_needed and gradient is None:
                raise ArgumentError(
                    f"{name} has no gradient for a scale, or for the weights of experts; "
                    "detach() them"
                )
        return tuple(gradients[: len(inputs)])

    torch.library.register_autograd(f"quartile::{name}", differentiate, setup_context=keep)


def _list_matrices(arguments: Sequence[Any], count: int) -> list[Any]:
    return [_join(*arguments[index * _PARTS :][:_PARTS]) for index in range(count)]


def _as_parts(gradient: torch.Tensor | None) -> list[torch.Tensor | None]:
    return [gradient, *[None] * (_PARTS - 1)]


def _gemm(needs: Sequence[bool], d_out: torch.Tensor, *arguments: Any) -> list[Any]:
    (a, b), biases = _list_matrices(arguments, 2), arguments[2 * _PARTS :]
    return [
        *_as_parts(_multiply_back(d_out, b, a) if needs[0] else None),
        *_as_parts(_multiply_back(d_out.mT, a, b) if needs[_PARTS] else None),
        *(_sum_rows(d_out, bias) if needs[-1] else None for bias in biases),
    ]


def _list_unread_factors(needs: Sequence[bool]) -> list[int]:
    """Each factor is read only for the gradient of the other."""
    return [own for own, other in ((0, _PARTS), (_PARTS, 0)) if not needs[other]]


def _dual(needs: Sequence[bool], d_out: torch.Tensor, *arguments: Any) -> list[Any]:
    a, *weights = _list_matrices(arguments, 3)
    gate, up = (ops.gemm(a, b, out_dtype=torch.float32) for b in weights)
    share = torch.sigmoid(gate)
    d_sums = d_out * up * share * (1 + gate * (1 - share)), d_out * gate * share
    pairs = list(zip(d_sums, weights, strict=True))
    gradients = _as_parts(sum(_multiply_back(*pair, a) for pair in pairs) if needs[0] else None)
    for is_needed, (d_sum, b) in zip(needs[_PARTS::_PARTS], pairs, strict=True):
        gradients += _as_parts(_multiply_back(d_sum.mT, a, b) if is_needed else None)
    return gradients


def _moe_gemm(needs: Sequence[bool], d_out: torch.Tensor, *arguments: Any) -> list[Any]:
    if not needs[0]:
        return []
    (a, b), counts = _list_matrices(arguments, 2), arguments[-1]
    return [torch.ops.quartile.moe_gemm_backward(*split(b), d_out.to(a.dtype), counts)]


def _multiply_layer_back(settings: Any, d_out: torch.Tensor, *parts: Any) -> list[torch.Tensor]:
    format, layout, dtype, _ = settings
    values = dequantize(wrap_weight(*parts, format, layout), d_out.dtype)
    rows = d_out.view(d_out.shape[:-1].numel(), d_out.shape[-1])
    d_rows = ops.gemm(rows, values.mT, out_dtype=dtype)
    return [d_rows.view(*d_out.shape[:-1], values.shape[-1])]


_replay_layer_back = replayed(_multiply_layer_back)


def _layer_gemm(needs: Sequence[bool], d_out: torch.Tensor, *arguments: Any) -> list[Any]:
    """The gradient passes straight through the quantisation of the input."""
    x, data, scales, factor, bias, format, layout = arguments[:7]
    gradients = [None] * 4 + [_sum_rows(d_out, bias) if needs[4] else None]
    if needs[0]:
        settings = format, layout, x.dtype, is_batch_invariant()
        d_out = d_out.to(_narrow(x.dtype)).contiguous()
        multiply = _replay_layer_back if may_launch(d_out, data) else _multiply_layer_back
        (gradients[0],) = multiply(settings, d_out, data, scales, factor)
    return gradients


class EagerLayerGemm(torch.autograd.Function):  # type: ignore[misc]
    """`layer_gemm` where only autograd follows it, in a fraction of the operator's host time."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, *arguments: Any) -> torch.Tensor:
        parts, kinds, inputs = arguments[:4], arguments[4:6], arguments[6:]
        ctx.x, ctx.kinds = _Unsaved(x.shape, x.dtype), kinds
        ctx.save_for_backward(*parts)
        # Autograd would forbid changing a view in place.
        return project(x, kinds, *inputs, *parts)[0].detach()

    @staticmethod
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[Any, ...]:
        gradients = _layer_gemm(ctx.needs_input_grad, d_out, ctx.x, *ctx.saved_tensors, *ctx.kinds)
        return *gradients, None, None, None, None


_define(
    "moe_gemm_backward",
    f"({_B}, Tensor d_out, Tensor counts) -> Tensor",
    lambda b, d_out, counts: moe_gemm_backward(d_out, b, counts),
    lambda b, d_out, counts: d_out.new_empty((d_out.shape[0], b.shape[-1])),
)
_register("gemm", _gemm, _list_unread_factors)
_register("gemv", _gemm, _list_unread_factors)
_register("dual_gemm_silu", _dual)
_register("moe_gemm", _moe_gemm, lambda needs: [0])
_register("layer_gemm", _layer_gemm, lambda needs: [0])
