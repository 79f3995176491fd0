"""The tiles that the library's kernels may take. The compiler's cost model ranks them.

FP4 by a vector of FP4 needs no tensor core, and is limited by memory alone. It
gets a few long rows, so that many programs keep many loads in flight.
"""

from __future__ import annotations

import functools
import itertools

from .._math import cdiv, next_power_of_2
from .._native import cost
from ._work import Tile, Work

ORDERED_FP8_DEPTH = 128
"""A step may cut a short sum of FP8 again, even if it adds only the zeros past the end of K."""

_SIDES = (64, 128, 256)
_FITTED_SIDES = (*range(8, 64, 8), *range(64, 257, 16))
"""Each is a kernel to compile, so their steps grow with them."""
_LEAST_SIDE = 8
_MOST_CHOICES = 8
_OTHER_SUMS = 96 * 32
"""A warp's other registers would hold about this many."""
_STREAMED_ROWS = 4
_LONG_ROW_STEPS = 16
_WARP_DEPTH = 1024
"""The FP4 elements that a warp reads with one 16-byte load in each lane."""


def _vector_tile(work: Work) -> Tile:
    """As many loads side by side along K as add little padding to it."""
    steps = cdiv(work.depth, _WARP_DEPTH)
    most = 8 if steps >= _LONG_ROW_STEPS and work.least_columns == 1 else 4
    loads = next(count for count in (8, 4, 2, 1) if count <= most and -steps % count * 8 <= steps)
    rows, warps = _STREAMED_ROWS, loads
    if loads == 8:
        # Fewer rows make shorter programs, so the last of them end closer together.
        rows, warps = rows // 2, warps // 2
    sides = (1, max(rows, work.least_columns)) if work.height == 1 else (rows, 1)
    return Tile(*sides, loads * _WARP_DEPTH, work.count_tiles(*sides), warps)


def _sides(work: Work, extent: int, least: int, gpu: cost.Target) -> list[int]:
    # tcgen05 would pad a side of 8, and TMA cannot load the scales of a padded tile.
    whole = max(next_power_of_2(extent), _LEAST_SIDE << gpu.has_pairs)
    # Partial sums leave room for only a narrow tile.
    short = [16, 32] if gpu.multiplies_by_warps else [32] * work.has_partial_sums
    sides = [*short, *_SIDES]
    return sorted({max(min(side, whole), least) for side in sides})


def _fitted_sides(extent: int) -> list[int]:
    """For each number of tiles that could cover `extent`, the least side that does."""
    counts = {cdiv(extent, side): side for side in reversed(_FITTED_SIDES)}
    return [side for count, side in counts.items() if count == 1 or side > _SIDES[0] // 2]


def _shapes(work: Work, gpu: cost.Target) -> list[tuple[int, int]]:
    by_warps = gpu.multiplies_by_warps
    heights = _sides(work, work.height, 1, gpu)
    widths = _sides(work, work.width, work.least_columns, gpu)
    # Plain rows that meet decoded weights lie along N, which may be any multiple of 8.
    is_mixed = work.bits[0] > work.bits[1] and (work.bits[0] == 16 or work.multiplies_fp8)
    if is_mixed and work.least_columns == 1 and not work.has_partial_sums:
        heights = sorted({*heights, *_fitted_sides(work.height)})
    shapes = list(itertools.product(heights, widths))
    # Only whole atoms of scales can be entered half-way.
    is_regular = work.depth % 256 == 0 and all(each.columns % 128 == 0 for each in work.extents)
    if is_regular and work.least_columns == 1 and len(work.bits) == 2 and not by_warps:
        shapes += [(rows, 192) for rows in (128, 256) if rows == 128 or gpu.has_pairs]
    if gpu.has_pairs and not work.has_partial_sums:
        if work.depth % 256 == 0 and len(work.bits) == 2 and work.height > 128:
            shapes += [(192, 128), (192, 256)]
        # Two pairs, which share the shorter side.
        shapes += [(512, 256)] * (work.height >= 512) + [(256, 512)] * (work.width >= 512)
    return shapes


def _evictions(work: Work, rows: int, columns: int) -> tuple[str, str]:
    """An operand that only one tile reads need not stay in L2."""
    is_unbatched = all(each.copies == 1 for each in work.extents)
    a, b = (
        "evict_first" if is_unbatched and is_read_once else ""
        for is_read_once in (work.width <= columns, work.height <= rows)
    )
    return a, b


def _tile(work: Work, schedule: cost.Schedule) -> Tile:
    rows, columns = schedule.sides
    return Tile(
        rows,
        columns,
        schedule.depth,
        work.count_tiles(rows, columns),
        warps=schedule.warps or None,
        parts=schedule.parts,
        splits=schedule.splits,
        is_persistent=schedule.is_persistent,
        evictions=_evictions(work, rows, columns),
        is_ordered=work.ordered_splits > 0,
        residents=schedule.residents,
    )


@functools.lru_cache(maxsize=4096)
def order_sums(work: Work, may_split: bool, multiprocessors: int) -> Work:
    """`work`, with an order of additions that does not depend on the rows of `a`."""
    # Where `a` holds the weights, it is the rows of `b` that come and go.
    may_split &= work.allows_clusters and work.width > 1 and work.bits[0] >= work.bits[1]
    splits = cost.count_ordered_splits(work.width, work.depth, multiprocessors) if may_split else 1
    return work._replace(ordered_splits=splits)


def candidates(work: Work, target: str, multiprocessors: int) -> list[Tile]:
    """Every tile that fits, the best first."""
    if 1 in (work.height, work.width) and max(work.bits) == 4 and not work.ordered_splits:
        return [_vector_tile(work)]
    gpu = cost.TARGETS[target]
    shapes = _shapes(work, gpu)
    ranked = cost.rank_schedules(gpu, multiprocessors, work.product, shapes)
    if work.stages_twice:  # The staging threads spill unless the float16 side is short.
        ranked.sort(key=lambda each: each.sides[work.bits.index(16)] > _SIDES[0])
    if work.multiplies_fp8 and work.ordered_splits:
        ranked.sort(key=lambda each: each.depth != ORDERED_FP8_DEPTH)
    return [_tile(work, each) for each in ranked]


def _crowding(tile: Tile) -> float:
    """The share of its registers that a thread needs, up to a factor."""
    warps = tile.warps or 1
    held = tile.rows * tile.columns + tile.depth * (tile.rows + tile.columns) / 2
    return (held / warps + _OTHER_SUMS) * max(warps * tile.residents, 8)


@functools.lru_cache(maxsize=4096)
def list_choices(work: Work, target: str, multiprocessors: int) -> tuple[Tile, ...]:
    """The best tile, and then any to fall back on, each less short of registers than the last.

    Where warps hold their factors too, only `ptxas` can tell whether those suffice.
    """
    best, *others = candidates(work, target, multiprocessors)
    if work.multiplies_fp8 and work.ordered_splits:
        others = [tile for tile in others if tile.depth == best.depth]
    choices = [best]
    for tile in others if cost.TARGETS[target].multiplies_by_warps else ():
        if _crowding(tile) < 0.9 * _crowding(choices[-1]) and len(choices) < _MOST_CHOICES:
            choices.append(tile)
    return tuple(choices)


def choose(work: Work, target: str, multiprocessors: int) -> Tile:
    return list_choices(work, target, multiprocessors)[0]
