"""The kernel of attention in 16 bits."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit
from . import _softmax as softmax


@jit(do_not_specialize=["together", "window"])
def attend(
    q, k, v, sinks, out, lse, scale, window, together, CAUSAL: tl.constexpr, TILE: tl.constexpr
):
    BM, BN, D = TILE
    batch, head, m = softmax.find_tile(q.shape, together, BM, CAUSAL)
    keys, source = k.shape[2], head // (q.shape[1] // k.shape[1])
    position = m + keys - q.shape[2]
    queries = q.load((batch, head, m, 0), (BM, D))
    state = softmax.begin(None if sinks is None else sinks.load((head,), ()), (BM, D))
    start, end = softmax.find_key_range(position, keys, window, CAUSAL, TILE)
    for n in range(start, end, BN):
        scores = tl.dot(queries, k.load((batch, source, n, 0), (BN, D)).T)
        scores = softmax.hide(scores, position, n, keys, window, CAUSAL, softmax.NEVER)
        weights, (sums, peak, total) = softmax.weigh(state, scores, scale, SLACK=8)
        values = v.load((batch, source, n, 0), (BN, D))
        state = tl.dot(weights.to(q.dtype), values, sums), peak, total
    result, logarithm = softmax.finish(state)
    out.store((batch, head, m, 0), result)
    if lse is not None:
        lse.store((batch, head, m), logarithm)
