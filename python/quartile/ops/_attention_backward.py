"""The gradients of attention. Two kernels each recompute the weights, and neither has atomics."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, index, misc, has-type"

from __future__ import annotations

from typing import Any

from .. import _arrays
from .. import language as tl
from .._arrays import Array
from .._math import cdiv
from .._runtime import backend
from .._runtime.jit import jit
from .._tracing import traceable
from . import _attention_tiles as tiles
from . import _heads, _operands
from . import _softmax as softmax
from ._operands import FLOATS, Operand
from ._plans import argument

_AVERAGED_ELEMENTS, _SUMMED_ROWS = 4096, 1024


@jit
def _find_means(out, d_out, d_lse, means, TILE: tl.constexpr):
    """The gradients of each query's weights, averaged by those weights, less that of `lse`."""
    at = *softmax.find_tile(out.shape, 1, TILE[0], False), 0
    products = out.load(at, TILE).to(tl.float32) * d_out.load(at, TILE).to(tl.float32)
    mean = tl.sum(products, 1)
    means.store(at[:3], mean if d_lse is None else mean - d_lse.load(at[:3], TILE[:1]))


@jit(do_not_specialize=["together", "window"])
def _for_queries(
    q,
    k,
    v,
    lse,
    d_out,
    means,
    d_q,
    scale,
    window,
    together,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
):
    BM, BN, D = TILE
    batch, head, m = softmax.find_tile(q.shape, together, BM, CAUSAL)
    keys, source = k.shape[2], head // (q.shape[1] // k.shape[1])
    position, at = m + keys - q.shape[2], (batch, head, m, 0)
    queries, d_results = q.load(at, (BM, D)), d_out.load(at, (BM, D))
    mean = means.load(at[:3], (BM,))
    logarithm = lse.load(at[:3], (BM,)) * softmax.LOG2_E
    sums = tl.zeros((BM, D), tl.float32)
    start, end = softmax.find_key_range(position, keys, window, CAUSAL, TILE)
    for n in range(start, end, BN):
        tile = k.load((batch, source, n, 0), (BN, D))
        scores = tl.dot(queries, tile.T)
        d_weights = tl.dot(d_results, v.load((batch, source, n, 0), (BN, D)).T)
        weights = softmax.exp2(scores * scale - logarithm[:, None])
        weights = softmax.hide(weights, position, n, keys, window, CAUSAL, 0.0)
        sums = tl.dot((weights * (d_weights - mean[:, None])).to(q.dtype), tile, sums)
    d_q.store(at, sums * (scale / softmax.LOG2_E))


