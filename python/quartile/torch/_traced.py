"""What stands in for the library where PyTorch must see a call: the same functions, by operators.

Operators make their results, so here `out=` costs a copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .. import _arrays
from .._formats import layouts
from .._formats.both_ways import check_global_scales
from .._formats.quantization import asks_for_row_scales, check_scale_range
from .._formats.recipes import to_signed_seed
from .._formats.tensor import ScaledTensor, check_writable
from ..errors import ArgumentError
from ..ops import _heads, _layer, _norm, _operands
from ..ops._invariance import is_batch_invariant
from ..ops._operands import Matrix
from ._expert_steps import mix_in_steps, needs_gradient
from ._operators import scale_tensor, split, split_list

_operators = torch.ops.quartile


def _dtype(dtype: Any, out: Matrix | None) -> Any:
    """The dtype to ask an operator for."""
    if dtype is not None and not isinstance(dtype, torch.dtype):
        name = dtype.__name__ if isinstance(dtype, type) else getattr(dtype, "name", dtype)
        if name not in ("float16", "bfloat16", "float32", "float64"):
            raise ArgumentError(f"a result cannot have the dtype {dtype!r}")
        dtype = getattr(torch, name)
    if out is None:
        return dtype
    if isinstance(out, ScaledTensor) and dtype is None:
        return torch.float32
    if isinstance(out, ScaledTensor) or dtype not in (None, out.dtype):
        raise ArgumentError(f"out must be an array of {dtype}, the dtype that was asked for")
    return out.dtype


def _keywords(dtype: Any, out: Matrix | None) -> dict[str, Any]:
    """Those of a product's operator. A graph keeps the invariance that it was traced with."""
    return {"out_dtype": _dtype(dtype, out), "batch_invariant": is_batch_invariant()}


def _copy(result: ScaledTensor, out: ScaledTensor) -> None:
    scales = _arrays.view_as(out.scales, "uint8")
    is_six_axis = out.scale_layout == "blocked" and not scales.is_contiguous()
    scales.copy_(result.six_axis_scales() if is_six_axis else result.scales.reshape(scales.shape))
    _arrays.view_as(out.data, "uint8").copy_(result.data)


def _deliver(result: torch.Tensor, out: Matrix | None) -> Matrix:
    if out is None:
        return result
    check_writable("out", out)
    shape = _arrays.describe(result, "result").shape
    found = out.shape if isinstance(out, ScaledTensor) else _arrays.describe(out, "out").shape
    if found != shape:
        raise ArgumentError(f"out must have shape {shape}, not {found}")
    if not isinstance(out, ScaledTensor):
        return out.copy_(result)
    scale = 1.0 if out.global_scale is None else out.global_scale
    _copy(quantize(result, out.format, global_scale=scale, scale_layout=out.scale_layout), out)
    return out


def gemm(a: Matrix, b: Matrix, bias: Any = None, *, out: Any = None, out_dtype: Any = None) -> Any:
    result = _operators.gemm(*split(a), *split(b), bias, **_keywords(out_dtype, out))
    return _deliver(result, out)


def gemv(a: Matrix, b: Matrix, *, out: Any = None, out_dtype: Any = None) -> Any:
    return _deliver(_operators.gemv(*split(a), *split(b), **_keywords(out_dtype, out)), out)


def dual_gemm_silu(
    a: Matrix, b1: Matrix, b2: Matrix, *, out: Any = None, out_dtype: Any = None
) -> Any:
    parts = (*split(a), *split(b1), *split(b2))
    return _deliver(_operators.dual_gemm_silu(*parts, **_keywords(out_dtype, out)), out)


def grouped_gemm(
    a_list: Sequence[Matrix], b_list: Sequence[Matrix], *, out: Any = None, out_dtype: Any = None
) -> list[Any]:
    if _operands.count_groups(a_list, b_list, out) == 0:
        return []
    _operands.factor_lists(a_list, b_list)  # The operator hears only of the first one's format.
    outs = [None] * len(a_list) if out is None else out
    if torch.jit.is_tracing():  # It cannot record a list of optional tensors.
        groups = zip(a_list, b_list, outs, strict=True)
        return [gemm(a, b, out=each, out_dtype=out_dtype) for a, b, each in groups]
    parts = (*split_list(a_list), *split_list(b_list))
    results = _operators.grouped_gemm(*parts, **_keywords(out_dtype, outs[0]))
    return [_deliver(result, each) for result, each in zip(results, outs, strict=True)]


