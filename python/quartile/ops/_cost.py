"""An estimate of how long a product takes with a given tile.

It is the roofline of `_roofline`, on the traffic that the compiler's schedule causes, plus
the costs that a roofline leaves out. Only its ranking of tiles is used. The constants are
fitted to an H100, by the method in docs/performance.md, and assumed for Blackwell.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import _roofline
from .._math import cdiv, next_power_of_2
from ._work import Tile, Work

_REGISTER_CYCLES = 0.032
"""Of an SM, for each element that a `wgmma` takes from registers."""
_STAGING_CYCLES = 0.044
"""Of the one warpgroup that decodes into shared memory, for each element."""
_UNHIDDEN_MMA = 0.7
"""Threads run more slowly beside a `wgmma`, and lose this part of its time."""
_UNHIDDEN_LONE_MMA = 1.06
"""The same with no second warpgroup to fill the waits."""
_L2_OVER_DRAM = 4.2
_WAVE_SECONDS = 2.5e-6
_CLUSTER_SECONDS = 9.5e-7
_MULTICAST_SLOWDOWN = 1.05
"""CTAs that share loads wait for each other. A pair shares its MMAs instead."""
_EXCHANGE_BYTES_PER_CYCLE = 13
_USABLE_SMS = {1: 1.0, 2: 1.0, 4: 0.9, 8: 0.8}
"""By the size of a cluster, which must lie within one group of SMs."""


def has_tensor_memory(target: str) -> bool:
    return "f4" in _roofline.GPUS[target].flops_per_cycle


def count_clusters(size: int, multiprocessors: int) -> int:
    """How many run at once."""
    return max(int(multiprocessors * _USABLE_SMS[size]) // size, 1)


class Factor(NamedTuple):
    """One operand of a step, as one CTA sees it. Sizes count rows."""

    bits: int
    fetched: float
    """From L2. Of a tile that two CTAs need, each fetches half."""
    held: int
    """In its own shared memory."""

    @property
    def row_bytes(self) -> float:
        """For each element of K, scales included."""
        return self.bits / 8 + (1 / 16 if self.bits < 16 else 0)


class Share(NamedTuple):
    """One CTA's part of a tile."""

    factors: tuple[Factor, ...]
    """`a`, then each `b`."""
    long_side: int
    short_side: int
    """The M and N of the CTA's MMAs, padding included."""
    is_pair: bool

    @property
    def area(self) -> int:
        return self.long_side * self.short_side

    @property
    def row_bytes(self) -> float:
        return sum(each.held * each.row_bytes for each in self.factors)


def divide(work: Work, target: str, rows: int, columns: int, parts: int) -> Share:
    """Follows the compiler, which halves the longer side, and pairs from 256 up."""
    is_blackwell = has_tensor_memory(target)
    own, cut = [rows, columns], int(columns > rows)
    is_pair = is_blackwell and parts == 2 and own[cut] >= 256
    own[cut] //= parts
    held, fetched = list(own), list[float](own)
    fetched[1 - cut] /= parts
    held[1 - cut] //= 2 if is_pair else 1
    factors = tuple(
        Factor(bits, fetched[index > 0], held[index > 0]) for index, bits in enumerate(work.bits)
    )
    least = 128 if is_blackwell else 64
    orders = [(own[cut], own[1 - cut])] if is_pair else [(own[0], own[1]), (own[1], own[0])]
    padded = [(max(next_power_of_2(m), least), n) for m, n in orders]
    return Share(factors, *min(padded, key=lambda sides: (sides[0] * sides[1], -sides[0])), is_pair)


def is_native(work: Work, target: str) -> bool:
    """Whether the tensor cores read the operands as they are stored."""
    return len(set(work.bits)) == 1 and (work.bits[0] == 16 or has_tensor_memory(target))


def _add_decoding(share: Share, target: str, mma_cycles: float) -> float:
    """The cycles of an SM for one element of K."""
    a, *bs = (each.held if each.bits < 16 else 0 for each in share.factors)
    if has_tensor_memory(target):
        return max(mma_cycles, (a + sum(bs)) * _STAGING_CYCLES)
    # Hopper decodes the larger side in registers, while one warpgroup stages the other.
    in_registers = share.long_side * len(bs) * _REGISTER_CYCLES
    threads = max(in_registers, min(a, sum(bs)) * _STAGING_CYCLES)
    unhidden = _UNHIDDEN_LONE_MMA if share.long_side < 128 else _UNHIDDEN_MMA
    return max(mma_cycles, threads + mma_cycles * unhidden)


def estimate(work: Work, target: str, multiprocessors: int, tile: Tile) -> float:
    """In seconds."""
    gpu, share = _roofline.GPUS[target], divide(work, target, *tile[:2], tile.parts)
    size = tile.parts * tile.splits
    waves = cdiv(tile.copies, count_clusters(size, multiprocessors))
    # The launch takes as long as if every CTA had the most steps.
    depth = cdiv(cdiv(work.depth, tile.depth), tile.splits) * tile.depth
    ctas = tile.copies * size

    bits = max(work.bits) if has_tensor_memory(target) else 16
    kind = f"f{bits}"
    cycles = 2 * share.area * work.accumulators / gpu.flops_per_cycle[kind]
    if not is_native(work, target):
        cycles = _add_decoding(share, target, cycles)
    flops = cycles * gpu.flops_per_cycle[kind]
    read = sum(each.held for each in share.factors) * bits / 8
    stored = sum(
        each.copies * (each.columns if index else each.rows) * factor.row_bytes
        for each in work.extents
        for index, factor in enumerate(share.factors)
    )
    bound = _roofline.estimate(
        target,
        dram_bytes=stored * work.depth,
        shared_bytes=ctas * depth * (share.row_bytes + read),
        flops={kind: ctas * depth * flops},
        busy_sms=ctas / waves,
    ).seconds

    fetched = depth * sum(each.fetched * each.row_bytes for each in share.factors)
    fetching = max(
        ctas * fetched / (_L2_OVER_DRAM * gpu.dram_bytes_per_second),
        waves * fetched / (_roofline.GLOBAL_BYTES_PER_CYCLE * gpu.cycles_per_second),
    )
    # The limits do not hide each other perfectly.
    seconds = max(bound, fetching) + min(bound, fetching) / 8 + waves * _WAVE_SECONDS
    if tile.parts > 1 and not share.is_pair:
        seconds *= _MULTICAST_SLOWDOWN
    if size > 1:
        sums = 4 * work.accumulators * tile.rows * tile.columns / tile.parts
        remote = sums * (1 - 1 / tile.splits)
        exchange = remote / (_EXCHANGE_BYTES_PER_CYCLE * gpu.cycles_per_second)
        seconds += _CLUSTER_SECONDS + waves * exchange
    return seconds
