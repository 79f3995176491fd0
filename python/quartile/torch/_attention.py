"""Attention as `torch.library` operators, and its derivative."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from .. import ops
from ..ops import _attention_backward, _heads
from ._operators import _MATRIX, _PARTS, _define, _join

_PAGES = f"{_MATRIX.format('k_pages')}, {_MATRIX.format('v_pages')}"
_MASK = "bool causal, float? scale, SymInt? window"


def _attention(
    q: Any, k: Any, v: Any, sinks: Any, *settings: Any, keeps_lse: bool, out_dtype: Any
) -> Any:
    """Without `keeps_lse`, the second result is empty."""
    options = dict(zip(("causal", "scale", "window", "format"), settings, strict=True))
    found = inspect.unwrap(ops.attention)(
        q, k, v, sinks=sinks, return_lse=keeps_lse, out_dtype=out_dtype, **options
    )
    return found if keeps_lse else (found, q.new_empty((0,), dtype=torch.float32))


def _empty_result(first: Any, out_dtype: Any) -> Any:
    kind = _heads.result("out", None, out_dtype, first.shape, first).kind
    return first.value.new_empty(first.shape, dtype=getattr(torch, kind))


def _fake_attention(
    q: Any, k: Any, v: Any, sinks: Any, *settings: Any, keeps_lse: bool, out_dtype: Any
) -> Any:
    _heads.check_format(settings[-1])
    result = _empty_result(_heads.check_sequences(q, k, v, sinks)[0], out_dtype)
    return result, q.new_empty(q.shape[:3] if keeps_lse else (0,), dtype=torch.float32)


def _backward(*arguments: Any) -> Any:
    *arrays, sinks, d_lse, causal, scale, window = arguments
    options = {"causal": causal, "scale": scale, "window": window, "sinks": sinks, "d_lse": d_lse}
    return list(inspect.unwrap(ops.attention_backward)(*arrays, **options))


def _fake_backward(*arguments: Any) -> Any:
    inputs = _attention_backward.check(*arguments[:7])
    return [each.value.new_empty(each.shape) for each in inputs]


def _keep(ctx: Any, inputs: Any, keyword_only_inputs: Any, output: Any) -> None:
    *arrays, causal, scale, window, ctx.format = inputs
    ctx.settings = causal, scale, window
    ctx.save_for_backward(*arrays, *output)


def _differentiate(ctx: Any, d_out: Any, d_lse: Any) -> Any:
    q, k, v, sinks, out, lse = ctx.saved_tensors
    if ctx.format is not None or lse.ndim != 3:
        # The gradients are those of 16-bit attention, whose weights have other totals.
        out, lse = torch.ops.quartile.attention(
            q, k, v, sinks, *ctx.settings, None, keeps_lse=True, out_dtype=None
        )
    arrays = (d_out.to(q.dtype), q, k, v, out, lse, sinks, d_lse if d_lse.ndim == 3 else None)
    gradients = torch.ops.quartile.attention_backward(*arrays, *ctx.settings)
    return (*gradients, *[None] * (8 - len(gradients)))


def _paged_attention(
    k_pages: Any, v_pages: Any, q: Any, table: Any, lengths: Any, sinks: Any, **options: Any
) -> Any:
    function = inspect.unwrap(ops.paged_attention)
    return function(q, k_pages, v_pages, table, lengths, sinks=sinks, **options)


def _fake_paged_attention(k_pages: Any, v_pages: Any, q: Any, *rest: Any, **options: Any) -> Any:
    return _empty_result(_heads.check_paged(q, k_pages, v_pages, *rest)[0], options["out_dtype"])


def _arrange_appended(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    k, v, slots = arguments[2 * _PARTS :]
    return k, v, _join(*arguments[:_PARTS]), _join(*arguments[_PARTS : 2 * _PARTS]), slots


def _append_kv(*arguments: Any) -> None:
    inspect.unwrap(ops.append_kv)(*_arrange_appended(arguments))


def _fake_append_kv(*arguments: Any) -> None:
    _heads.check_appended(*_arrange_appended(arguments))


_define(
    "attention",
    f"(Tensor q, Tensor k, Tensor v, Tensor? sinks, {_MASK}, str? format, *, bool keeps_lse,"
    " ScalarType? out_dtype, bool batch_invariant=False) -> (Tensor, Tensor)",
    _attention,
    _fake_attention,
)
torch.library.register_autograd("quartile::attention", _differentiate, setup_context=_keep)
_define(
    "attention_backward",
    "(Tensor d_out, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, Tensor? sinks,"
    f" Tensor? d_lse, {_MASK}) -> Tensor[]",
    _backward,
    _fake_backward,
)
_define(
    "paged_attention",
    f"({_PAGES}, Tensor q, Tensor table, Tensor lengths, Tensor? sinks, *, float? scale,"
    " SymInt? window, ScalarType? out_dtype, bool batch_invariant=False) -> Tensor",
    _paged_attention,
    _fake_paged_attention,
)
torch.library.custom_op(
    "quartile::append_kv",
    _append_kv,
    mutates_args=("k_pages", "k_pages_scales", "v_pages", "v_pages_scales"),
    schema="(Tensor(a!) k_pages, Tensor(b!)? k_pages_scales, Tensor? k_pages_global_scale,"
    " str? k_pages_format, str? k_pages_layout,"
    " Tensor(c!) v_pages, Tensor(d!)? v_pages_scales, Tensor? v_pages_global_scale,"
    " str? v_pages_format, str? v_pages_layout, Tensor k, Tensor v, Tensor slots) -> ()",
).register_fake(_fake_append_kv)
