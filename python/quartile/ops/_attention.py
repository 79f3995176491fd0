"""Attention over whole sequences."""

from __future__ import annotations

from typing import Any

from .. import _arrays
from .._arrays import Array
from .._math import cdiv
from .._runtime import backend
from .._tracing import differentiable
from . import _attention_tiles as tiles
from . import _heads, _paged, _scaled_attention
from ._attention_kernels import attend
from ._invariance import is_batch_invariant
from ._plans import argument, remembered


@remembered
def _plan(q: Array, k: Array, v: Array, sinks: Any, out: Any, out_dtype: Any) -> _paged.Plan:
    return _paged.make_plan(_heads.check_sequences(q, k, v, sinks), out, out_dtype)


@differentiable
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    sinks: Array | None = None,
    format: str | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    out_dtype: Any = None,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each head. A query that sees no key gives zeros.

    Args:
        q: `[batch, heads, queries, d]`, float16 or bfloat16, with d of at most 256.
        k: `[batch, heads, keys, d]`, of the same dtype. With fewer heads, each serves a run of
            those of `q`.
        v: Like `k`.
        causal: Whether a query sees no key after its own. The last query has the last key.
        scale: Positive. By default `d ** -0.5`.
        window: A query sees only keys that lie fewer than this many before its own.
        sinks: `[heads]`, a further score for each head, whose value is zero.
        format: "nvfp4" or "mxfp8", to which the factors of both products are quantised.
        return_lse: Whether the logarithm of each softmax's denominator is returned too, as
            `[batch, heads, queries]` in float32. `attention_backward` needs it.
        out: Where the result goes, with any strides.
        out_dtype: float16, bfloat16 or float32. By default that of `out`, or else of `q`.
    """
    plan = _plan(q, k, v, sinks, out, out_dtype)
    (batch, heads, queries, size), (_, sources, keys, _) = plan.result.shape, plan.keys
    settings = _heads.binary_scale(scale, size), _heads.check_window(window)
    _heads.check_format(format)
    y = plan.result.provide(out, like=q)
    lse = _arrays.empty((batch, heads, queries), "float32", like=q) if return_lse else None
    if 0 in plan.result.shape:
        return (y, lse) if return_lse else y

    target = backend.for_device(plan.device).target
    kernel, tile, factors = attend, tiles.for_attention(target, size), (q, k, v)
    if format is not None and keys:
        kernel, tile = _scaled_attention.attend, tiles.for_scaled_attention(target, size, format)
        run = tiles.count_run(target, format)
        factors = _scaled_attention.quantize(q, k, v, format, tile.size, run)
    elif queries == 1 and not return_lse and not is_batch_invariant() and _arrays.can_slice(q, y):
        _paged.decode(plan, (q[:, :, 0], k, v, None, None, sinks), y[:, :, 0], *settings)
        return y
    kernel[(batch * heads * cdiv(queries, tile.rows),)](
        *map(argument, (*factors, sinks, y, lse)),
        *settings,
        tiles.count_heads_together(keys, size, heads // sources),
        *(bool(causal), tile.shape),
        **tile.options,
    )
    return (y, lse) if return_lse else y
