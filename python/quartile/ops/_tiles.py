"""Choosing a tile and its schedule, by an estimate and with no tuning run.

FP4 by a vector of FP4 needs no tensor core, and is limited by memory alone. It
gets a few long rows, so that many programs keep many loads in flight.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

from .._math import cdiv, next_power_of_2
from . import _cost
from ._work import Tile, Work

_SIDES = (64, 128, 256)
_LEAST_SIDE = 8
_ATOM_ROWS = 128
_ACCUMULATOR_ELEMENTS = 128 * 256
_MX_BLOCK, _PARTIAL_SUMS = 32, 4
_STAGE_BYTES = 54 * 1024
"""Four stages of this size fit in shared memory."""
_LARGEST_STAGE_BYTES = 72 * 1024
"""Two of these leave room for staging and the epilogue."""
_DEEPENED_SIDE, _LEAST_DEEPENED = 16, 4096
"""Measured: on a long K, tiles this narrow gain from deeper steps, and their neighbours do not."""
_LEAST_SPLIT_DEPTH = 512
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


def _sides(work: Work, extent: int, least: int) -> list[int]:
    whole = max(next_power_of_2(extent), _LEAST_SIDE)
    # Partial sums leave room for only a narrow tile.
    sides = (32, *_SIDES) if work.has_partial_sums else _SIDES
    return sorted({max(min(side, whole), least) for side in sides})


def _shapes(work: Work, target: str) -> Iterator[tuple[int, int, int]]:
    """Rows, columns and the CTAs that share them."""
    heights, widths = _sides(work, work.height, 1), _sides(work, work.width, work.least_columns)
    for sides in itertools.product(heights, widths):
        yield *sides, 1
        if work.allows_clusters and max(sides) == 256:
            yield *sides, 2
    # Only whole atoms of scales can be entered half-way.
    is_regular = work.depth % 256 == 0 and all(each.columns % 128 == 0 for each in work.extents)
    is_narrowed = _cost.has_tensor_memory(target) and _cost.is_native(work, target)
    if is_regular and is_narrowed and work.least_columns == work.accumulators == 1:
        yield 128, 192, 1


def _splits_atoms(work: Work, target: str, rows: int, columns: int) -> bool:
    """Whether an MMA's rows would start inside an atom of scales, which TMA cannot serve."""
    is_block_scaled = _cost.has_tensor_memory(target) and max(work.bits) < 16
    fits_an_atom = max(work.height, work.width) < _ATOM_ROWS
    return is_block_scaled and max(rows, columns) < _ATOM_ROWS and not fits_an_atom


def _depth(work: Work, target: str, share: _cost.Share) -> int | None:
    """The deepest tile that leaves room for a pipeline, but never part of a scale atom."""
    is_scaled = min(work.bits) < 16
    row_bytes = sum(next_power_of_2(each.held) * each.row_bytes for each in share.factors)
    is_decoded = is_scaled and not _cost.has_tensor_memory(target)
    if is_decoded:
        row_bytes += share.short_side * work.accumulators / 2
    depth = 256 if is_scaled else 128
    if is_decoded and share.short_side == _DEEPENED_SIDE and work.depth >= _LEAST_DEEPENED:
        depth = 512
    if work.has_partial_sums:
        depth = _PARTIAL_SUMS * _MX_BLOCK
    elif depth * row_bytes > _STAGE_BYTES:
        depth //= 2
    return depth if depth * row_bytes <= _LARGEST_STAGE_BYTES else None


def _evictions(work: Work, rows: int, columns: int) -> tuple[str, str]:
    """An operand that only one tile reads need not stay in L2."""
    is_unbatched = all(each.copies == 1 for each in work.extents)
    a, b = (
        "evict_first" if is_unbatched and is_read_once else ""
        for is_read_once in (work.width <= columns, work.height <= rows)
    )
    return a, b


def candidates(work: Work, target: str, multiprocessors: int) -> list[Tile]:
    """Every tile that fits, the best first."""
    if 1 in (work.height, work.width) and max(work.bits) == 4:
        return [_vector_tile(work)]
    largest = _ACCUMULATOR_ELEMENTS // work.accumulators
    if work.has_partial_sums:
        largest //= _PARTIAL_SUMS

    # `ptxas` keeps the sizes of all groups in registers, which only Blackwell has to spare.
    may_persist = len(work.extents) == 1 or _cost.has_tensor_memory(target)
    tiles = []
    for rows, columns, parts in _shapes(work, target):
        share = _cost.divide(work, target, rows, columns, parts)
        depth, copies = _depth(work, target, share), work.count_tiles(rows, columns)
        if depth is None or share.area > largest or _splits_atoms(work, target, rows, columns):
            continue
        is_persistent = may_persist and copies > _cost.count_clusters(parts, multiprocessors)
        evictions = _evictions(work, rows, columns)
        whole = Tile(rows, columns, depth, copies, None, parts, 1, is_persistent, evictions)
        tiles.append(whole)
        tiles += [
            whole._replace(splits=size // parts)
            for size in (2, 4, 8)
            if work.allows_clusters
            and 1 < size // parts <= work.depth // _LEAST_SPLIT_DEPTH
            and copies <= _cost.count_clusters(size, multiprocessors)
        ]
    return sorted(tiles, key=functools.partial(_cost.estimate, work, target, multiprocessors))


@functools.lru_cache(maxsize=4096)
def choose(work: Work, target: str, multiprocessors: int) -> Tile:
    return candidates(work, target, multiprocessors)[0]
