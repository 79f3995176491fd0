"""Attention whose products are block-scaled, and the quantisation in front of it.

Queries and keys have large means in some channels, which would take up their blocks' range. So
each of Q, K and V loses its mean over the tokens, and the means are accounted for in float32:

    (q + mq) . (k + mk) = q . k + mq . k + (q + mq) . mk

The second term is a bias for each key. The third is the same for all keys of a query, so it
matters only to a sink and to the logarithm of the total.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, index, misc, has-type, arg-type"

from __future__ import annotations

import math
from typing import Any

from .. import _arrays
from .. import language as tl
from .._arrays import Array
from .._formats.host import NVFP4_MAX
from .._formats.kernels import scale_for
from .._formats.tensor import empty_scaled
from .._math import cdiv
from .._runtime.jit import jit
from . import _softmax as softmax
from ._plans import argument

_PARTS = 16
"""The programs among which the tokens of a head are divided to find their means."""
_TOKENS = 128
"""K, and V transposed, are stored with a multiple of this many."""
_WEIGHT_GAIN = 11
"""The power of two by which weights fill the range of NVFP4, and of MXFP8's scales too."""


@jit
def _survey(x, found, D: tl.constexpr):
    """The sum, the largest and the least of each channel, over some of the tokens."""
    (batch, head), part = divmod(tl.program_id(0), x.shape[1]), tl.program_id(1)
    ROWS = 4096 // D
    sums = tl.zeros((ROWS, D), tl.float32)
    most, least = sums - math.inf, sums + math.inf
    for n in range(part * ROWS, x.shape[2], _PARTS * ROWS):
        tile = x.load((batch, head, n, 0), (ROWS, D)).to(tl.float32)
        exists = n + tl.arange(0, ROWS)[:, None] < x.shape[2]
        sums += tile
        most = tl.where(exists, tl.maximum(most, tile), most)
        least = tl.where(exists, tl.minimum(least, tile), least)
    found.store((batch, head, 0, part, 0), tl.sum(sums, 0))
    found.store((batch, head, 1, part, 0), tl.max(most, 0))
    found.store((batch, head, 2, part, 0), tl.min(least, 0))


@jit
def _summarise(found, batch, head, tokens, format: tl.constexpr, D: tl.constexpr):
    """The mean of each channel, and the global scale of what is left."""
    sums, most, least = [found.load((batch, head, kind, 0, 0), (_PARTS, D)) for kind in range(3)]
    mean = tl.sum(sums, 0) / tokens
    amax = tl.max(tl.maximum(tl.max(most, 0) - mean, mean - tl.min(least, 0)))
    return mean, scale_for(amax, NVFP4_MAX) if format == "nvfp4" else 1.0


@jit
def _narrow(x, factor, out, at):
    out.store(at, tl.quantize(x * (1 / factor), out.format, scale_rule="rceil"))


