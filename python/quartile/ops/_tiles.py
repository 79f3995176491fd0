"""Choosing a tile, by an estimate and with no tuning run.

A launch takes as many waves as its tiles need on the GPU's SMs. Each step of K
costs a tile its area in multiply-adds, and its edges in fetching and decoding.
Large tiles have less edge, and small ones fill the last wave better.

FP4 by a vector of FP4 needs no tensor core, and is limited by memory alone. It
gets a few long rows, so that many programs keep many loads in flight.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from .._math import cdiv, next_power_of_2


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    copies: int
    """How many cover the work."""
    warps: int | None = None
    """None leaves their number to the compiler."""

    @property
    def sides(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.depth


class Extent(NamedTuple):
    """`copies` results of the same size."""

    copies: int
    rows: int
    columns: int


class Work(NamedTuple):
    extents: tuple[Extent, ...]
    depth: int
    bits: tuple[int, ...]
    """Of an element of `a`, then of each `b`. Every `b` has an accumulator."""
    least_columns: int
    has_partial_sums: bool
    """Whether scales apply to the sum over each block, which then has its own accumulator."""


class _TensorCore(NamedTuple):
    least_side: int
    """The compiler pads a tile's longer side to this."""
    edge_cost: int
    """Multiply-adds in the time that it takes to deliver an element of a factor."""
    decodes: bool
    """Whether the smaller factor also lies in shared memory as 16-bit floats."""


_TENSOR_CORES = {
    "sm_90a": _TensorCore(least_side=64, edge_cost=32, decodes=True),
    "sm_100a": _TensorCore(least_side=128, edge_cost=192, decodes=False),
}
_SIDES = (32, 64, 128, 256)
_LEAST_SIDE = 16
_ACCUMULATOR_ELEMENTS = 128 * 256
_MX_BLOCK, _PARTIAL_SUMS = 32, 4
_STAGE_BYTES = 48 * 1024
"""Four stages of this size fit in shared memory."""
_STREAMED_ROWS = 8
_WARP_DEPTH = 1024
"""The FP4 elements that a warp reads with one 16-byte load in each lane."""


def _count_tiles(extents: tuple[Extent, ...], rows: int, columns: int) -> int:
    return sum(
        each.copies * cdiv(each.rows, rows) * cdiv(each.columns, columns) for each in extents
    )


def _sides(extent: int, least: int) -> list[int]:
    whole = max(next_power_of_2(extent), _LEAST_SIDE)
    return [max(min(side, whole), least) for side in _SIDES]


def _depth(work: Work, core: _TensorCore, rows: int, columns: int) -> int:
    """The deepest tile that leaves room for a pipeline, but never part of a scale atom."""
    if work.has_partial_sums:
        return _PARTIAL_SUMS * _MX_BLOCK
    is_scaled = min(work.bits) < 16
    step_bits = rows * work.bits[0] + columns * sum(work.bits[1:])
    if core.decodes and is_scaled:
        step_bits += 16 * min(rows, columns) * (len(work.bits) - 1)
    depth = 256 if is_scaled else 128
    return depth if depth * step_bits <= 8 * _STAGE_BYTES else depth // 2


def _vector_tile(work: Work, is_one_row: bool) -> Tile:
    """As many warps side by side along K as add little padding to it."""
    steps = cdiv(work.depth, _WARP_DEPTH)
    warps = next(count for count in (4, 2, 1) if -steps % count * 8 <= steps)
    sides = (1, max(_STREAMED_ROWS, work.least_columns)) if is_one_row else (_STREAMED_ROWS, 1)
    return Tile(*sides, warps * _WARP_DEPTH, _count_tiles(work.extents, *sides), warps)


@functools.lru_cache(maxsize=4096)
def choose(work: Work, target: str, multiprocessors: int) -> Tile:
    height = max(each.rows for each in work.extents)
    width = max(each.columns for each in work.extents)
    if 1 in (height, width) and max(work.bits) == 4:
        return _vector_tile(work, height == 1)
    core, accumulators = _TENSOR_CORES[target], len(work.bits) - 1

    def pad(sides: tuple[int, int]) -> tuple[int, int]:
        rows, columns = sides
        if rows >= columns:
            return max(rows, core.least_side), columns
        return rows, max(columns, core.least_side)

    def estimate(sides: tuple[int, int]) -> tuple[int, int, int]:
        rows, columns = pad(sides)
        step = accumulators * rows * columns + core.edge_cost * (rows + accumulators * columns)
        tiles = _count_tiles(work.extents, *sides)
        return cdiv(tiles, multiprocessors) * step, tiles, -rows

    candidates = itertools.product(_sides(height, 1), _sides(width, work.least_columns))
    largest = _ACCUMULATOR_ELEMENTS // accumulators
    if work.has_partial_sums:
        largest //= _PARTIAL_SUMS
    sides = min((each for each in candidates if math.prod(pad(each)) <= largest), key=estimate)
    return Tile(*sides, _depth(work, core, *pad(sides)), _count_tiles(work.extents, *sides))
