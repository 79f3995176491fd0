"""Attention of one query for each head, whose keys are split among programs, and its cache."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit
from . import _softmax as softmax


@jit
def _read(cache, at, size: tl.constexpr, dtype: tl.constexpr, IS_SCALED: tl.constexpr):
    """A tile of the cache, but for a global scale that `_find_factor` gives."""
    tile = cache.gather(at, size)
    if not IS_SCALED:
        return tile
    if cache.global_scale is not None and not cache.global_scale.shape:
        tile = tl.scaled(tile.values, tile.scales, tile.format)
    return tile.dequantize(dtype)


@jit
def _find_factor(cache, IS_SCALED: tl.constexpr):
    """The global scale, if all rows have the same one."""
    if IS_SCALED and cache.global_scale is not None and not cache.global_scale.shape:
        return cache.global_scale
    return 1.0


@jit
def _find_pages(table, sequence, tokens, end, PAGE: tl.constexpr):
    """The page of each token and its place there. No page is read for a token from `end` on."""
    if table is None:
        return sequence, tl.where(tokens < end, tokens, -1)
    entries = table.base + sequence * table.strides[0] + tokens // PAGE * table.strides[1]
    return tl.load(entries, tokens < end, -1), tokens % PAGE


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
    share = tl.cdiv(length - first, splits * BN) * BN
    start = first + split * share
    end = tl.minimum(start + share, length)

    queries = q.load((sequence, head, 0), (BH, D))
    if sinks is not None:
        sinks = tl.where(split == 0, sinks.load((head,), (BH,)).to(tl.float32), softmax.NEVER)
    state = softmax.begin(sinks, (BH, D))
    for n in range(start, end, BN):
        tokens = (n + tl.arange(0, BN)).to(tl.uint32)
        pages, slots = _find_pages(table, sequence, tokens, end, PAGE)
        keys = _read(k, (pages, source, slots, 0), D, q.dtype, ARE_SCALED[0])
        values = _read(v, (pages, source, slots, 0), D, q.dtype, ARE_SCALED[1])
        scores = tl.dot(queries, keys.T) * _find_factor(k, ARE_SCALED[0])
        scores = tl.where(tokens[None, :] < end, scores, softmax.NEVER)
        weights, (sums, peak, total) = softmax.weigh(state, scores, scale)
        state = tl.dot(weights.to(q.dtype), values, sums), peak, total
    result, logarithm = softmax.finish(state)
    count = tl.minimum(group - part * BH, BH)
    at = (sequence, 0, 0) if lse is None else (sequence, split, 0, 0)
    out.rows(head, count).store(at, result * _find_factor(v, ARE_SCALED[1]))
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
