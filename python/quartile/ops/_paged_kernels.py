"""Attention of one query for each head, whose keys are split among programs, and its cache."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit
from . import _softmax as softmax

_NVFP4_GAIN = 2.0**-7
"""NVFP4 times this is exact in float16, and takes the fewest instructions to decode."""


@jit
def _plan_reading(cache, dtype: tl.constexpr, IS_SCALED: tl.constexpr):
    """The type of a cache's products, and its global scale if that can apply behind them."""
    if not IS_SCALED or (cache.global_scale is not None and cache.global_scale.shape):
        return dtype, None
    factor = 1.0 if cache.global_scale is None else cache.global_scale
    return (tl.float16, factor / _NVFP4_GAIN) if cache.format == "nvfp4" else (dtype, factor)


@jit
def _read(cache, at, size: tl.constexpr, dtype: tl.constexpr, factor, IS_SCALED: tl.constexpr):
    tile = cache.gather(at, size)
    if factor is not None:
        gain: tl.constexpr = _NVFP4_GAIN if tile.format == "nvfp4" else None
        tile = tl.scaled(tile.values, tile.scales, tile.format, gain)
    return tile.dequantize(dtype) if IS_SCALED else tile


@jit
def _fit(rows, dtype: tl.constexpr):
    """The rows in `dtype`, and the powers of two that they were divided by to fit its range."""
    if rows.dtype == dtype:
        return rows, 1.0
    amax = tl.maximum(tl.max(tl.abs(rows), 1, keep_dims=True).to(tl.float32), 2.0**-100)
    unit = (amax.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True) * 2.0**-14
    return tl.div_rn(rows.to(tl.float32), unit).to(dtype), unit


@jit
def _find_pages(table, sequence, n, is_seen, PAGE: tl.constexpr):
    """The page of each token from `n` on, and its place there. Only those seen get a page."""
    steps = tl.arange(0, is_seen.shape[0])
    if table is None:
        return sequence, tl.where(is_seen, n + steps, -1)
    entries = table.base + sequence * table.strides[0]
    if is_seen.shape[0] % PAGE == 0:  # Then every trip has the same places.
        entries += n // PAGE * table.strides[1]
    else:
        steps += n
    steps = steps.to(tl.uint32)
    return tl.load(entries + steps // PAGE * table.strides[1], is_seen, -1), steps % PAGE


@jit(do_not_specialize=["splits", "window"])
def decode(
    q,
    k,
    v,
    table,
    lengths,
    sinks,
    out,
    lse,
    scale,
    window,
    splits,
    PAGE: tl.constexpr,
    ARE_SCALED: tl.constexpr,
    TILE: tl.constexpr,
):
    """With `lse`, `out` has an axis of splits. Without a table, each sequence is one page."""
    BH, BN, D = TILE
    group = q.shape[1] // k.shape[1]
    parts = tl.cdiv(group, BH)
    program, place = divmod(tl.program_id(0), k.shape[1] * parts)
    (sequence, split), (source, part) = divmod(program, splits), divmod(place, parts)
    head = source * group + part * BH

    length = k.shape[2]
    if table is not None:
        length = tl.minimum(tl.maximum(lengths.load((sequence,), ()), 0), table.shape[1] * PAGE)
        length = length.to(tl.int32)
    first = softmax.find_keys(length - 1, length, window, False)[0]
    share = tl.cdiv(length - first // BN * BN, splits * BN) * BN
    start = first // BN * BN + split * share
    end = tl.minimum(start + share, length)

    key_type, key_factor = _plan_reading(k, q.dtype, ARE_SCALED[0])
    value_type, value_factor = _plan_reading(v, q.dtype, ARE_SCALED[1])
    queries, unit = _fit(q.load((sequence, head, 0), (BH, D)), key_type)
    unit = unit if key_factor is None else unit * key_factor
    if sinks is not None:
        sinks = tl.where(split == 0, sinks.load((head,), (BH,)).to(tl.float32), softmax.NEVER)
    sums, peak, of_sinks = softmax.begin(sinks, (BH, D))
    # Several warps share a row, so each column keeps a total of its own until the end.
    state = sums, peak, tl.where(tl.arange(0, BN)[None, :] == 0, of_sinks[:, None], 0.0)
    for n in range(start, end, BN):
        is_seen = tl.arange(0, BN) < end - n
        if window is not None:
            is_seen &= tl.arange(0, BN) >= first - n
        pages, slots = _find_pages(table, sequence, n, is_seen, PAGE)
        keys = _read(k, (pages, source, slots, 0), D, key_type, key_factor, ARE_SCALED[0])
        scores = tl.where(is_seen[None, :], tl.dot(queries, keys.T) * unit, softmax.NEVER)
        weights, (sums, peak, total) = softmax.weigh(state, scores, scale)
        values = _read(v, (pages, source, slots, 0), D, value_type, value_factor, ARE_SCALED[1])
        state = tl.dot(weights.to(value_type), values, sums), peak, total
    result, logarithm = softmax.finish((*state[:2], tl.sum(state[2], 1)))
    count = tl.minimum(group - part * BH, BH)
    at = (sequence, 0, 0) if lse is None else (sequence, split, 0, 0)
    out.rows(head, count).store(at, result if value_factor is None else result * value_factor)
    if lse is not None:
        lse.rows(head, count).store(at, logarithm[:, None])


@jit
def merge(parts, logarithms, out, SPLITS: tl.constexpr, D: tl.constexpr):
    """Averages the results of the splits, each weighted by its total."""
    sequence, head = divmod(tl.program_id(0), out.shape[1])
    sizes = logarithms.load((sequence, 0, head, 0), (SPLITS, 1, 1)).reshape(SPLITS, 1)
    sizes = tl.where(tl.arange(0, SPLITS)[:, None] < parts.shape[1], sizes, softmax.NEVER)
    results = parts.load((sequence, 0, head, 0), (SPLITS, 1, D)).reshape(SPLITS, D)
    weights = tl.where(sizes == softmax.NEVER, 0.0, tl.exp(sizes - tl.max(sizes)))
    total = tl.sum(weights)
    out.store(
        (sequence, head, 0), tl.sum(results * weights, 0) * tl.where(total == 0, 0, 1 / total)
    )


@jit
def append(k, v, k_pages, v_pages, slots, ARE_SCALED: tl.constexpr, TILE: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1) * TILE[0]
    slot, size = slots.load((token,), ()), k_pages.shape[2]
    at = tl.where(slot < 0, -1, slot // size), head, slot % size, 0
    for side in tl.static_range(2):
        pages = (k_pages, v_pages)[side]
        tile = (k, v)[side].load((token, head, 0), TILE)[:, None, :]
        pages.store(at, tl.quantize(tile, pages.format) if ARE_SCALED[side] else tile)
