"""Paged decoding in Triton: the keys are split among programs, and a second kernel merges them."""

import torch
import triton
import triton.language as tl

CONFIGS = [
    {"BN": BN, "programs": programs, "num_warps": 4, "num_stages": stages}
    for BN, stages in [(64, 2), (64, 3), (128, 3)]
    for programs in (256, 1024)
]


@triton.jit(do_not_specialize=["splits"])
def _split(
    q,
    k,
    v,
    table,
    lengths,
    parts,
    totals,
    scale,
    most_pages,
    splits,
    GROUP: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
):
    source, split, sequence = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    sources, depth, group = tl.num_programs(0), tl.arange(0, D)[None, :], tl.arange(0, 16)
    heads = (sequence * sources + source) * GROUP + group
    queries = tl.load(q + heads[:, None] * D + depth, (group < GROUP)[:, None], 0.0)
    length = tl.load(lengths + sequence)
    share = tl.cdiv(length, splits * BN) * BN
    end = tl.minimum((split + 1) * share, length)
    peak, total = tl.full([16], -1e30, tl.float32), tl.zeros([16], tl.float32)
    sums = tl.zeros([16, D], tl.float32)
    for n in range(split * share, end, BN):
        tokens = n + tl.arange(0, BN)
        pages = tl.load(table + sequence * most_pages + tokens // PAGE, tokens < end, 0)
        rows = ((pages.to(tl.int64) * sources + source) * PAGE + tokens % PAGE)[:, None] * D
        keys = tl.load(k + rows + depth, (tokens < end)[:, None], 0.0)
        values = tl.load(v + rows + depth, (tokens < end)[:, None], 0.0)
        scores = tl.where((tokens < end)[None, :], tl.dot(queries, keys.T) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total, peak = total * decay + tl.sum(weights, 1), new_peak
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
    places = heads * splits + split
    results = sums / tl.maximum(total, 1e-30)[:, None]
    tl.store(parts + places[:, None] * D + depth, results, (group < GROUP)[:, None])
    tl.store(totals + places, peak + tl.log2(total), group < GROUP)


@triton.jit(do_not_specialize=["splits"])
def _merge(parts, totals, out, splits, MOST: tl.constexpr, D: tl.constexpr):
    head, split, depth = tl.program_id(0), tl.arange(0, MOST), tl.arange(0, D)
    sizes = tl.load(totals + head * splits + split, split < splits, -float("inf"))
    rows = parts + (head * splits + split)[:, None] * D
    results = tl.load(rows + depth[None, :], (split < splits)[:, None], 0.0)
    weights = tl.exp2(sizes - tl.max(sizes))
    tl.store(out + head * D + depth, tl.sum(results * weights[:, None], 0) / tl.sum(weights))


def decode(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    out: torch.Tensor,
    programs: int,
    **config: int,
) -> None:
    """The pages are contiguous. About `programs` programs share the work."""
    (batch, heads, size), (_, sources, page, _) = q.shape, k.shape
    splits = min(max(programs // (batch * sources), 1), 64)
    parts, totals = (
        q.new_empty((batch, heads, splits, width), dtype=torch.float32) for width in (size, 1)
    )
    arrays, scale = (q, k, v, table, lengths, parts, totals), size**-0.5 * 1.4426950408889634
    _split[sources, splits, batch](
        *arrays, scale, table.shape[1], splits, heads // sources, page, size, **config
    )
    _merge[(batch * heads,)](parts, totals, out, splits, triton.next_power_of_2(splits), size)