@jit
def _deal(tokens, RUN: tl.constexpr, IS_BACK: tl.constexpr):
    """Permutes the columns, so that the pairs which a lane has of a product are runs of tokens."""
    if RUN == 2:
        return tokens
    parts = (RUN // 2, 4) if IS_BACK else (4, RUN // 2)
    groups = tokens.reshape(tokens.shape[0], tokens.shape[1] // (4 * RUN), *parts, 2)
    return groups.permute(0, 1, 3, 2, 4).reshape(tokens.shape)


@jit
def _narrow_weights(weights, format: tl.constexpr):
    """Weights have no sign and need no exact rule, which makes this shorter than `tl.quantize`."""
    BLOCK = 16 if format == "nvfp4" else 32
    blocks = weights.reshape(weights.shape[0], weights.shape[1] // BLOCK, BLOCK)
    most = tl.maximum(tl.max(blocks, 2), 2.0**-6)
    if format == "nvfp4":
        scales = (most * (1 / 6)).to(tl.float8e4nv)
        inverse = tl.inline_asm_elementwise(
            "rcp.approx.ftz.f32 $0, $1;", "=f,f", [scales.to(tl.float32)], tl.float32, True, 1
        )
    else:
        codes = (most.to(tl.int32, bitcast=True) >> 23) - 7
        scales, inverse = codes.to(tl.uint8), (254 - codes << 23).to(tl.float32, bitcast=True)
    return tl.scaled((blocks * inverse[:, :, None]).reshape(weights.shape), scales, format)


@jit
def _quantize_queries(q, q_found, k_found, keys, out, shifts, TILE: tl.constexpr):
    (batch, head), m = divmod(tl.program_id(0), q.shape[1]), tl.program_id(1) * TILE[0]
    source = head // (q.shape[1] // k_found.shape[1])
    mean, factor = _summarise(q_found, batch, head, q.shape[2], out.format, TILE[1])
    key_mean = _summarise(k_found, batch, source, keys, out.format, TILE[1])[0]
    tile = q.load((batch, head, m, 0), TILE).to(tl.float32)
    shifts.store((batch, head, m), tl.sum(tile * key_mean[None, :], 1))
    _narrow(tile - mean[None, :], factor, out, (batch, head, m, 0))


@jit
def _quantize_keys(
    k, q_found, k_found, queries, out, biases, factors, RUN: tl.constexpr, TILE: tl.constexpr
):
    """A head's biases are in units of its factor, as its products are."""
    (batch, source), n = divmod(tl.program_id(0), k.shape[1]), tl.program_id(1) * TILE[0]
    mean, factor = _summarise(k_found, batch, source, k.shape[2], out.format, TILE[1])
    tile = k.load((batch, source, n, 0), TILE).to(tl.float32) - mean[None, :]
    _narrow(_deal(tile.T, RUN, False).T, factor, out, (batch, source, n, 0))
    group = q_found.shape[1] // k.shape[1]
    for head in range(source * group, (source + 1) * group):
        query_mean, query_factor = _summarise(q_found, batch, head, queries, out.format, TILE[1])
        both = tl.maximum(factor * query_factor, 1e-20)
        biases.store((batch, head, n), tl.sum(tile * query_mean[None, :], 1) / both)
        if n == 0:
            factors.store((batch, head), both)


@jit
def _quantize_values(v, found, out, means, factors, TILE: tl.constexpr):
    (batch, source), n = divmod(tl.program_id(0), v.shape[1]), tl.program_id(1) * TILE[0]
    mean, factor = _summarise(found, batch, source, v.shape[2], out.format, TILE[1])
    tile = v.load((batch, source, n, 0), TILE).to(tl.float32) - mean[None, :]
    exists = n + tl.arange(0, TILE[0])[:, None] < v.shape[2]
    _narrow(tl.where(exists, tile, 0.0).T, factor, out, (batch, source, 0, n))
    if n == 0:
        means.store((batch, source, 0), mean)
        factors.store((batch, source), factor)


def quantize(q: Array, k: Array, v: Array, format: str, size: int, run: int) -> tuple[Any, ...]:
    """The first arguments of `attend`, for heads that are padded to `size`.

    A lane of the tensor cores takes `run` neighbours of a left factor.
    """
    batch, heads, queries, _ = _arrays.describe(q, "q").shape
    _, sources, keys, _ = _arrays.describe(k, "k").shape

    def floats(*shape: int) -> Array:
        return _arrays.empty((batch, *shape), "float32", like=q)

    def launch(kernel: Any, count: int, tokens: int, *arguments: Any) -> None:
        rows = 8192 // size
        kernel[batch * count, cdiv(tokens, rows)](*map(argument, arguments), (rows, size))

    found = [floats(count, 3, _PARTS, size) for count in (heads, sources, sources)]
    for x, each in zip((q, k, v), found, strict=True):
        _survey[batch * each.shape[1], _PARTS](argument(x), argument(each), size)
    padded = cdiv(keys, _TOKENS) * _TOKENS
    shapes = (heads, queries, size), (sources, padded, size), (sources, size, padded)
    narrow = [empty_scaled((batch, *shape), format, like=q) for shape in shapes]
    shifts, biases, factors = floats(heads, queries), floats(heads, keys), floats(heads)
    means, gains = floats(sources, size), floats(sources)
    launch(_quantize_queries, heads, queries, q, *found[:2], keys, narrow[0], shifts)
    launch(_quantize_keys, sources, padded, k, *found[:2], queries, narrow[1], biases, factors, run)
    launch(_quantize_values, sources, padded, v, found[2], narrow[2], means, gains)
    return (*narrow, shifts, biases, factors, means, gains, run)


@jit(do_not_specialize=["together", "window"])
def attend(
    q,
    k,
    v,
    shifts,
    biases,
    factors,
    means,
    gains,
    RUN: tl.constexpr,
    sinks,
    out,
    lse,
    scale,
    window,
    together,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
):
    BM, BN, D = TILE
    batch, head, m = softmax.find_tile(q.shape, together, BM, CAUSAL)
    keys, source = biases.shape[2], head // (q.shape[1] // k.shape[1])
    position = m + keys - q.shape[2]
    queries = q.load((batch, head, m, 0), (BM, D))
    factor = scale * factors.load((batch, head), ())
    state = softmax.begin(None, (BM, D))
    start, end = softmax.find_key_range(position, keys, window, CAUSAL, TILE)
    for n in range(start, end, BN):
        scores = _deal(tl.dot(queries, k.load((batch, source, n, 0), (BN, D)).T), RUN, True)
        scores += biases.load((batch, head, n), (BN,))[None, :]
        scores = softmax.hide(scores, position, n, keys, window, CAUSAL, softmax.NEVER)
        weights, (sums, peak, total) = softmax.weigh(state, scores, factor, GAIN=_WEIGHT_GAIN)
        values = v.load((batch, source, 0, n), (D, BN)).T
        state = tl.dot(_narrow_weights(weights, q.format), values, sums), peak, total

    result, logarithm = softmax.finish(state)
    mean = means.load((batch, source, 0), (D,))[None, :]
    result = result * gains.load((batch, source), ()) + mean
    logarithm += (shifts.load((batch, head, m), (BM,)) * scale - _WEIGHT_GAIN) / softmax.LOG2_E
    sink = softmax.NEVER if sinks is None else sinks.load((head,), ()).to(tl.float32)
    share = tl.where(state[2] == 0, 0.0, tl.sigmoid(logarithm - sink))
    out.store((batch, head, m, 0), result * share[:, None])
    if lse is not None:
        larger = tl.maximum(logarithm, sink)
        both = larger + tl.log(1 + tl.exp(-tl.abs(logarithm - sink)))
        lse.store((batch, head, m), tl.where(state[2] == 0, sink, both))