@jit(do_not_specialize=["together", "window"])
def _for_keys(
    q,
    k,
    v,
    lse,
    d_out,
    means,
    d_k,
    d_v,
    scale,
    window,
    together,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
):
    """All tiles of scores are transposed. Queries past the end are zeros, and add nothing."""
    BN, BM, D = TILE
    batch, source, n = softmax.find_tile(k.shape, together, BN, False)
    queries, group, at = q.shape[2], q.shape[1] // k.shape[1], (batch, source, n, 0)
    own = n + queries - k.shape[2]  # The query whose position is the first key.
    first = tl.maximum(own, 0) if CAUSAL else 0
    end = queries if window is None else tl.minimum(own + BN - 1 + window, queries)
    keys, values = k.load(at, (BN, D)), v.load(at, (BN, D))
    key_sums, value_sums = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for head in range(source * group, (source + 1) * group):
        for m in range(first // BM * BM, end, BM):
            tile = q.load((batch, head, m, 0), (BM, D))
            d_results = d_out.load((batch, head, m, 0), (BM, D))
            scores, d_weights = tl.dot(keys, tile.T), tl.dot(values, d_results.T)
            logarithm = lse.load((batch, head, m), (BM,)) * softmax.LOG2_E
            weights = softmax.exp2(scores * scale - logarithm[None, :])
            is_cut = m < own + BN - 1 if CAUSAL else False
            if is_cut if window is None else is_cut | (m + BM > own + window):
                behind = tl.arange(0, BM)[None, :] - (own - m + tl.arange(0, BN))[:, None]
                weights = tl.where(behind >= 0, weights, 0.0) if CAUSAL else weights
                weights = weights if window is None else tl.where(behind < window, weights, 0.0)
            d_scores = weights * (d_weights - means.load((batch, head, m), (BM,))[None, :])
            value_sums = tl.dot(weights.to(q.dtype), d_results, value_sums)
            key_sums = tl.dot(d_scores.to(q.dtype), tile, key_sums)
    d_k.store(at, key_sums * (scale / softmax.LOG2_E))
    d_v.store(at, value_sums)


@jit
def _for_sinks(sinks, lse, means, d_sinks):
    head = tl.program_id(0)
    sink, sums = sinks.load((head,), ()).to(tl.float32), tl.zeros((_SUMMED_ROWS,), tl.float32)
    for batch in range(lse.shape[0]):
        for m in range(0, lse.shape[2], _SUMMED_ROWS):
            mean = means.load((batch, head, m), (_SUMMED_ROWS,))
            weights = tl.exp(sink - lse.load((batch, head, m), (_SUMMED_ROWS,)))
            sums -= tl.where(mean == 0, 0.0, weights * mean)
    d_sinks.store((head,), tl.sum(sums))


def check(
    d_out: Array, q: Array, k: Array, v: Array, out: Array, lse: Array, sinks: Array | None
) -> list[Operand]:
    """The operands that get gradients."""
    inputs = _heads.check_sequences(q, k, v, sinks)
    first = inputs[0]
    _operands.array("d_out", d_out, first.shape, [first.kind], first)
    _operands.array("out", out, first.shape, FLOATS, first)
    _operands.array("lse", lse, first.shape[:3], ["float32"], first)
    return inputs


@traceable
def attention_backward(
    d_out: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    sinks: Array | None = None,
    d_lse: Array | None = None,
) -> tuple[Any, ...]:
    """The gradients of `q`, `k` and `v`, and of `sinks` if there are any, each in its dtype.

    Args:
        d_out: The gradient of the result, in the dtype of `q`.
        out: The result of `attention` with the same arguments.
        lse: What it returned for `return_lse=True`.
        d_lse: The gradient of `lse`, if the loss depends on it.
    """
    inputs = check(d_out, q, k, v, out, lse, sinks)
    if d_lse is not None:
        _operands.array("d_lse", d_lse, inputs[0].shape[:3], ["float32"], inputs[0])
    (batch, heads, queries, size), (_, sources, keys, _) = inputs[0].shape, inputs[1].shape
    settings = _heads.binary_scale(scale, size), _heads.check_window(window)
    target = backend.for_device(inputs[0].device).target
    gradients = tuple(_arrays.empty(each.shape, each.kind, like=q) for each in inputs)
    means = _arrays.empty((batch, heads, queries), "float32", like=q)

    def launch(kernel: Any, tile: tiles.Tile, programs: int, together: int, *arrays: Any) -> None:
        if programs:
            constants = (bool(causal), tile.shape)
            arguments = (*map(argument, (q, k, v, *arrays)), *settings, together, *constants)
            kernel[(programs,)](*arguments, **tile.options)

    group = heads // max(sources, 1)
    tile = tiles.for_query_gradients(target, size)
    programs = batch * heads * cdiv(queries, tile.rows)
    if programs:
        rows = _AVERAGED_ELEMENTS // tile.size
        grid = (batch * heads * cdiv(queries, rows),)
        _find_means[grid](*map(argument, (out, d_out, d_lse, means)), (rows, tile.size))
    together = tiles.count_heads_together(keys, size, group)
    launch(_for_queries, tile, programs, together, lse, d_out, means, gradients[0])
    tile = tiles.for_key_gradients(target, size)
    programs = batch * sources * cdiv(keys, tile.rows)
    together = tiles.count_heads_together(group * queries, size, 1)
    launch(_for_keys, tile, programs, together, lse, d_out, means, *gradients[1:3])
    if sinks is not None:
        _for_sinks[(heads,)](*map(argument, (sinks, lse, means, gradients[3])))
    return gradients