def moe_gemm(
    a: Matrix,
    b: Matrix,
    counts: Any,
    *,
    few_variants: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    keywords = _keywords(out_dtype, out) | {"few_variants": few_variants}
    return _deliver(_operators.moe_gemm(*split(a), *split(b), counts, **keywords), out)


def moe(
    x: Any,
    w13: Matrix,
    w2: Matrix,
    ids: Any,
    weights: Any,
    *,
    bias13: Any = None,
    bias2: Any = None,
    activation: str = "silu",
    interleaved: bool = False,
    activation_format: str | None = None,
    few_variants: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    if needs_gradient(x, w13, w2, weights, bias13, bias2):
        _layer.check(
            x, w13, w2, ids, weights, bias13, bias2, activation, interleaved, activation_format
        )
        sides, dtype = ((w13, bias13), (w2, bias2)), _dtype(out_dtype, out) or x.dtype
        gate = activation, interleaved
        return _deliver(mix_in_steps(x, ids, weights, sides, gate, activation_format, dtype), out)
    result = _operators.moe(
        *(*split(x), *split(w13), *split(w2), ids, weights, bias13, bias2),
        activation=activation,
        interleaved=interleaved,
        activation_format=activation_format,
        few_variants=few_variants,
        **_keywords(out_dtype, out),
    )
    return _deliver(result, out)


def _quantize_by(
    operator: Any,
    inputs: tuple[Any, ...],
    format: str,
    global_scale: Any,
    scale_layout: str,
    scale_rule: str,
    out: ScaledTensor | None,
    **keywords: Any,
) -> ScaledTensor:
    """The operator's arguments start with `inputs`, whose first has the result's shape."""
    x = inputs[0]
    check_writable("out", out)
    layout = scale_layout if out is None else out.scale_layout
    by_row = asks_for_row_scales(global_scale)
    if isinstance(global_scale, float):
        check_scale_range("global_scale", global_scale)
    given = None if by_row else scale_tensor(global_scale, x)
    flat = layouts.must_be_flat(_arrays.describe(x, "x").shape)
    data, scales, chosen = operator(
        *inputs, format, given, layout, scale_rule, by_row, flat, **keywords
    )
    scale = chosen if by_row or (global_scale is None and format == "nvfp4") else global_scale
    result = ScaledTensor(data, scales, format, scale_layout=layout, global_scale=scale)
    if out is None:
        return result
    if (out.shape, out.format) != (result.shape, format):
        raise ArgumentError(f"out must be a ScaledTensor of shape {result.shape} in {format}")
    _copy(result, out)
    out._replace_global_scale(scale)
    return out


def quantize(
    x: torch.Tensor,
    format: str,
    *,
    global_scale: Any = None,
    scale_layout: str = "blocked",
    scale_rule: str = "floor",
    rounding: str = "nearest",
    seed: Any = 0,
    block: Any = None,
    hadamard: bool = False,
    out: ScaledTensor | None = None,
) -> ScaledTensor:
    recipe = _list_recipe(x, rounding, seed, block, hadamard)
    settings = format, global_scale, scale_layout, scale_rule, out
    return _quantize_by(lambda *first: _operators.quantize(*first, *recipe), (x,), *settings)


def _list_recipe(x: Any, rounding: str, seed: Any, block: Any, hadamard: bool) -> tuple[Any, ...]:
    if rounding == "nearest":
        seed = None
    elif not isinstance(seed, torch.Tensor):
        seed = torch.full((), to_signed_seed(seed), dtype=torch.int64, device=x.device)
    return rounding, seed, None if block is None else list(block), hadamard


def quantize_both_ways(
    x: torch.Tensor,
    format: str,
    *,
    global_scales: Any = None,
    scale_rule: str = "floor",
    rounding: str = "nearest",
    seed: Any = 0,
    block: Any = None,
    hadamard: bool = False,
    saturate: bool = True,
) -> tuple[ScaledTensor, ScaledTensor]:
    check_global_scales(global_scales, saturate)
    given = (None, None) if global_scales is None else global_scales
    recipe = _list_recipe(x, rounding, seed, block, hadamard)
    parts = _operators.quantize_both_ways(
        x,
        format,
        *(scale_tensor(each, x) for each in given),
        scale_rule,
        *recipe,
        saturate=saturate,
    )
    scales = parts[2::3] if global_scales is None and format == "nvfp4" else given
    rows, columns = (
        ScaledTensor(data, blocks, format, scale_layout="blocked", global_scale=scale)
        for data, blocks, scale in zip(parts[::3], parts[1::3], scales, strict=True)
    )
    return rows, columns


def rms_norm_quantize(
    x: torch.Tensor,
    weight: torch.Tensor,
    format: str,
    *,
    eps: float = 1e-6,
    global_scale: Any = None,
    scale_layout: str = "blocked",
    scale_rule: str = "floor",
    out: ScaledTensor | None = None,
) -> ScaledTensor:
    settings = format, _norm.with_default_scale(global_scale, format), scale_layout, scale_rule, out
    return _quantize_by(
        _operators.rms_norm_quantize,
        (x, weight, eps),
        *settings,
        batch_invariant=is_batch_invariant(),
    )


def dequantize(tensor: ScaledTensor, dtype: Any = None, *, out: Any = None) -> Any:
    wanted = _dtype(dtype, out)
    result = _operators.dequantize(*split(tensor), torch.float32 if wanted is None else wanted)
    return _deliver(result, out)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    sinks: Any = None,
    format: str | None = None,
    return_lse: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    arrays = (split(q)[0], split(k)[0], split(v)[0], sinks)
    _heads.check_sequences(q, k, v, sinks)
    is_followed = any(each is not None and each.requires_grad for each in arrays)
    result, lse = _operators.attention(
        *(*arrays, bool(causal), scale, window, format),
        keeps_lse=return_lse or (is_followed and torch.is_grad_enabled()),
        **_keywords(out_dtype, out),
    )
    return (_deliver(result, out), lse) if return_lse else _deliver(result, out)


def attention_backward(
    d_out: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    sinks: Any = None,
    d_lse: Any = None,
) -> tuple[Any, ...]:
    arrays = (d_out, q, k, v, out, lse, sinks, d_lse)
    return tuple(_operators.attention_backward(*arrays, bool(causal), scale, window))


def paged_attention(
    q: Any,
    k_pages: Matrix,
    v_pages: Matrix,
    table: Any,
    lengths: Any,
    *,
    scale: float | None = None,
    window: int | None = None,
    sinks: Any = None,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    parts = (*split(k_pages), *split(v_pages), q, table, lengths, sinks)
    keywords = _keywords(out_dtype, out)
    return _deliver(_operators.paged_attention(*parts, scale=scale, window=window, **keywords), out)


def append_kv(k: Any, v: Any, k_pages: Matrix, v_pages: Matrix, slots: Any) -> None:
    _operators.append_kv(*split(k_pages), *split(v_pages), k, v, slots)
